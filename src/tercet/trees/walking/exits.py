"""Prediction for rows that are nearly all zeros, on which trees grow very deep.

From any node, zeros lead down one *trail* of nodes to a leaf. A row leaves a
trail at the first test where one of its stored cells goes the other way. So it is enough to look at
the tests of the features that the row stores, and then to hop from exit to exit.
"""

import weakref

import numpy as np

from tercet.data.cells import Cells
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import FLAG_BITS, LEAF
from tercet.trees.walking.compact import Compact
from tercet.trees.walking.steps import add_answer

# A node's `earliness` counts its place from the end of the forest, from 1.
TEST = np.dtype([("threshold", "f8"), ("trail", "i4"), ("earliness", "i4")])


class Exits(Struct):
    start: np.ndarray  # per feature: its first test
    tests: np.ndarray  # TEST
    trail_of: np.ndarray  # per node
    leaf_of: np.ndarray  # per trail
    leads_to: np.ndarray  # by earliness: the trail of the child that a zero does not take


_known: weakref.WeakKeyDictionary[Compact, Exits] = weakref.WeakKeyDictionary()


def exits_of(trees: Compact) -> Exits:
    if (exits := _known.get(trees)) is None:
        start, n_nodes = np.zeros(len(trees.n_tests) + 1, np.int64), len(trees.nodes)
        start[:-1] = trees.n_tests.cumsum()
        start[-1] = start[-2]
        trail_of, leads_to = np.empty((2, n_nodes + 1), np.int32)
        leaf_of = np.empty(n_nodes - start[-1], np.int32)
        exits = Exits(start, np.empty(start[-1], TEST), trail_of, leaf_of, leads_to)
        _list_tests(trees, exits)
        _known[trees] = exits
    return exits


@kernel
def _list_tests(trees: Compact, exits: Exits) -> None:
    """`start` comes in as where each feature's tests end."""
    n_trails = 0
    for earliness in range(1, len(trees.nodes) + 1):
        at = len(trees.nodes) - earliness
        node = trees.nodes[at]
        if node.test & LEAF:
            exits.trail_of[at], exits.leaf_of[n_trails] = n_trails, at
            n_trails += 1
        else:
            left, zero_side = at + node.child, node.threshold < 0
            exits.trail_of[at] = exits.trail_of[left + zero_side]
            exits.leads_to[earliness] = exits.trail_of[left + 1 - zero_side]
            exits.start[node.test >> FLAG_BITS] -= 1
            test = exits.tests[exits.start[node.test >> FLAG_BITS]]
            test.threshold, test.trail, test.earliness = (
                node.threshold,
                exits.trail_of[at],
                earliness,
            )


@helper
def _mark_exits(exits: Exits, cells: Cells, row: int, stamp: int, first_exit: np.ndarray) -> None:
    """Per trail that the row would leave: `stamp` plus the earliness of the first such test."""
    for cell in range(cells.indptr[row], cells.indptr[row + 1]):
        feature, value = cells.indices[cell], cells.data[cell]
        for at in range(exits.start[feature], exits.start[feature + 1]):
            test = exits.tests[at]
            leaves = (value > test.threshold) != (test.threshold < 0)
            mark = simd.select(leaves, stamp + test.earliness, 0)
            first_exit[test.trail] = simd.maximum(first_exit[test.trail], mark)


@kernel
def hop_rows(
    trees: Compact,
    exits: Exits,
    cells: Cells,
    rows: tuple[int, int],
    wanted: tuple[int, int],
    first_exit: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    """As `walk_rows`, with no gaps and no sets. `first_exit` starts as 0 for each trail."""
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    for row in range(rows[0], rows[1]):
        stamp = row * len(trees.nodes)  # no earlier row's mark is higher
        _mark_exits(exits, cells, row, stamp, first_exit)
        for tree in range(wanted[0], wanted[1]):
            trail = exits.trail_of[trees.tree_start[tree]]
            while first_exit[trail] > stamp:
                trail = exits.leads_to[first_exit[trail] - stamp]
            leaf = exits.leaf_of[trail]
            if len(reached):
                reached[row, tree] = leaf
            else:
                first = row * sums.shape[1] + trees.tree_output[tree]
                add_answer(trees, np.int64(trees.nodes[leaf].child), 1.0, out, first)
