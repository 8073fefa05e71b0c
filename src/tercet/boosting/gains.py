"""The gain of a split, for four features at once.

With G and H the sums of gradients and Hessians, a leaf's best value is -G / (H + l2), and its
score is G^2 / (H + l2). A split's gain is its children's scores less its parent's: twice the fall
in the penalised loss, as XGBoost counts it. Everything here is in the tree's fixed-point units.
"""

from typing import Any

import numpy as np

from tercet.boosting.histograms import ROUNDER
from tercet.boosting.state import GROUP, LINE, STRETCH, Member, Shared
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline

# Added to a whole number below 2^51, these bits make it the float ROUNDER plus that number.
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))


@inline
def row_count(fit: Shared, weight: Any) -> Any:
    return weight & (1 << fit.rows.count_bits) - 1


@inline
def curvature(fit: Shared, me: Member, weight: int) -> float:
    return float(weight >> fit.rows.count_bits) + me.units[0].l2


@inline
def best_value(gradient: Any, curve: Any, l1: float, lowest: float, highest: float) -> Any:
    shrunk = simd.maximum(gradient - l1, 0.0) + simd.minimum(gradient + l1, 0.0)
    return simd.minimum(simd.maximum(-shrunk / curve, lowest), highest)


@inline
def score_at(value: Any, gradient: Any, curve: Any, l1: float) -> Any:
    return -(value * (2 * gradient + curve * value) + 2 * l1 * simd.absolute(value))


@helper
def bound_children(parent: Any, left: Any, right: Any, sign: int, middle: float) -> None:
    """Under a monotonic split, one child's values stay below `middle` and the other's above."""
    left.lowest = middle if sign < 0 else parent.lowest
    left.highest = middle if sign > 0 else parent.highest
    right.lowest = middle if sign > 0 else parent.lowest
    right.highest = middle if sign < 0 else parent.highest


@inline
def lane_weights(line: Any) -> Any:
    return simd.pick(line, 1, 5, 3, 7)


@inline
def _left_side(fit: Shared, me: Member, sums: Any) -> tuple[Any, Any, Any]:
    """From running sums: G, H + l2, and the rows beyond the least (huge, if too few)."""
    weight = lane_weights(sums)
    hessian = simd.reinterpret(weight, np.uint64) >> fit.rows.count_bits | ROUNDER_BITS
    curve = simd.reinterpret(hessian, np.float64) + (me.units[0].l2 - ROUNDER)
    return _biased_gradients(sums) - ROUNDER, curve, row_count(fit, weight)


@inline
def _biased_gradients(sums: Any) -> Any:
    return simd.reinterpret(simd.pick(sums, 0, 4, 2, 6), np.float64)


@inline
def _gains(fit: Shared, me: Member, node: Any, sums: Any, signs: Any) -> Any:
    """Of sending these running sums left; 0 where that is not allowed."""
    left, left_curve, spare_rows = _left_side(fit, me, sums)
    right_curve, l1 = node.both_curves - left_curve, me.units[0].l1
    product = left_curve * right_curve
    valid = (spare_rows <= node.spare_rows) & (product >= node.least_product)
    if fit.settings.is_constrained:
        right = float(node.gradient) - left
        left_value = best_value(left, left_curve, l1, node.lowest, node.highest)
        right_value = best_value(right, right_curve, l1, node.lowest, node.highest)
        valid &= signs * (right_value - left_value) >= 0
        gain = (
            score_at(left_value, left, left_curve, l1)
            + score_at(right_value, right, right_curve, l1)
            - node.score
        )
    else:
        excess = simd.multiply_add(left_curve, -node.mean, left)
        gain = simd.multiply_add(excess * excess / product, node.both_curves, -node.handicap)
    return simd.select(valid, gain, 0.0)


@helper
def prepare_gains(fit: Shared, me: Member, node: Any) -> None:
    """Works out the node's terms in the gain.

    With T the sum of the children's curves and m = G / T, the children's scores add up to
    m G + T (left G - m left curve)^2 / (left curve * right curve), in which nothing cancels.
    """
    units, total, curve = me.units[0], float(node.gradient), curvature(fit, me, node.weight)
    node.both_curves = curve + units.l2
    node.mean = total / node.both_curves
    node.score = score_at(node.value, total, curve, units.l1)
    node.handicap = total * node.mean * units.l2 / curve
    if fit.settings.is_constrained:
        node.handicap = node.score - total * node.mean
    # Both children's curves reach a bound exactly when their product does.
    least = units.least_hessian + units.l2
    node.least_product = least * (node.both_curves - least) * (1 - 1e-12)
    node.spare_rows = row_count(fit, node.weight) - 2 * fit.settings.min_rows


