"""TreeSHAP by cover for a few rows, which would not fill a vector: it holds points of t instead.

The notation is that of `tree_integrals`. Children lie after their parents, so one pass forward
gives each node its Π g, and one pass back its mass, the sum of v · Π g over the leaves below. An
edge credits its player with mass · (a − b) / g, and takes back what that player's earlier edge
credits for the same leaves. Every node costs the same, however deep it lies.
"""

from typing import Any

import numpy as np

from tercet.data.cells import Cells, read_rows
from tercet.inspection.tree_integrals import TINY, Game
from tercet.inspection.tree_paths import left_cover, left_share
from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.structs import Struct, aligned_zeros
from tercet.trees.forest import FLAG_BITS, LEAF

POINTS = 4  # in a vector


class Sweep(Struct):
    """One thread's memory, by node of one tree and then by point. A node stands for its edge."""

    present: np.ndarray  # a
    absent: np.ndarray  # b
    reach: np.ndarray  # Π b
    product: np.ndarray  # the point's weight times Π g
    inverse: np.ndarray  # 1 / g
    mass: np.ndarray
    row: np.ndarray  # 1 by slots
    sums: np.ndarray  # players and then the base value, by outputs, by points


def new_sweep(n_nodes: int, n_slots: int, n_sums: int, n_outputs: int) -> Sweep:
    product, inverse, mass = aligned_zeros((3, n_nodes, POINTS), np.float64)
    inverse[0] = 1
    sums = aligned_zeros((n_sums, n_outputs, POINTS), np.float64)
    present, absent, reach = np.ones((3, n_nodes))
    return Sweep(present, absent, reach, product, inverse, mass, np.zeros((1, n_slots)), sums)


@inline
def _forward(game: Game, sweep: Sweep, root: int, size: int, t: Any) -> None:
    trees = game.trees
    for at in range(size):
        node = trees.nodes[root + at]
        if node.test & LEAF:
            continue
        left, earlier = at + node.child, trees.earlier[root + at]
        absent = left_cover(trees, root + left)
        present = left_share(
            trees, node, sweep.row[0, trees.slot_of[node.test >> FLAG_BITS]], absent
        )
        above = simd.load(sweep.product, (at, 0), t) * simd.load(sweep.inverse, (earlier, 0), t)
        for side in range(2):
            a, b = present * sweep.present[earlier], absent * sweep.absent[earlier]
            factor, child = t * a + (1.0 - t) * b, left + side
            sweep.present[child], sweep.absent[child] = a, b
            sweep.reach[child] = sweep.reach[at] * absent
            simd.store(sweep.product, (child, 0), above * factor)
            simd.store(sweep.inverse, (child, 0), 1.0 / (factor + TINY))
            present, absent = 1.0 - present, 1.0 - absent


@inline
def _credit(sweep: Sweep, edge: int, mass: Any) -> Any:
    return (
        mass
        * simd.load(sweep.inverse, (edge, 0), mass)
        * (sweep.present[edge] - sweep.absent[edge])
    )


@inline
def _add(sweep: Sweep, player: int, output: int, share: Any) -> None:
    simd.store(
        sweep.sums, (player, output, 0), simd.load(sweep.sums, (player, output, 0), share) + share
    )


@inline
def _backward(game: Game, sweep: Sweep, root: int, size: int, column: int, output: int) -> None:
    """For one column of the leaves' values."""
    trees, base = game.trees, 0.0
    for at in range(size - 1, -1, -1):
        node = trees.nodes[root + at]
        if node.test & LEAF:
            value = trees.values[node.child, column]
            simd.store(sweep.mass, (at, 0), simd.load(sweep.product, (at, 0), POINTS) * value)
            base += sweep.reach[at] * value
            continue
        left = at + node.child
        on_left = simd.load(sweep.mass, (left, 0), POINTS)
        on_right = simd.load(sweep.mass, (left + 1, 0), POINTS)
        simd.store(sweep.mass, (at, 0), on_left + on_right)
        share = _credit(sweep, left, on_left) + _credit(sweep, left + 1, on_right)
        share -= _credit(sweep, trees.earlier[root + at], on_left + on_right)
        _add(sweep, trees.player_of[node.test >> FLAG_BITS], output, share)
    # The root's product is the points' weights, which sum to 1 over the whole rule.
    _add(sweep, len(sweep.sums) - 1, output, simd.load(sweep.product, 0, POINTS) * base)


@kernel
def sweep_rows(
    game: Game, sweep: Sweep, cells: Cells, trees: tuple[int, int], out: np.ndarray
) -> None:
    """As `add_shapley_values`, for all rows. Each rule must have a multiple of `POINTS` points."""
    forest = game.trees
    for row in range(len(out)):
        read_rows(cells, row, 1, forest.slot_of, sweep.row)
        for tree in range(trees[0], trees[1]):
            root, first = forest.tree_start[tree], game.first_point[tree]
            size = forest.tree_start[tree + 1] - root
            for q in range(first, first + game.n_points[tree], POINTS):
                simd.store(sweep.product, 0, simd.load(game.weights, q, POINTS))
                _forward(game, sweep, root, size, simd.load(game.points, q, POINTS))
                for column in range(forest.values.shape[1]):
                    _backward(game, sweep, root, size, column, forest.tree_output[tree] + column)
        for player in range(out.shape[1]):
            for output in range(out.shape[2]):
                at = player, output, 0
                out[row, player, output] += simd.sum_lanes(simd.load(sweep.sums, at, POINTS))
                simd.store(sweep.sums, at, simd.splat(0.0, POINTS))
