"""One node: summing up its rows, and writing it as a leaf or as a split."""

from typing import Any

import numpy as np

from tercet.data.ranks import HIGHEST, LOWEST, N_VALUES, Ranks, threshold_between, value_of
from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.runtime.demand import on_demand
from tercet.runtime.random import signed_bits
from tercet.trees.exact.criteria.absolute import median
from tercet.trees.exact.random_cuts import read_sides, share_of
from tercet.trees.exact.reading import read_keys
from tercet.trees.exact.samples import inside, neighbours, replace_key, unzip, upper_sums
from tercet.trees.exact.state import (
    ABSOLUTE,
    BLOCK,
    LANES,
    NO_KEY,
    TIE,
    TINY,
    Batch,
    Grower,
    Scratch,
)
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_LEFT


@helper
def measure(s: Scratch, targets: np.ndarray, n: int) -> bool:
    """Notes the node's weight and center. Returns whether it is pure."""
    facts, origin = s.facts[0], targets[1]  # offsets from one row's y lose no digits
    if n == 1:
        facts.weight, facts.center = targets[0], 0.0
        return True
    weight = moment = lowest = highest = simd.splat(0.0, LANES)
    for i in range(0, n, LANES):
        is_inside = inside(n - i)
        w, y = unzip(simd.load(targets, 2 * i, BLOCK))
        w, offset = simd.select(is_inside, w, 0.0), simd.select(is_inside, y - origin, 0.0)
        weight, moment = weight + w, moment + w * offset
        lowest, highest = simd.minimum(offset, lowest), simd.maximum(offset, highest)
    facts.weight = simd.sum_lanes(weight)
    facts.center = simd.sum_lanes(moment) / facts.weight
    if facts.criterion == ABSOLUTE:
        facts.center = median(targets, n, facts.weight) - origin
    facts.lowest = simd.minimum(simd.min_lanes(lowest) - facts.center, -TINY)
    facts.highest = simd.maximum(simd.max_lanes(highest) - facts.center, TINY)
    return simd.mask_bits(lowest < highest) == 0


@on_demand
def count_rows(g: Grower, rows: np.ndarray, n: int) -> int:
    total = simd.splat(0, LANES)
    for i in range(0, n, LANES):
        counts = simd.select(inside(n - i), simd.load(rows, i, LANES) >> 32, 0)
        simd.store(g.scratch.whole.counts, i, counts)
        total += counts
    return simd.sum_lanes(total)


@helper
def write_leaf(
    g: Grower, batch: Batch, task: Any, targets: np.ndarray, n: int, is_pure: bool
) -> None:
    rules, facts, progress = g.rules, g.scratch.facts[0], batch.progress[0]
    node, row = batch.nodes[task.node], progress.n_values
    node.threshold, node.test = 0.0, LEAF
    if rules.n_classes and is_pure:
        label = np.int64(targets[1])
        if batch.pure_row[label] >= 0:
            node.child = batch.pure_row[label]
            return
        batch.pure_row[label] = row
    node.child, progress.n_values = row, row + 1
    if rules.n_classes:
        _write_shares(targets, n, batch.values, row)
        return
    batch.values[row, 0] = (targets[1] + facts.center) / rules.y_scale
    if rules.keeps_draws:
        target = _draw_target(targets, n, facts.weight, task.seed) if n > 1 else targets[1]
        batch.draws[row] = target / rules.y_scale


@on_demand
def _draw_target(targets: np.ndarray, n: int, weight: float, seed: int) -> float:
    i, left = 0, share_of(signed_bits(seed)) * weight
    while i + 1 < n and left >= targets[2 * i]:
        i, left = i + 1, left - targets[2 * i]
    return targets[2 * i + 1]


@on_demand
def _write_shares(targets: np.ndarray, n: int, values: np.ndarray, row: int) -> None:
    shares = values[row]
    for label in range(len(shares)):
        shares[label] = 0.0
    total = 0.0  # summed in the same order, so that a lone class has exactly 1
    for i in range(n):
        shares[np.int64(targets[2 * i + 1])] += targets[2 * i]
        total += targets[2 * i]
    for label in range(len(shares)):
        shares[label] /= total


