"""The best way to part the levels of a category in two. A gap counts as a level.

For squared error and for two classes, the best subset is a cut in the levels sorted by their mean
(Fisher 1958; Breiman et al. 1984). That fails for more classes, for absolute error and under size
limits. There, every subset of a few levels is tried; many are sorted, for classes along the first
principal component of their class shares (Coppersmith et al. 1999).

The best of so many subsets beats other features by luck alone, which costs a forest accuracy. So a
forest asks for evidence: L levels explain a share R^2 of the impurity of n rows, which is
F = R^2 n / (L - 1) times what chance would. Unless both are large enough, the levels are put in a
random order, where they have no more cuts than a number has.
"""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.runtime.demand import on_demand
from tercet.runtime.random import scramble
from tercet.trees.exact.criteria.bins import FIRST_CELL, padded
from tercet.trees.exact.criteria.classes import scan_classes
from tercet.trees.exact.criteria.squares import scan_pairs
from tercet.trees.exact.limits import allowed_cut, short_side
from tercet.trees.exact.samples import clamp, copy_row, extent, put_row
from tercet.trees.exact.state import (
    ABSOLUTE,
    EVERY_SUBSET_LEVELS,
    NO_GAIN,
    PADDING,
    SQUARES,
    Grower,
    Scratch,
)

ORDER_STEPS = 2**30  # means that differ by less than their range over this may swap places
POWER_STEPS = 5
CHANCE = 2.0  # F of a meaningless category is about 1, and somewhat more in a bootstrap sample


@on_demand
def best_subset(g: Grower, n: int, low: int, high: int, floor: float, seed: int) -> float:
    """Searches the node's keys. If the gain beats `floor`, the subset is noted in `levels`."""
    s, facts, levels = g.scratch, g.scratch.facts[0], g.scratch.levels
    n_levels = _tabulate(g, n, low, high)
    size, n_subsets = _merge_levels(s, n, n_levels), (1 << simd.minimum(n_levels, 62) - 1) - 1
    tries_all = n_levels <= EVERY_SUBSET_LEVELS and not g.rules.random_cuts
    least_evidence = g.rules.least_evidence
    first = last = 0  # subsets to try, as bits; 0 stands for the sorted levels
    if n_levels == 2:
        first = last = 1
    elif least_evidence and _evidence(s, n, n_levels) < least_evidence:
        _shuffle_levels(s, n_levels, seed)
    elif tries_all and facts.criterion == ABSOLUTE:
        first, last = 1, n_subsets
    elif tries_all and (facts.n_slots > 2 or g.rules.is_limited):
        first = last = _best_of_all(g, n_levels, n_subsets)
    else:
        _sort_levels(s, size, n_levels)
    best = NO_GAIN
    for subset in range(first, last + 1):
        for level in range(n_levels if subset else 0):
            levels.order[level] = subset >> level & 1
        for i in range(size):
            s.merged.keys[i] = levels.order[levels.owner[i]]
        low, high = extent(s.merged.keys, size)
        if g.rules.random_cuts:
            low += (seed & 2**32 - 1) * (high - low) >> 32
            high = low + 1
            clamp(s.merged.keys, size, low, high)
        gain, cut = allowed_cut(g, s.merged, size, low, high, floor)
        if gain > floor:
            best, floor, s.best[0].n_levels = gain, gain + facts.tolerance, n_levels
            for level in range(n_levels):
                key = levels.best_keys[level] = levels.keys[level]
                levels.best_side[key] = levels.order[level] >= cut
    for level in range(n_levels):
        sums = levels.table[levels.keys[level]]
        sums[-1] = 0.0
        for slot in range(facts.n_slots):
            sums[slot] = 0.0
    return best


@helper
def _tabulate(g: Grower, n: int, low: int, high: int) -> int:
    """Fills `table`, and lists the keys that occur. Returns their number."""
    whole, levels = g.scratch.whole, g.scratch.levels
    table, seen, keys, pairs = levels.table, levels.seen, whole.keys, whole.pairs
    if not g.scratch.facts[0].by_class:
        for i in range(n):
            at = keys[i], 0
            seen[keys[i]] = 1
            simd.store(table, at, simd.load(table, at, 2) + simd.load(pairs, 2 * i, 2))
    else:
        for i in range(n):
            seen[keys[i]] = 1
            table[keys[i], whole.slots[i]] += pairs[2 * i]
    for i in range(n if g.rules.is_limited else 0):
        table[keys[i]][-1] += whole.counts[i]
    n_levels = 0
    for first in range(low, high + 1, PADDING):
        pending = simd.mask_bits(simd.load(seen, first, PADDING) != 0)
        simd.store(seen, first, simd.splat(np.uint8(0), PADDING))
        while pending:
            levels.keys[n_levels] = first + simd.trailing_zeros(pending)
            n_levels += 1
            pending &= pending - 1
    return n_levels


