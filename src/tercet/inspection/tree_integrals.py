"""The TreeSHAP kernel: Shapley values as integrals, for a vector of rows at once.

On the path to a leaf, let a_j be the share of the row that player j's splits let through, and b_j
the share that they let through when j is absent: by cover, or as for a background row. With
g_j(t) = t·a_j + (1 − t)·b_j, a leaf of value v gives player i

    v · (a_i − b_i) · ∫ Π g_j(t) / g_i(t) dt    over 0 ≤ t ≤ 1.

With d players on the path the integrand has degree d − 1, so Gauss-Legendre quadrature on d / 2
points is exact. Nothing is subtracted on the way down, so depth costs no digits.

Against a background row every share is 0 or 1, unless gaps go both ways. With p players that let
only the row through and n only the background row, ∫ Π g is then p! n! / (p + n + 1)!.
"""

from typing import Any

import numpy as np

from tercet.data.cells import Cells, read_rows
from tercet.inspection.tree_paths import (
    Path,
    Trees,
    go_left,
    go_on,
    is_in_set,
    left_cover,
    left_share,
)
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct, aligned_zeros
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF

LANES = 16
TINY = 1e-290  # keeps 1 / g finite where g, and with it the whole product, is 0
BY_COVER = -1  # in place of a background row


class Game(Struct):
    trees: Trees
    background: np.ndarray  # rows by slots; without rows, absent players follow the covers
    is_crisp: bool  # all shares are 0 or 1, and one point holds the whole integral
    n_points: np.ndarray  # per tree
    first_point: np.ndarray  # per tree: where its rule starts in `points` and `weights`
    points: np.ndarray
    weights: np.ndarray


class Work(Struct):
    """One thread's memory. The first axis is the depth and the last the rows, unless noted."""

    left_present: np.ndarray  # the shares that this node's split sends left
    left_absent: np.ndarray
    present: np.ndarray  # a, of this edge's player
    absent: np.ndarray  # b
    reach: np.ndarray  # Π b
    for_row: np.ndarray  # p
    for_reference: np.ndarray  # n
    product: np.ndarray  # by point: its weight times Π g
    inverse: np.ndarray  # by point: 1 / g
    by_row: np.ndarray  # rows by slots
    by_slot: np.ndarray  # slots by rows
    n_rows: np.ndarray  # one number: the lanes in use
    answered: np.ndarray  # the positions of a leaf's values that are not 0
    sums: np.ndarray  # players and then the base value, by outputs, by rows


def new_work(depth: int, n_points: int, n_slots: int, n_sums: int, n_outputs: int) -> Work:
    left_present, present, for_row, for_reference = aligned_zeros((4, depth + 1, LANES), np.float64)
    left_absent, absent, reach = np.ones((3, depth + 1))
    product, inverse = aligned_zeros((2, depth + 1, n_points, LANES), np.float64)
    present[0] = inverse[0] = 1
    tiles = np.zeros((LANES, n_slots)), aligned_zeros((n_slots, LANES), np.float64)
    counts = np.zeros(1, np.int64), np.zeros(n_outputs, np.int64)
    sums = aligned_zeros((n_sums, n_outputs, LANES), np.float64)
    shares = left_present, left_absent, present, absent, reach
    return Work(*shares, for_row, for_reference, product, inverse, *tiles, *counts, sums)


@inline
def _route(game: Game, work: Work, at: int, depth: int, reference: int) -> None:
    """Notes what the split sends left, with its player present and absent."""
    trees = game.trees
    node = trees.nodes[at]
    slot, by_cover = trees.slot_of[node.test >> FLAG_BITS], left_cover(trees, at + node.child)
    values = simd.load(work.by_slot, (slot, 0), LANES)
    if node.test & BY_SET:
        for i in range(work.n_rows[0]):
            work.left_present[depth, i] = is_in_set(
                trees, int(node.threshold), work.by_slot[slot, i]
            )
        shares = simd.load(work.left_present, (depth, 0), LANES)
    else:
        shares = simd.select(values <= node.threshold, 1.0, 0.0)
    of_gap = left_share(trees, node, np.nan, by_cover)
    simd.store(work.left_present, (depth, 0), simd.select(values == values, shares, of_gap))
    if reference == BY_COVER:
        work.left_absent[depth] = by_cover
    else:
        work.left_absent[depth] = left_share(
            trees, node, game.background[reference, slot], by_cover
        )


@inline
def _count_players(work: Work, depth: int, earlier: int, present: Any, absent: float) -> Any:
    """Updates p and n, and returns ∫ Π g."""
    change = (
        (present - absent) * simd.load(work.present, (earlier, 0), LANES) * work.absent[earlier]
    )
    p = simd.load(work.for_row, (depth - 1, 0), LANES) + simd.maximum(change, 0.0)
    n = simd.load(work.for_reference, (depth - 1, 0), LANES) - simd.minimum(change, 0.0)
    simd.store(work.for_row, (depth, 0), p)
    simd.store(work.for_reference, (depth, 0), n)
    joined = simd.select(change > 0, p, n) / (p + n + 1.0)
    factor = simd.select(change == 0, simd.maximum(present, absent), joined)
    integral = simd.load(work.product, (depth - 1, 0, 0), LANES) * factor
    simd.store(work.product, (depth, 0, 0), integral)
    return integral


