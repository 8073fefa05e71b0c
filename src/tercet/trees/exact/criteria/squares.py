"""Squared error, which also serves Gini's impurity of two classes.

With W the node's weight, w that of a side, and s the side's sum of weighted residuals (its
*moment*), gain = W s^2 / (w (W - w)).
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.trees.exact.criteria.bins import FIRST_CELL, LIGHTEST_SIDE, accumulate, find_cells
from tercet.trees.exact.samples import inside, lowest_of, unzip
from tercet.trees.exact.state import ABSOLUTE, BLOCK, HUGE_KEY, LANES, NO_GAIN, TIE, Sample, Scratch


@helper
def prepare_residuals(s: Scratch, targets: np.ndarray, n: int) -> None:
    """Writes the pairs and slots of `whole`, and the node's squared or absolute error."""
    facts, whole, origin = s.facts[0], s.whole, targets[1]
    center, is_absolute, error = facts.center, facts.criterion == ABSOLUTE, simd.splat(0.0, LANES)
    for i in range(0, n, LANES):
        w, y = unzip(simd.load(targets, 2 * i, BLOCK))
        residual = y - origin - center
        moment = w * residual
        simd.store(whole.pairs, 2 * i, simd.interleave(w, moment))
        simd.store(whole.slots, i, simd.convert(residual > 0, np.int32))
        loss = simd.absolute(moment) if is_absolute else moment * residual
        error += simd.select(inside(n - i), loss, 0.0)
    facts.n_slots, facts.impurity = 2, simd.sum_lanes(error)
    facts.tolerance = TIE * facts.impurity


@inline
def squares_gain(weight: Any, moment: Any, total: float) -> Any:
    spread = weight * (total - weight)
    gain = moment * moment * total / spread
    return simd.select(spread > LIGHTEST_SIDE * total * total, gain, 0.0)


@helper
def fill_pairs(
    s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int, shift: int, step: int
) -> None:
    """Adds each row's weight and moment to its cell: see `find_cells`."""
    cells, histogram, pairs = s.cells, s.histogram, sample.pairs
    find_cells(s, sample, keys, n, low, high, shift, step)
    for first in range(0, n, BLOCK):
        for j in range(BLOCK):
            at = 2 * cells[first + j]
            added = simd.load(histogram, at, 2) + simd.load(pairs, 2 * (first + j), 2)
            simd.store(histogram, at, added)


@inline
def take_pairs(histogram: np.ndarray, cell: int) -> tuple[Any, Any]:
    """Weights and moments from this cell on, which are cleared."""
    pairs = simd.load(histogram, 2 * (FIRST_CELL + cell), BLOCK)
    simd.store(histogram, 2 * (FIRST_CELL + cell), simd.splat(0.0, BLOCK))
    return unzip(pairs)


@helper
def scan_pairs(s: Scratch, n_cuts: int) -> float:
    """Turns the histogram into `gains`, and clears it. Returns the greatest gain."""
    total = s.facts[0].weight
    top = all_weight = all_moment = simd.splat(0.0, LANES)
    for b in range(0, n_cuts, LANES):
        weights, moments = take_pairs(s.histogram, b)
        weight, all_weight = accumulate(weights, all_weight)
        moment, all_moment = accumulate(moments, all_moment)
        gain = squares_gain(weight, moment, total)
        simd.store(s.gains, b, gain)
        top = simd.maximum(gain, top)
    return simd.max_lanes(top)


@helper
def compare_rows(s: Scratch, sample: Sample, n: int, low: int) -> tuple[float, int]:
    """The best (gain, cut) of a few rows, with no sort and no histogram."""
    facts, keys, pairs, gains = s.facts[0], sample.keys, sample.pairs, s.gains
    top = simd.splat(NO_GAIN, BLOCK)
    for first in range(0, n, BLOCK):
        simd.store(s.costs, first, simd.convert(simd.load(keys, first, BLOCK), np.float64))
    for first in range(0, n, BLOCK):
        cuts = simd.load(s.costs, first, BLOCK)
        weight = moment = simd.splat(0.0, BLOCK)
        for i in range(0, n, LANES):
            for j in range(LANES):
                is_upper = cuts <= s.costs[i + j]
                weight += simd.select(is_upper, pairs[2 * (i + j)], 0.0)
                moment += simd.select(is_upper, pairs[2 * (i + j) + 1], 0.0)
        gain = simd.select(cuts > low, squares_gain(weight, moment, facts.weight), NO_GAIN)
        simd.store(gains, first, gain)
        top = simd.maximum(gain, top)
    best, cut = simd.max_lanes(top), simd.splat(np.int32(HUGE_KEY), BLOCK)
    for first in range(0, n, BLOCK):
        is_best = simd.load(gains, first, BLOCK) >= best - facts.tolerance
        cut = simd.minimum(cut, simd.select(is_best, simd.load(keys, first, BLOCK), HUGE_KEY))
    return best, lowest_of(cut)