@helper
def write_split(g: Grower, batch: Batch, task: Any, rows: np.ndarray, n: int) -> int:
    """Writes the best split's test. Returns a cut at which `whole.keys` then part the rows."""
    s, best, ranks, node = g.scratch, g.scratch.best[0], g.ranks, batch.nodes[task.node]
    keys, feature, cut = s.whole.keys, best.feature, best.cut
    gap, node.test = ranks.layout[feature, N_VALUES], feature << FLAG_BITS
    node.threshold = best.drawn
    split = batch.open_splits[batch.progress[0].n_open]
    if cut == NO_KEY:
        read_sides(g, rows, n, feature, best.drawn)
        split.below, cut = NO_KEY, 1
    else:
        read_keys(g, rows, n, feature)
        if ranks.n_levels[feature]:
            _write_set(g, batch, node, n)
            return 1
        if best.gaps_left:
            replace_key(keys, n, gap, NO_KEY)
        split.below, split.above = neighbours(keys, n, cut)
    split.node, split.has_gaps = task.node, best.has_gaps
    node.test |= MISSING_LEFT * best.gaps_left
    batch.progress[0].n_open += 1
    return cut


@helper
def finish_splits(ranks: Ranks, batch: Batch) -> None:
    """Looks up all thresholds in one loop, where the cache misses overlap.

    A node that saw no gap sends gaps to its heavier child.
    """
    for i in range(batch.progress[0].n_open):
        split = batch.open_splits[i]
        node = batch.nodes[split.node]
        feature, left = node.test >> FLAG_BITS, split.node + node.child
        is_drawn = node.threshold == node.threshold
        if split.below == NO_KEY:  # unless it was drawn on values, the gaps are one side
            node.threshold = node.threshold if is_drawn else -np.inf
        elif split.above == ranks.layout[feature, N_VALUES]:
            node.threshold = np.inf
        else:
            least = value_of(ranks, feature, split.below, HIGHEST)
            most = value_of(ranks, feature, split.above, LOWEST)
            drawn = simd.maximum(node.threshold, least)  # it may have fallen inside a bin
            node.threshold = drawn if is_drawn else threshold_between(least, most)
        left_is_heavier = batch.cover[left] * (1 - TIE) > batch.cover[left + 1]
        node.test |= MISSING_LEFT * (left_is_heavier > split.has_gaps)


@on_demand
def _write_set(g: Grower, batch: Batch, node: Any, n: int) -> None:
    """The set is the lighter side, so that levels that the node never saw join the heavier."""
    s, best, progress, levels = g.scratch, g.scratch.best[0], batch.progress[0], g.scratch.levels
    keys, end = s.whole.keys, batch.set_start[progress.n_sets]
    for i in range(n):
        keys[i] = levels.best_side[keys[i]]
    lighter = np.int64(2 * upper_sums(s.whole, n, 1)[0] < s.facts[0].weight * (1 - TIE))
    for i in range(n):
        keys[i] ^= lighter
    for level in range(best.n_levels):
        key = levels.best_keys[level]
        if levels.best_side[key] == lighter:
            if key == g.ranks.layout[best.feature, N_VALUES]:
                node.test |= MISSING_LEFT
            else:
                batch.set_codes[end] = value_of(g.ranks, best.feature, key, LOWEST)
                end += 1
    node.threshold, node.test = progress.n_sets, node.test | BY_SET
    progress.n_sets += 1
    batch.set_start[progress.n_sets] = end


@helper
def partition(s: Scratch, task: Any, cut: int) -> int:
    """Moves the node's rows to the other copy, in their order. Returns where the right starts."""
    keys, rows, targets, start = s.whole.keys, s.rows, s.targets, task.start
    n, source = task.stop - start, task.depth & 1
    middle = task.stop
    for i in range(0, n, BLOCK):
        middle -= simd.count_true(simd.load(keys, i, BLOCK) >= cut)
    left, right = start, middle
    for i in range(n):
        is_upper = keys[i] >= cut
        at = simd.select(is_upper, right, left)
        rows[1 - source, at] = rows[source, start + i]
        simd.store(targets, (1 - source, 2 * at), simd.load(targets, (source, 2 * (start + i)), 2))
        left, right = left + 1 - is_upper, right + is_upper
    return middle
