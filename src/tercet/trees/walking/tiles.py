"""Preparing a tile of rows: as a matrix of values, and as grades laid out as `compact` says."""

from typing import Any

import numpy as np

from tercet.data.cells import Cells, oddities_at, read_feature
from tercet.runtime import simd
from tercet.runtime.compiler import inline
from tercet.runtime.demand import on_demand
from tercet.trees.walking.compact import VECTOR, Compact, grade
from tercet.trees.walking.steps import Matrix, read_value

HIGHEST_GRADE = 2**32 - 1
CACHED_ROWS = 128


@inline
def row_stride(trees: Compact, has_gaps: bool) -> int:
    return 1 + len(trees.set_columns) + len(trees.columns) + (has_gaps << trees.slot_bits - 1)


@inline
def _store_grades(tile: np.ndarray, at: int, values: Any, gap: int) -> int:
    """Returns a bit for each gap."""
    simd.store(tile, at, simd.select(values == values, grade(values, 0), gap))
    return simd.mask_bits(values != values)


@on_demand
def grade_rows(
    trees: Compact, matrix: Matrix, n_rows: int, has_gaps: bool, tile: np.ndarray
) -> bool:
    """Writes rows of grades, with the second copy if `has_gaps`. Returns whether there are gaps."""
    address, itemsize, width = matrix
    n_sets, stride, found = len(trees.set_columns), row_stride(trees, has_gaps), 0
    singles = simd.array_at(address, n_rows * width, np.float32)
    doubles = simd.array_at(address, n_rows * width, np.float64)
    for copy in range(n_rows << has_gaps):  # in the order of memory, since vectors overshoot
        row, is_second = copy >> has_gaps, copy & has_gaps
        first = row * stride + 1 + n_sets + (is_second << trees.slot_bits - 1)
        gap = 0 if is_second else HIGHEST_GRADE
        for column in range(0, width, VECTOR):
            at, count = row * width + column, width - column
            if itemsize == 4:  # graded in its own branch, where the conversions cancel out
                values = simd.convert(simd.load_first(singles, at, VECTOR, count), np.float64)
                found |= _store_grades(tile, first + column, values, gap)
            else:
                values = simd.load_first(doubles, at, VECTOR, count)
                found |= _store_grades(tile, first + column, values, gap)
        tile[row * stride] = 0
        for slot in range(0 if is_second else n_sets):
            code = read_value(address + row * width * itemsize, trees.set_columns[slot], itemsize)
            limit = trees.set_limits[slot]
            known = np.int64(code) if 0 <= code < limit else limit
            tile[row * stride + 1 + slot] = known + (code != code)
    return found != 0


@on_demand
def copy_rows(trees: Compact, cells: Cells, start: int, count: int, out: np.ndarray) -> None:
    """Writes the trees' columns of a dense table's rows."""
    for first in range(0, count, CACHED_ROWS):
        size = simd.minimum(CACHED_ROWS, count - first)
        for column in range(len(trees.columns)):
            read_feature(cells, trees.columns[column], start + first, size, out[first:, column])


@on_demand
def scan_rows(cells: Cells, start: int, count: int) -> int:
    """The oddities among a sparse table's cells in these rows."""
    stored = cells.data[cells.indptr[start] : cells.indptr[start + count]]
    return oddities_at(simd.convert(stored.ctypes.data, np.int64), len(stored), stored.itemsize)


@on_demand
def scatter_rows(
    trees: Compact, cells: Cells, start: int, count: int, out: np.ndarray, erases: bool
) -> None:
    """Writes a sparse table's cells to a matrix of zeros, or erases them. It has a spare row."""
    spare, width = (len(out) - 1) * out.shape[1], out.shape[1]
    flat = simd.array_at(np.int64(out.ctypes.data), out.size, np.float64)
    if erases and width * count < VECTOR * (cells.indptr[start + count] - cells.indptr[start]):
        for at in range(width * count):
            flat[at] = 0.0
        return
    for row in range(count):
        for cell in range(cells.indptr[start + row], cells.indptr[start + row + 1]):
            column = trees.column_of[cells.indices[cell]]
            at = simd.select(column >= 0, row * width + column, spare)
            flat[at] = 0.0 if erases else cells.data[cell]
