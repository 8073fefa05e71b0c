"""The caller's X, whatever holds it: its shape, its names and its columns."""

import collections
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.columns import as_floats, library_of
from tercet.data.compressed import is_canonical

FEW_ROWS = 16
ROWS_TO_COPY = 4096  # up to which a pandas frame is quicker to copy than to read by column


@dataclass(frozen=True)
class Input:
    """Either `numbers` (in any form that a `Table` holds) or `columns` of any kind."""

    n_rows: int
    n_columns: int
    names: list[str] | None  # only where every name is text
    numbers: Any = None
    columns: list[Any] | None = None
    # pandas labels such as 3, 1 as x3, x1, unless they are 0, 1...
    numbered: list[str] | None = None


def open_input(X: Any) -> Input:
    opened = _open(X)
    for count, unit in (opened.n_rows, "sample"), (opened.n_columns, "feature"):
        if count == 0:
            shape = opened.n_rows, opened.n_columns
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
    if opened.names and len(set(opened.names)) < opened.n_columns:
        name = collections.Counter(opened.names).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {name!r}")
    return opened


def _open(X: Any) -> Input:
    if isinstance(X, np.ndarray):
        return _open_array(as_array(X))
    if sparse.issparse(X):
        return _open_sparse(X, None)
    library = library_of(X)
    if library == "pyarrow" and hasattr(X, "schema"):
        import polars as pl

        X, library = pl.from_arrow(X), "polars"
    if library == "polars" and hasattr(X, "get_columns"):
        return _open_polars(X)
    if library == "polars" and hasattr(X, "collect"):
        raise TypeError("X is a LazyFrame: pass X.collect()")
    if library == "pandas" and X.ndim == 2:
        return _open_pandas(X)
    return _open_array(as_array(X))


def as_array(values: Any) -> np.ndarray:
    """As `np.asarray`, which would drop a mask, and turn the numbers among text into text."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.array(None), values.data)
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.array(values, object)
    return array


def _require_two_axes(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {X.shape}. Reshape your "
            "data: X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )


def _open_array(X: np.ndarray, names: list[str] | None = None) -> Input:
    _require_two_axes(X)
    if X.dtype.kind in "fiubc":
        is_scattered = len(X) <= FEW_ROWS and not X.flags.forc  # as a frame's few rows are
        return Input(X.shape[0], X.shape[1], names, as_floats(X.copy() if is_scattered else X))
    if X.dtype.kind == "V":
        raise TypeError("X is a structured array: pass a data frame or a plain array")
    columns = [_numbers_if_possible(column) if X.dtype.kind in "US" else column for column in X.T]
    return Input(X.shape[0], X.shape[1], names, columns=columns)


def _numbers_if_possible(text: np.ndarray) -> np.ndarray:
    """In an array of strings, numbers have no other way to appear."""
    try:
        return text.astype(np.float64)
    except ValueError:
        return text


def _open_sparse(X: Any, names: list[str] | None) -> Input:
    _require_two_axes(X)
    rows = sparse.csr_array(X)
    rows.data = np.ascontiguousarray(as_floats(rows.data), np.float64)
    if is_canonical(rows):
        rows.has_canonical_format = True
    else:
        rows.check_format()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Input(X.shape[0], X.shape[1], names, rows)


def _open_polars(frame: Any) -> Input:
    (n_rows, width), dtypes = frame.shape, {kind.__name__ for kind in set(map(type, frame.dtypes))}
    if not _are_plain_numbers(dtypes):
        return Input(n_rows, width, frame.columns, columns=frame.get_columns())
    # The frame's own `to_numpy` needs Polars's threads, and so hangs in a forked process.
    if n_rows <= FEW_ROWS:
        numbers: Any = np.array(frame.rows(), np.float32 if "Float32" in dtypes else np.float64)
    else:
        numbers = [series.to_numpy() for series in frame.get_columns()]
        numbers = numbers if dtypes == {"Float64"} else list(map(as_floats, numbers))
    return Input(n_rows, width, frame.columns, numbers)


def _are_plain_numbers(dtypes: set[str]) -> bool:
    """Whether one array can hold these columns with no change to how any of them is read."""
    return dtypes == {"Float32"} or {"Float64", "Int64", "Int32"}.issuperset(dtypes)


def _open_pandas(frame: Any) -> Input:
    labels = frame.columns.tolist()
    opened = _open_frame(frame, labels)
    if opened.names or labels == list(range(len(labels))):
        return opened
    return replace(opened, numbered=[f"x{label}" for label in labels])


def _open_frame(frame: Any, labels: list[Any]) -> Input:
    is_text = {issubclass(kind, str) for kind in set(map(type, labels))}
    if len(is_text) > 1:
        raise TypeError(
            "Only some of X's column names are text: set X.columns = X.columns.map(str)"
        )
    names = labels if True in is_text else None
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes) and (
        len(dtypes) == 1
        or (len(frame) <= ROWS_TO_COPY and _are_plain_numbers({t.name.title() for t in dtypes}))
    ):
        return _open_array(frame.to_numpy(), names)
    if dtypes and all(str(getattr(d, "fill_value", None)) in ("0", "0.0", "False") for d in dtypes):
        return _open_sparse(frame.astype("Sparse[float64, 0]").sparse.to_coo(), names)
    return Input(len(frame), len(labels), names, columns=[series for _, series in frame.items()])
