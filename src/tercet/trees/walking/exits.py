"""Prediction for rows that are nearly all zeros, on which trees grow very deep.

From any node, zeros lead down one *trail* of nodes to a leaf, which names the trail. A row leaves a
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
from tercet.trees.walking.compact import VECTOR, Compact
from tercet.trees.walking.steps import add_answer

# `earliness` counts a node's place from the end, so that 0 is free to mean "no exit".
TEST = np.dtype([("threshold", "f8"), ("trail", "i4"), ("earliness", "i4")])


class Exits(Struct):
    start: np.ndarray  # per feature: its first test
    tests: np.ndarray  # TEST
    trail_of: np.ndarray  # per node
    leads_to: np.ndarray  # by earliness: the trail of the child that a zero does not take


_known: weakref.WeakKeyDictionary[Compact, Exits] = weakref.WeakKeyDictionary()


def exits_of(trees: Compact) -> Exits:
    if (exits := _known.get(trees)) is None:
        start, n_nodes = np.zeros(len(trees.n_tests) + 1, np.int64), len(trees.nodes)
        start[:-1] = trees.n_tests.cumsum()
        start[-1] = start[-2]
        exits = Exits(start, np.empty(start[-1], TEST), *np.empty((2, n_nodes + 1), np.int32))
        _list_tests(trees, exits)
        _known[trees] = exits
    return exits


@kernel
def _list_tests(trees: Compact, exits: Exits) -> None:
    """`start` comes in as where each feature's tests end."""
    for earliness in range(1, len(trees.nodes) + 1):
        at = len(trees.nodes) - earliness
        node, exits.trail_of[at] = trees.nodes[at], at
        if not node.test & LEAF:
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
def _list_pairs(exits: Exits, cells: Cells, row: int, pairs: np.ndarray) -> int:
    """Each test of each of the row's cells, in one list, so that one loop can go through them."""
    size, steps = 0, simd.iota(VECTOR)
    for cell in range(cells.indptr[row], cells.indptr[row + 1]):
        feature, done = cells.indices[cell], 0
        first, count = exits.start[feature], exits.start[feature + 1] - exits.start[feature]
        while True:
            simd.store(pairs, (0, size + done), steps + (first + done))
            simd.store(pairs, (1, size + done), simd.like(steps, cell - cells.indptr[row]))
            done += VECTOR
            if done >= count:
                break
        size += count
    return size


@kernel
def hop_rows(
    trees: Compact,
    exits: Exits,
    cells: Cells,
    rows: tuple[int, int],
    wanted: tuple[int, int],
    pairs: np.ndarray,
    first_exit: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    """As `walk_rows`, with no gaps and no sets. `first_exit` is 0 for each trail, and stays so."""
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    for row in range(rows[0], rows[1]):
        size, values = _list_pairs(exits, cells, row, pairs), cells.data[cells.indptr[row] :]
        for i in range(size):
            test = exits.tests[pairs[0, i]]
            leaves = (values[pairs[1, i]] > test.threshold) != (test.threshold < 0)
            first_exit[test.trail] = simd.maximum(first_exit[test.trail], test.earliness * leaves)
            pairs[0, i] = test.trail
        for tree in range(wanted[0], wanted[1]):
            trail = exits.trail_of[trees.tree_start[tree]]
            while first_exit[trail]:
                trail = exits.leads_to[first_exit[trail]]
            if len(reached):
                reached[row, tree] = trail
            else:
                first = row * sums.shape[1] + trees.tree_output[tree]
                add_answer(trees, np.int64(trees.nodes[trail].child), 1.0, out, first)
        for i in range(size):
            first_exit[pairs[0, i]] = 0
