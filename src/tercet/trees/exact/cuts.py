"""The best cut of a sample's keys. Each function returns (gain, cut).

The gain may be NO_GAIN wherever it does not exceed `floor`. Of tied cuts, the lowest wins.
"""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.trees.exact.criteria import fill, padded, scan, squares_gain
from tercet.trees.exact.focus import focus
from tercet.trees.exact.samples import (
    clamp,
    close_up,
    highest_of,
    lowest_of,
    neighbours,
    upper_count,
    upper_sums,
)
from tercet.trees.exact.state import (
    ABSOLUTE,
    BLOCK,
    CELLS_PER_ROW,
    HUGE_KEY,
    LANES,
    NO_GAIN,
    SQUARES,
    Batch,
    Grower,
    Sample,
    Scratch,
)
from tercet.trees.exact.sweeps import sweep

PAIRWISE_ROWS = 24  # up to here, every row is compared with every cut
FOCUS_ROWS = 64
CACHED_CUTS = 2048
EMPTY_CELLS_PER_ROW = 5  # beyond this, closing up the keys costs less than scanning the gaps


@helper
def allowed_cut(
    g: Grower, batch: Batch, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    """The best cut within the size limits. It may change the keys, but not their order."""
    gain, cut = best_cut(g.scratch, sample, n, low, high, floor)
    if not g.rules.is_limited or gain <= floor or not _short_side(g, batch, sample, n, cut):
        return gain, cut
    # Merging the keys at each end leaves only cuts that are allowed.
    first = _first_cut_with(g, batch, sample, n, low, high, 0)
    last = _first_cut_with(g, batch, sample, n, first - 1, high, 1) - 1
    if last < first:
        return NO_GAIN, 0
    clamp(sample.keys, n, first - 1, last)
    return best_cut(g.scratch, sample, n, first - 1, last, floor)


@helper
def short_side(g: Grower, batch: Batch, weight: float, count: int) -> int:
    """For an upper side of this size: -1 if the lower is too small, 1 if it is itself, else 0."""
    facts, least_weight = g.scratch.facts[0], batch.progress[0].least_weight
    lower_is_light = least_weight > 0 and facts.weight - weight < least_weight
    if facts.count - count < g.rules.min_leaf or lower_is_light:
        return -1
    return int(count < g.rules.min_leaf or weight < least_weight)


@helper
def _short_side(g: Grower, batch: Batch, sample: Sample, n: int, cut: int) -> int:
    weight = upper_sums(sample, n, cut)[0] if g.rules.min_weight_share else 0.0
    return short_side(g, batch, weight, upper_count(sample, n, cut))


@helper
def _first_cut_with(
    g: Grower, batch: Batch, sample: Sample, n: int, low: int, high: int, side: int
) -> int:
    """The first cut in (low, high] whose short side is at least `side`, or high + 1."""
    high += 1
    while high - low > 1:
        middle = low + high >> 1
        reached = _short_side(g, batch, sample, n, middle) >= side
        low, high = simd.select(reached, low, middle), simd.select(reached, middle, high)
    return high


@helper
def best_cut(
    s: Scratch, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    facts = s.facts[0]
    if facts.criterion == SQUARES:
        if n > FOCUS_ROWS and high - low > min(2 * n, CACHED_CUTS):
            sample, n = s.focused, focus(s, sample, n, low, high, floor)
            high = neighbours(sample.keys, n, HUGE_KEY)[0]
            if high <= low:
                return NO_GAIN, 0
        if n <= PAIRWISE_ROWS:
            return _compare_pairs(s, sample, n, low)
        if high - low == 1:
            weight, moment = upper_sums(sample, n, high)
            return squares_gain(weight, moment, facts.weight), high
    keys, n_slots = sample.keys, facts.n_slots
    if (high - low) * n_slots > EMPTY_CELLS_PER_ROW * n + 4 * LANES * n_slots:
        keys = s.close_keys
        low, high = close_up(s, sample.keys, n, low, high)
    n_cuts = high - low
    if facts.criterion == ABSOLUTE or (n_cuts - 4 * LANES) * n_slots > CELLS_PER_ROW * n:
        top = sweep(s, sample, keys, n, low, high)
    else:
        fill(s, sample, keys, n, low, high, 0, padded(n_cuts) * (facts.criterion != SQUARES))
        top = scan(s, n_cuts)
    if top <= floor:
        return NO_GAIN, 0
    last = simd.splat(np.int32(0), LANES)
    for b in range(0, n_cuts, LANES):
        is_best = simd.load(s.gains, b, LANES) >= top - facts.tolerance
        last = simd.select(is_best, simd.iota(LANES) + b, last)
    close_cut = high - min(highest_of(last), n_cuts - 1)
    cut = simd.splat(np.int32(HUGE_KEY), BLOCK)
    for i in range(0, n, BLOCK):
        is_upper = simd.load(keys, i, BLOCK) >= close_cut
        cut = simd.minimum(cut, simd.select(is_upper, simd.load(sample.keys, i, BLOCK), HUGE_KEY))
    return top, lowest_of(cut)


@helper
def _compare_pairs(s: Scratch, sample: Sample, n: int, low: int) -> tuple[float, int]:
    """Squared error of a few rows, with no sort and no histogram."""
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
