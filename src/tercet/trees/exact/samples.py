"""Short passes over the keys of a sample."""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.trees.exact.state import BLOCK, HUGE_KEY, LANES, NO_KEY, Sample, Scratch

WIDE = 2 * BLOCK
FEW_ROWS = 96  # up to here, comparing all pairs of keys is the quickest way to rank them


@inline
def unzip(pairs: Any) -> tuple[Any, Any]:
    return simd.take_lanes(pairs, 0, 2, LANES), simd.take_lanes(pairs, 1, 2, LANES)


@inline
def inside(count: int) -> Any:
    """Which of the next rows are the node's, as a mask as wide as the floats that it selects."""
    return simd.convert(simd.iota(LANES), np.int64) < count


@inline
def lowest_of(keys: Any) -> int:
    return simd.convert(simd.min_lanes(keys), np.int64)


@inline
def highest_of(keys: Any) -> int:
    return simd.convert(simd.max_lanes(keys), np.int64)


@helper
def put_row(
    sample: Sample, at: int, key: int, weight: float, moment: float, slot: int, count: int
) -> None:
    sample.keys[at], sample.slots[at], sample.counts[at] = key, slot, count
    sample.pairs[2 * at], sample.pairs[2 * at + 1] = weight, moment


@helper
def copy_row(source: Sample, row: int, target: Sample, at: int, key: int) -> None:
    target.keys[at], target.slots[at], target.counts[at] = (
        key,
        source.slots[row],
        source.counts[row],
    )
    simd.store(target.pairs, 2 * at, simd.load(source.pairs, 2 * row, 2))


@helper
def pad(keys: np.ndarray, n: int) -> None:
    simd.store(keys, n, simd.splat(np.int32(NO_KEY), BLOCK))


@helper
def neighbours(keys: np.ndarray, n: int, cut: int) -> tuple[int, int]:
    """The highest key below the cut (or NO_KEY), and the lowest that is not (or HUGE_KEY)."""
    below, above = simd.splat(np.int32(NO_KEY), BLOCK), simd.splat(np.int32(HUGE_KEY), BLOCK)
    for i in range(0, n, BLOCK):
        block = simd.load(keys, i, BLOCK)
        below = simd.maximum(below, simd.select(block < cut, block, NO_KEY))
        above = simd.minimum(above, simd.select(block < cut, HUGE_KEY, block))
    return highest_of(below), lowest_of(above)


@helper
def extent(keys: np.ndarray, n: int) -> tuple[int, int]:
    """Pads keys that are not negative. Returns the lowest and the highest."""
    pad(keys, n)
    return neighbours(keys, n, 0)[1], neighbours(keys, n, HUGE_KEY)[0]


@helper
def clamp(keys: np.ndarray, n: int, low: int, high: int) -> None:
    for i in range(0, n, BLOCK):
        simd.store(keys, i, simd.minimum(simd.maximum(simd.load(keys, i, BLOCK), low), high))


@helper
def replace_key(keys: np.ndarray, n: int, old: int, new: int) -> None:
    for i in range(0, n, BLOCK):
        block = simd.load(keys, i, BLOCK)
        simd.store(keys, i, simd.select(block == old, new, block))


@helper
def upper_sums(sample: Sample, n: int, cut: int) -> tuple[float, float]:
    """The sum of the pairs on the upper side."""
    total = simd.splat(0.0, BLOCK)
    for i in range(0, n, LANES):
        keys = simd.load(sample.keys, i, LANES)
        is_upper = simd.interleave(keys, keys) >= cut
        total += simd.select(is_upper, simd.load(sample.pairs, 2 * i, BLOCK), 0.0)
    weight, moment = unzip(total)
    return simd.sum_lanes(weight), simd.sum_lanes(moment)


@helper
def upper_count(sample: Sample, n: int, cut: int) -> int:
    total = simd.splat(0, LANES)
    for i in range(0, n, LANES):
        is_upper = simd.load(sample.keys, i, LANES) >= cut
        total += simd.select(is_upper, simd.load(sample.counts, i, LANES), 0)
    return simd.sum_lanes(total)


@helper
def close_up(s: Scratch, keys: np.ndarray, n: int, low: int, high: int) -> tuple[int, int]:
    """Writes `close_keys`: in the same order, but spanning at most n. Returns their extent."""
    out = s.close_keys
    if n <= FEW_ROWS:
        for first in range(0, n, WIDE):
            own, higher = simd.load(keys, first, WIDE), simd.splat(np.int32(0), WIDE)
            for i in range(0, n, LANES):
                for j in range(LANES):
                    higher += simd.convert(own < keys[i + j], np.int32)
            simd.store(out, first, n - higher)
        lowest = n
        for i in range(0, n, BLOCK):
            lowest -= simd.count_true(simd.load(keys, i, BLOCK) > low)
        return lowest, n
    # Each pass drops the empty words of a bitmap whose bits stand for 2^spared keys each.
    span, spared = high - low + 1, 0
    while span >> spared + 6 > n:
        spared += 6
    span = _squeeze(s, keys, n, low, span, spared)
    while spared:
        spared -= 6
        span = _squeeze(s, out, n, 0, span, spared)
    pad(out, n)
    return 0, span - 1


@helper
def _squeeze(s: Scratch, keys: np.ndarray, n: int, low: int, span: int, spared: int) -> int:
    bitmap, before, out = s.bitmap, s.offsets, s.close_keys
    for i in range(n):
        bit = keys[i] - low >> spared
        bitmap[bit >> 6] |= 1 << (bit & 63)
    words, marked = (span - 1 >> spared + 6) + 1, 0
    for word in range(words):
        before[word] = marked
        marked += simd.popcount(bitmap[word])
    for i in range(n):
        key = keys[i] - low
        bit = key >> spared
        rank = before[bit >> 6] + simd.popcount(bitmap[bit >> 6] & (1 << (bit & 63)) - 1)
        out[i] = key + (rank - bit << spared)
    for word in range(words):
        bitmap[word] = 0
    return marked << spared
