"""The one cut that an extra tree tries in a feature: uniform between the node's extreme values.

Working on keys, most of the time goes into waiting for a key and then for its value. So where it
can, a node reads the table's own values, and tries a vector of features at once. Both ways give
the same tree.
"""

from typing import Any

import numpy as np

from tercet.data.cells import Cells, float_at
from tercet.data.ranks import HIGHEST, LOWEST, Ranks, last_key_up_to, value_of
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.runtime.random import signed_bits
from tercet.trees.exact.best import note
from tercet.trees.exact.criteria.classes import classes_gain_of
from tercet.trees.exact.criteria.squares import squares_gain
from tercet.trees.exact.limits import allowed_cut, short_side, short_side_of
from tercet.trees.exact.samples import clamp, pad, upper_sums
from tercet.trees.exact.state import LANES, NO_GAIN, NO_KEY, SQUARES, Grower, Sample

# Up to here, looking up each row's value is quicker than bisecting, whose loads wait on each other.
LOOKED_UP_ROWS = 48
CONSTANT, VARIES, DECLINED = range(3)


@inline
def feature_seed(node_seed: int, feature: int) -> int:
    return signed_bits(~node_seed + feature)


@inline
def share_of(seed: int) -> float:
    return (seed & 2**53 - 1) * 2.0**-53


@inline
def _between(least: Any, most: Any, share: Any) -> Any:
    threshold = (1 - share) * least + share * most
    return simd.select((least <= threshold) & (threshold < most), threshold, least)


@on_demand
def random_cut(
    g: Grower, sample: Sample, n: int, feature: int, low: int, high: int, seed: int
) -> tuple[float, int, float]:
    """(gain, cut, threshold). `low` and `high` are the extreme keys of the rows without a gap."""
    facts = g.scratch.facts[0]
    least, most = value_of(g.ranks, feature, low, HIGHEST), value_of(g.ranks, feature, high, LOWEST)
    threshold = _between(least, most, share_of(seed))
    cut = _cut_at(g.ranks, sample, n, feature, low, high, threshold)
    if g.rules.is_limited and short_side_of(g, sample, n, cut):
        gain = NO_GAIN
    elif facts.criterion == SQUARES:
        weight, moment = upper_sums(sample, n, cut)
        gain = squares_gain(weight, moment, facts.weight)
    else:
        clamp(sample.keys, n, cut - 1, cut)
        gain = allowed_cut(g, sample, n, cut - 1, cut, NO_GAIN)[0]
    return gain, cut, threshold


@inline
def _cut_at(
    ranks: Ranks, sample: Sample, n: int, feature: int, low: int, high: int, threshold: float
) -> int:
    if n > LOOKED_UP_ROWS:
        return last_key_up_to(ranks, feature, low, high, threshold) + 1
    cut = high
    for i in range(n):
        key = simd.minimum(simd.maximum(low, sample.keys[i]), high)
        is_above = value_of(ranks, feature, key, LOWEST) > threshold
        cut = simd.minimum(cut, simd.select(is_above, key, high))
    return cut


@on_demand
def try_together(g: Grower, rows: np.ndarray, n: int, first: int, stop: int, seed: int) -> int:
    """Notes the best of the features pool[first:stop], with NO_KEY for its cut.

    Returns CONSTANT or VARIES, or DECLINED where there is a category or a gap.
    """
    s = g.scratch
    features, shares, n_levels = simd.splat(0, LANES), simd.splat(0.0, LANES), 0
    for lane in range(LANES):
        feature = s.pool[simd.minimum(first + lane, stop - 1)]
        features = simd.with_lane(features, lane, feature)
        shares = simd.with_lane(shares, lane, share_of(feature_seed(seed, feature)))
        n_levels += g.ranks.n_levels[feature]
    if n_levels:
        return DECLINED
    least, most, has_gaps = _read_values(g, rows, n, features)
    if has_gaps:
        return DECLINED
    thresholds = _between(least, most, shares)
    gains = simd.select(least < most, _gains_at(g, n, thresholds), NO_GAIN)
    for lane in range(LANES):
        gain, threshold = simd.lane(gains, lane), simd.lane(thresholds, lane)
        note(s, gain, simd.lane(features, lane), NO_KEY, threshold)
    return VARIES if simd.mask_bits(least < most) else CONSTANT


@inline
def _column(cells: Cells, feature: int) -> tuple[int, int, int]:
    return cells.address[feature], cells.stride[feature], cells.itemsize[feature]


@inline
def _stored_row(cells: Cells, row: int) -> int:
    """From an entry of `Scratch.rows`."""
    return cells.rows[np.uint32(row)] if len(cells.rows) else simd.convert(np.uint32(row), np.int64)


@inline
def _value(column: tuple[int, int, int], row: int) -> float:
    return float_at(column[0] + row * column[1], column[2])


@inline
def _read_values(g: Grower, rows: np.ndarray, n: int, features: Any) -> tuple[Any, Any, bool]:
    """Writes a vector per row to `gains`. Returns the extremes, and whether there is a gap."""
    cells, least, most = g.cells, simd.splat(np.inf, LANES), simd.splat(-np.inf, LANES)
    a, b = _column(cells, simd.lane(features, 0)), _column(cells, simd.lane(features, 1))
    c, d = _column(cells, simd.lane(features, 2)), _column(cells, simd.lane(features, 3))
    total = simd.splat(0.0, LANES)
    for i in range(n):
        row = _stored_row(cells, rows[i])
        values = simd.with_lane(simd.splat(_value(a, row), LANES), 1, _value(b, row))
        values = simd.with_lane(simd.with_lane(values, 2, _value(c, row)), 3, _value(d, row))
        simd.store(g.scratch.gains, LANES * i, values)
        least, most = simd.minimum(values, least), simd.maximum(values, most)
        total += values * 0.0
    return least, most, simd.mask_bits(total != total) != 0


@on_demand
def read_sides(g: Grower, rows: np.ndarray, n: int, feature: int, threshold: float) -> None:
    """Writes `whole.keys`: 1 for the rows above the threshold, and 0 for the others."""
    keys, column = g.scratch.whole.keys, _column(g.cells, feature)
    for i in range(n):
        keys[i] = _value(column, _stored_row(g.cells, rows[i])) > threshold
    pad(keys, n)


@inline
def _gains_at(g: Grower, n: int, thresholds: Any) -> Any:
    s, facts, pairs = g.scratch, g.scratch.facts[0], g.scratch.whole.pairs
    if facts.by_class:
        gains = classes_gain_of(s, n, thresholds)
    else:
        weight = moment = simd.splat(0.0, LANES)
        for i in range(n):
            is_upper = simd.load(s.gains, LANES * i, LANES) > thresholds
            weight += simd.select(is_upper, pairs[2 * i], 0.0)
            moment += simd.select(is_upper, pairs[2 * i + 1], 0.0)
        gains = squares_gain(weight, moment, facts.weight)
    return _within_limits(g, n, thresholds, gains) if g.rules.is_limited else gains


@helper
def _within_limits(g: Grower, n: int, thresholds: Any, gains: Any) -> Any:
    s, weight, count = g.scratch, simd.splat(0.0, LANES), simd.splat(0, LANES)
    for i in range(n):
        is_upper = simd.load(s.gains, LANES * i, LANES) > thresholds
        weight += simd.select(is_upper, s.whole.pairs[2 * i], 0.0)
        count += simd.select(is_upper, s.whole.counts[i], 0)
    for lane in range(LANES):
        if short_side(g, simd.lane(weight, lane), simd.lane(count, lane)):
            gains = simd.with_lane(gains, lane, NO_GAIN)
    return gains
