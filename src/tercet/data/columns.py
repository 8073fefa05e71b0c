"""One column of any container (NumPy, pandas, Polars, Arrow) as numbers and a kind."""

import datetime
import decimal
import functools
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

NUMBER, BOOLEAN, DATE, CATEGORY = "number", "boolean", "date", "category"
FEW_ROWS = 1000  # for which Python is quicker than a Polars query
EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True)
class RawColumn:
    """Floats with NaN for a gap (dates as UTC seconds), or codes into `levels` with -1 for a gap.

    Levels come in the container's own order, and some may be unused.
    """

    kind: str
    values: np.ndarray
    levels: list[Any] | None = None

    @property
    def missing(self) -> np.ndarray:
        return self.values < 0 if self.kind == CATEGORY else np.isnan(self.values)


def library_of(container: Any) -> str:
    """'pandas', 'polars' or 'pyarrow', for subclasses too, without importing any of them."""
    return _library_of_class(container.__class__)


@functools.cache
def _library_of_class(kind: type) -> str:
    for base in kind.__mro__:
        if (library := base.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow"):
            return library
    return ""


def as_floats(values: np.ndarray) -> np.ndarray:
    """float32 where that loses nothing, else float64. Floats are not copied."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    narrow = values.dtype.itemsize <= (4 if values.dtype.kind == "f" else 2)
    return values.astype(np.float32 if narrow else np.float64, copy=False)


def is_gap(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def read_column(column: Any, name: str) -> RawColumn:
    library = library_of(column)
    if library == "pandas":
        return _from_pandas(column, name)
    if library == "polars":
        return _from_polars(column, name)
    return _from_numpy(column, name)


def _from_numpy(values: np.ndarray, name: str) -> RawColumn:
    kind = values.dtype.kind
    if kind in "Mm":
        start = np.datetime64(0, "s") if kind == "M" else np.timedelta64(0, "s")
        return RawColumn(DATE if kind == "M" else NUMBER, (values - start) / np.timedelta64(1, "s"))
    if kind in "OUST":
        return _from_objects(values.tolist(), name)
    return RawColumn(BOOLEAN if kind == "b" else NUMBER, as_floats(values))


def _from_objects(values: list[Any], name: str) -> RawColumn:
    positions: dict[Any, int] = {}
    try:
        codes = [positions.setdefault(value, len(positions)) for value in values]
    except TypeError as error:
        raise _unsupported(name, str(error)) from None
    return _from_distinct(np.array(codes, np.intp), list(positions))


def _unsupported(name: str, detail: str) -> TypeError:
    return TypeError(
        f"Column {name!r} cannot be a feature ({detail}): each value of the X argument must be "
        "a string, a number, a boolean or a date"
    )


def seconds_of(value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value, None)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return value.timestamp() if value.tzinfo else (value - EPOCH).total_seconds()


OBJECT_KINDS: list[tuple[str, Any, Any]] = [
    (BOOLEAN, (bool, np.bool_), float),
    (NUMBER, (numbers.Real, decimal.Decimal, np.bool_), float),
    (DATE, datetime.date, seconds_of),
    (NUMBER, (datetime.timedelta, datetime.time), seconds_of),
]


def _from_distinct(codes: np.ndarray, distinct: list[Any]) -> RawColumn:
    """Python objects decide the kind: all of one sort, or else a category."""
    gaps = [is_gap(value) for value in distinct]
    present = [value for value, gap in zip(distinct, gaps, strict=True) if not gap]
    for kind, classes, to_float in OBJECT_KINDS:
        if all(isinstance(value, classes) for value in present):
            floats = [np.nan if is_gap(value) else to_float(value) for value in distinct]
            return RawColumn(kind if present else NUMBER, np.array([*floats, np.nan])[codes])
    if any(gaps):
        codes = np.append(np.where(gaps, -1, np.cumsum(np.logical_not(gaps)) - 1), -1)[codes]
    return RawColumn(CATEGORY, codes, present)


def _from_pandas(series: Any, name: str) -> RawColumn:
    dtype = series.dtype
    if dtype.name == "category":
        return RawColumn(CATEGORY, series.array.codes, dtype.categories.tolist())
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy(), name)
    if dtype.kind in "biuf":
        values = series.to_numpy(np.float64, na_value=np.nan)
        return RawColumn(BOOLEAN if dtype.kind == "b" else NUMBER, values)
    if dtype.kind == "M" and getattr(dtype, "tz", None):
        return _from_numpy(series.dt.tz_convert(None).to_numpy(), name)
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError) as error:
        raise _unsupported(name, str(error)) from None
    return _from_distinct(codes, distinct.tolist())


def _from_polars(series: Any, name: str) -> RawColumn:
    import polars as pl

    dtype = series.dtype
    kind = type(dtype)  # quicker to compare than the dtype
    if kind is pl.Float64 or kind is pl.Float32 or kind is pl.Int64 or kind is pl.Int32:
        return RawColumn(NUMBER, as_floats(series.to_numpy()))
    if kind is pl.Date or kind is pl.Datetime or kind is pl.Duration:
        return _from_numpy(series.to_numpy(), name)
    if dtype.is_nested():
        raise _unsupported(name, f"it holds {dtype}")
    if dtype.is_numeric() or kind is pl.Boolean:
        floats = series.cast(pl.Float32 if kind is pl.Boolean else pl.Float64)
        return RawColumn(BOOLEAN if kind is pl.Boolean else NUMBER, floats.to_numpy())
    if not (kind is pl.String or kind is pl.Categorical or kind is pl.Enum):
        return _from_objects(series.to_list(), name)
    if len(series) <= FEW_ROWS and series.null_count() < len(series):
        return _from_objects(series.to_list(), name)
    if kind is not pl.Enum:  # the codes of a Categorical are shared by the whole process
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return RawColumn(CATEGORY, codes, series.dtype.categories.to_list())


def date_text(seconds: float) -> str:
    """The one spelling of a date that is a category's level."""
    return (EPOCH + datetime.timedelta(seconds=seconds)).isoformat(" ").removesuffix(" 00:00:00")


def as_category(column: RawColumn, name: str = "y") -> RawColumn:
    """Numbers, booleans or dates as the levels of a category."""
    if column.kind == CATEGORY:
        return column
    distinct = np.unique(column.values[~column.missing])
    codes = np.where(column.missing, -1, np.searchsorted(distinct, column.values))
    if column.kind == DATE:
        return RawColumn(CATEGORY, codes, list(map(date_text, distinct.tolist())))
    if np.abs(distinct).max(initial=0) > 2.0**53 - 1:
        raise ValueError(
            f"Column {name!r} has codes too large to tell apart as numbers: pass them as text"
        )
    if distinct.dtype == np.float32:  # by its shortest spelling, a float32 0.1 is the level 0.1
        distinct = np.where(distinct % 1 == 0, distinct, distinct.astype(str).astype(np.float64))
    return RawColumn(
        CATEGORY, codes, distinct.astype(bool if column.kind == BOOLEAN else float).tolist()
    )
