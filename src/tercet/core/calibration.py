"""From a classifier's scores to probabilities: Platt's sigmoid, and the coupling of pairs.

Pairs of classes (i, j), i < j, come in the order (0, 1), (0, 2)... (1, 2)... A pair's value
favours i when it is positive.
"""

from typing import Any

import numpy as np

from tercet.core.pointwise import log_loss, log_loss_slopes
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel

LANES = 4
MOST_STEPS, LEAST_DECREASE = 100, 1e-12
LEAST_SLOPE = 1e-6  # for scores of size 1: the order of the scores is never lost or turned round
LARGEST_LOG_ODDS = 600.0


@inline
def _lines(columns: np.ndarray, t: int) -> tuple[Any, Any, Any]:
    count = columns.shape[1] - t
    return (
        simd.load_first(columns, (0, t), LANES, count),
        simd.load_first(columns, (1, t), LANES, count),
        simd.load_first(columns, (2, t), LANES, count),
    )


@helper
def _newton_step(columns: np.ndarray, slope: float, offset: float) -> tuple[float, float, float]:
    """The loss at this sigmoid, and the step from it in the slope and the offset."""
    loss = by_slope = by_offset = slope_slope = slope_offset = offset_offset = simd.splat(
        0.0, LANES
    )
    for t in range(0, columns.shape[1], LANES):
        score, target, weight = _lines(columns, t)
        raw = score * slope + offset
        first, second = log_loss_slopes(target, raw)
        loss += weight * log_loss(target, raw)
        by_offset += weight * first
        by_slope += weight * first * score
        offset_offset += weight * second
        slope_offset += weight * second * score
        slope_slope += weight * second * score * score
    a, c = simd.sum_lanes(slope_slope) + 1e-12, simd.sum_lanes(offset_offset) + 1e-12
    b, g, h = simd.sum_lanes(slope_offset), simd.sum_lanes(by_slope), simd.sum_lanes(by_offset)
    determinant = a * c - b * b
    return simd.sum_lanes(loss), (b * h - c * g) / determinant, (b * g - a * h) / determinant


@kernel
def _minimise(columns: np.ndarray, offset: float) -> tuple[float, float]:
    """Newton's method, halving a step that fails. `columns` holds scores, targets and weights."""
    slope, best, slope_step, offset_step = 0.0, np.inf, 0.0, 0.0
    for _ in range(MOST_STEPS):
        loss, to_slope, to_offset = _newton_step(columns, slope + slope_step, offset + offset_step)
        if not loss <= best + LEAST_DECREASE:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            continue
        slope, offset = slope + slope_step, offset + offset_step
        if loss > best - LEAST_DECREASE:
            break
        best, slope_step, offset_step = loss, to_slope, to_offset
    return slope, offset


def fit_sigmoid(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, doubt: float = 1.0
) -> tuple[float, float]:
    """The slope (above 0) and offset for which slope * score + offset is the positive's log odds.

    Targets are Platt's: each class counts `doubt` more rows on either side, which keeps the slope
    finite where the scores separate the classes.
    """
    positives = np.count_nonzero(is_positive)
    misses = doubt / (np.array([positives, len(scores) - positives]) + 2 * doubt)
    targets = np.where(is_positive, 1 - misses[0], misses[1])
    shares = weights / weights.sum()
    centre, size = scores.mean(), scores.std() or 1.0
    prior = (shares * targets).sum()
    prior_odds = np.log(prior / (1 - prior))
    slope, offset = _minimise(np.array([(scores - centre) / size, targets, shares]), prior_odds)
    if not slope > LEAST_SLOPE:
        slope, offset = LEAST_SLOPE, prior_odds
    return slope / size, offset - slope * centre / size


@kernel
def _add_rival_odds(log_odds: np.ndarray, totals: np.ndarray) -> None:
    pair, count = 0, log_odds.shape[1]
    for i in range(len(totals)):
        for j in range(i + 1, len(totals)):
            for t in range(0, count, LANES):
                value = simd.load_first(log_odds, (pair, t), LANES, count - t)
                odds = simd.exp(
                    simd.maximum(simd.minimum(value, LARGEST_LOG_ODDS), -LARGEST_LOG_ODDS)
                )
                simd.store(totals, (i, t), simd.load(totals, (i, t), LANES) + 1 / odds)
                simd.store(totals, (j, t), simd.load(totals, (j, t), LANES) + odds)
            pair += 1


def couple(log_odds: np.ndarray, n_classes: int) -> np.ndarray:
    """Rows by classes: scores whose softmax is the probabilities. `log_odds` is pairs by rows.

    p[i] is in proportion to 1 / (1 + the sum of the odds of each rival against i), which is exact
    when the pairs agree with one another (Price, Knerr, Personnaz and Dreyfus, 1995).
    """
    count = log_odds.shape[1]
    totals = np.ones((n_classes, count + -count % LANES))
    _add_rival_odds(log_odds, totals)
    return -np.log(totals[:, :count].T)