@helper
def _merge_levels(s: Scratch, n: int, n_levels: int) -> int:
    """Writes `merged`: a row for each level, or for each of its classes. Returns its size."""
    facts, levels, size = s.facts[0], s.levels, 0
    for level in range(n_levels):
        sums = levels.table[levels.keys[level]]
        count, levels.weights[level] = int(sums[-1]), 0.0
        if not facts.by_class:
            put_row(s.merged, size, 0, sums[0], sums[1], int(sums[1] > 0), count)
            levels.owner[size], levels.weights[level] = level, sums[0]
            levels.position[level] = sums[1] / sums[0]
            size += 1
            continue
        for slot in range(facts.n_slots):
            put_row(s.merged, size, 0, sums[slot], 0.0, slot, count)
            levels.owner[size] = level
            levels.weights[level] += sums[slot]
            size, count = size + (sums[slot] > 0), simd.select(sums[slot] > 0, 0, count)
    if facts.criterion != ABSOLUTE:
        return size
    for level in range(n_levels):  # a median needs every row
        levels.order[levels.keys[level]] = level
    for i in range(n):
        copy_row(s.whole, i, s.merged, i, 0)
        levels.owner[i] = levels.order[s.whole.keys[i]]
    return n


@helper
def _evidence(s: Scratch, n: int, n_levels: int) -> float:
    """R^2 (F - CHANCE), with R^2 taken of the squared error or of Gini's impurity."""
    facts, levels, pairs = s.facts[0], s.levels, s.whole.pairs
    between, baseline, whole = 0.0, 0.0, facts.impurity
    for level in range(n_levels):
        sums, squares = levels.table[levels.keys[level]], 0.0
        for slot in range(1 - facts.by_class, facts.n_slots):
            squares += sums[slot] * sums[slot]
        between += squares / levels.weights[level]
    if facts.by_class:
        for slot in range(facts.n_slots):
            baseline += s.totals[slot] * s.totals[slot]
        whole = facts.weight
    elif facts.criterion == ABSOLUTE:  # its residuals are from the median
        moment = whole = 0.0
        for i in range(n):
            moment += pairs[2 * i + 1]
            whole += pairs[2 * i + 1] * pairs[2 * i + 1] / pairs[2 * i]
        baseline = moment * moment
    explained = (between - baseline / facts.weight) / (whole - baseline / facts.weight)
    return explained * (explained * facts.count / (n_levels - 1) - CHANCE)


@helper
def _shuffle_levels(s: Scratch, n_levels: int, seed: int) -> None:
    for level in range(n_levels):
        step = (
            np.int64(scramble(seed + 1 + level) >> np.uint64(32)) * (ORDER_STEPS // n_levels) >> 32
        )
        s.levels.order[level] = step * n_levels + level


@on_demand
def _best_of_all(g: Grower, n_levels: int, n_subsets: int) -> int:
    """In Gray code each subset is one level away from the last, so a histogram scan rates all."""
    s, facts, levels = g.scratch, g.scratch.facts[0], g.scratch.levels
    weight, count = 0.0, 0
    for b in range(n_subsets):
        level = simd.trailing_zeros(b + 1)
        sign = 1 - (b + 1 >> level & 2)
        sums = levels.table[levels.keys[level]]
        if facts.criterion == SQUARES:
            simd.store(s.histogram, 2 * (FIRST_CELL + b), simd.load(sums, 0, 2) * sign)
        else:
            for slot in range(facts.n_slots):
                s.histogram[FIRST_CELL + slot * padded(n_subsets) + b] = sign * sums[slot]
        weight, count = weight + sign * levels.weights[level], count + sign * int(sums[-1])
        s.offsets[b] = g.rules.is_limited and short_side(g, weight, count) != 0
    if facts.criterion == SQUARES:
        scan_pairs(s, n_subsets)
    else:
        scan_classes(s, n_subsets)
    best, step = NO_GAIN, 1
    for b in range(n_subsets):
        if s.gains[b] > best + facts.tolerance and not s.offsets[b]:
            best, step = s.gains[b], b + 1
    return step ^ step >> 1


@helper
def _sort_levels(s: Scratch, size: int, n_levels: int) -> None:
    """Gives each level a key of its own that follows its position."""
    levels = s.levels
    if s.facts[0].by_class:
        _project_levels(s, size, n_levels)
    lowest, highest = np.inf, -np.inf
    for level in range(n_levels):
        lowest = simd.minimum(levels.position[level], lowest)
        highest = simd.maximum(levels.position[level], highest)
    scale = ORDER_STEPS // n_levels / (highest - lowest)
    for level in range(n_levels):
        step = simd.maximum((levels.position[level] - lowest) * scale, 0.0)
        levels.order[level] = int(simd.minimum(step, ORDER_STEPS // n_levels)) * n_levels + level


@on_demand
def _project_levels(s: Scratch, size: int, n_levels: int) -> None:
    """Power iteration for each level's position along the first principal component."""
    facts, levels, merged, axis = s.facts[0], s.levels, s.merged, s.running
    for slot in range(facts.n_slots):
        axis[slot, 0] = np.int64(scramble(slot + 1) >> np.uint64(40))
    for _ in range(POWER_STEPS if facts.n_slots > 2 else 1):
        mean = 0.0
        for level in range(n_levels):
            levels.position[level] = 0.0
        for i in range(size):
            share = merged.pairs[2 * i] / levels.weights[levels.owner[i]]
            levels.position[levels.owner[i]] += share * axis[merged.slots[i], 0]
        for slot in range(facts.n_slots):
            mean += axis[slot, 0] * s.totals[slot] / facts.weight
            axis[slot, 0] = 0.0
        for i in range(size):
            offset = levels.position[levels.owner[i]] - mean
            axis[merged.slots[i], 0] += merged.pairs[2 * i] / facts.weight * offset
