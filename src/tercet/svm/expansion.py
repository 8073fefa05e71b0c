"""Decision values: sums of kernel values against the support vectors, for new rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tercet.svm import tiles
from tercet.svm.given import call_kernel
from tercet.svm.rows import KernelFunction, new_scratch, scaled_rows, sources_per_pass, value_cost


class Expansion:
    """Calling it on a design matrix gives coefficients @ K(vectors, rows): outputs by rows."""

    cost: float  # roughly, nanoseconds per row

    def __call__(self, matrix: Any) -> np.ndarray:
        raise NotImplementedError


def in_form_of(model: Any, matrix: Any) -> Any:
    """The matrix, sparse if the model is and dense if not, so that its form changes no result."""
    if sparse.issparse(model) == sparse.issparse(matrix):
        return matrix
    return sparse.csr_array(matrix) if sparse.issparse(model) else matrix.toarray()


class TileExpansion(Expansion):
    """A built-in kernel."""

    def __init__(
        self, function: KernelFunction, vectors: Any, coefficients: Any, dtype: Any
    ) -> None:
        self.function, self.vectors, self.coefficients = function, vectors, coefficients
        count, width = vectors.shape
        is_shifted = function.name == "rbf" and not sparse.issparse(vectors)
        self.centre = vectors.mean(axis=0) if is_shifted else np.zeros(width)
        self.rows = scaled_rows(vectors, self.centre, function.factor, dtype, 1)
        self.cost = count * value_cost(self.rows) + 0.1 * coefficients.nnz + width
        self.step, self.passes = sources_per_pass(self.rows, count), []
        for first in range(0, count, self.step):
            part = coefficients[:, first : first + self.step]
            terms = part.indptr.astype(np.int64), part.indices.astype(np.int64)
            ids = np.arange(first, first + part.shape[1])
            self.passes.append((ids, *terms, part.data.astype(dtype)))

    def __call__(self, matrix: Any) -> np.ndarray:
        function, dtype = self.function, self.rows.values.dtype
        rows = scaled_rows(in_form_of(self.vectors, matrix), self.centre, function.factor, dtype, 1)
        right = rows, np.arange(matrix.shape[0]), new_scratch(rows, self.step)
        out = np.zeros((self.coefficients.shape[0], matrix.shape[0]))
        for terms in self.passes:
            tiles.add_products(function.formula, self.rows, *terms, *right, out)
        if dtype == np.float32 and not np.isfinite(out.sum() + rows.offsets.min()):
            # Only the rows that overflowed are redone, so that no row depends on its neighbours.
            far = np.flatnonzero(~np.isfinite(out.sum(axis=0) + rows.offsets))
            precise = TileExpansion(function, self.vectors, self.coefficients, np.float64)
            out[:, far] = precise(matrix[far])
        return out


class GivenExpansion(Expansion):
    """`values` maps a design matrix to its kernel values: rows by support vectors."""

    def __init__(self, values: Callable[[Any], np.ndarray], coefficients: Any) -> None:
        self.values, self.coefficients = values, coefficients
        self.cost = 3.0 * coefficients.shape[1]

    def __call__(self, matrix: Any) -> np.ndarray:
        if not self.coefficients.nnz:
            return np.zeros((self.coefficients.shape[0], matrix.shape[0]))
        return np.ascontiguousarray(self.coefficients @ self.values(matrix).T)


def callable_expansion(function: Any, vectors: Any, coefficients: Any) -> Expansion:
    def values(matrix: Any) -> np.ndarray:
        return call_kernel(function, in_form_of(vectors, matrix).astype(np.float64), vectors)

    return GivenExpansion(values, coefficients)
