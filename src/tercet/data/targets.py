"""Checking and encoding y and the sample weights."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.columns import CATEGORY, library_of, read_column
from tercet.data.containers import as_array

SMALL_LABELS = 1 << 16


def _one_column(y: Any, n_rows: int, name: str) -> Any:
    if sparse.issparse(y):
        raise TypeError(f"{name} must be dense, not sparse")
    if library_of(y) == "pyarrow":
        import polars as pl

        y = pl.from_arrow(y)
    is_series = library_of(y) and hasattr(y, "name") and len(y.shape) == 1
    column = y if is_series else as_array(y)
    if name == "y" and len(column.shape) == 2 and column.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        column = column.ravel()
    if len(column.shape) != 1:
        raise ValueError(f"{name} should be a 1d array, got an array of shape {column.shape}")
    if len(column) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, {name} has {len(column)}"
        )
    return column


def read_numbers(values: Any, n_rows: int, name: str) -> np.ndarray:
    """One finite float64 per row, in an array of our own."""
    raw = read_column(_one_column(values, n_rows, name), name)
    numbers = raw.values
    if raw.levels is not None:
        try:
            numbers = np.array([*map(float, raw.levels), np.nan])[raw.values]
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers: {error}") from None
    _require_finite(numbers, name)
    return np.array(numbers, np.float64, order="C")


def _require_finite(numbers: np.ndarray, name: str) -> None:
    if not np.isfinite(numbers).all():
        row = np.flatnonzero(~np.isfinite(numbers))[0]
        fault = "NaN or a missing value" if np.isnan(numbers[row]) else "infinity"
        raise ValueError(f"Input {name} contains {fault}, first at position {row}")


def read_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if weights is None:
        return None
    values = read_numbers(
        np.full(n_rows, weights) if np.isscalar(weights) else weights, n_rows, name
    )
    if (values < 0).any():
        raise ValueError(f"Negative values in {name}, first at position {np.argmax(values < 0)}")
    if not values.any():
        raise ValueError(f"Every {name} is zero: at least one weight must be positive")
    return values


def read_labels(y: Any, n_rows: int, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels in the caller's own type, and each row's position among them."""
    column = _one_column(y, n_rows, name)
    is_array = isinstance(column, np.ndarray)
    if not is_array or column.dtype.kind not in "iubUS":
        raw = read_column(column, name)
        if raw.kind == CATEGORY:
            _require_finite(np.where(raw.missing, np.nan, 0), name)
            return _sorted_levels(raw.levels or [], raw.values, name)
        _require_finite(raw.values, name)
        if (raw.values != np.rint(raw.values)).any():
            raise ValueError(
                f"Unknown label type: continuous. {name} holds fractions, and a classifier needs "
                "classes: use a regressor, or pass the labels as text"
            )
    labels = column if is_array else column.to_numpy()
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < SMALL_LABELS:
        return keep_used(np.arange(int(labels.max()) + 1).astype(labels.dtype), labels)
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels).astype(np.int32)


def _sorted_levels(
    levels: list[Any], codes: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray]:
    try:
        order = sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        raise ValueError(f"Unknown label type: {name} mixes text with other values") from None
    is_text = any(isinstance(level, str) for level in levels)
    classes = np.array([levels[code] for code in order], object if is_text else None)
    return keep_used(classes, np.argsort(order)[codes])


def keep_used(classes: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drops the classes that no row has, and renumbers the codes."""
    used = np.zeros(len(classes), bool)
    used[codes] = True
    if used.all():
        return classes, codes.astype(np.int32)
    return classes[used], (np.cumsum(used, dtype=np.int32) - 1)[codes]
