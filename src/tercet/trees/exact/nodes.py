"""One node: summing up its rows, and writing it as a leaf or as a split."""

from typing import Any

import numpy as np

from tercet.data.ranks import HIGHEST, LOWEST, N_VALUES, Ranks, threshold_between, value_of
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.random import scramble
from tercet.trees.exact.criteria import TINY, class_term
from tercet.trees.exact.reading import read_keys
from tercet.trees.exact.samples import neighbours, replace_key, unzip, upper_sums
from tercet.trees.exact.state import (
    ABSOLUTE,
    BLOCK,
    ENTROPY,
    GINI,
    LANES,
    NO_KEY,
    Batch,
    Grower,
    Scratch,
)
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_LEFT

TIE = 2.0**-40  # as a share of the sums that a gain is computed from


@inline
def _inside(count: int) -> Any:
    """Which of the next rows are the node's, as a mask as wide as the floats that it selects."""
    return simd.convert(simd.iota(LANES), np.int64) < count


@helper
def measure(s: Scratch, targets: np.ndarray, n: int) -> bool:
    """Notes the node's weight and center. Returns whether it is pure."""
    facts, origin = s.facts[0], targets[1]  # offsets from one row's y lose no digits
    if n == 1:
        facts.weight, facts.center = targets[0], 0.0
        return True
    weight = moment = lowest = highest = simd.splat(0.0, LANES)
    for i in range(0, n, LANES):
        inside = _inside(n - i)
        w, y = unzip(simd.load(targets, 2 * i, BLOCK))
        w, offset = simd.select(inside, w, 0.0), simd.select(inside, y - origin, 0.0)
        weight, moment = weight + w, moment + w * offset
        lowest, highest = simd.minimum(offset, lowest), simd.maximum(offset, highest)
    facts.weight = simd.sum_lanes(weight)
    facts.center = simd.sum_lanes(moment) / facts.weight
    if facts.criterion == ABSOLUTE:
        facts.center = _median(targets, n, facts.weight) - origin
    facts.lowest = min(simd.min_lanes(lowest) - facts.center, -TINY)
    facts.highest = max(simd.max_lanes(highest) - facts.center, TINY)
    return simd.mask_bits(lowest < highest) == 0


@helper
def _median(targets: np.ndarray, n: int, weight: float) -> float:
    """Of rows in the order of y. Where exactly half the weight lies below, midway to the next."""
    i, excess = 0, targets[0] - weight / 2
    while i + 1 < n and excess < -TIE * weight:
        i += 1
        excess += targets[2 * i]
    if i + 1 < n and excess <= TIE * weight:
        return (targets[2 * i + 1] + targets[2 * i + 3]) / 2
    return targets[2 * i + 1]


@helper
def count_rows(g: Grower, rows: np.ndarray, n: int) -> int:
    total = simd.splat(0, LANES)
    for i in range(0, n, LANES):
        counts = simd.select(_inside(n - i), simd.load(rows, i, LANES) >> 32, 0)
        simd.store(g.scratch.whole.counts, i, counts)
        total += counts
    return simd.sum_lanes(total)


@helper
def prepare(s: Scratch, targets: np.ndarray, n: int) -> None:
    """Writes the pairs and slots of `whole`, and the node's impurity."""
    if s.facts[0].by_class:
        _prepare_classes(s, targets, n)
    else:
        _prepare_residuals(s, targets, n)


@helper
def _prepare_residuals(s: Scratch, targets: np.ndarray, n: int) -> None:
    facts, whole, origin = s.facts[0], s.whole, targets[1]
    center, is_absolute, error = facts.center, facts.criterion == ABSOLUTE, simd.splat(0.0, LANES)
    for i in range(0, n, LANES):
        w, y = unzip(simd.load(targets, 2 * i, BLOCK))
        residual = y - origin - center
        moment = w * residual
        simd.store(whole.pairs, 2 * i, simd.interleave(w, moment))
        simd.store(whole.slots, i, simd.convert(residual > 0, np.int32))
        loss = simd.absolute(moment) if is_absolute else moment * residual
        error += simd.select(_inside(n - i), loss, 0.0)
    facts.n_slots, facts.impurity = 2, simd.sum_lanes(error)
    facts.tolerance = TIE * facts.impurity


