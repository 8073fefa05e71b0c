"""The kernel that sends rows down the trees of a compact forest.

A lane is one row in one tree. All unfinished lanes of a batch take a few steps without a branch,
and then the finished ones drop out. Lanes are independent, so the CPU overlaps their loads.
"""

import numpy as np

from tercet.data.cells import Cells
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.trees.walking.compact import Compact
from tercet.trees.walking.steps import add_answer, blend, exact_step, heaviest_leaf
from tercet.trees.walking.tiles import VECTOR, grade_rows, row_stride, scatter_rows

BATCH, LATER_STEPS = 256, 6
NODES_PER_LINE, FETCHED_NODES_PER_ROW = 8, 32
NODE, MOVED, GRADES, LANE, END = range(5)  # the rows of `lanes`; GRADES is a row's address
LANES_SHAPE = 5, BATCH + VECTOR
Four = tuple[int, int, int, int]


@inline
def _step(trees: Compact, node: int, grades: int, mask: int, has_sets: bool) -> int:
    """The next node, or this one if it is a leaf or undecided."""
    mark, link = trees.words[2 * node], np.int64(trees.words[2 * node + 1])
    slot, left = link & mask, node + (link >> trees.slot_bits)
    value = simd.array_at(grades + 4 * slot, 1, np.uint32)[0]
    if has_sets:
        by_set = np.uint64(slot - 1) < np.uint64(len(trees.set_columns))
        bit = simd.select(by_set, np.int64(mark) + np.int64(value), 0)
        left += by_set - (np.int64(trees.set_bits[bit >> 3]) >> (bit & 7) & 1)
    return simd.select(value == mark, node, left) + (value > mark)


@inline
def _four_steps(
    trees: Compact, nodes: Four, grades: np.ndarray, i: int, mask: int, has_sets: bool
) -> Four:
    return (
        _step(trees, nodes[0], grades[i], mask, has_sets),
        _step(trees, nodes[1], grades[i + 1], mask, has_sets),
        _step(trees, nodes[2], grades[i + 2], mask, has_sets),
        _step(trees, nodes[3], grades[i + 3], mask, has_sets),
    )


@inline
def _sweep(
    trees: Compact, lanes: np.ndarray, count: int, steps: int, mask: int, has_sets: bool
) -> None:
    """Eight lanes at a time stay in registers: fewer would leave the CPU waiting on their loads."""
    node, moved, grades = lanes[NODE], lanes[MOVED], lanes[GRADES]
    for i in range(0, count, VECTOR):
        low = node[i], node[i + 1], node[i + 2], node[i + 3]
        high = node[i + 4], node[i + 5], node[i + 6], node[i + 7]
        for _ in range(steps):
            low = _four_steps(trees, low, grades, i, mask, has_sets)
            high = _four_steps(trees, high, grades, i + 4, mask, has_sets)
        moved[i], moved[i + 1], moved[i + 2], moved[i + 3] = low
        moved[i + 4], moved[i + 5], moved[i + 6], moved[i + 7] = high


@helper
def _descend(
    trees: Compact, lanes: np.ndarray, count: int, has_gaps: bool, tile: int, rows: int, size: int
) -> None:
    """Moves each lane to its leaf, lanes[END]. `tile` and `rows` are addresses."""
    mask, steps = (1 << trees.slot_bits - 1 + has_gaps) - 1, trees.usual_depth
    simd.store(lanes, (NODE, count), simd.splat(lanes[NODE, 0], VECTOR))
    simd.store(lanes, (GRADES, count), simd.splat(tile, VECTOR))
    while count:
        if len(trees.set_columns):
            _sweep(trees, lanes, count, steps, mask, True)
        else:
            _sweep(trees, lanes, count, steps, mask, False)
        kept = 0
        for i in range(count):
            node, grades, lane = lanes[MOVED, i], lanes[GRADES, i], lanes[LANE, i]
            if node == lanes[NODE, i]:
                row = (grades - tile) // (4 * row_stride(trees, has_gaps))
                node = exact_step(trees, node, rows + row * len(trees.columns) * size, size)
            lanes[NODE, kept], lanes[GRADES, kept], lanes[LANE, kept] = node, grades, lane
            lanes[END, lane] = node
            kept += trees.words[2 * node + 1] != 0
        count, steps = kept, min(steps, LATER_STEPS)


