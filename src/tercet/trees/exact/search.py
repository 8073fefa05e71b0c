"""The best split of a node, over the features that it draws. The result is left in `best`.

Every random choice follows from the node's own seed, so the order of growth changes nothing.
"""

from typing import Any

import numpy as np

from tercet.data.ranks import HIGHEST, LOWEST, N_VALUES, Ranks, value_of
from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.runtime.random import below, scramble
from tercet.trees.exact.cuts import allowed_cut
from tercet.trees.exact.reading import open_sparse_node, read_keys, read_merged
from tercet.trees.exact.samples import clamp, extent, neighbours, replace_key
from tercet.trees.exact.state import ABSOLUTE, NO_GAIN, Batch, Grower
from tercet.trees.exact.subsets import best_subset


@helper
def find_split(g: Grower, batch: Batch, task: Any, rows: np.ndarray, n: int) -> int:
    """Returns the number of features drawn.

    As in scikit-learn, a constant feature counts as drawn, but drawing goes on until one varies.
    """
    s, facts, pool = g.scratch, g.scratch.facts[0], g.scratch.pool
    s.best[0].gain, s.stream[0] = NO_GAIN, task.seed
    is_known = task.feature >= 0
    size, quota = (1, 1) if is_known else (len(pool), g.rules.max_features)
    if g.ranks.is_sparse:
        open_sparse_node(g, rows, n, quota)
    among_present = g.ranks.is_sparse and facts.by_rows and not is_known
    if among_present:
        size, quota = facts.n_present, _hits(s.stream, size, facts.n_present, quota)
    drawn, varies = 0, False
    while drawn < size and (drawn < quota or not varies):
        pick = drawn + below(s.stream, size - drawn)
        feature = pool[pick]
        pool[pick], pool[drawn] = pool[drawn], feature
        drawn += 1
        feature = (
            task.feature if is_known else s.stash.present[feature] if among_present else feature
        )
        varies |= _try_feature(g, batch, rows, n, feature, task.seed)
        if s.best[0].gain >= facts.impurity - facts.tolerance:
            break
    for j in range(drawn):  # puts the pool back in order
        origin = simd.select(pool[j] < drawn, j, pool[j])
        pool[origin], pool[j] = origin, j
    return drawn


@helper
def _hits(stream: np.ndarray, total: int, marked: int, n_draws: int) -> int:
    """How many of the marked items are among `n_draws` drawn without replacement."""
    if n_draws == total:
        return marked
    hits, other = 0, max(marked, n_draws)  # the two roles can be swapped
    for j in range(min(marked, n_draws)):
        hits += int(below(stream, total - j) < other - hits)
    return hits


@helper
def _try_feature(
    g: Grower, batch: Batch, rows: np.ndarray, n_rows: int, feature: int, seed: int
) -> bool:
    """Notes the feature's best split if it is the best so far. Returns whether its keys vary."""
    s, facts, best = g.scratch, g.scratch.facts[0], g.scratch.best[0]
    gap, seed = g.ranks.layout[feature, N_VALUES], simd.convert(scramble(~seed + feature), np.int64)
    for gaps_left in range(2):
        if g.ranks.is_sparse and facts.criterion != ABSOLUTE:
            sample, n = s.merged, read_merged(g, n_rows, feature)
            low, high = extent(sample.keys, n)
        else:
            sample, n = s.whole, n_rows
            low, high = read_keys(g, rows, n, feature)
        if high <= low:
            return False
        floor, has_gaps = max(best.gain + facts.tolerance, NO_GAIN / 2), high == gap
        drawn, top, cut = np.nan, high, 1
        if g.ranks.n_levels[feature]:
            gain, top = best_subset(g, batch, n, low, high, floor, seed), low
        else:
            if has_gaps:  # they take the key next to the other values, at one end or the other
                top = neighbours(sample.keys, n, gap)[0]
                replace_key(sample.keys, n, gap, low - 1 if gaps_left else top + 1)
            first, last = low - gaps_left, top + (has_gaps and not gaps_left)
            if g.rules.random_cuts and top > low:
                drawn, last = _draw_cut(g.ranks, feature, low, top, seed)
                first = last - 1
                clamp(sample.keys, n, first, last)
            gain, cut = allowed_cut(g, batch, sample, n, first, last, floor)
        found = s.best[int(gain <= floor)]  # a loser is written aside, which needs no branch
        found.gain, found.feature, found.cut, found.drawn = gain, feature, cut, drawn
        found.has_gaps, found.gaps_left = has_gaps, gaps_left
        if not has_gaps or top == low:
            break
    return True


@helper
def _draw_cut(ranks: Ranks, feature: int, low: int, high: int, seed: int) -> tuple[float, int]:
    """A threshold that is uniform between the values of these keys, and its cut."""
    share = (seed & 2**53 - 1) * 2.0**-53
    least, most = value_of(ranks, feature, low, HIGHEST), value_of(ranks, feature, high, LOWEST)
    threshold = (1 - share) * least + share * most
    threshold = threshold if threshold < most else least
    while high - low > 1:
        middle = low + high >> 1
        is_above = value_of(ranks, feature, middle, LOWEST) > threshold
        low, high = simd.select(is_above, low, middle), simd.select(is_above, middle, high)
    return max(threshold, value_of(ranks, feature, low, HIGHEST)), high