@helper
def _prepare_classes(s: Scratch, targets: np.ndarray, n: int) -> None:
    """Gives a slot only to the classes that the node has, since deep nodes have few."""
    facts, slots, totals, parts = s.facts[0], s.whole.slots, s.totals, s.running
    for label in range(len(totals)):
        simd.store(parts, (label, 0), simd.splat(0.0, LANES))
    for i in range(n):
        label, weight = int(targets[2 * i + 1]), targets[2 * i]
        slots[i], s.whole.pairs[2 * i] = label, weight
        parts[label, i & LANES - 1] += weight
    n_slots, terms = 0, 0.0
    for label in range(len(totals)):
        total = simd.sum_lanes(simd.load(parts, (label, 0), LANES))
        s.slot_of[label], totals[n_slots] = n_slots, total
        n_slots += total > 0
    for slot in range(n_slots):
        terms += class_term(totals[slot], facts.criterion)
    for i in range(n):
        slots[i] = s.slot_of[slots[i]]
    if facts.criterion == GINI:
        facts.purity = terms / facts.weight
        facts.impurity = facts.weight - facts.purity
    else:
        facts.purity = terms - class_term(facts.weight, ENTROPY)
        facts.impurity = -facts.purity
    facts.n_slots, facts.tolerance = n_slots, TIE * facts.weight


@helper
def write_leaf(
    g: Grower, batch: Batch, task: Any, targets: np.ndarray, n: int, is_pure: bool
) -> None:
    rules, facts, progress, values = g.rules, g.scratch.facts[0], batch.progress[0], batch.values
    node, row = batch.nodes[task.node], progress.n_values
    node.threshold, node.test = 0.0, LEAF
    if rules.n_classes and is_pure:
        label = int(targets[1])
        if batch.pure_row[label] >= 0:
            node.child = batch.pure_row[label]
            return
        batch.pure_row[label] = row
    node.child, progress.n_values = row, row + 1
    if rules.n_classes:
        for label in range(rules.n_classes):
            values[row, label] = 0.0
        total = 0.0  # summed in the same order, so that a lone class has exactly 1
        for i in range(n):
            values[row, int(targets[2 * i + 1])] += targets[2 * i]
            total += targets[2 * i]
        for label in range(rules.n_classes):
            values[row, label] /= total
        return
    values[row, 0] = (targets[1] + facts.center) / rules.y_scale
    if rules.keeps_draws:
        i, left = 0, (np.int64(scramble(task.seed)) & 2**53 - 1) * 2.0**-53 * facts.weight
        while i + 1 < n and left >= targets[2 * i]:
            i, left = i + 1, left - targets[2 * i]
        batch.draws[row] = targets[2 * i + 1] / rules.y_scale


@helper
def write_split(g: Grower, batch: Batch, task: Any, rows: np.ndarray, n: int) -> int:
    """Writes the best split's test. Returns a cut at which `whole.keys` then part the rows."""
    s, best, ranks, node = g.scratch, g.scratch.best[0], g.ranks, batch.nodes[task.node]
    keys, feature, cut = s.whole.keys, best.feature, best.cut
    gap, node.test = ranks.layout[feature, N_VALUES], feature << FLAG_BITS
    read_keys(g, rows, n, feature)
    if ranks.n_levels[feature]:
        _write_set(g, batch, node, n)
        return 1
    if best.gaps_left:
        replace_key(keys, n, gap, NO_KEY)
    progress = batch.progress[0]
    split = batch.open_splits[progress.n_open]
    split.below, split.above = neighbours(keys, n, cut)
    split.node, split.has_gaps = task.node, best.has_gaps
    node.threshold, node.test = best.drawn, node.test | MISSING_LEFT * best.gaps_left
    progress.n_open += 1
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
        if split.below == NO_KEY:  # the gaps are one side
            node.threshold = -np.inf
        elif split.above == ranks.layout[feature, N_VALUES]:
            node.threshold = np.inf
        elif node.threshold != node.threshold:
            least = value_of(ranks, feature, split.below, HIGHEST)
            most = value_of(ranks, feature, split.above, LOWEST)
            node.threshold = threshold_between(least, most)
        left_is_heavier = batch.cover[left] * (1 - TIE) > batch.cover[left + 1]
        node.test |= MISSING_LEFT * (left_is_heavier > split.has_gaps)


@helper
def _write_set(g: Grower, batch: Batch, node: Any, n: int) -> None:
    """The set is the lighter side, so that levels that the node never saw join the heavier."""
    s, best, progress, levels = g.scratch, g.scratch.best[0], batch.progress[0], g.scratch.levels
    keys, end = s.whole.keys, batch.set_start[progress.n_sets]
    for i in range(n):
        keys[i] = levels.best_side[keys[i]]
    lighter = int(2 * upper_sums(s.whole, n, 1)[0] < s.facts[0].weight * (1 - TIE))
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
