"""The gain of every cut, from a histogram, a vector of cuts at a time.

Bin 0 holds the highest keys, and `gains[b]` is for the cut below bin b. Rows of the lowest key are
never on an upper side, so they are left out. That spares the commonest value, often zero, from
waiting on its own sum. With W the node's weight, and w that of a side:

- squared error: gain = W s^2 / (w (W - w)), where s is the side's sum of weighted residuals;
- Gini: a side's purity is (sum of its class weights squared) / w;
- entropy: its purity is (sum of x ln x over its class weights) - w ln w.

For classes, gain = the purity of both sides - the purity of the node.
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.trees.exact.samples import unzip
from tercet.trees.exact.state import BLOCK, ENTROPY, LANES, SQUARES, Sample, Scratch

FIRST_CELL = 16  # the cells before it take the rows that are left out, and are never read
LIGHTEST_SIDE = 1e-12  # as a share of the node: below it, a side's sums are rounding error
TINY = 1e-300


@inline
def padded(count: int) -> int:
    return count + LANES - 1 & -LANES


@helper
def fill(
    s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int, shift: int, step: int
) -> None:
    """Adds rows to the bins (high - key) >> shift. Each slot's bins start `step` cells further."""
    cells, histogram, pairs = s.cells, s.histogram, sample.pairs
    holds_pairs = s.facts[0].criterion == SQUARES
    for i in range(0, n, BLOCK):
        block = simd.load(keys, i, BLOCK)
        cell = simd.load(sample.slots, i, BLOCK) * step + (high - block >> shift) + FIRST_CELL
        simd.store(cells, i, simd.select(block > low, cell, simd.iota(BLOCK)) << int(holds_pairs))
    if holds_pairs:
        for first in range(0, n, BLOCK):
            for j in range(BLOCK):
                at = cells[first + j]
                added = simd.load(histogram, at, 2) + simd.load(pairs, 2 * (first + j), 2)
                simd.store(histogram, at, added)
    else:
        for first in range(0, n, BLOCK):
            for j in range(BLOCK):
                histogram[cells[first + j]] += pairs[2 * (first + j)]


@inline
def take_pairs(histogram: np.ndarray, cell: int) -> tuple[Any, Any]:
    """Weights and moments from this cell on, which are cleared."""
    pairs = simd.load(histogram, 2 * (FIRST_CELL + cell), BLOCK)
    simd.store(histogram, 2 * (FIRST_CELL + cell), simd.splat(0.0, BLOCK))
    return unzip(pairs)


@inline
def accumulate(steps: Any, before: Any) -> tuple[Any, Any]:
    """Running sums, and the total so far in every lane."""
    sums = simd.prefix_sum(steps)
    return before + sums, before + simd.lane(sums, LANES - 1)


@inline
def squares_gain(weight: Any, moment: Any, total: float) -> Any:
    spread = weight * (total - weight)
    gain = moment * moment * total / spread
    return simd.select(spread > LIGHTEST_SIDE * total * total, gain, 0.0)


@helper
def x_log_x(x: Any) -> Any:
    return x * simd.log(simd.maximum(x, TINY))


@inline
def class_term(weight: Any, criterion: int) -> Any:
    return x_log_x(weight) if criterion == ENTROPY else weight * weight


@inline
def classes_gain(facts: Any, weight: Any, upper: Any, lower: Any) -> Any:
    """From the upper side's weight, and each side's sum of class terms."""
    rest = facts.weight - weight
    if facts.criterion == ENTROPY:
        purity = upper + lower - x_log_x(weight) - x_log_x(rest)
    else:
        purity = (upper * rest + simd.minimum(lower, rest * rest) * weight) / (weight * rest)
    is_sound = weight * rest > LIGHTEST_SIDE * facts.weight * facts.weight
    return simd.select(is_sound, simd.maximum(purity - facts.purity, 0.0), 0.0)


@helper
def scan(s: Scratch, n_cuts: int) -> float:
    """Turns the histogram into `gains`, and clears it. Returns the greatest gain."""
    facts, histogram, gains, zero = s.facts[0], s.histogram, s.gains, simd.splat(0.0, LANES)
    criterion, total, top = facts.criterion, facts.weight, zero
    if criterion == SQUARES:
        all_weight = all_moment = zero
        for b in range(0, n_cuts, LANES):
            weights, moments = take_pairs(histogram, b)
            weight, all_weight = accumulate(weights, all_weight)
            moment, all_moment = accumulate(moments, all_moment)
            gain = squares_gain(weight, moment, total)
            simd.store(gains, b, gain)
            top = simd.maximum(gain, top)
        return simd.max_lanes(top)
    running, step = s.running, padded(n_cuts)
    for b in range(0, n_cuts, LANES):
        weight = upper = lower = zero
        for slot in range(facts.n_slots):
            at = FIRST_CELL + slot * step + b
            before = simd.load(running, slot * LANES, LANES) if b else zero
            part, before = accumulate(simd.load(histogram, at, LANES), before)
            simd.store(running, slot * LANES, before)
            simd.store(histogram, at, zero)
            weight += part
            upper += class_term(part, criterion)
            lower += class_term(s.totals[slot] - part, criterion)
        gain = classes_gain(facts, weight, upper, lower)
        simd.store(gains, b, gain)
        top = simd.maximum(gain, top)
    return simd.max_lanes(top)
