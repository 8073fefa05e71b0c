"""The passes over the rows that an AdaBoost round makes, and the median of its prediction.

A member's answers come as a small table and each row's line in it: two lines for a stump.
"""

import math

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.random import uniform

# Relative to the total. No row drops out for good, and no weight is slow to compute with.
LEAST_WEIGHT = 1e-30
LARGEST_EXPONENT = 300.0
LOSSES = "linear", "square", "exponential"
LINEAR, SQUARE = 0, 1


@kernel
def weigh_lines(lines: np.ndarray, y: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[line, class] += the weight of the rows of that class that get that answer."""
    for row in range(len(y)):
        out[lines[row], y[row]] += weights[row]


@kernel
def weigh_mistakes(shares: np.ndarray, mass: np.ndarray, signs: np.ndarray) -> float:
    """The mass outside each line's likeliest class. `signs` gets 1 for that class, else -1."""
    mistakes = 0.0
    for line in range(len(shares)):
        likeliest = 0
        for label in range(shares.shape[1]):
            likeliest = label if shares[line, label] > shares[line, likeliest] else likeliest
        for label in range(shares.shape[1]):
            signs[line, label] = 1.0 if label == likeliest else -1.0
            mistakes += 0.0 if label == likeliest else mass[line, label]
    return mistakes


@kernel
def reweight(
    lines: np.ndarray,
    y: np.ndarray,
    mass: np.ndarray,
    margins: np.ndarray,
    alpha: float,
    total: float,
    weights: np.ndarray,
) -> float:
    """w becomes w·exp(-α·margin) / Z, and again sums to `total`. Returns Z; spoils `margins`."""
    factors, normalizer = margins, 0.0
    for line in range(len(mass)):
        for label in range(mass.shape[1]):
            exponent = min(max(-alpha * margins[line, label], -LARGEST_EXPONENT), LARGEST_EXPONENT)
            factors[line, label] = math.exp(exponent)
            normalizer += mass[line, label] / total * factors[line, label]
    least, inverse = LEAST_WEIGHT * total, 1 / normalizer
    for row in range(len(y)):
        weights[row] = simd.maximum(weights[row] * factors[lines[row], y[row]] * inverse, least)
    return normalizer


@kernel
def draw_rows(
    weights: np.ndarray, stream: np.ndarray, ends: np.ndarray, guide: np.ndarray, counts: np.ndarray
) -> None:
    """How often each row comes up in n draws, by weights that sum to 1.

    The rows divide [0, n) between them, and guide[i] is the row that holds the point i.
    """
    n, end = len(weights), 0.0
    for row in range(n):
        guide[row], counts[row] = 0, 0.0
    for row in range(n - 1):
        ends[row] = end = end + weights[row] * n
        if end < n - 1:
            guide[np.int64(end) + 1] = row + 1
    ends[n - 1], row = np.inf, 0
    for i in range(n):
        guide[i] = row = max(row, guide[i])
    for _ in range(n):
        point = uniform(stream) * n
        row = guide[min(int(point), n - 1)]
        row += point >= ends[row]  # two steps without a branch settle most draws
        row += point >= ends[row]
        while point >= ends[row]:
            row += 1
        counts[row] += 1


@kernel
def measure_losses(
    values: np.ndarray,
    lines: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    loss: int,
    rounding: float,
    out: np.ndarray,
) -> float:
    """Each row's loss, and their weighted sum. Errors that are all mere `rounding` count as 0."""
    worst, total = 0.0, 0.0
    for row in range(len(y)):
        out[row] = abs(values[lines[row]] - y[row])
        worst = simd.maximum(out[row], worst)
    worst = worst if worst > rounding else np.inf
    for row in range(len(y)):
        miss = out[row] / worst
        out[row] = (
            miss if loss == LINEAR else miss * miss if loss == SQUARE else 1 - simd.exp(-miss)
        )
    for row in range(len(y)):
        total += weights[row] * out[row]
    return total


@kernel
def stress_losses(losses: np.ndarray, alpha: float, weights: np.ndarray) -> None:
    total = 0.0
    for row in range(len(weights)):
        weights[row] *= simd.exp(max(alpha * (losses[row] - 1), -LARGEST_EXPONENT))
    for row in range(len(weights)):
        total += weights[row]
    for row in range(len(weights)):
        weights[row] = max(weights[row] / total, LEAST_WEIGHT)


@kernel
def weighted_medians(
    answers: np.ndarray, weights: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Per row, the least of its first len(weights) answers with half the weight at or below it."""
    values, masses, half = work[0], work[1], 0.0
    for member in range(len(weights)):
        half += weights[member] / 2
    for row in range(len(out)):
        count, needed = len(weights), half
        for member in range(count):
            values[member], masses[member] = answers[row, member], weights[member]
        while count:
            out[row] = pivot = values[count // 2]
            below = up_to = 0.0
            for i in range(count):
                below += simd.select(values[i] < pivot, masses[i], 0.0)
                up_to += simd.select(values[i] <= pivot, masses[i], 0.0)
            if below < needed <= up_to:
                break
            side, kept = (-1.0 if below >= needed else 1.0), 0
            needed -= up_to if side > 0 else 0.0
            for i in range(count):
                value = values[i]
                values[kept], masses[kept] = value, masses[i]
                kept += side * value > side * pivot
            count = kept
