"""Rows of features under a schema. A table refers to the caller's memory, and never writes it."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.cells import Cells
from tercet.data.schema import Schema
from tercet.runtime.structs import data_address

NO_INTEGERS, NO_INDICES, NO_FLOATS = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)


class Table:
    """`values` is a 2-D array, a list of 1-D arrays (float32 or float64), or a canonical CSR array.

    NaN is a gap, nothing is infinite, and a category's values are valid codes.
    """

    is_complete = False  # known to have no gap

    def __init__(self, schema: Schema, values: Any, rows: np.ndarray | None = None) -> None:
        self.schema, self.values, self.rows = schema, values, rows
        self.is_sparse = isinstance(values, sparse.csr_array)
        self.n_features = schema.n_features
        stored_rows = len(values[0]) if isinstance(values, list) else values.shape[0]
        self.n_rows: int = stored_rows if rows is None else len(rows)
        self.unseen: dict[str, int] = {}  # by column: cells whose category the schema lacks

    def __reduce__(self) -> tuple[Any, ...]:
        # `cells` is left out, as it holds this process's addresses.
        return Table, (self.schema, self.values, self.rows)

    def take(self, rows: np.ndarray) -> Table:
        """A view of these rows, which may repeat."""
        if self.is_sparse:
            return Table(self.schema, self.values[rows])
        chosen = np.ascontiguousarray(rows, np.int64) if self.rows is None else self.rows[rows]
        return Table(self.schema, self.values, chosen)

    def feature(self, index: int) -> np.ndarray:
        """One feature, as float32 or float64. It may be a strided view: do not write to it."""
        if self.is_sparse:
            start, stop = self.csc.indptr[index : index + 2]
            dense = np.zeros(self.n_rows)
            dense[self.csc.indices[start:stop]] = self.csc.data[start:stop]
            return dense
        stored = self.values[index] if isinstance(self.values, list) else self.values[:, index]
        return stored if self.rows is None else stored[self.rows]

    def matrix(self, dtype: Any = np.float64) -> np.ndarray:
        """All features as a C-ordered array, perhaps the caller's own. Sparse: a few rows only."""
        if self.is_sparse:
            return self.values.toarray().astype(dtype, copy=False)
        if isinstance(self.values, list):
            stored = np.array([self.feature(j) for j in range(self.n_features)], dtype).T
        else:
            stored = self.values if self.rows is None else self.values[self.rows]
        return np.ascontiguousarray(stored, dtype)

    @cached_property
    def csc(self) -> Any:
        return self.values.tocsc()

    @cached_property
    def cells(self) -> Cells:
        values, rows = self.values, NO_INTEGERS if self.rows is None else self.rows
        if self.is_sparse:
            indptr = np.ascontiguousarray(values.indptr, np.int64)
            csr = indptr, np.ascontiguousarray(values.indices, np.int32), values.data
            return Cells(self.n_rows, True, NO_INTEGERS, NO_INTEGERS, NO_INTEGERS, rows, *csr)
        layout = np.empty((3, self.n_features), np.int64)
        if isinstance(values, list):
            layout[0] = list(map(data_address, values))
            layout[1], layout[2] = [v.strides[0] for v in values], [v.itemsize for v in values]
        else:
            layout[0] = data_address(values) + values.strides[1] * np.arange(self.n_features)
            layout[1], layout[2] = values.strides[0], values.itemsize
        address, stride, itemsize = layout
        csr = NO_INTEGERS, NO_INDICES, NO_FLOATS
        return Cells(self.n_rows, False, address, stride, itemsize, rows, *csr)
