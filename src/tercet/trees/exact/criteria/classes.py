"""Gini's impurity and entropy. A side of weight w has a *purity*:

- Gini: (the sum of its class weights squared) / w;
- entropy: (the sum of x ln x over its class weights) - w ln w.

The gain is the purity of both sides, less that of the node.
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.trees.exact.criteria.bins import (
    FIRST_CELL,
    LIGHTEST_SIDE,
    accumulate,
    find_cells,
    gains_by_bin,
    padded,
    sort_rows,
)
from tercet.trees.exact.state import BLOCK, ENTROPY, GINI, LANES, TIE, TINY, Sample, Scratch


@helper
def _x_log_x(x: Any) -> Any:
    return x * simd.log(simd.maximum(x, TINY))


@inline
def _term(weight: Any, criterion: int) -> Any:
    return _x_log_x(weight) if criterion == ENTROPY else weight * weight


@inline
def _gain(facts: Any, weight: Any, upper: Any, lower: Any) -> Any:
    """From the upper side's weight, and each side's sum of class terms."""
    rest = facts.weight - weight
    if facts.criterion == ENTROPY:
        purity = upper + lower - _x_log_x(weight) - _x_log_x(rest)
    else:
        purity = (upper * rest + simd.minimum(lower, rest * rest) * weight) / (weight * rest)
    is_sound = weight * rest > LIGHTEST_SIDE * facts.weight * facts.weight
    return simd.select(is_sound, simd.maximum(purity - facts.purity, 0.0), 0.0)


@on_demand
def prepare_classes(s: Scratch, targets: np.ndarray, n: int) -> None:
    """Writes the weights and slots of `whole`, and the node's impurity.

    Only the classes that the node has get a slot, since deep nodes have few.
    """
    facts, slots, totals, parts = s.facts[0], s.whole.slots, s.totals, s.running
    for label in range(len(totals)):
        simd.store(parts, (label, 0), simd.splat(0.0, LANES))
    for i in range(n):
        label, weight = int(targets[2 * i + 1]), targets[2 * i]
        slots[i], s.whole.pairs[2 * i] = label, weight
        parts[label, i & LANES - 1] += weight
    n_slots, terms = 0, 0.0
    for label in range(len(totals)):
        total = simd.sum_lanes(simd.load(parts, (label, 0), LANES))
        s.slot_of[label], totals[n_slots] = n_slots, total
        n_slots += total > 0
    for slot in range(n_slots):
        terms += _term(totals[slot], facts.criterion)
    for i in range(n):
        slots[i] = s.slot_of[slots[i]]
    if facts.criterion == GINI:
        facts.purity = terms / facts.weight
        facts.impurity = facts.weight - facts.purity
    else:
        facts.purity = terms - _x_log_x(facts.weight)
        facts.impurity = -facts.purity
    facts.n_slots, facts.tolerance = n_slots, TIE * facts.weight


@inline
def classes_gain_of(s: Scratch, n: int, thresholds: Any) -> Any:
    """The gain of a cut in each lane. `gains` holds a vector of values for each row of `whole`."""
    facts, whole, parts, zero = s.facts[0], s.whole, s.running, simd.splat(0.0, LANES)
    for slot in range(facts.n_slots):
        simd.store(parts, slot * LANES, zero)
    for i in range(n):
        at, is_upper = whole.slots[i] * LANES, simd.load(s.gains, LANES * i, LANES) > thresholds
        simd.store(
            parts, at, simd.load(parts, at, LANES) + simd.select(is_upper, whole.pairs[2 * i], 0.0)
        )
    weight = upper = lower = zero
    for slot in range(facts.n_slots):
        part = simd.load(parts, slot * LANES, LANES)
        weight += part
        upper += _term(part, facts.criterion)
        lower += _term(s.totals[slot] - part, facts.criterion)
    return _gain(facts, weight, upper, lower)


@helper
def fill_classes(s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int) -> None:
    cells, histogram, pairs = s.cells, s.histogram, sample.pairs
    find_cells(s, sample, keys, n, low, high, 0, padded(high - low))
    for first in range(0, n, BLOCK):
        for j in range(BLOCK):
            histogram[cells[first + j]] += pairs[2 * (first + j)]


@helper
def scan_classes(s: Scratch, n_cuts: int) -> float:
    """Turns the histogram into `gains`, and clears it. Returns the greatest gain."""
    facts, histogram, running, zero = s.facts[0], s.histogram, s.running, simd.splat(0.0, LANES)
    criterion, step, top = facts.criterion, padded(n_cuts), zero
    for b in range(0, n_cuts, LANES):
        weight = upper = lower = zero
        for slot in range(facts.n_slots):
            at = FIRST_CELL + slot * step + b
            before = simd.load(running, slot * LANES, LANES) if b else zero
            part, before = accumulate(simd.load(histogram, at, LANES), before)
            simd.store(running, slot * LANES, before)
            simd.store(histogram, at, zero)
            weight += part
            upper += _term(part, criterion)
            lower += _term(s.totals[slot] - part, criterion)
        gain = _gain(facts, weight, upper, lower)
        simd.store(s.gains, b, gain)
        top = simd.maximum(gain, top)
    return simd.max_lanes(top)


@on_demand
def sweep_classes(
    s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int
) -> float:
    """As filling and scanning, by moving one row at a time: for many classes and few rows."""
    facts, running, n_upper = s.facts[0], s.running, sort_rows(s, keys, n, low, high)
    criterion, terms = facts.criterion, simd.splat(0.0, LANES)
    weight = upper = lower = 0.0
    for slot in range(facts.n_slots):
        running[slot, 0] = 0.0
        lower += _term(s.totals[slot], criterion)
    for j in range(n_upper):
        slot, step = sample.slots[s.cells[j]], sample.pairs[2 * s.cells[j]]
        before, rest = running[slot, 0], s.totals[slot] - running[slot, 0]
        running[slot, 0] = before + step
        terms = simd.with_lane(simd.with_lane(terms, 0, before + step), 1, before)
        terms = simd.with_lane(simd.with_lane(terms, 2, rest - step), 3, rest)
        terms = _term(terms, criterion)
        weight += step
        upper += simd.lane(terms, 0) - simd.lane(terms, 1)
        lower += simd.lane(terms, 2) - simd.lane(terms, 3)
        s.costs[j] = _gain(facts, weight, upper, lower)
    return gains_by_bin(s, keys, n_upper, low, high)
