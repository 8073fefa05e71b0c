"""Finding the few stretches of keys that can hold the best cut, for squared error.

Rows are added to a few wide buckets. The gain is exact at each border between buckets. Inside one,
the upper side's (weight, moment) lies in a hexagon that the bucket's sums determine, and the gain
is convex, so the corners bound it. Buckets whose bound is beaten are merged into single rows.
The search stays exact, and a feature that cannot win costs one pass.
"""

import math
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.trees.exact.criteria.bins import FIRST_CELL, accumulate, padded
from tercet.trees.exact.criteria.squares import fill_pairs, squares_gain, take_pairs
from tercet.trees.exact.samples import copy_row, pad, put_row
from tercet.trees.exact.state import LANES, Sample, Scratch

BUCKETS_PER_ROOT = 4.0  # at most this many times the square root of the rows
WEIGHT, MOMENT, FALL, RISE = range(4)  # `sums`: before each bucket, and its own moments by sign


@helper
def focus(s: Scratch, sample: Sample, n: int, low: int, high: int, floor: float) -> int:
    """Writes `focused`, whose best cut is the sample's. Returns its size: 0 if none beats floor."""
    shift, wanted = 0, np.int64(BUCKETS_PER_ROOT * math.sqrt(n))
    while high - low >> shift >= wanted:
        shift += 1
    n_buckets = (high - low - 1 >> shift) + 1
    fill_pairs(s, sample, sample.keys, n, low, high, shift, padded(n_buckets))
    floor = simd.maximum(floor, _scan_borders(s, n_buckets) - 2 * s.facts[0].tolerance)
    out, sums, size, merged_to = s.focused, s.sums, 0, 0
    for first in range(0, n_buckets, LANES):
        alive = _may_beat(s, first, floor) & (simd.iota(LANES) < n_buckets - first)
        for slot in range(2):
            at = FIRST_CELL + slot * padded(n_buckets) + first
            simd.store(s.alive, at, simd.convert(alive, np.uint8))
        pending = simd.mask_bits(alive)
        while pending:
            b = first + simd.trailing_zeros(pending)
            pending &= pending - 1
            weight = sums[WEIGHT, b] - sums[WEIGHT, merged_to]
            moment = sums[MOMENT, b] - sums[MOMENT, merged_to]
            put_row(out, size, high - (b << shift) + 1, weight, moment, 0, 0)
            size += b > merged_to
            merged_to = b + 1
    if merged_to == 0:
        return 0
    kept, n_kept = s.close_keys, 0
    for i in range(n):
        kept[n_kept] = i
        n_kept += s.alive[s.cells[i]]
    for i in range(n_kept):
        copy_row(sample, kept[i], out, size + i, sample.keys[kept[i]])
    size += n_kept
    put_row(out, size, low, 0.0, 0.0, 0, 0)  # stands for all that lies lower
    pad(out.keys, size + 1)
    return size + 1


@helper
def _scan_borders(s: Scratch, n_buckets: int) -> float:
    """Writes `sums`, and in gains[b] the gain before bucket b. Returns the greatest."""
    histogram, sums, total = s.histogram, s.sums, s.facts[0].weight
    top = all_weight = all_moment = simd.splat(0.0, LANES)
    s.gains[0] = 0.0
    for b in range(0, n_buckets, LANES):
        falling, fall = take_pairs(histogram, b)
        rising, rise = take_pairs(histogram, padded(n_buckets) + b)
        weight, all_weight = accumulate(falling + rising, all_weight)
        moment, all_moment = accumulate(fall + rise, all_moment)
        gain = squares_gain(weight, moment, total)
        top = simd.maximum(gain, top)
        simd.store(s.gains, b + 1, gain)
        simd.store(sums, (WEIGHT, b + 1), weight)
        simd.store(sums, (MOMENT, b + 1), moment)
        simd.store(sums, (FALL, b), fall)
        simd.store(sums, (RISE, b), rise)
    return simd.max_lanes(top)


@inline
def _may_beat(s: Scratch, b: int, floor: float) -> Any:
    facts, sums = s.facts[0], s.sums
    start, end = simd.load(sums, (WEIGHT, b), LANES), simd.load(sums, (WEIGHT, b + 1), LANES)
    moment = simd.load(sums, (MOMENT, b), LANES)
    fall, rise = simd.load(sums, (FALL, b), LANES), simd.load(sums, (RISE, b), LANES)
    # The least weight that can carry each moment: every row at the node's extreme residual.
    falling, rising = fall * (1 / facts.lowest), rise * (1 / facts.highest)
    borders = simd.maximum(simd.load(s.gains, b, LANES), simd.load(s.gains, b + 1, LANES))
    return (
        (borders > floor)
        | _edge_beats(moment + rise, start + rising, end - falling, facts.weight, floor)
        | _edge_beats(moment + fall, start + falling, end - rising, facts.weight, floor)
    )


@inline
def _edge_beats(moment: Any, lightest: Any, heaviest: Any, total: float, floor: float) -> Any:
    spread = simd.minimum(lightest * (total - lightest), heaviest * (total - heaviest))
    return moment * moment * total > floor * spread