@kernel
def walk_rows(
    trees: Compact,
    cells: Cells,
    span: tuple[int, int, int, int, int],
    wanted: tuple[int, int],
    lanes: np.ndarray,
    tile: np.ndarray,
    forks: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    """Notes the `wanted` trees' leaves in `reached`, or if that is empty adds to `sums`.

    The rows are a C-ordered matrix of `trees.columns` at `address`. For sparse `cells`, from row
    `start` on, that matrix is one tile of zeros, to which the cells are written in turn.
    """
    address, itemsize, start, n_rows, tile_rows = span
    row_bytes, has_gaps, is_stale = len(trees.columns) * itemsize, False, True
    for top in range(0, n_rows, tile_rows):
        size, rows = min(tile_rows, n_rows - top), address
        if cells.is_sparse:
            is_stale |= scatter_rows(trees, cells, start + top, size, rows, tile, False)
        else:
            rows += top * row_bytes
        while is_stale and grade_rows(trees, rows, size, itemsize, has_gaps, tile) > has_gaps:
            has_gaps = True
        place = rows, itemsize, top, size
        if has_gaps and trees.most_forks:
            _walk_singly(trees, place, wanted, forks, sums, reached)
        else:
            _walk_tile(trees, place, wanted, has_gaps, lanes, tile, sums, reached)
        if cells.is_sparse:
            is_stale = scatter_rows(trees, cells, start + top, size, rows, tile, True) or has_gaps


@helper
def _walk_singly(
    trees: Compact,
    place: Four,
    wanted: tuple[int, int],
    forks: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    rows, itemsize, top, size = place
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    for i in range(size):
        for tree in range(wanted[0], wanted[1]):
            root, row = trees.tree_start[tree], rows + i * len(trees.columns) * itemsize
            if len(reached):
                reached[top + i, tree] = heaviest_leaf(trees, root, row, itemsize)
            else:
                first = (top + i) * sums.shape[1] + trees.tree_output[tree]
                blend(trees, root, row, itemsize, forks, out, first)


@helper
def _walk_tile(
    trees: Compact,
    place: Four,
    wanted: tuple[int, int],
    has_gaps: bool,
    lanes: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    rows, itemsize, top, size = place
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    grades, stride = int(np.int64(tile.ctypes.data)), 4 * row_stride(trees, has_gaps)
    group = max(1, BATCH // size)  # few rows fill a batch with more trees
    for first in range(wanted[0], wanted[1], group):
        n_trees = min(group, wanted[1] - first)
        for start in range(0, size, BATCH):
            n = min(BATCH, size - start)
            if n_trees == 1 and first + 1 < wanted[1]:
                _fetch_part(trees, first + 1, start, n, size)
            _start_lanes(trees, lanes, first, n_trees, grades + start * stride, n, stride)
            _descend(trees, lanes, n_trees * n, has_gaps, grades, rows, itemsize)
            for k in range(n_trees):
                ends = lanes[END, k * n : k * n + n]
                if len(reached):
                    for i in range(n):
                        reached[top + start + i, first + k] = ends[i]
                else:
                    at = (top + start) * sums.shape[1] + trees.tree_output[first + k]
                    add_answers(trees, ends, out, at, sums.shape[1])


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
    trees: Compact, lanes: np.ndarray, first: int, n_trees: int, grades: int, n: int, stride: int
) -> None:
    steps = simd.convert(simd.iota(VECTOR), np.int64)
    for k in range(n_trees):
        for i in range(0, n, VECTOR):
            simd.store(lanes, (NODE, k * n + i), simd.splat(trees.tree_start[first + k], VECTOR))
            simd.store(lanes, (GRADES, k * n + i), steps * stride + (grades + i * stride))
            simd.store(lanes, (LANE, k * n + i), steps + (k * n + i))


@helper
def add_answers(trees: Compact, ends: np.ndarray, out: np.ndarray, at: int, stride: int) -> None:
    for i in range(len(ends)):
        add_answer(trees, np.int64(trees.words[2 * ends[i]]) - 1, 1.0, out, at + i * stride)
