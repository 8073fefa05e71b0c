"""Turning rows into a tile of grades, laid out as `trees.walking.compact` describes."""

from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.trees.walking.compact import Compact, grade
from tercet.trees.walking.steps import read_value

VECTOR = 8
HIGHEST_GRADE = 2**32 - 1


@inline
def row_stride(trees: Compact, has_gaps: bool) -> int:
    return 1 + len(trees.set_columns) + len(trees.columns) + (has_gaps << trees.slot_bits - 1)


@inline
def _store_grades(tile: np.ndarray, at: int, values: Any, gap: int) -> int:
    """Returns a bit for each gap."""
    simd.store(tile, at, simd.select(values == values, grade(values, 0), gap))
    return simd.mask_bits(values != values)


@helper
def grade_rows(
    trees: Compact, address: int, n_rows: int, itemsize: int, has_gaps: bool, tile: np.ndarray
) -> bool:
    """Writes rows of grades, with the second copy if `has_gaps`. Returns whether there are gaps."""
    width, n_sets, stride = len(trees.columns), len(trees.set_columns), row_stride(trees, has_gaps)
    singles = simd.array_at(address, n_rows * width, np.float32)
    doubles = simd.array_at(address, n_rows * width, np.float64)
    found = 0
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
            known = int(code) if 0 <= code < limit else limit
            tile[row * stride + 1 + slot] = known + (code != code)
    return found != 0


@helper
def scatter_rows(
    trees: Compact,
    cells: Cells,
    start: int,
    count: int,
    address: int,
    tile: np.ndarray,
    erase: bool,
) -> bool:
    """Writes sparse rows' cells, or zeros in their place, to a matrix and a tile without gaps.

    Returns whether the tile needs grading afresh, because there are gaps or sets.
    """
    width, stride, has_gaps = len(trees.columns), row_stride(trees, False), False
    matrix = simd.array_at(address, count * width, np.float64)
    for row in range(count):
        for cell in range(cells.indptr[start + row], cells.indptr[start + row + 1]):
            column = trees.column_of[cells.indices[cell]]
            if column >= 0:
                value = matrix[row * width + column] = 0.0 if erase else cells.data[cell]
                tile[row * stride + 1 + column] = simd.lane(grade(simd.splat(value, 1), 0), 0)
                has_gaps |= value != value
    return has_gaps or len(trees.set_columns) > 0
