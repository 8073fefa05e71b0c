"""Category splits. Sorted by mean gradient, the levels are cut like an ordered feature (Fisher)."""

from typing import Any

import numpy as np

from tercet.boosting.gains import row_count
from tercet.boosting.state import LINE, Member, Shared, cell_of_lane
from tercet.data.byte_codes import SET_BYTES, add_to_set
from tercet.runtime import simd
from tercet.runtime.compiler import helper

LANES = 8


@helper
def sort_levels(fit: Shared, me: Member, node: Any, lines: np.ndarray, lane: int) -> int:
    """Copies a lane's occupied bins, in order, to `sorted_lines` from line 1. Returns how many.

    Gaps count as a level. A mean is shrunk towards the node's, so rare levels sort near the middle.
    """
    bits, cell = fit.rows.count_bits, cell_of_lane(lane)
    keys, bins = me.sort_keys, me.sorted_bins[lane]
    hessian = float(node.weight >> bits)
    mean = node.gradient / hessian
    prior = fit.settings.category_smoothing * hessian / row_count(fit, node.weight)
    count = 0
    for code in range(len(lines) // LINE):
        gradient, weight = lines[LINE * code + cell], lines[LINE * code + cell + 1]
        if weight:
            key = (gradient - mean * (weight >> bits)) / ((weight >> bits) + prior) + 1e-100
            # The bin rides in the lowest bits, which also makes the keys distinct.
            keys[count] = simd.reinterpret(
                simd.reinterpret(key, np.int64) & -256 | code, np.float64
            )
            count += 1
        simd.store(me.sorted_lines, LINE * (code + 1) + cell, simd.splat(0, 2))
    simd.store(keys, count, simd.splat(np.inf, LANES))
    for i in range(count):
        smaller = simd.splat(0, LANES)
        for at in range(0, count, LANES):
            smaller += simd.convert(simd.load(keys, at, LANES) < keys[i], np.int64)
        rank, code = simd.sum_lanes(smaller), simd.reinterpret(keys[i], np.int64) & 255
        bins[rank] = code
        simd.store(
            me.sorted_lines, LINE * (rank + 1) + cell, simd.load(lines, LINE * code + cell, 2)
        )
    return count


@helper
def record_levels(me: Member, split: Any, lane: int, count: int) -> None:
    """Fills `left_bins` from a cut of the sorted levels.

    Levels that the node lacks go where `missing_left` points: to the heavier child.
    """
    others_left = split.missing_left
    simd.store(split.left_bins, 0, simd.splat(np.uint8(0), SET_BYTES))
    for rank in range(count):
        if (rank < split.cut) != others_left:
            add_to_set(split.left_bins, simd.convert(me.sorted_bins[lane, rank], np.int64))
    simd.store(split.left_bins, 0, simd.load(split.left_bins, 0, SET_BYTES) ^ 255 * others_left)
    split.missing_left = split.left_bins[0] & 1
