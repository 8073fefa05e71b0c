"""Walking one tree straight over a dense table's cells.

A row of a wide table has far more cells than a tree has levels, so grading it does not pay.
"""

import numpy as np

from tercet.data.cells import Cells
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF
from tercet.trees.walking.compact import Compact
from tercet.trees.walking.descent import BATCH, END, GRADES, LANE, MOVED, NODE, add_answers
from tercet.trees.walking.steps import child_for, read_value

ROW = GRADES  # here this row of `lanes` holds each lane's stored row


@helper
def _descend(trees: Compact, cells: Cells, lanes: np.ndarray, count: int) -> bool:
    """Moves each lane to its leaf, lanes[END]. Gives up at a gap that must go both ways."""
    places, owners, rows, ends = lanes[NODE], lanes[LANE], lanes[ROW], lanes[END]
    addresses = lanes[MOVED]
    while count:
        for i in range(count):  # a short loop has more cache misses under way at once
            feature = trees.nodes[places[i]].test >> FLAG_BITS
            addresses[i] = cells.address[feature] + rows[owners[i]] * cells.stride[feature]
            simd.prefetch(simd.array_at(addresses[i], 1, np.uint8), 0)
        kept = 0
        for i in range(count):
            at, lane = places[i], owners[i]
            node, ends[lane] = trees.nodes[at], at
            value = read_value(addresses[i], 0, cells.itemsize[node.test >> FLAG_BITS])
            moved = at + node.child + (value > node.threshold)
            if (value != value) | (node.test & BY_SET != 0) and not node.test & LEAF:
                moved = child_for(trees, at, value)
                if moved == at:
                    return False
            places[kept], owners[kept] = moved, lane
            kept += ~node.test & LEAF
        count = kept
    return True


@kernel
def walk_cells(
    trees: Compact,
    tree: int,
    cells: Cells,
    start: int,
    stop: int,
    lanes: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> int:
    """As `walk_rows`, for one tree. Returns the first row that it has left to `walk_rows`."""
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    for top in range(start, stop, BATCH):
        size = min(BATCH, stop - top)
        for i in range(size):
            lanes[NODE, i], lanes[LANE, i] = trees.tree_start[tree], i
            lanes[ROW, i] = cells.rows[top + i] if len(cells.rows) else top + i
        if not _descend(trees, cells, lanes, size):
            return top
        if len(reached):
            for i in range(size):
                reached[top + i, tree] = lanes[END, i]
        else:
            first = top * sums.shape[1] + trees.tree_output[tree]
            add_answers(trees, lanes[END, :size], out, first, sums.shape[1])
    return stop
