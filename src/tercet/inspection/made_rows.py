"""Rows that are made up from the caller's, as tables of features.

They return to the caller's kind of container only if a foreign estimator asks for them.
"""

from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.columns import BOOLEAN, DATE, NUMBER, library_of
from tercet.data.schema import Column
from tercet.data.table import Table
from tercet.ensemble.members import Rows
from tercet.inspection.rows import first_features


def decoded(column: Column, values: np.ndarray, gap: Any = None) -> np.ndarray:
    """A column's first feature as the user's own values."""
    if column.kind == NUMBER:
        return values.astype(np.float64)
    if column.kind == DATE:
        return np.rint(values * 1e6).astype("datetime64[us]")
    levels = (False, True) if column.kind == BOOLEAN else column.levels
    codes = values > 0.5 if column.kind == BOOLEAN else values
    return np.array([*levels, gap], object)[np.where(np.isnan(values), -1, codes).astype(np.intp)]


class MadeRows(Rows):
    """Rows that the caller never gave. `like` is the input that they were made from, if any."""

    def __init__(self, table: Table, like: Any) -> None:
        super().__init__(table, None)
        self.like = like

    def take(self, rows: np.ndarray) -> MadeRows:
        return MadeRows(Table.take(self, rows), self.like)

    @cached_property
    def original(self) -> Any:
        schema, library = self.schema, library_of(self.like)
        if self.is_sparse or (schema.is_numeric and not library):
            # A copy, because a foreign estimator may write to it.
            return (self.values if self.is_sparse else self.matrix()).copy()
        gap = None if library in ("polars", "pyarrow") else np.nan
        columns = [
            decoded(column, self.feature(feature), gap)
            for column, feature in zip(schema.columns, first_features(schema), strict=True)
        ]
        if not library:
            return np.column_stack([values.astype(object) for values in columns])
        return (_as_pandas if library == "pandas" else _as_polars)(columns, self.like)


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values == np.rint(values)).all())


def _as_pandas(columns: list[np.ndarray], like: Any) -> Any:
    import pandas as pd

    def typed(values: np.ndarray, dtype: Any) -> Any:
        series = pd.Series(values).infer_objects()
        if getattr(dtype, "tz", None):
            return series.dt.tz_localize("UTC").dt.tz_convert(dtype.tz)
        if dtype.name != "category":
            return series.astype(dtype) if dtype.kind in "iu" and _is_whole(values) else series
        # Some libraries read the codes, so the caller's own categories keep their places.
        more = pd.Index(series.dropna().unique()).difference(dtype.categories)
        return series.astype(pd.CategoricalDtype([*dtype.categories, *more], dtype.ordered))

    frame = pd.DataFrame(dict(enumerate(map(typed, columns, like.dtypes, strict=True))))
    return frame.set_axis(like.columns, axis=1)


def _as_polars(columns: list[np.ndarray], like: Any) -> Any:
    import polars as pl

    def typed(values: np.ndarray, name: str, dtype: Any) -> Any:
        if values.dtype.kind == "f" and not (dtype.is_integer() and _is_whole(values)):
            return pl.Series(name, values, nan_to_null=True)
        series = pl.Series(name, values.tolist(), strict=False)
        return series if dtype == pl.Null else series.cast(dtype)

    dtypes = pl.DataFrame(like[:0]).schema
    frame = pl.DataFrame(list(map(typed, columns, dtypes, dtypes.values(), strict=True)))
    return frame.to_arrow() if library_of(like) == "pyarrow" else frame
