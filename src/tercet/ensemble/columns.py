"""Rows with some columns only, or with one column shuffled, for members of any library."""

from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.columns import library_of
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.ensemble.members import Rows, is_ours


def needs_original(member: Any) -> bool:
    """Whether it, or an estimator inside it, reads the caller's own container."""
    parts = [member, *member.get_params().values()]
    return any(hasattr(part, "fit") and not is_ours(part) for part in parts)


def narrowed_schema(schema: Schema, columns: np.ndarray) -> Schema:
    described = tuple(schema.described[j] for j in columns) if schema.described else ()
    return Schema(len(columns), described, schema.named)


def with_columns(rows: Rows, columns: np.ndarray, member: Any) -> Rows:
    """Only these columns, which are ascending."""
    schema, values = rows.schema, rows.values
    if len(columns) == schema.n_columns:
        return rows
    features = np.flatnonzero(np.isin(schema.column_of_feature, columns))
    if rows.is_sparse:
        values = values[:, features]
    else:
        values = [values[f] if isinstance(values, list) else values[:, f] for f in features]
    table = Table(narrowed_schema(schema, columns), values, rows.rows)
    return Rows(table, _columns_of(rows.original, columns) if needs_original(member) else None)


def gathered(rows: Rows) -> Rows:
    """The same rows with an array per feature, so that shuffling one copies no other."""
    if rows.is_sparse:
        return rows
    features = [np.ascontiguousarray(rows.feature(f)) for f in range(rows.n_features)]
    return Rows(Table(rows.schema, features), rows.source, rows.source_rows)


def with_shuffled(rows: Rows, column: int, order: np.ndarray, member: Any | None) -> Rows:
    """The same rows, but that one column's values come in this order."""
    if rows.is_sparse:
        values = _shuffled(rows.values, column, order)
    else:
        owners = rows.schema.column_of_feature
        values = [
            rows.feature(f)[order] if owner == column else rows.feature(f)
            for f, owner in enumerate(owners)
        ]
    is_foreign = member is not None and needs_original(member)
    original = _shuffled(rows.original, column, order) if is_foreign else None
    return Rows(Table(rows.schema, values), original)


def _as_array(X: Any) -> np.ndarray:
    array = np.array(X)
    return np.array(X, object) if array.dtype.kind in "US" and isinstance(X, list) else array


def _columns_of(X: Any, columns: np.ndarray) -> Any:
    library = library_of(X)
    if library == "pandas":
        return X.iloc[:, columns]
    if library == "polars":
        return X[:, columns.tolist()]
    if library == "pyarrow":
        return X.select(columns.tolist())
    return (X.tocsr() if sparse.issparse(X) else _as_array(X))[:, columns]


def _shuffled(X: Any, column: int, order: np.ndarray) -> Any:
    library = library_of(X)
    if library == "pandas":
        X = X.copy()
        X.isetitem(column, X.iloc[order, column].array)
        return X
    if library == "polars":
        return X.with_columns(X.to_series(column).gather(order))
    if library == "pyarrow":
        return X.set_column(column, X.field(column), X.column(column).take(order))
    if sparse.issparse(X):
        cells = X.tocoo(copy=True)
        moved = cells.col == column
        cells.row[moved] = np.argsort(order)[cells.row[moved]]
        return cells.tocsr()
    X = _as_array(X)
    X[:, column] = X[order, column]
    return X