@inline
def _cross(game: Game, path: Path, work: Work, tree: int, depth: int) -> bool:
    """Takes this edge into the product. Returns whether any coalition gets that far."""
    present = simd.load(work.left_present, (depth - 1, 0), LANES)
    absent, earlier = work.left_absent[depth - 1], path.earlier[depth]
    if path.is_right[depth]:
        present, absent = 1.0 - present, 1.0 - absent
    work.reach[depth] = work.reach[depth - 1] * absent
    present *= simd.load(work.present, (earlier, 0), LANES)
    absent *= work.absent[earlier]
    if absent == 0 and simd.mask_bits(present > 0) == 0:
        return False
    simd.store(work.present, (depth, 0), present)
    work.absent[depth], mass = absent, simd.splat(0.0, LANES)
    if game.is_crisp:
        return simd.mask_bits(_count_players(work, depth, earlier, present, absent) > 0) != 0
    for q in range(game.n_points[tree]):
        t = game.points[game.first_point[tree] + q]
        factor = simd.multiply_add(present, t, (1 - t) * absent)
        above = simd.load(work.product, (depth - 1, q, 0), LANES)
        product = above * simd.load(work.inverse, (earlier, q, 0), LANES) * factor
        simd.store(work.product, (depth, q, 0), product)
        simd.store(work.inverse, (depth, q, 0), 1.0 / (factor + TINY))
        mass += product
    return absent > 0 or simd.mask_bits(mass > 0) != 0


@inline
def _add(trees: Trees, work: Work, tree: int, answer: int, count: int, to: int, share: Any) -> None:
    for i in range(count):
        at = to, trees.tree_output[tree] + work.answered[i], 0
        value = trees.values[answer, work.answered[i]]
        simd.store(work.sums, at, simd.multiply_add(share, value, simd.load(work.sums, at, share)))


@inline
def _integral_without(work: Work, edge: int, depth: int, n_points: int) -> Any:
    integral = simd.splat(0.0, LANES)
    for q in range(n_points):
        product = simd.load(work.product, (depth, q, 0), LANES)
        integral = simd.multiply_add(
            product, simd.load(work.inverse, (edge, q, 0), LANES), integral
        )
    return integral


@inline
def _credit(game: Game, path: Path, work: Work, tree: int, depth: int, answer: int) -> None:
    """Shares a leaf's values among the players on its path."""
    trees, count = game.trees, 0
    for k in range(trees.values.shape[1]):
        work.answered[count] = k
        count += trees.values[answer, k] != 0
    if count == 0 or (depth and not _cross(game, path, work, tree, depth)):
        return
    _add(trees, work, tree, answer, count, len(work.sums) - 1, simd.splat(work.reach[depth], LANES))
    p, n = (
        simd.load(work.for_row, (depth, 0), LANES),
        simd.load(work.for_reference, (depth, 0), LANES),
    )
    without_row = without_reference = simd.load(work.product, (depth, 0, 0), LANES) * (p + n + 1.0)
    if game.is_crisp:
        without_row /= simd.maximum(p, 1.0)
        without_reference /= simd.maximum(n, 1.0)
    for i in range(path.n_met[depth]):
        player = path.met[i]
        edge = path.latest[player]
        change = simd.load(work.present, (edge, 0), LANES) - work.absent[edge]
        if game.is_crisp:
            integral = simd.select(change > 0, without_row, without_reference)
        else:
            integral = _integral_without(work, edge, depth, game.n_points[tree])
        _add(trees, work, tree, answer, count, player, change * integral)


@helper
def _tour(game: Game, path: Path, work: Work, tree: int, reference: int) -> None:
    """Credits every leaf of a tree."""
    trees = game.trees
    for q in range(game.n_points[tree]):
        weight = game.weights[game.first_point[tree] + q]
        simd.store(work.product, (0, q, 0), simd.splat(weight, LANES))
    path.node[0], depth = trees.tree_start[tree], 0
    while True:
        at = path.node[depth]
        if trees.nodes[at].test & LEAF:
            _credit(game, path, work, tree, depth, trees.nodes[at].child)
        elif depth == 0 or _cross(game, path, work, tree, depth):
            _route(game, work, at, depth, reference)
            depth = go_left(trees, path, depth)
            continue
        depth = go_on(path, depth)
        if depth == 0:
            return


@kernel
def add_shapley_values(
    game: Game,
    path: Path,
    work: Work,
    cells: Cells,
    rows: tuple[int, int],
    trees: tuple[int, int],
    out: np.ndarray,
) -> None:
    """Adds to out[row, player, output], summed over the background. The last player is the base."""
    n_references = len(game.background)
    for start in range(rows[0], rows[1], LANES):
        count = work.n_rows[0] = min(LANES, rows[1] - start)
        read_rows(cells, start, count, game.trees.slot_of, work.by_row)
        for slot in range(len(work.by_slot)):
            for i in range(LANES):
                work.by_slot[slot, i] = work.by_row[min(i, count - 1), slot]
        for tree in range(trees[0], trees[1]):
            for reference in range(0 if n_references else BY_COVER, n_references):
                _tour(game, path, work, tree, reference)
        for player in range(out.shape[1]):
            for output in range(out.shape[2]):
                for i in range(count):
                    out[start + i, player, output] += work.sums[player, output, i]
                simd.store(work.sums, (player, output, 0), simd.splat(0.0, LANES))
