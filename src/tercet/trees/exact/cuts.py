"""The best cut of a sample's keys. Each function returns (gain, cut).

The gain may be NO_GAIN wherever it does not exceed `floor`. Of tied cuts, the lowest wins.
"""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.trees.exact.criteria.absolute import sweep_deviations
from tercet.trees.exact.criteria.classes import fill_classes, scan_classes, sweep_classes
from tercet.trees.exact.criteria.focus import focus
from tercet.trees.exact.criteria.squares import compare_rows, fill_pairs, scan_pairs, squares_gain
from tercet.trees.exact.samples import close_up, highest_of, lowest_of, neighbours, upper_sums
from tercet.trees.exact.state import (
    ABSOLUTE,
    BLOCK,
    CELLS_PER_ROW,
    HUGE_KEY,
    LANES,
    NO_GAIN,
    SQUARES,
    Sample,
    Scratch,
)

PAIRWISE_ROWS = 24  # up to here, every row is compared with every cut
FOCUS_ROWS = 64
CACHED_CUTS = 2048
EMPTY_CELLS_PER_ROW = 5  # beyond this, closing up the keys costs less than scanning the gaps


@inline
def best_cut(
    s: Scratch, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    if s.facts[0].criterion == SQUARES:
        return _cut_squares(s, sample, n, low, high, floor)
    return _cut_others(s, sample, n, low, high, floor)


@on_demand
def _cut_squares(
    s: Scratch, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    if n > FOCUS_ROWS and high - low > simd.minimum(2 * n, CACHED_CUTS):
        sample, n = s.focused, focus(s, sample, n, low, high, floor)
        high = neighbours(sample.keys, n, HUGE_KEY)[0]
        if high <= low:
            return NO_GAIN, 0
    if n <= PAIRWISE_ROWS:
        return compare_rows(s, sample, n, low)
    if high - low == 1:
        weight, moment = upper_sums(sample, n, high)
        return squares_gain(weight, moment, s.facts[0].weight), high
    keys, low, high = _close_keys(s, sample.keys, n, low, high)
    fill_pairs(s, sample, keys, n, low, high, 0, 0)
    return _lowest_best(s, sample, keys, n, low, high, scan_pairs(s, high - low), floor)


@on_demand
def _cut_others(
    s: Scratch, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    keys, low, high = _close_keys(s, sample.keys, n, low, high)
    if s.facts[0].criterion == ABSOLUTE:
        top = sweep_deviations(s, sample, keys, n, low, high)
    elif (high - low - 4 * LANES) * s.facts[0].n_slots > CELLS_PER_ROW * n:
        top = sweep_classes(s, sample, keys, n, low, high)
    else:
        fill_classes(s, sample, keys, n, low, high)
        top = scan_classes(s, high - low)
    return _lowest_best(s, sample, keys, n, low, high, top, floor)


@inline
def _close_keys(
    s: Scratch, keys: np.ndarray, n: int, low: int, high: int
) -> tuple[np.ndarray, int, int]:
    """Keys in the same order with few empty bins between them, and their extent."""
    if (high - low - 4 * LANES) * s.facts[0].n_slots > EMPTY_CELLS_PER_ROW * n:
        low, high = close_up(s, keys, n, low, high)
        return s.close_keys, low, high
    return keys, low, high


@helper
def _lowest_best(
    s: Scratch,
    sample: Sample,
    keys: np.ndarray,
    n: int,
    low: int,
    high: int,
    top: float,
    floor: float,
) -> tuple[float, int]:
    """Finds `top` in the `gains` of these close keys, and gives its cut in the sample's own."""
    if top <= floor:
        return NO_GAIN, 0
    last = simd.splat(np.int32(0), LANES)
    for b in range(0, high - low, LANES):
        is_best = simd.load(s.gains, b, LANES) >= top - s.facts[0].tolerance
        last = simd.select(is_best, simd.iota(LANES) + b, last)
    close_cut = simd.maximum(high - highest_of(last), low + 1)
    cut = simd.splat(np.int32(HUGE_KEY), BLOCK)
    for i in range(0, n, BLOCK):
        is_upper = simd.load(keys, i, BLOCK) >= close_cut
        cut = simd.minimum(cut, simd.select(is_upper, simd.load(sample.keys, i, BLOCK), HUGE_KEY))
    return top, lowest_of(cut)
