"""Absolute error: the weighted distance from the median. A node's rows are in the order of y."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.runtime.demand import on_demand
from tercet.trees.exact.criteria.bins import gains_by_bin, sort_rows
from tercet.trees.exact.state import TIE, Sample, Scratch


@on_demand
def median(targets: np.ndarray, n: int, weight: float) -> float:
    """Where exactly half the weight lies below a row, midway to the next."""
    i, excess = 0, targets[0] - weight / 2
    while i + 1 < n and excess < -TIE * weight:
        i += 1
        excess += targets[2 * i]
    if i + 1 < n and excess <= TIE * weight:
        return (targets[2 * i + 1] + targets[2 * i + 3]) / 2
    return targets[2 * i + 1]


@on_demand
def sweep_deviations(
    s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int
) -> float:
    """Writes `gains`, and returns the greatest."""
    n_upper = sort_rows(s, keys, n, low, high)
    for j in range(n):
        s.costs[j] = s.facts[0].impurity
    _subtract_deviations(s, sample, n, 1)
    _subtract_deviations(s, sample, n, -1)
    return gains_by_bin(s, keys, n_upper, low, high)


@helper
def _subtract_deviations(s: Scratch, sample: Sample, n: int, direction: int) -> None:
    """Takes the absolute error of one side, at each place in the sorted rows, from `costs`.

    The sample forms a linked list with a pointer to its median. Rows leave the list from the top
    key down (direction 1) or from the bottom key up (-1).
    """
    pairs, earlier, later = sample.pairs, s.links[0], s.links[1]
    total = head = simd.splat(0.0, 2)  # the pairs of all rows, and of those up to the median
    for link in range(n + 1):  # link i + 1 is row i
        later[link], earlier[link + 1] = link + 1, link
    for i in range(n):
        total += simd.load(pairs, 2 * i, 2)
    middle = 0
    for step in range(n - 1):
        j = step if direction > 0 else n - 1 - step
        link = s.cells[j] + 1
        pair = simd.load(pairs, 2 * link - 2, 2)
        total, head = total - pair, simd.select(link <= middle, head - pair, head)
        later[earlier[link]], earlier[later[link]] = later[link], earlier[link]
        middle = simd.select(link == middle, np.int64(earlier[link]), middle)
        half = simd.lane(total, 0) / 2
        while later[middle] <= n and (middle == 0 or simd.lane(head, 0) < half):
            middle = later[middle]
            head += simd.load(pairs, 2 * middle - 2, 2)
        while earlier[middle] > 0 and simd.lane(head, 0) - pairs[2 * middle - 2] >= half:
            head -= simd.load(pairs, 2 * middle - 2, 2)
            middle = earlier[middle]
        excess, center = total - head - head, pairs[2 * middle - 1] / pairs[2 * middle - 2]
        s.costs[j - (direction < 0)] -= simd.lane(excess, 1) - center * simd.lane(excess, 0)
