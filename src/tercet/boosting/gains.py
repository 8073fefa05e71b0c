"""The gain of a split, for four features at once.

With G and H the sums of gradients and Hessians, a leaf's best value is -G / (H + l2), and its
score is G^2 / (H + l2). A split's gain is its children's scores less its parent's: twice the fall
in the penalised loss, as XGBoost counts it. Everything here is in the tree's fixed-point units.
"""

from typing import Any

import numpy as np

from tercet.boosting.histograms import ROUNDER
from tercet.boosting.state import GROUP, LINE, Member, Shared
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline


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


@inline
def lane_weights(line: Any) -> Any:
    return simd.pick(line, 1, 5, 3, 7)


@inline
def _scan(
    fit: Shared, me: Member, node: Any, lines: np.ndarray, start: Any, signs: Any, constrained: bool
) -> tuple[Any, Any]:
    units, least_rows = me.units[0], fit.settings.min_rows
    l1, l2, total, lowest, highest = (
        units.l1,
        units.l2,
        float(node.gradient),
        node.lowest,
        node.highest,
    )
    parent_curve = curvature(fit, me, node.weight)
    both_curves = parent_curve + l2
    mean = total / both_curves
    # Both children's curves reach a bound exactly when their product does.
    least_curve = units.least_hessian + l2
    least_product = least_curve * (both_curves - least_curve) * (1 - 1e-12)
    # Starting the count at -least_rows lets one comparison check both children.
    spare_rows = row_count(fit, node.weight) - 2 * least_rows
    # Whole numbers below 2^51 become floats in the low bits of ROUNDER, with no conversion.
    rounder = simd.reinterpret(ROUNDER, np.int64)
    sums = start + simd.select(simd.iota(LINE) & 1 == 0, rounder, -least_rows)
    best, best_cut, cut = simd.splat(-np.inf, GROUP), simd.splat(0.0, GROUP), simd.splat(0.0, GROUP)
    for at in range(LINE, len(lines), LINE):
        sums += simd.load(lines, at, LINE)
        weight, cut = lane_weights(sums), cut + 1
        hessian = simd.reinterpret(weight, np.uint64) >> fit.rows.count_bits | rounder
        left_curve = simd.reinterpret(hessian, np.float64) + (l2 - ROUNDER)
        left = simd.reinterpret(simd.pick(sums, 0, 4, 2, 6), np.float64) - ROUNDER
        right_curve = both_curves - left_curve
        product = left_curve * right_curve
        valid = (row_count(fit, weight) <= spare_rows) & (product >= least_product)
        if constrained:
            left_value = best_value(left, left_curve, l1, lowest, highest)
            right_value = best_value(total - left, right_curve, l1, lowest, highest)
            valid &= signs * (right_value - left_value) >= 0
            merit = score_at(left_value, left, left_curve, l1)
            merit += score_at(right_value, total - left, right_curve, l1)
        else:
            # The children's scores add up to total * mean + both_curves * merit.
            excess = simd.multiply_add(left_curve, -mean, left)
            merit = excess * excess / product
        merit = simd.select(valid, merit, -np.inf)
        best_cut = simd.select(merit > best, cut, best_cut)
        best = simd.maximum(merit, best)
    if constrained:
        gain = best - score_at(node.value, total, parent_curve, l1)
    else:
        gain = best * both_curves - total * mean * l2 / parent_curve
    return simd.select(best_cut > 0, gain, 0.0), best_cut


@helper
def best_cuts(
    fit: Shared, me: Member, node: Any, lines: np.ndarray, start: Any, signs: Any
) -> tuple[Any, Any]:
    """Per lane: the greatest gain of sending `start` and lines 1 to c left, and that c."""
    if fit.settings.is_constrained:
        return _scan(fit, me, node, lines, start, signs, True)
    return _scan(fit, me, node, lines, start, signs, False)