@helper
def _bound_stretches(
    fit: Shared, me: Member, node: Any, lines: np.ndarray, sums: Any, signs: Any
) -> Any:
    """Stores each stretch's opening sums, and a bound on its gains. Returns some gains it met."""
    met, mean = simd.splat(0.0, GROUP), node.mean
    _, first_curve, first_rows = _left_side(fit, me, sums)
    most_rows = node.spare_rows + fit.settings.min_rows
    for stretch in range((len(lines) - LINE + STRETCH - 1) // STRETCH):
        simd.store(me.stretch_sums, (stretch, 0), sums)
        lowest, highest = simd.splat(np.inf, GROUP), simd.splat(0.0, GROUP)
        start = LINE + stretch * STRETCH
        for at in range(start, min(start + STRETCH, len(lines)), LINE):
            sums += simd.load(lines, at, LINE)
            lowest = simd.minimum(lowest, _biased_gradients(sums))
            highest = simd.maximum(highest, _biased_gradients(sums))
        _, last_curve, last_rows = _left_side(fit, me, sums)
        near, far = first_curve * mean, last_curve * mean
        excess = simd.maximum(
            highest - ROUNDER - simd.minimum(near, far),
            simd.maximum(near, far) - (lowest - ROUNDER),
        )
        product = simd.minimum(
            first_curve * (node.both_curves - first_curve),
            last_curve * (node.both_curves - last_curve),
        )
        bound = (
            excess
            * excess
            / simd.maximum(product, max(node.least_product, 0.5))
            * (node.both_curves * (1 + 1e-9))
        )
        # A stretch has no valid cut if it ends with too few rows, or starts with too many.
        is_past = (first_rows > node.spare_rows) & (first_rows <= most_rows)
        bound = simd.select(is_past | (last_rows > most_rows), -np.inf, bound)
        simd.store(
            me.stretch_bounds, (stretch, 0), bound + (1e-12 * node.gradient * mean - node.handicap)
        )
        met = simd.maximum(_gains(fit, me, node, sums, signs), met)
        first_curve, first_rows = last_curve, last_rows
    return met


@helper
def best_cuts(
    fit: Shared,
    me: Member,
    node: Any,
    lines: np.ndarray,
    start: Any,
    signs: Any,
    lanes: int,
    to_beat: float,
    may_skip: bool,
) -> tuple[Any, Any]:
    """Per lane: the greatest gain of sending `start` and lines 1 to c left, and that c.

    With `may_skip`, only the best of `lanes` (a bit mask) is sure to be exact, and only if it
    reaches `to_beat`: a stretch of lines whose bound falls short is skipped.
    """
    # The count starts at minus the least, so that one comparison checks both children.
    sums = start + simd.select(simd.iota(LINE) & 1 == 0, ROUNDER_BITS, -fit.settings.min_rows)
    is_long = may_skip and len(lines) > 2 * STRETCH
    if is_long:
        met = _bound_stretches(fit, me, node, lines, sums, signs)
        to_beat = max(
            to_beat, simd.max_lanes(simd.select(1 << simd.iota(GROUP) & lanes != 0, met, 0.0))
        )
    best, best_cut = simd.splat(0.0, GROUP), simd.splat(0, GROUP)
    for stretch in range((len(lines) - LINE + STRETCH - 1) // STRETCH):
        if is_long:
            if (
                not simd.mask_bits(simd.load(me.stretch_bounds, (stretch, 0), GROUP) >= to_beat)
                & lanes
            ):
                continue
            sums = simd.load(me.stretch_sums, (stretch, 0), LINE)
        first = LINE + stretch * STRETCH
        for at in range(first, min(first + STRETCH, len(lines)), LINE):
            sums += simd.load(lines, at, LINE)
            gains = _gains(fit, me, node, sums, signs)
            best_cut = simd.select(gains > best, at // LINE, best_cut)
            best = simd.maximum(gains, best)
    return best, best_cut
