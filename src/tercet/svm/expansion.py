"""Decision values: sums of kernel values against the support vectors, for new rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tercet.runtime.structs import data_address
from tercet.svm import tiles
from tercet.svm.function import KernelFunction, Precision, summed_error
from tercet.svm.given import call_kernel
from tercet.svm.one_row import LONGEST_SQUARE, Panels, add_row_products, lay_panels
from tercet.svm.panels import Rows
from tercet.svm.scaling import can_pack, new_scaling, padded, scaled_rows
from tercet.svm.sizing import new_scratch, sources_per_pass, terms_per_row, value_cost
from tercet.svm.thin import ENTRY_COST, thin_rows, thinning_centre

# Given values (outputs by rows) and which of their signs are unsure: the rows where that matters.
Matters = Callable[[np.ndarray, np.ndarray], np.ndarray]

SMALL_MODEL = 4096  # cells of support vectors: so few are quick enough in float64
SIGN_SAFETY = 2  # times its estimated error, a value must lie from 0 for its sign to be trusted


class Expansion:
    """Calling it on a design matrix gives coefficients @ K(vectors, rows) + intercepts.

    The result is outputs by rows.
    """

    cost: float  # roughly, nanoseconds per row
    normals: np.ndarray | None = None  # of a dense linear kernel: outputs by features

    def __call__(self, matrix: Any) -> np.ndarray:
        raise NotImplementedError

    def screened(self, matters: Matters) -> Expansion:
        """A quicker expansion, if there is one, whose signs are the same where it matters."""
        return self


def in_form_of(model: Any, matrix: Any) -> Any:
    """The matrix, sparse if the model is and dense if not, so that its form changes no result."""
    if sparse.issparse(model) == sparse.issparse(matrix):
        return matrix
    return sparse.csr_array(matrix) if sparse.issparse(model) else matrix.toarray()


class _Pass(NamedTuple):
    """The left side of `tiles.add_products`, for a run of the vectors."""

    rows: Rows
    ids: np.ndarray
    starts: np.ndarray
    picks: np.ndarray
    weights: np.ndarray


class TileExpansion(Expansion):
    """A built-in kernel."""

    def __init__(
        self,
        function: KernelFunction,
        vectors: Any,
        coefficients: Any,
        intercepts: np.ndarray,
        precision: Precision,
    ) -> None:
        self.function, self.precision = function, precision
        self.vectors, self.coefficients, self.intercepts = vectors, coefficients, intercepts
        count, width = vectors.shape
        is_shifted = function.name == "rbf" and not sparse.issparse(vectors)
        centre = vectors.mean(axis=0) if is_shifted else np.zeros(width)
        thinning = thinning_centre(vectors, centre) if self._may_thin() else None
        self.scaling = new_scaling(function, centre if thinning is None else thinning)
        self.rows = scaled_rows(self.scaling, vectors, precision)
        self.entries = None if thinning is None else np.count_nonzero(self.rows.values, axis=1)
        share = 1.0 if self.entries is None else ENTRY_COST * self.entries.mean() / width
        self.cost = count * value_cost(self.rows, share) + 0.1 * coefficients.nnz + width
        self.step = sources_per_pass(self.rows, count, share)
        self.passes = [self._pass(first) for first in range(0, count, self.step)]

    def _may_thin(self) -> bool:
        if sparse.issparse(self.vectors) or self.vectors.size <= SMALL_MODEL:
            return False
        # Undoing a shift can cost digits, and no finer precision stands behind float64.
        is_exact = self.precision is Precision.DOUBLE and self.function.name == "rbf"
        return is_exact or self.precision is Precision.SINGLE

    def _pass(self, first: int) -> _Pass:
        part = self.coefficients
        if self.step < part.shape[1]:
            part = part[:, first : first + self.step]
        rows, ids, picks = self.rows, np.arange(first, first + part.shape[1]), part.indices
        if self.entries is not None:
            order = np.argsort(-self.entries[ids], kind="stable")
            ids, picks = ids[order], np.argsort(order)[picks]
            rows = thin_rows(rows, ids, self.entries[ids])
        terms = part.indptr.astype(np.int64), picks.astype(np.int64)
        return _Pass(rows, ids, *terms, part.data.astype(self.precision.dtype))

    def is_quick_alone(self, matrix: Any) -> bool:
        """Whether this is one row, and `one_row.py` can take it."""
        return matrix.shape[0] == 1 and not (len(self.rows.indptr) or len(self.rows.units))

    def in_precision(self, precision: Precision) -> TileExpansion:
        model = self.function, self.vectors, self.coefficients, self.intercepts
        return TileExpansion(*model, precision)

    def error_sizes(self, squares: np.ndarray) -> np.ndarray:
        return self.function.error_sizes(squares, terms_per_row(self.rows), self.precision)

    @cached_property
    def output_errors(self) -> np.ndarray:
        """Times a row's error size, the rounding error of each of its outputs."""
        sizes, weights = self.error_sizes(self.rows.squares), abs(self.coefficients)
        return summed_error(weights.power(2) @ sizes**2, weights @ sizes)

    def evaluate(self, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the squared lengths of the scaled rows."""
        function, count = self.function, matrix.shape[0]
        rows = scaled_rows(self.scaling, in_form_of(self.vectors, matrix), self.precision)
        right = rows, np.arange(count), new_scratch(rows, self.step)
        out = self.intercepts[:, None].repeat(count, axis=1)
        for terms in self.passes:
            tiles.add_products(function.formula, *terms, *right, out)
        return out, rows.squares

    @cached_property
    def _panels(self) -> Panels:
        return lay_panels(self.function.formula, self.scaling, self.rows, self.passes)

    def _evaluate_one(self, matrix: Any) -> np.ndarray | None:
        """None if the row overflows."""
        row, panels = np.ascontiguousarray(in_form_of(self.vectors, matrix)), self._panels
        out, dtype = self.intercepts[:, None].copy(), panels.values.dtype
        buffers = np.empty(padded(row.size), dtype), np.empty(len(panels.offsets), dtype)
        is_safe = add_row_products(panels, data_address(row), row.itemsize, *buffers, out)
        return out if is_safe else None

    def __call__(self, matrix: Any) -> np.ndarray:
        if self.is_quick_alone(matrix) and (out := self._evaluate_one(matrix)) is not None:
            return out
        out, squares = self.evaluate(matrix)
        if self.precision is not Precision.DOUBLE:
            overflowed = ~(np.isfinite(out).all(axis=0) & (squares < LONGEST_SQUARE))
            if len(far := overflowed.nonzero()[0]):
                out[:, far] = self.in_precision(Precision.DOUBLE)(matrix[far])
        return out

    def screened(self, matters: Matters) -> Expansion:
        is_packed = can_pack(self.vectors) and self.entries is None
        precision = Precision.PACKED if is_packed else Precision.SINGLE
        if precision is self.precision or self.vectors.size <= SMALL_MODEL:
            return self
        if not self.function.suits_float32(self.rows.squares):
            return self
        rough = self.in_precision(precision)
        return _Screen(rough, self, matters) if _typical_error(rough) < 0.05 else self


class _Screen(Expansion):
    """Rough values, but exact ones for each row where a value that matters is too near 0."""

    def __init__(self, rough: TileExpansion, exact: TileExpansion, matters: Matters) -> None:
        self.rough, self.exact, self.matters, self.cost = rough, exact, matters, rough.cost
        self.doubts = SIGN_SAFETY * rough.output_errors[:, None]

    def __call__(self, matrix: Any) -> np.ndarray:
        if self.exact.is_quick_alone(matrix):
            return self.exact(matrix)
        out, squares = self.rough.evaluate(matrix)
        sizes = np.abs(out)
        with np.errstate(invalid="ignore"):
            unsure = ~((sizes > self.doubts * self.rough.error_sizes(squares)) & (sizes < np.inf))
        rows = unsure.any(axis=0).nonzero()[0]
        if len(rows) and len(rows := rows[self.matters(out[:, rows], unsure[:, rows])]):
            out[:, rows] = self.exact(matrix[rows])
        return out


def _typical_error(expansion: TileExpansion) -> float:
    return expansion.output_errors.max() * np.median(expansion.error_sizes(expansion.rows.squares))


def built_in_expansion(
    function: KernelFunction,
    vectors: Any,
    coefficients: Any,
    intercepts: np.ndarray,
    resolution: float,
) -> Expansion:
    """In float32 if that is worth it, and its errors are safely under `resolution`."""
    model = function, vectors, coefficients, intercepts
    if vectors.size > SMALL_MODEL and 1e-15 < resolution < 1e15:
        single = TileExpansion(*model, Precision.SINGLE)
        if function.suits_float32(single.rows.squares) and _typical_error(single) < resolution:
            return single
    return TileExpansion(*model, Precision.DOUBLE)


def linear_expansion(function: KernelFunction, normals: Any, intercepts: np.ndarray) -> Expansion:
    identity = sparse.eye_array(len(intercepts), format="csr")
    expansion = TileExpansion(function, normals, identity, intercepts, Precision.DOUBLE)
    expansion.normals = None if sparse.issparse(normals) else normals
    return expansion


class GivenExpansion(Expansion):
    """`values` maps a design matrix to its kernel values: rows by support vectors."""

    def __init__(
        self, values: Callable[[Any], np.ndarray], coefficients: Any, intercepts: np.ndarray
    ) -> None:
        self.values, self.coefficients, self.intercepts = values, coefficients, intercepts
        self.cost = 3.0 * coefficients.shape[1]

    def __call__(self, matrix: Any) -> np.ndarray:
        out = self.intercepts[:, None].repeat(matrix.shape[0], axis=1)
        if self.coefficients.nnz:
            out += self.coefficients @ self.values(matrix).T
        return out


def callable_expansion(
    function: Any, vectors: Any, coefficients: Any, intercepts: np.ndarray
) -> Expansion:
    def values(matrix: Any) -> np.ndarray:
        return call_kernel(function, in_form_of(vectors, matrix).astype(np.float64), vectors)

    return GivenExpansion(values, coefficients, intercepts)
