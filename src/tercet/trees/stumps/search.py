"""The best stump over a table's groups, for one round's weights.

Each row has a mass (its weight) and an amount: the same for classes, and weight times target in
regression. A side of mass W whose classes have amounts S scores Σ S² / W, and the two sides' best
sum is the least Gini impurity, or the least squared error. Masses and amounts are fixed-point
integers, so a group's is an exact difference of two running sums.

A feature's groups are scanned in one or more *arrangements*. Numbers: gaps last, then gaps first.
Categories: by each class's share in the level, or by the level's mean.
"""

import numpy as np

from tercet.data.ranks import N_VALUES, Ranks
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.trees.sorting import Sorter, set_item, sort_items
from tercet.trees.stumps.groups import Block

UNIT = 2.0**61  # no sum of masses is larger
TIE = 1 + 1e-12
MERIT_STEPS = 1 << 29
MASS, AMOUNT = 0, -1  # the first and last rows of an array, which has only one for classes


class Round(Struct):
    ranks: Ranks
    source_rows: np.ndarray  # where the sorted rows are in the caller's arrays
    class_start: np.ndarray  # rows are sorted by class
    targets: np.ndarray  # regression only: within ±1
    of_row: np.ndarray  # MASS and AMOUNT
    of_class: np.ndarray
    scores: np.ndarray  # per feature: of its best split, or -1 if that cannot win
    choices: np.ndarray  # per feature: that split's arrangement, and the groups on its left


class Scratch(Struct):
    """One thread's."""

    sorter: Sorter
    running: np.ndarray
    of_group: np.ndarray  # MASS and AMOUNT
    sums: np.ndarray  # per class
    order: np.ndarray
    right_scores: np.ndarray


@kernel
def set_weights(round_: Round, weights: np.ndarray, scale: float) -> None:
    """No positive weight rounds to a mass of 0."""
    masses, amounts = round_.of_row[MASS], round_.of_row[AMOUNT]
    for row in range(len(weights)):
        masses[row] = np.int64(np.ceil(weights[round_.source_rows[row]] * scale))
    for row in range(len(round_.targets)):
        amounts[row] = np.int64(masses[row] * round_.targets[row])
    for kind in range(len(round_.of_row)):
        for label in range(len(round_.class_start) - 1):
            of_row, total = round_.of_row[kind], 0
            for row in range(round_.class_start[label], round_.class_start[label + 1]):
                total += of_row[row]
            round_.of_class[kind, label] = total


@helper
def _weigh_unlisted(
    groups: np.ndarray, key: int, of_class: np.ndarray, of_group: np.ndarray, left_over: np.ndarray
) -> None:
    for label in range(len(left_over)):
        left_over[label] = of_class[label]
    if len(left_over) > 2:
        for g in range(len(groups)):
            left_over[groups[g].label] -= of_group[g]
    else:  # sums in registers, since consecutive updates of one cell wait for each other
        listed, of_second = 0, 0
        for g in range(len(groups)):
            listed, of_second = listed + of_group[g], of_second + of_group[g] * groups[g].label
        left_over[0] -= listed - of_second
        left_over[-1] -= of_second
    for g in range(len(groups)):
        if groups[g].low > key:
            break
        if groups[g].low == key:
            of_group[g] = left_over[groups[g].label]


@helper
def weigh_groups(round_: Round, block: Block, j: int, scratch: Scratch) -> None:
    rows = block.rows[block.row_start[j] : block.row_start[j + 1]]
    groups = block.groups[block.group_start[j] : block.group_start[j + 1]]
    running = scratch.running
    for kind in range(len(round_.of_row)):
        of_row, of_group, total = round_.of_row[kind], scratch.of_group[kind], 0
        for i in range(len(rows)):
            total += of_row[rows[i]]
            running[i + 1] = total
        before = 0
        for g in range(len(groups)):
            after = running[groups[g].stop]
            of_group[g], before = after - before, after
        if len(rows) < len(of_row):
            _weigh_unlisted(
                groups, block.unlisted[j], round_.of_class[kind], of_group, scratch.sums
            )


@helper
def _arrange_levels(groups: np.ndarray, label: int, scratch: Scratch) -> None:
    masses, amounts = scratch.of_group[MASS], scratch.of_group[AMOUNT]
    first, mass, amount = 0, 0, 0
    for g in range(len(groups)):
        mass += masses[g]
        amount += amounts[g] * (groups[g].label == label)
        if g + 1 == len(groups) or groups[g + 1].low != groups[g].low:
            merit = int((1 + amount / max(mass, 1)) * MERIT_STEPS)
            for member in range(first, g + 1):
                set_item(scratch.sorter.items, member, merit, member, 0.0)
            first, mass, amount = g + 1, 0, 0
    sort_items(scratch.sorter, len(groups), 2 * MERIT_STEPS + 1)
    for i in range(len(groups)):
        scratch.order[i] = scratch.sorter.ordered[i].label


@helper
def arrange(ranks: Ranks, feature: int, groups: np.ndarray, which: int, scratch: Scratch) -> None:
    if ranks.n_levels[feature]:
        _arrange_levels(groups, which, scratch)
        return
    n_moved, count = 0, len(groups)
    while which and n_moved < count and groups[count - 1 - n_moved].low == groups[count - 1].low:
        n_moved += 1
    for i in range(count):
        scratch.order[i] = i - n_moved + (count if i < n_moved else 0)


