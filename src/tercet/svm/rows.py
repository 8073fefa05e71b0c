"""A kernel function, and a design matrix made ready for it: shifted, scaled and measured."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.stored import Stored, require
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_ranges
from tercet.svm.tiles import GROUP, LANES, LINEAR, POLY, QUAD, RBF, SIGMOID, Formula, Rows, Scratch

KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID}
CELLS_PER_TASK = 1 << 18
CACHED_BYTES = 300_000
LARGEST_BLOCK = 2048  # the most left rows of a tile, and so the largest working set
NO_OFFSETS, NO_INDICES = np.empty(0, np.int64), np.empty(0, np.int32)


@dataclass(frozen=True)
class KernelFunction(Stored):
    name: str  # a key of KINDS, "precomputed" or "callable"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @cached_property
    def formula(self) -> Formula:
        return Formula(KINDS[self.name], self.degree, self.coef0)

    @property
    def factor(self) -> float:
        """What rows are multiplied by, so that the tiles need no gamma."""
        if self.name == "linear":
            return 1.0
        return math.sqrt(self.gamma * (2 / math.log(2) if self.name == "rbf" else 1))

    def check_state(self) -> None:
        require(self.name in (*KINDS, "precomputed", "callable"), "the kernel is unknown")
        require(type(self.degree) is int and 0 <= self.degree < 2**31, "the degree is invalid")
        require(0 <= self.gamma < math.inf and math.isfinite(self.coef0), "the kernel is invalid")


@kernel
def _scale_dense(
    address: int, centre: np.ndarray, factor: float, values: np.ndarray, offsets: np.ndarray
) -> None:
    width = len(centre)
    source = simd.array_at(address, len(values) * width, np.float64)
    for row in range(len(values)):
        squares = simd.splat(0.0, QUAD)
        for at in range(0, width, QUAD):
            x = simd.load_first(source, row * width + at, QUAD, width - at)
            x -= simd.load_first(centre, at, QUAD, width - at)
            rounded = simd.convert(x * factor, values.dtype.type)
            simd.store(values, (row, at), rounded)
            x = simd.convert(rounded, np.float64)
            squares = simd.multiply_add(x, x, squares)
        offsets[row] = -0.5 * simd.sum_lanes(squares)


def scaled_rows(matrix: Any, centre: np.ndarray, factor: float, dtype: Any, n_jobs: int) -> Rows:
    """(matrix - centre) * factor. A sparse matrix is not shifted."""
    count, width = matrix.shape
    if sparse.issparse(matrix):
        return _sparse_rows(matrix, factor, dtype)
    values, offsets = np.empty((count, width + -width % QUAD), dtype), np.empty(count, dtype)

    def scale(start: int, stop: int) -> None:
        part = np.ascontiguousarray(matrix[start:stop], np.float64)
        _scale_dense(part.ctypes.data, centre, factor, values[start:stop], offsets[start:stop])

    parallel_ranges(scale, count, max(1, CELLS_PER_TASK // width), n_jobs)
    return Rows(width, values, offsets, NO_OFFSETS, NO_INDICES)


def _sparse_rows(matrix: Any, factor: float, dtype: Any) -> Rows:
    indptr = np.ascontiguousarray(matrix.indptr, np.int64)
    owners = np.repeat(np.arange(matrix.shape[0]), np.diff(indptr))
    with np.errstate(over="ignore"):
        values = (matrix.data * factor).astype(dtype)
        squares = np.bincount(owners, np.square(values, dtype=np.float64), matrix.shape[0])
        offsets = (-0.5 * squares).astype(dtype)
    indices = np.ascontiguousarray(matrix.indices, np.int32)
    return Rows(matrix.shape[1], values[None], offsets, indptr, indices)


def new_scratch(right: Rows, left_rows: int) -> Scratch:
    """Buffers for tiles of up to `left_rows` rows against any of these right rows."""
    dtype, lines, slots = right.values.dtype, right.values.shape[1], NO_INDICES
    if len(right.indptr):
        lines = 1 + min(right.width, LANES * int(np.diff(right.indptr).max()))
        slots = np.zeros(right.width, np.int32)
    lanes = aligned_zeros((lines + 1 + left_rows + GROUP, LANES), dtype)
    return Scratch(lanes[:lines], slots, lanes[lines], lanes[lines + 1 :])


def value_cost(rows: Rows) -> float:
    """Roughly, the nanoseconds that one kernel value takes. It only guides how work is cut up."""
    terms = 3 * rows.values.size / len(rows.offsets) if len(rows.indptr) else rows.width
    return (terms + 10) * rows.values.itemsize / 200


def sources_per_pass(rows: Rows, count: int) -> int:
    """Cuts `count` left rows into equal runs that, with their tile, stay in the second cache."""
    row_bytes = rows.values.nbytes / len(rows.offsets) + LANES * rows.values.itemsize
    most = min(LARGEST_BLOCK, max(192, int(CACHED_BYTES / row_bytes)))
    return max(1, math.ceil(count / max(1, math.ceil(count / most))))
