"""Gains from one pass over rows sorted by key: for absolute error, and for many classes."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.trees.exact.criteria import class_term, classes_gain
from tercet.trees.exact.state import ABSOLUTE, LANES, NO_GAIN, Sample, Scratch


@helper
def sweep(s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int) -> float:
    """Writes `gains` as `criteria.scan` does, and returns the greatest."""
    order, starts, gains, n_cuts = s.cells, s.offsets, s.gains, high - low
    for b in range(n_cuts + LANES):
        starts[b], gains[b] = 0, NO_GAIN
    for i in range(n):
        starts[high - keys[i] + 1] += 1
    for b in range(n_cuts):
        starts[b + 1] += starts[b]
    n_upper = starts[n_cuts]
    for i in range(n):
        b = high - keys[i]
        order[starts[b]] = i
        starts[b] += 1
    if s.facts[0].criterion == ABSOLUTE:
        for j in range(n):
            s.costs[j] = s.facts[0].impurity
        _subtract_deviations(s, sample, n, 1)
        _subtract_deviations(s, sample, n, -1)
    else:
        _move_classes(s, sample, n_upper)
    for j in range(n_upper):  # the last row of a bin decides
        gains[high - keys[order[j]]] = simd.maximum(s.costs[j], 0.0)
    top = simd.splat(0.0, LANES)
    for b in range(0, n_cuts, LANES):
        top = simd.maximum(simd.load(gains, b, LANES), top)
    return simd.max_lanes(top)


@helper
def _move_classes(s: Scratch, sample: Sample, n_upper: int) -> None:
    """costs[j] = the gain once the sorted rows up to j are on the upper side."""
    facts, running = s.facts[0], s.running
    criterion, weight, terms = facts.criterion, 0.0, simd.splat(0.0, LANES)
    lower = 0.0
    for slot in range(facts.n_slots):
        running[slot, 0] = 0.0
        lower += class_term(s.totals[slot], criterion)
    upper = 0.0
    for j in range(n_upper):
        slot, step = sample.slots[s.cells[j]], sample.pairs[2 * s.cells[j]]
        before, rest = running[slot, 0], s.totals[slot] - running[slot, 0]
        running[slot, 0] = before + step
        terms = simd.with_lane(simd.with_lane(terms, 0, before + step), 1, before)
        terms = simd.with_lane(simd.with_lane(terms, 2, rest - step), 3, rest)
        terms = class_term(terms, criterion)
        weight += step
        upper += simd.lane(terms, 0) - simd.lane(terms, 1)
        lower += simd.lane(terms, 2) - simd.lane(terms, 3)
        s.costs[j] = classes_gain(facts, weight, upper, lower)


@helper
def _subtract_deviations(s: Scratch, sample: Sample, n: int, direction: int) -> None:
    """Takes the absolute error of one side, at each place in the sorted rows, from `costs`.

    The sample is in the order of y, so it forms a linked list with a pointer to its median. Rows
    leave the list from the top key down (direction 1) or from the bottom key up (-1).
    """
    pairs, earlier, later = sample.pairs, s.links[0], s.links[1]
    total = head = simd.splat(0.0, 2)  # the pairs of all rows, and of those up to the median
    for link in range(n + 1):  # link i + 1 is row i
        later[link], earlier[link + 1] = link + 1, link
    for i in range(n):
        total += simd.load(pairs, 2 * i, 2)
    median = 0
    for step in range(n - 1):
        j = step if direction > 0 else n - 1 - step
        link = s.cells[j] + 1
        pair = simd.load(pairs, 2 * link - 2, 2)
        total, head = total - pair, simd.select(link <= median, head - pair, head)
        later[earlier[link]], earlier[later[link]] = later[link], earlier[link]
        median = simd.select(link == median, np.int64(earlier[link]), median)
        half = simd.lane(total, 0) / 2
        while later[median] <= n and (median == 0 or simd.lane(head, 0) < half):
            median = later[median]
            head += simd.load(pairs, 2 * median - 2, 2)
        while earlier[median] > 0 and simd.lane(head, 0) - pairs[2 * median - 2] >= half:
            head -= simd.load(pairs, 2 * median - 2, 2)
            median = earlier[median]
        excess, center = total - head - head, pairs[2 * median - 1] / pairs[2 * median - 2]
        s.costs[j - (direction < 0)] -= simd.lane(excess, 1) - center * simd.lane(excess, 0)