@inline
def _contrast(mass: int, amount: int, whole_mass: int, whole_amount: int) -> tuple[float, float]:
    """The numerator and denominator of a left side's score."""
    left, right = float(mass), float(whole_mass - mass)
    contrast = float(amount) * right - float(whole_amount - amount) * left
    return contrast * contrast, left * right


@helper
def _scan_one_target(
    round_: Round, groups: np.ndarray, scratch: Scratch, best: float
) -> tuple[float, int]:
    """As `_scan_classes`, for regression and two classes, where class 0's amount tells all.

    The score here is the fall in squared error, times the whole mass.
    """
    masses, amounts, order = scratch.of_group[MASS], scratch.of_group[AMOUNT], scratch.order
    whole_mass, whole_amount = 0, round_.of_class[AMOUNT, 0]
    for label in range(len(scratch.sums)):
        whole_mass += round_.of_class[MASS, label]
    mass, amount, bar, n_left = 0, 0, best * TIE, 0
    for i in range(1, len(groups)):
        g = order[i - 1]
        mass, amount = mass + masses[g], amount + amounts[g] * (1 - groups[g].label)
        gain, spread = _contrast(mass, amount, whole_mass, whole_amount)
        if gain > bar * spread and groups[g].low != groups[order[i]].low:
            best = gain / spread
            bar, n_left = best * TIE, i
    return best, n_left


@helper
def _scan_classes(groups: np.ndarray, scratch: Scratch, best: float) -> tuple[float, int]:
    """The best score over `best`, and the number of groups on its left; 0 if there is none."""
    masses, amounts = scratch.of_group[MASS], scratch.of_group[AMOUNT]
    order, sums, n_left = scratch.order, scratch.sums, 0
    # Each side is summed from its own end, since a light side would drown in a subtraction.
    for label in range(len(sums)):
        sums[label] = 0
    mass, squares = 0, 0.0
    for i in range(len(groups) - 1, 0, -1):
        g = order[i]
        before = sums[groups[g].label]
        sums[groups[g].label] = after = before + amounts[g]
        mass, squares = mass + masses[g], squares + float(amounts[g]) * float(before + after)
        scratch.right_scores[i] = squares / float(mass)
    for label in range(len(sums)):
        sums[label] = 0
    mass, squares, bar = 0, 0.0, best * TIE
    for i in range(1, len(groups)):
        g = order[i - 1]
        before = sums[groups[g].label]
        sums[groups[g].label] = after = before + amounts[g]
        mass, squares = mass + masses[g], squares + float(amounts[g]) * float(before + after)
        score = squares / float(mass) + scratch.right_scores[i]  # NaN if a side has no mass
        if score > bar and groups[g].low != groups[order[i]].low:
            best, bar, n_left = score, score * TIE, i
    return best, n_left


@helper
def _scan_rows(
    round_: Round, rows: np.ndarray, groups: np.ndarray, scratch: Scratch, best: float
) -> tuple[float, int]:
    """As `_scan_one_target` in regression, where groups are hardly fewer than rows.

    It needs every row listed, and the groups in their own order.
    """
    masses, amounts, running = round_.of_row[MASS], round_.of_row[AMOUNT], scratch.of_group
    mass = amount = 0
    for i in range(len(rows)):
        mass, amount = mass + masses[rows[i]], amount + amounts[rows[i]]
        running[0, i], running[1, i] = mass, amount
    bar, n_left = best * TIE, 0
    for g in range(len(groups) - 1):
        last = groups[g].stop - 1
        gain, spread = _contrast(running[0, last], running[1, last], mass, amount)
        if gain > bar * spread:
            best = gain / spread
            bar, n_left = best * TIE, g + 1
    return best, n_left


@kernel
def search_block(round_: Round, block: Block, scratch: Scratch) -> None:
    ranks, n_classes, top = round_.ranks, len(scratch.sums), -1.0
    for j in range(len(block.row_start) - 1):
        # Starting just under the best so far skips most updates, and still finds every tie.
        feature, best = block.first_feature + j, 0.999 * top
        round_.scores[feature] = -1.0
        groups = block.groups[block.group_start[j] : block.group_start[j + 1]]
        if ranks.n_levels[feature]:
            n_arrangements = n_classes if n_classes > 2 else 1
        else:
            n_arrangements = 1 + (groups[len(groups) - 1].low == ranks.layout[feature, N_VALUES])
        rows = block.rows[block.row_start[j] : block.row_start[j + 1]]
        by_rows = (
            len(rows) == len(round_.targets) > 0
            and n_arrangements == 1
            and not ranks.n_levels[feature]
        )
        if not by_rows:
            weigh_groups(round_, block, j, scratch)
        for which in range(n_arrangements):
            if by_rows:
                best, n_left = _scan_rows(round_, rows, groups, scratch, best)
            else:
                arrange(ranks, feature, groups, which, scratch)
                if n_classes > 2:
                    best, n_left = _scan_classes(groups, scratch, best)
                else:
                    best, n_left = _scan_one_target(round_, groups, scratch, best)
            if n_left:
                round_.choices[feature, 0], round_.choices[feature, 1] = which, n_left
                round_.scores[feature], top = best, max(top, best)


@kernel
def best_feature(scores: np.ndarray) -> int:
    """The first that is tied with the best, or -1 if none can split."""
    top = -1.0
    for feature in range(len(scores)):
        top = max(top, scores[feature])
    for feature in range(len(scores) if top >= 0 else 0):
        if scores[feature] * TIE >= top:
            return feature
    return -1
