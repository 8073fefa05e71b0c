"""The best split of a node among one member's features. Ties go to the first feature and cut."""

from typing import Any

import numpy as np

from tercet.boosting.categories import record_levels, sort_levels
from tercet.boosting.features import choose_for_node, draw
from tercet.boosting.gains import best_cuts, lane_weights, prepare_gains, row_count
from tercet.boosting.histograms import own_groups
from tercet.boosting.state import GROUP, LINE, Member, Shared, cell_of_lane
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline

LUCK_PER_LEVEL = 0.064  # for each unit of category smoothing


@inline
def beats(gain: float, feature: int, other: Any) -> bool:
    return (gain > other.gain) | ((gain == other.gain) & (feature < other.feature))


@helper
def _random_cuts(fit: Shared, me: Member, node: Any, lines: np.ndarray, group: int) -> Any:
    """Draws a cut per lane among those that leave both children enough rows.

    Leaves the gaps, and the sum up to the cut, as the first two lines of `sorted_lines`.
    """
    least, rows = fit.settings.min_rows, row_count(fit, node.weight)
    counts = too_small = small_enough = cuts = simd.splat(0, GROUP)
    gaps = row_count(fit, lane_weights(simd.load(lines, 0, LINE)))
    for at in range(LINE, len(lines), LINE):
        counts += row_count(fit, lane_weights(simd.load(lines, at, LINE)))
        too_small += simd.convert(simd.select(counts > 0, counts + gaps, 0) < least, np.int64)
        small_enough += simd.convert((counts <= rows - least) & (counts + gaps < rows), np.int64)
    for lane in range(GROUP):
        first, last = simd.lane(too_small, lane), simd.lane(small_enough, lane)
        chance = draw(node.seed, -2 - me.lane_feature[GROUP * group + lane], max(1, last - first))
        cuts = simd.with_lane(cuts, lane, first + 1 + chance)
    left, limits = simd.splat(0, LINE), simd.pick(cuts, 0, 0, 2, 2, 1, 1, 3, 3)
    for code in range(1, len(lines) // LINE):
        left += simd.select(limits >= code, simd.load(lines, LINE * code, LINE), 0)
    simd.store(me.sorted_lines, LINE, left)
    return cuts


@helper
def _offer(me: Member, group: int, lanes: int, gains: Any, cuts: Any, best: Any) -> int:
    """Puts the best of these lanes in `best`, if it is better. Returns that lane, or -1."""
    winner = -1
    for lane in range(GROUP):
        gain, feature = simd.lane(gains, lane), me.lane_feature[GROUP * group + lane]
        if lanes >> lane & 1 and beats(gain, feature, best):
            best.gain, best.feature, best.cut = gain, feature, simd.lane(cuts, lane)
            winner = lane
    return winner


@helper
def _sum_left(
    fit: Shared, node: Any, lines: np.ndarray, lane: int, gaps_left: bool, best: Any
) -> None:
    """Completes `best`. Where the node has no gaps, later ones will follow the heavier child."""
    cell, left = cell_of_lane(lane), simd.splat(0, 2)
    for code in range(1 - gaps_left, min(best.cut + 1, len(lines) // LINE)):
        left += simd.load(lines, LINE * code + cell, 2)
    best.left_gradient, best.left_weight = simd.lane(left, 0), simd.lane(left, 1)
    is_heavier = 2 * row_count(fit, best.left_weight) >= row_count(fit, node.weight)
    best.missing_left = gaps_left if lines[cell + 1] else is_heavier


@helper
def _search_ordered(
    fit: Shared, me: Member, node: Any, lines: np.ndarray, group: int, lanes: int, best: Any
) -> None:
    signs, drawn = simd.splat(0.0, GROUP), simd.splat(0, GROUP)
    for lane in range(GROUP):
        if lanes >> lane & 1:
            sign = fit.features.monotonic[me.lane_feature[GROUP * group + lane]]
            signs = simd.with_lane(signs, lane, sign)
    gaps, scanned = simd.load(lines, 0, LINE), lines
    if draw(node.seed, -1, 1024) < 1024 * fit.settings.random_share:
        drawn, scanned = _random_cuts(fit, me, node, lines, group) - 1, me.sorted_lines[: 2 * LINE]
    has_gaps = simd.mask_bits(lane_weights(gaps) != 0) & lanes != 0
    for gaps_left in range(1 + has_gaps):
        gains, cuts = best_cuts(
            fit, me, node, scanned, gaps & -gaps_left, signs, lanes, best.gain, True
        )
        winner = _offer(me, group, lanes, gains, cuts + drawn, best)
        if winner >= 0:
            _sum_left(fit, node, lines, winner, gaps_left == 1, best)


@helper
def _search_categories(
    fit: Shared, me: Member, node: Any, lines: np.ndarray, group: int, lanes: int, best: Any
) -> None:
    counts, nothing = simd.splat(0, GROUP), simd.splat(0, LINE)
    for lane in range(GROUP):
        if lanes >> lane & 1:
            counts = simd.with_lane(counts, lane, sort_levels(fit, me, node, lines, lane))
    simd.store(me.sorted_lines, 0, nothing)
    ordered = me.sorted_lines[: LINE * simd.max_lanes(counts)]
    gains, cuts = best_cuts(
        fit, me, node, ordered, nothing, simd.splat(0.0, GROUP), lanes, best.gain, False
    )
    # Free to order k levels, a split gains about 2 k / pi times the noise even if they are alike.
    luck = simd.convert(simd.maximum(counts - 2, 0), np.float64) * (
        me.units[0].noise * fit.settings.category_smoothing * LUCK_PER_LEVEL
    )
    gains = simd.select(gains > 0, gains * (gains / (gains + luck)), 0.0)
    winner = _offer(me, group, lanes, gains, cuts, best)
    if winner >= 0:
        _sum_left(fit, node, ordered, winner, False, best)
        record_levels(me, best, winner, simd.lane(counts, winner))


@helper
def search_node(fit: Shared, me: Member, index: int, best: Any) -> None:
    node = me.nodes[index]
    best.gain, best.feature = 0.0, -1
    if not node.searchable:
        return
    choose_for_node(fit, me, index)
    prepare_gains(fit, me, node)
    histogram = me.histograms[me.nodes[index].slot]
    first, last, step = own_groups(me)
    for group in range(first, last, step):
        ordered = categories = 0
        for lane in range(GROUP):
            feature = me.lane_feature[GROUP * group + lane]
            if feature >= 0 and me.in_node[feature]:
                is_category = simd.convert(fit.features.is_category[feature], np.int64)
                ordered |= 1 - is_category << lane
                categories |= is_category << lane
        lines = histogram[me.group_start[group] : me.group_start[group + 1]]
        if ordered:
            _search_ordered(fit, me, node, lines, group, ordered, best)
        if categories:
            _search_categories(fit, me, node, lines, group, categories, best)
