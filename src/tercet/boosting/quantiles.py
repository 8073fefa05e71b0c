"""Weighted quantiles of each leaf's residuals, by selection in linear time."""

import numpy as np

from tercet.runtime.compiler import helper, kernel
from tercet.runtime.random import scramble


@helper
def _select(pairs: np.ndarray, spare: np.ndarray, start: int, stop: int, wanted: float) -> float:
    """The least value with at least `wanted` weight at or below it, among (value, weight) pairs."""
    while True:
        pivot = pairs[start + np.int64(scramble(start + stop) >> np.uint64(1)) % (stop - start), 0]
        low, high, below, equal = start, stop, 0.0, 0.0
        for i in range(start, stop):
            value, weight = pairs[i, 0], pairs[i, 1]
            spare[low, 0], spare[low, 1] = value, weight
            spare[high - 1, 0], spare[high - 1, 1] = value, weight
            low, high = low + (value < pivot), high - (value > pivot)
            below, equal = below + weight * (value < pivot), equal + weight * (value == pivot)
        if wanted <= below and low > start:
            stop = low
        elif wanted > below + equal and high < stop:
            start, wanted = high, wanted - below - equal
        else:
            return pivot
        pairs, spare = spare, pairs


@kernel
def _quantiles(
    leaves: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    level: float,
    ends: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(leaves)):
        ends[leaves[row] + 1] += weights[row] > 0
    for leaf in range(len(out)):
        ends[leaf + 1] += ends[leaf]
    pairs = scratch[0]
    for row in range(len(leaves)):
        if weights[row] > 0:
            leaf = leaves[row]
            pairs[ends[leaf], 0], pairs[ends[leaf], 1] = values[row], weights[row]
            ends[leaf] += 1
            out[leaf] += weights[row]
    start = 0
    for leaf in range(len(out)):
        if ends[leaf] > start:
            out[leaf] = _select(pairs, scratch[1], start, ends[leaf], level * out[leaf])
        start = ends[leaf]


def leaf_quantiles(
    leaves: np.ndarray, n_leaves: int, values: np.ndarray, weights: np.ndarray, level: float
) -> np.ndarray:
    """Per leaf, the value that minimises the pinball loss; 0 where its rows have no weight."""
    out, ends = np.zeros(n_leaves), np.zeros(n_leaves + 1, np.int64)
    _quantiles(leaves, values, weights, float(level), ends, np.empty((2, len(values), 2)), out)
    return out


def quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    return float(leaf_quantiles(np.zeros(len(values), np.int32), 1, values, weights, level)[0])
