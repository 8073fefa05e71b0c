"""The rows that a model is inspected on, and rows that are made up from them.

Made-up rows are tables of features. They return to the caller's kind of container only if a
foreign estimator asks for them.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tercet.core.estimator import Estimator
from tercet.core.rules import COMMON_RULES, ESTIMATOR
from tercet.data.columns import BOOLEAN, CATEGORY, DATE, NUMBER, library_of
from tercet.data.containers import open_input
from tercet.data.encoding import encode_table, learn_table
from tercet.data.schema import Column, Schema
from tercet.data.table import Table
from tercet.ensemble.members import Rows, input_rows


def check_common(n_jobs: Any, random_state: Any) -> None:
    """The two options that every function here takes."""
    COMMON_RULES["n_jobs"].check("n_jobs", n_jobs)
    COMMON_RULES["random_state"].check("random_state", random_state)


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)


def rows_for(model: Any, *inputs: Any) -> list[Rows]:
    """Each input under the model's schema. A foreign model gets one that suits all the inputs."""
    ESTIMATOR.check("model", model)
    if isinstance(model, Estimator):
        return [input_rows(model, X) for X in inputs]
    check_is_fitted(model)
    schema, *others = (learn_table(open_input(X)).schema for X in inputs)
    for other in others:
        if len(other.described) == len(schema.described):
            columns = tuple(map(_with_levels_of, schema.described, other.described))
            schema = replace(schema, described=columns)
    return [Rows(encode_table(schema, X, model=type(model).__name__), X) for X in inputs]


def _with_levels_of(column: Column, other: Column) -> Column:
    if other.kind != CATEGORY:
        return column
    return replace(other, levels=tuple(dict.fromkeys(column.levels + other.levels)))


def some_of(count: int, most: int | None, random: np.random.Generator) -> np.ndarray:
    """All positions below `count`, or `most` of them at random, in order."""
    if most is None or count <= most:
        return np.arange(count)
    return np.sort(random.choice(count, most, replace=False))


def gathered(rows: Any) -> Rows:
    """If dense, as a list of contiguous features, which edited copies then share."""
    if rows.is_sparse:
        return rows
    features = [np.ascontiguousarray(rows.feature(f)) for f in range(rows.n_features)]
    return Rows(Table(rows.schema, features), rows.source, rows.source_rows)


def features_of(schema: Schema, columns: Any) -> np.ndarray:
    return np.flatnonzero(np.isin(schema.column_of_feature, columns))


def first_features(schema: Schema) -> np.ndarray:
    """Per column: the feature that holds its value, which for a date is the time."""
    return np.searchsorted(schema.column_of_feature, np.arange(schema.n_columns))


def dense_features(table: Table, features: np.ndarray) -> np.ndarray:
    """Rows by these features, as C-ordered float64."""
    part = table.values[:, features].toarray() if table.is_sparse else table.matrix()[:, features]
    return np.ascontiguousarray(part)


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

    def take(self, rows: np.ndarray) -> "MadeRows":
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

    frame = pd.DataFrame(dict(enumerate(map(typed, columns, like.dtypes))))
    return frame.set_axis(like.columns, axis=1)


def _as_polars(columns: list[np.ndarray], like: Any) -> Any:
    import polars as pl

    def typed(values: np.ndarray, name: str, dtype: Any) -> Any:
        if values.dtype.kind == "f" and not (dtype.is_integer() and _is_whole(values)):
            return pl.Series(name, values, nan_to_null=True)
        series = pl.Series(name, values.tolist(), strict=False)
        return series if dtype == pl.Null else series.cast(dtype)

    dtypes = pl.DataFrame(like[:0]).schema
    frame = pl.DataFrame(list(map(typed, columns, dtypes, dtypes.values())))
    return frame.to_arrow() if library_of(like) == "pyarrow" else frame
