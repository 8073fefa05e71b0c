"""Carrying out a stump's split: each row's side, and each side's weights. Left is side 0."""

from typing import Any

import numpy as np

from tercet.data.ranks import LOWEST, N_VALUES, Ranks, threshold_between, value_of
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct
from tercet.trees.stumps.groups import Block
from tercet.trees.stumps.search import AMOUNT, MASS, Round, Scratch, arrange, weigh_groups

SHARE_STEPS = 2.0**44  # so that tied classes stay tied, whatever the rounding of their weights


class Sides(Struct):
    of_row: np.ndarray  # in the caller's order
    of_key: np.ndarray  # set for each group's lowest key, and for the gap
    sums: np.ndarray  # by MASS or AMOUNT, side and class
    weights: np.ndarray  # by side and class
    means: np.ndarray  # by side and class: amount over the side's mass


@helper
def _threshold(ranks: Ranks, feature: int, last_left: Any, first_right: Any) -> float:
    gap = ranks.layout[feature, N_VALUES]
    if ranks.n_levels[feature] or first_right.low == gap:
        return np.inf
    if last_left.high == gap:
        return -np.inf
    below = value_of(ranks, feature, last_left.high, LOWEST)
    return threshold_between(below, value_of(ranks, feature, first_right.low, LOWEST))


@helper
def _place_rows(round_: Round, block: Block, j: int, groups: np.ndarray, sides: Sides) -> None:
    rows, start = block.rows[block.row_start[j] :], 0
    usual = np.int64(sides.of_key[max(block.unlisted[j], 0)] == 1)
    for row in range(len(sides.of_row)):
        sides.of_row[row] = usual
    for g in range(len(groups)):
        side = sides.of_key[groups[g].low]
        if g + 1 == len(groups) or sides.of_key[groups[g + 1].low] != side:
            for i in range(start, groups[g].stop if side != usual else 0):
                sides.of_row[round_.source_rows[rows[i]]] = side
            start = groups[g].stop


@helper
def _summarise(sides: Sides, side: int, scale: float) -> int:
    """Returns the side's mass."""
    masses, amounts, mass = sides.sums[MASS][side], sides.sums[AMOUNT][side], 0
    for label in range(len(masses)):
        mass += masses[label]
    for label in range(len(masses)):
        mean = amounts[label] / mass
        sides.weights[side, label] = masses[label] / scale
        sides.means[side, label] = (
            np.rint(mean * SHARE_STEPS) / SHARE_STEPS if len(masses) > 1 else mean
        )
    return mass


@kernel
def split_rows(
    round_: Round, block: Block, feature: int, scale: float, scratch: Scratch, sides: Sides
) -> float:
    """Makes the feature's best split, and returns its threshold.

    If the feature has no gaps, later ones are given the heavier side.
    """
    j, order, n_left = feature - block.first_feature, scratch.order, round_.choices[feature, 1]
    groups = block.groups[block.group_start[j] : block.group_start[j + 1]]
    gap = round_.ranks.layout[feature, N_VALUES]
    weigh_groups(round_, block, j, scratch)
    arrange(round_.ranks, feature, groups, round_.choices[feature, 0], scratch)
    sides.of_key[gap] = -1
    for i in range(len(groups)):
        sides.of_key[groups[order[i]].low] = i >= n_left
    for kind in range(len(sides.sums)):
        left, right = sides.sums[kind, 0], sides.sums[kind, 1]
        for label in range(len(left)):
            left[label] = 0
        for i in range(n_left):
            left[groups[order[i]].label] += scratch.of_group[kind, order[i]]
        for label in range(len(left)):
            right[label] = round_.of_class[kind, label] - left[label]
    _place_rows(round_, block, j, groups, sides)
    right_is_heavier = _summarise(sides, 1, scale) > _summarise(sides, 0, scale)
    if sides.of_key[gap] < 0:
        sides.of_key[gap] = right_is_heavier
    return _threshold(round_.ranks, feature, groups[order[n_left - 1]], groups[order[n_left]])
