"""A design matrix made ready for the tiles: shifted, scaled, measured, and perhaps packed."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_ranges
from tercet.svm.function import KernelFunction, Precision
from tercet.svm.panels import LANES, SPARE, Rows, Scratch

WIDE = 8
CELLS_PER_TASK = 1 << 18
CACHED_BYTES = 300_000
LARGEST_BLOCK = 2048  # the most rows of a working set, and of a pass over a tile
PACKED_WIDTH = 32  # narrower rows spend their time on other things than dot products
# A packed row is at most this long, so that dot products fit 32 bits, and its cells fit 16.
LONGEST_PACKED, LARGEST_PACKED = 46000.0, 32767.0
NO_OFFSETS, NO_INDICES = np.empty(0, np.int64), np.empty(0, np.int32)


@inline
def _shifted(address: int, centre: np.ndarray, row: int, at: int) -> Any:
    """WIDE cells of a float64 matrix, less the centre. Past the row's end they are 0."""
    width = len(centre)
    cells = simd.array_at(address + 8 * row * width, width, np.float64)
    if at + WIDE <= width:
        return simd.load(cells, at, WIDE) - simd.load(centre, at, WIDE)
    own = simd.load_first(cells, at, WIDE, width - at)
    return own - simd.load_first(centre, at, WIDE, width - at)


@kernel
def _scale(
    address: int,
    centre: np.ndarray,
    factor: float,
    values: np.ndarray,
    squares: np.ndarray,
    leans: np.ndarray,
) -> None:
    """`leans`, unless it is empty, receives each scaled row's dot product with the centre."""
    for row in range(len(values)):
        total = lean = simd.splat(0.0, WIDE)
        for at in range(0, len(centre), WIDE):
            x = simd.convert(_shifted(address, centre, row, at) * factor, values.dtype.type)
            simd.store(values, (row, at), x)
            rounded = simd.convert(x, np.float64)
            total = simd.multiply_add(rounded, rounded, total)
            if len(leans):
                lean += rounded * simd.load_first(centre, at, WIDE, len(centre) - at)
        squares[row] = simd.sum_lanes(total)
        if len(leans):
            leans[row] = simd.sum_lanes(lean)


@kernel
def _pack(
    address: int,
    centre: np.ndarray,
    factor: float,
    values: np.ndarray,
    squares: np.ndarray,
    units: np.ndarray,
) -> None:
    for row in range(len(values)):
        total = largest = simd.splat(0.0, WIDE)
        for at in range(0, len(centre), WIDE):
            x = _shifted(address, centre, row, at)
            total, largest = simd.multiply_add(x, x, total), simd.maximum(x * x, largest)
        length, top = simd.sqrt(simd.sum_lanes(total)), simd.sqrt(simd.max_lanes(largest))
        unit = simd.maximum(simd.maximum(length / LONGEST_PACKED, top / LARGEST_PACKED), 1e-300)
        total, inverse = simd.splat(0.0, WIDE), 1 / unit
        for at in range(0, len(centre), WIDE):
            x = simd.rint(_shifted(address, centre, row, at) * inverse)
            whole = simd.convert(simd.convert(x, np.int32), np.int16)
            simd.store(values, (row, at >> 1), simd.reinterpret(whole, np.float32))
            total = simd.multiply_add(x, x, total)
        units[row] = unit * factor
        squares[row] = simd.sum_lanes(total) * units[row] * units[row]


def can_pack(matrix: Any) -> bool:
    # Beyond 100,000 cells, their rounding could make a row too long.
    return not sparse.issparse(matrix) and PACKED_WIDTH <= matrix.shape[1] <= 100_000


def scaled_rows(
    function: KernelFunction, matrix: Any, centre: np.ndarray, precision: Precision, n_jobs: int = 1
) -> Rows:
    """The matrix less the centre, scaled for the function. A sparse matrix is not shifted.

    A shift would change a polynomial or sigmoid kernel, so there the offsets undo it. Such rows
    cannot be packed.
    """
    (count, width), dtype, factor = matrix.shape, precision.dtype, function.factor
    units, indptr, indices = np.empty(0, dtype), NO_OFFSETS, NO_INDICES
    leans = np.empty(count if function.name in ("poly", "sigmoid") and centre.any() else 0)
    if sparse.issparse(matrix):
        indptr = np.ascontiguousarray(matrix.indptr, np.int64)
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        values, squares = _scale_sparse(matrix, factor, dtype)
    else:
        squares, padded = np.empty(count), width + -width % WIDE
        if precision is Precision.PACKED:
            units, padded, width = np.empty(count, dtype), padded // 2, (width + 1) // 2
        values = np.empty((count, padded), dtype)

        def scale(start: int, stop: int) -> None:
            part = np.ascontiguousarray(matrix[start:stop], np.float64)
            common = part.ctypes.data, centre, factor, values[start:stop], squares[start:stop]
            _pack(*common, units[start:stop]) if len(units) else _scale(*common, leans[start:stop])

        parallel_ranges(scale, count, max(1, CELLS_PER_TASK // padded), n_jobs)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = function.offsets(squares)
        if len(leans):
            own = np.square(centre * factor).sum()
            offsets += leans * factor + own / 2
            squares += np.maximum(2 * factor * leans, 0) + own  # rounding follows the longer form
        offsets = offsets.astype(dtype, copy=False)
    return Rows(width, values, offsets, squares, units, indptr, indices)


def _scale_sparse(matrix: Any, factor: float, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    with np.errstate(over="ignore"):
        values = (matrix.data * factor).astype(dtype)
        squares = np.bincount(owners, np.square(values, dtype=np.float64), matrix.shape[0])
    return values[None], squares.astype(np.float64)


def terms_per_row(rows: Rows) -> float:
    return rows.values.size / len(rows.squares) * (2 if len(rows.units) else 1)


def new_scratch(right: Rows, left_rows: int) -> Scratch:
    """Buffers for tiles of up to `left_rows` rows against any of these right rows."""
    dtype, lines, slots = right.values.dtype, right.values.shape[1], NO_INDICES
    if len(right.indptr):
        lines = 2 + min(right.width, LANES * int(np.diff(right.indptr).max()))
        slots = np.zeros(right.width, np.int32)
    lanes = aligned_zeros((lines + 2 + left_rows + SPARE, LANES), dtype)
    return Scratch(lanes[:lines], slots, lanes[lines], lanes[lines + 1], lanes[lines + 2 :])


def value_cost(rows: Rows, share: float = 1.0) -> float:
    """Roughly, the nanoseconds that one kernel value takes. It only guides how work is cut up.

    `share` is that of the dense work which is left for thin rows, here and below.
    """
    cells = 3 * terms_per_row(rows) if len(rows.indptr) else share * rows.width
    return (cells + 12) * rows.values.itemsize / 180


def sources_per_pass(rows: Rows, count: int, share: float = 1.0) -> int:
    """Cuts `count` left rows into equal runs that, with their tile, stay in the second cache."""
    row_bytes = share * rows.values.nbytes / len(rows.squares) + LANES * rows.values.itemsize
    least = LARGEST_BLOCK if len(rows.indptr) else 192  # each run packs the right rows again
    most = min(LARGEST_BLOCK, max(least, int(CACHED_BYTES / row_bytes)))
    return max(1, math.ceil(count / max(1, math.ceil(count / most))))
