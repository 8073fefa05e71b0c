"""A design matrix made ready for the tiles: shifted, scaled, measured, and perhaps packed.

A shift would change a polynomial or sigmoid kernel, so there the offsets undo it. Such rows cannot
be packed. Sparse rows are never shifted.
"""

from typing import Any

import numpy as np
from scipy import sparse

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct, data_address
from tercet.runtime.threads import parallel_ranges
from tercet.svm.function import KernelFunction, Precision
from tercet.svm.panels import NO_INDICES, NO_OFFSETS, Rows

WIDE = 8
CELLS_PER_TASK = 1 << 18
PACKED_WIDTH = 32  # narrower rows spend their time on other things than dot products
# A packed row is at most this long, so that dot products fit 32 bits, and its cells fit 16.
LONGEST_PACKED, LARGEST_PACKED = 46000.0, 32767.0


class Scaling(Struct):
    """A row becomes (x - centre) * factor, and adds per_square * |row|^2 + constant to its dots."""

    centre: np.ndarray
    factor: float
    per_square: float
    constant: float
    undone: float  # the scaled centre's squared length, if the offsets must undo the shift; else 0


def new_scaling(function: KernelFunction, centre: np.ndarray) -> Scaling:
    factor, undone = function.factor, 0.0
    if function.name in ("poly", "sigmoid"):
        with np.errstate(over="ignore"):
            undone = np.square(centre * factor).sum()
    return Scaling(centre, factor, *function.offset_terms, undone)


@inline
def _cells(address: int, width: int, at: int, dtype: type) -> Any:
    row = simd.array_at(address, width, dtype)
    is_whole = at + WIDE <= width
    cells = simd.load(row, at, WIDE) if is_whole else simd.load_first(row, at, WIDE, width - at)
    return simd.convert(cells, np.float64)


@inline
def _shifted(address: int, itemsize: int, centre: np.ndarray, at: int) -> Any:
    """WIDE cells of the row at an address, less the centre. Past the row's end they are 0."""
    width = len(centre)
    if itemsize == 4:
        cells = _cells(address, width, at, np.float32)
    else:
        cells = _cells(address, width, at, np.float64)
    if at + WIDE <= width:
        return cells - simd.load(centre, at, WIDE)
    return cells - simd.load_first(centre, at, WIDE, width - at)


@helper
def scale_row(
    scaling: Scaling, address: int, itemsize: int, out: np.ndarray
) -> tuple[float, float]:
    """Returns the row's offset, and the squared length that its rounding errors follow."""
    centre, factor = scaling.centre, scaling.factor
    squares = leans = simd.splat(0.0, WIDE)
    for at in range(0, len(centre), WIDE):
        x = simd.convert(_shifted(address, itemsize, centre, at) * factor, out.dtype.type)
        simd.store(out, at, x)
        rounded = simd.convert(x, np.float64)
        squares = simd.multiply_add(rounded, rounded, squares)
        if scaling.undone:
            leans += rounded * simd.load_first(centre, at, WIDE, len(centre) - at)
    square, lean = simd.sum_lanes(squares), simd.sum_lanes(leans) * factor
    offset = _offset(scaling, square) + (lean + scaling.undone / 2)
    return offset, square + (simd.maximum(2 * lean, 0) + scaling.undone)


@inline
def _offset(scaling: Scaling, square: float) -> float:
    return scaling.per_square * square if scaling.per_square else scaling.constant


@kernel
def _scale(scaling: Scaling, address: int, itemsize: int, start: int, stop: int, out: Rows) -> None:
    for row in range(start, stop):
        own = address + row * len(scaling.centre) * itemsize
        out.offsets[row], out.squares[row] = scale_row(scaling, own, itemsize, out.values[row])


@kernel
def _pack(scaling: Scaling, address: int, itemsize: int, start: int, stop: int, out: Rows) -> None:
    centre = scaling.centre
    for row in range(start, stop):
        own = address + row * len(centre) * itemsize
        total = largest = simd.splat(0.0, WIDE)
        for at in range(0, len(centre), WIDE):
            x = _shifted(own, itemsize, centre, at)
            total, largest = simd.multiply_add(x, x, total), simd.maximum(x * x, largest)
        length, top = simd.sqrt(simd.sum_lanes(total)), simd.sqrt(simd.max_lanes(largest))
        unit = simd.maximum(simd.maximum(length / LONGEST_PACKED, top / LARGEST_PACKED), 1e-300)
        total, inverse = simd.splat(0.0, WIDE), 1 / unit
        for at in range(0, len(centre), WIDE):
            x = simd.rint(_shifted(own, itemsize, centre, at) * inverse)
            whole = simd.convert(simd.convert(x, np.int32), np.int16)
            simd.store(out.values, (row, at >> 1), simd.reinterpret(whole, np.float32))
            total = simd.multiply_add(x, x, total)
        out.units[row] = unit * scaling.factor
        out.squares[row] = simd.sum_lanes(total) * out.units[row] * out.units[row]
        out.offsets[row] = _offset(scaling, out.squares[row])


@kernel
def _scale_sparse(scaling: Scaling, address: int, out: Rows) -> None:
    values = out.values[0]
    data = simd.array_at(address, len(values), np.float64)
    for row in range(len(out.squares)):
        square = 0.0
        for entry in range(out.indptr[row], out.indptr[row + 1]):
            values[entry] = data[entry] * scaling.factor
            square += np.float64(values[entry]) * values[entry]
        out.offsets[row], out.squares[row] = _offset(scaling, square), square


def can_pack(matrix: Any) -> bool:
    # Beyond 100,000 cells, their rounding could make a row too long.
    return not sparse.issparse(matrix) and PACKED_WIDTH <= matrix.shape[1] <= 100_000


def padded(width: int) -> int:
    return width + -width % WIDE


def scaled_rows(scaling: Scaling, matrix: Any, precision: Precision, n_jobs: int = 1) -> Rows:
    """`matrix` is a CSR array, or an array of float32 or float64."""
    (count, width), dtype = matrix.shape, precision.dtype
    is_packed = precision is Precision.PACKED
    by_row = np.empty(count, dtype), np.empty(count), np.empty(count * is_packed, dtype)
    if not isinstance(matrix, np.ndarray):
        data = np.ascontiguousarray(matrix.data, np.float64)
        indptr = np.ascontiguousarray(matrix.indptr, np.int64)
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        rows = Rows(width, np.empty((1, len(data)), dtype), *by_row, indptr, indices)
        _scale_sparse(scaling, data_address(data), rows)
        return rows
    matrix, per_word, fill = (
        np.ascontiguousarray(matrix),
        1 + is_packed,
        _pack if is_packed else _scale,
    )
    values = np.empty((count, padded(width) // per_word), dtype)
    rows = Rows(-(-width // per_word), values, *by_row, NO_OFFSETS, NO_INDICES)
    parallel_ranges(
        lambda start, stop: fill(scaling, data_address(matrix), matrix.itemsize, start, stop, rows),
        count,
        max(1, CELLS_PER_TASK // width),
        n_jobs,
    )
    return rows
