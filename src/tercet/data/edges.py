"""Cutting sorted values into bins: one per distinct value where they fit, else by equal weight."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct

RUN = 16  # equal values to skip at a time
NO_WEIGHTS = np.empty(0)


class Columns(Struct):
    """Several features' values end to end, each feature's ascending and with its gaps last."""

    values: np.ndarray
    weights: np.ndarray  # empty: all 1
    start: np.ndarray  # per feature, then the end
    zeros: np.ndarray  # per feature: more weight for the value 0, which must then be present
    max_bins: np.ndarray  # per feature
    total: float  # the weight of all rows


@helper
def _tally(values: np.ndarray, weights: np.ndarray, zeros: float, totals: np.ndarray) -> int:
    """Moves the distinct values to the front, with their weights in `totals`. Returns how many."""
    count, end, previous, opened, total = 0, 0, np.nan, 0.0, 0.0
    while end < len(values) and values[end] == values[end]:
        value = values[end]
        is_new = value != previous
        count, opened, previous = count + is_new, simd.select(is_new, total, opened), value
        if len(weights):
            end, total = end + 1, total + weights[end]
        else:
            end += 1
            while end + RUN <= len(values) and values[end + RUN - 1] == value:
                end += RUN
            total = float(end)
        values[count - 1], totals[count - 1] = value, total - opened + zeros * (value == 0)
    return count


@helper
def _cut(values: np.ndarray, totals: np.ndarray, count: int, max_bins: int) -> int:
    """Overwrites distinct values with the edges, and `totals` with each bin's weight."""
    # A value that outweighs a bin counts as one bin, which leaves the others their resolution.
    cap, left = np.inf, 0.0
    for _ in range(6 if count > max_bins else 0):
        before, left = left, 0.0
        for i in range(count):
            left += min(totals[i], cap)
        if left == before:
            break
        cap = left / max_bins
    n_edges, filled, weight = 0, 0.0, 0.0
    for i in range(count):
        filled, weight = filled + min(totals[i], cap), weight + totals[i]
        bins_left = max_bins - n_edges
        if i + 1 == count:
            totals[n_edges] = weight
        elif bins_left > 1 and (
            count - i <= bins_left or (filled + min(totals[i + 1], cap) / 2) * bins_left >= left
        ):
            middle = values[i] / 2 + values[i + 1] / 2
            values[n_edges] = middle if values[i] <= middle < values[i + 1] else values[i]
            totals[n_edges] = weight
            n_edges, left, filled, weight = n_edges + 1, left - filled, 0.0, 0.0
    return n_edges


@kernel
def _cut_all(columns: Columns, totals: np.ndarray, counts: np.ndarray, density: np.ndarray) -> None:
    """`counts` gets each feature's number of edges, then its commonest bin."""
    for feature in range(len(density)):
        start, stop = columns.start[feature], columns.start[feature + 1]
        values, totals[0] = columns.values[start:stop], 0
        count = _tally(values, columns.weights[start:stop], columns.zeros[feature], totals)
        n_edges = counts[0, feature] = _cut(values, totals, count, columns.max_bins[feature])
        commonest, gaps = 0, columns.total
        for i in range(n_edges + 1):
            commonest, gaps = i if totals[i] > totals[commonest] else commonest, gaps - totals[i]
        counts[1, feature] = 0 if gaps > totals[commonest] else commonest + 1
        density[feature] = 1 - max(gaps, totals[commonest]) / columns.total


def find_edges(columns: Columns) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Per feature: the edges, the commonest bin (0 is the gaps'), and the share of rows outside it.

    The values are overwritten.
    """
    starts = columns.start
    counts, density = np.empty((2, len(starts) - 1), np.int64), np.empty(len(starts) - 1)
    _cut_all(columns, np.empty((starts[1:] - starts[:-1]).max() + 1), counts, density)
    spans = zip(starts.tolist(), counts[0].tolist(), strict=False)
    return [columns.values[at : at + count].copy() for at, count in spans], counts[1], density


def edges_of(values: np.ndarray, weights: np.ndarray, max_bins: int) -> np.ndarray:
    """For one feature, in any order."""
    order, whole = np.argsort(values), np.array([0, len(values)])
    column = Columns(
        values[order], weights[order], whole, np.zeros(1), np.array([max_bins]), weights.sum()
    )
    return find_edges(column)[0][0]
