"""The kernel that sends rows down the trees of a compact forest.

A lane is one row in one tree. All unfinished lanes of a batch take a few steps without a branch,
and then the finished ones drop out. Lanes are independent, so the CPU overlaps their loads.

Steps compare grades, or the values themselves where a row has too many cells to repay grading.
"""

import numpy as np

from tercet.data.cells import Cells, oddities_at
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.demand import on_demand
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF
from tercet.trees.walking.compact import VECTOR, Compact
from tercet.trees.walking.steps import (
    ALL_STEPS,
    Matrix,
    add_answer,
    blend,
    follow,
    heaviest_leaf,
    holds_all,
    read_value,
)
from tercet.trees.walking.tiles import copy_rows, grade_rows, row_stride, scan_rows, scatter_rows

BATCH, LATER_STEPS = 256, 6
NODES_PER_LINE, FETCHED_NODES_PER_ROW = 8, 32
NODE, MOVED, ROW, LANE, END = range(5)  # the rows of `lanes`; ROW is an address
LANES_SHAPE = 5, BATCH + VECTOR
GRADES, GRADES_AND_SETS, SINGLES, DOUBLES = 0, 1, 4, 8  # what a step reads; a float's size in bytes
Four = tuple[int, int, int, int]
# The rows that lanes read: their address, the bytes from one to the next, and the mask of a link's
# slot, which is 0 if they are a matrix of values.
Tile = tuple[int, int, int]


@inline
def _step(trees: Compact, at: int, row: int, mask: int, columns: np.ndarray, reads: int) -> int:
    """The next node, or this one if it is a leaf or undecided."""
    if reads >= SINGLES:
        node = trees.nodes[at]
        value = read_value(row, columns[node.test >> FLAG_BITS], reads)
        stays = (node.test & (LEAF | BY_SET) != 0) | (value != value)
        return simd.select(stays, at, at + node.child + (value > node.threshold))
    mark, link = trees.words[2 * at], np.int64(trees.words[2 * at + 1])
    slot, left = link & mask, at + (link >> trees.slot_bits)
    grade = simd.array_at(row + 4 * slot, 1, np.uint32)[0]
    if reads == GRADES_AND_SETS:
        by_set = np.uint64(slot - 1) < np.uint64(len(trees.set_columns))
        bit = simd.select(by_set, np.int64(mark) + np.int64(grade), 0)
        left += by_set - (np.int64(trees.set_bits[bit >> 3]) >> (bit & 7) & 1)
    return simd.select(grade == mark, at, left) + (grade > mark)


@inline
def _four_steps(
    trees: Compact, nodes: Four, rows: np.ndarray, mask: int, columns: np.ndarray, reads: int
) -> Four:
    return (
        _step(trees, nodes[0], rows[0], mask, columns, reads),
        _step(trees, nodes[1], rows[1], mask, columns, reads),
        _step(trees, nodes[2], rows[2], mask, columns, reads),
        _step(trees, nodes[3], rows[3], mask, columns, reads),
    )


@inline
def _sweep(
    trees: Compact,
    lanes: np.ndarray,
    count: int,
    steps: int,
    mask: int,
    columns: np.ndarray,
    reads: int,
) -> None:
    """Eight lanes at a time stay in registers: fewer would leave the CPU waiting on their loads."""
    node, moved, rows = lanes[NODE], lanes[MOVED], lanes[ROW]
    for i in range(0, count, VECTOR):
        low = node[i], node[i + 1], node[i + 2], node[i + 3]
        high = node[i + 4], node[i + 5], node[i + 6], node[i + 7]
        low_rows, high_rows = rows[i:], rows[i + 4 :]
        for _ in range(steps):
            low = _four_steps(trees, low, low_rows, mask, columns, reads)
            high = _four_steps(trees, high, high_rows, mask, columns, reads)
        moved[i], moved[i + 1], moved[i + 2], moved[i + 3] = low
        moved[i + 4], moved[i + 5], moved[i + 6], moved[i + 7] = high


@on_demand
def _sweep_grades(trees: Compact, lanes: np.ndarray, count: int, steps: int, mask: int) -> None:
    _sweep(trees, lanes, count, steps, mask, trees.features, GRADES)


@on_demand
def _sweep_sets(trees: Compact, lanes: np.ndarray, count: int, steps: int, mask: int) -> None:
    _sweep(trees, lanes, count, steps, mask, trees.features, GRADES_AND_SETS)


@on_demand
def _sweep_values(
    trees: Compact, lanes: np.ndarray, count: int, steps: int, matrix: Matrix
) -> None:
    columns = trees.features if holds_all(trees, matrix) else trees.column_of
    if matrix[1] == SINGLES:
        _sweep(trees, lanes, count, steps, 0, columns, SINGLES)
    else:
        _sweep(trees, lanes, count, steps, 0, columns, DOUBLES)


@helper
def _descend(trees: Compact, lanes: np.ndarray, count: int, matrix: Matrix, tile: Tile) -> None:
    """Moves each lane to lanes[END]: its leaf, or a gap that must go both ways."""
    (first_row, stride, mask), steps = tile, trees.first_steps
    simd.store(lanes, (NODE, count), simd.splat(lanes[NODE, 0], VECTOR))
    simd.store(lanes, (ROW, count), simd.splat(first_row, VECTOR))
    while count:
        if not mask:
            _sweep_values(trees, lanes, count, steps, matrix)
        elif len(trees.set_columns):
            _sweep_sets(trees, lanes, count, steps, mask)
        else:
            _sweep_grades(trees, lanes, count, steps, mask)
        kept = 0
        for i in range(count):
            node, row, lane = lanes[MOVED, i], lanes[ROW, i], lanes[LANE, i]
            goes_on = trees.words[2 * node + 1] != 0
            if node == lanes[NODE, i]:
                values = matrix[0] + (row - first_row) // stride * matrix[1] * matrix[2]
                node = follow(trees, node, values, matrix, 1 if mask else ALL_STEPS)
                goes_on = mask != 0 and trees.words[2 * node + 1] != 0
            lanes[NODE, kept], lanes[ROW, kept], lanes[LANE, kept] = node, row, lane
            lanes[END, lane] = node
            kept += goes_on
        count, steps = kept, simd.minimum(steps, LATER_STEPS)


