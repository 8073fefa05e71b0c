"""Cuts under the limits on a leaf's rows and weight. Gains and floors are as in `cuts`."""

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.trees.exact.cuts import best_cut
from tercet.trees.exact.samples import clamp, upper_count, upper_sums
from tercet.trees.exact.state import NO_GAIN, Grower, Sample


@inline
def allowed_cut(
    g: Grower, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    """The best cut within the limits. It may change the keys, but not their order."""
    if g.rules.is_limited:
        return _limited_cut(g, sample, n, low, high, floor)
    return best_cut(g.scratch, sample, n, low, high, floor)


@on_demand
def _limited_cut(
    g: Grower, sample: Sample, n: int, low: int, high: int, floor: float
) -> tuple[float, int]:
    gain, cut = best_cut(g.scratch, sample, n, low, high, floor)
    if gain <= floor or not short_side_of(g, sample, n, cut):
        return gain, cut
    # Merging the keys at each end leaves only cuts that are allowed.
    first = _first_cut_with(g, sample, n, low, high, 0)
    last = _first_cut_with(g, sample, n, first - 1, high, 1) - 1
    if last < first:
        return NO_GAIN, 0
    clamp(sample.keys, n, first - 1, last)
    return best_cut(g.scratch, sample, n, first - 1, last, floor)


@helper
def short_side(g: Grower, weight: float, count: int) -> int:
    """For an upper side of this size: -1 if the lower is too small, 1 if it is itself, else 0."""
    facts = g.scratch.facts[0]
    lower_is_light = facts.least_weight > 0 and facts.weight - weight < facts.least_weight
    if facts.count - count < g.rules.min_leaf or lower_is_light:
        return -1
    return 1 if count < g.rules.min_leaf or weight < facts.least_weight else 0


@helper
def short_side_of(g: Grower, sample: Sample, n: int, cut: int) -> int:
    weight = upper_sums(sample, n, cut)[0] if g.rules.min_weight_share else 0.0
    return short_side(g, weight, upper_count(sample, n, cut))


@helper
def _first_cut_with(g: Grower, sample: Sample, n: int, low: int, high: int, side: int) -> int:
    """The first cut in (low, high] whose short side is at least `side`, or high + 1."""
    high += 1
    while high - low > 1:
        middle = low + high >> 1
        reached = short_side_of(g, sample, n, middle) >= side
        low, high = simd.select(reached, low, middle), simd.select(reached, middle, high)
    return high