@kernel
def walk_rows(
    trees: Compact,
    cells: Cells,
    source: Matrix,
    span: tuple[int, int, int],
    wanted: tuple[int, int],
    scans: bool,
    lanes: np.ndarray,
    copy: np.ndarray,
    grades: np.ndarray,
    forks: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> int:
    """Notes the `wanted` trees' leaves in `reached`, or if that is empty adds to `sums`.

    `span` is the rows' start and stop, and how many make a tile. They are read in the `source`,
    or if its address is 0, from the `cells` into `copy`. If `scans`, their oddities are returned.
    """
    (address, itemsize, width), (start, stop, tile_rows) = source, span
    has_gaps, found = False, 0
    for top in range(start, stop, tile_rows):
        size, rows = simd.minimum(tile_rows, stop - top), simd.convert(copy.ctypes.data, np.int64)
        if address:
            rows = address + top * width * itemsize
            found |= oddities_at(rows, size * width, itemsize) if scans else 0
        elif cells.is_sparse:
            found |= scan_rows(cells, top, size) if scans else 0
            scatter_rows(trees, cells, top, size, copy, False)
        else:
            copy_rows(trees, cells, top, size, copy)
        matrix, tile = (rows, itemsize, width), (rows, itemsize * width, 0)
        while len(grades) and not (has_gaps and trees.most_forks):  # grades know no forks
            if grade_rows(trees, matrix, size, has_gaps, grades) <= has_gaps:
                mask = (1 << trees.slot_bits - 1 + has_gaps) - 1
                tile = (
                    simd.convert(grades.ctypes.data, np.int64),
                    4 * row_stride(trees, has_gaps),
                    mask,
                )
                break
            has_gaps = True
        _walk_tile(trees, matrix, tile, top, size, wanted, lanes, forks, sums, reached)
        if cells.is_sparse:
            scatter_rows(trees, cells, top, size, copy, True)
    return found


@helper
def _walk_tile(
    trees: Compact,
    matrix: Matrix,
    tile: Tile,
    top: int,
    size: int,
    wanted: tuple[int, int],
    lanes: np.ndarray,
    forks: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    group = simd.maximum(1, BATCH // size)  # few rows fill a batch with more trees
    for first in range(wanted[0], wanted[1], group):
        n_trees = simd.minimum(group, wanted[1] - first)
        for start in range(0, size, BATCH):
            n = simd.minimum(BATCH, size - start)
            if n_trees == 1 and first + 1 < wanted[1] and tile[2]:
                _fetch_part(trees, first + 1, start, n, size)
            _start_lanes(trees, lanes, first, n_trees, tile[0] + start * tile[1], n, tile[1])
            _descend(trees, lanes, n_trees * n, matrix, tile)
            for k in range(n_trees):
                ends, row = lanes[END, k * n : k * n + n], matrix[0] + start * tile[1]
                if len(reached):
                    for i in range(n):
                        leaf = ends[i]
                        if trees.most_forks and trees.words[2 * leaf + 1]:
                            leaf = heaviest_leaf(trees, leaf, row + i * tile[1], matrix)
                        reached[top + start + i, first + k] = leaf
                else:
                    at = (top + start) * sums.shape[1] + trees.tree_output[first + k]
                    _add_answers(trees, ends, row, matrix, forks, out, at, sums.shape[1])


@helper
def _fetch_part(trees: Compact, tree: int, start: int, n: int, size: int) -> None:
    """If `size` rows will visit most of a tree, loads the share of it that n of them stand for."""
    root = trees.tree_start[tree]
    n_nodes = trees.tree_start[tree + 1] - root
    if n_nodes < FETCHED_NODES_PER_ROW * size:
        for node in range(n_nodes * start // size, n_nodes * (start + n) // size, NODES_PER_LINE):
            simd.prefetch(trees.words, 2 * (root + node))


@helper
def _start_lanes(
    trees: Compact, lanes: np.ndarray, first: int, n_trees: int, row: int, n: int, stride: int
) -> None:
    steps = simd.convert(simd.iota(VECTOR), np.int64)
    for k in range(n_trees):
        for i in range(0, n, VECTOR):
            simd.store(lanes, (NODE, k * n + i), simd.splat(trees.tree_start[first + k], VECTOR))
            simd.store(lanes, (ROW, k * n + i), steps * stride + (row + i * stride))
            simd.store(lanes, (LANE, k * n + i), steps + (k * n + i))


@helper
def _add_answers(
    trees: Compact,
    ends: np.ndarray,
    row: int,
    matrix: Matrix,
    forks: np.ndarray,
    out: np.ndarray,
    at: int,
    stride: int,
) -> None:
    for i in range(len(ends)):
        if trees.most_forks and trees.words[2 * ends[i] + 1]:
            blend(
                trees, ends[i], row + i * matrix[1] * matrix[2], matrix, forks, out, at + i * stride
            )
        else:
            add_answer(trees, np.int64(trees.words[2 * ends[i]]) - 1, 1.0, out, at + i * stride)
