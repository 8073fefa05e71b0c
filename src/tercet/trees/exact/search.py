"""The best split of a node, over the features that it draws. The result is left in `best`.

Every random choice follows from the node's own seed, so the order of growth changes nothing.
"""

from typing import Any

import numpy as np

from tercet.data.ranks import N_VALUES
from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.runtime.demand import on_demand
from tercet.runtime.random import below
from tercet.trees.exact.limits import allowed_cut
from tercet.trees.exact.random_cuts import DECLINED, VARIES, feature_seed, random_cut, try_together
from tercet.trees.exact.reading import open_sparse_node, read_keys, read_merged
from tercet.trees.exact.samples import neighbours, replace_key
from tercet.trees.exact.state import ABSOLUTE, LANES, NO_GAIN, Grower
from tercet.trees.exact.subsets import best_subset


@helper
def find_split(g: Grower, task: Any, rows: np.ndarray, n: int) -> int:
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
    drawn, varies, together = 0, False, n <= g.rules.most_rows_together
    while drawn < size and (drawn < quota or not varies):
        first = drawn
        drawn = simd.minimum(first + LANES, quota) if together and first < quota else first + 1
        for j in range(first, drawn):
            pick = task.feature if is_known else j + below(s.stream, size - j)
            pool[pick], pool[j] = pool[j], pool[pick]
        outcome = try_together(g, rows, n, first, drawn, task.seed) if together else DECLINED
        varies |= outcome == VARIES
        for j in range(first, drawn if outcome == DECLINED else first):
            feature = s.stash.present[pool[j]] if among_present else pool[j]
            varies |= _try_feature(g, rows, n, feature, task.seed)
        if s.best[0].gain >= facts.impurity - facts.tolerance:
            break
    for j in range(drawn):  # puts the pool back in order
        origin = simd.select(pool[j] < drawn, j, pool[j])
        pool[origin], pool[j] = origin, j
    return drawn


@on_demand
def _hits(stream: np.ndarray, total: int, marked: int, n_draws: int) -> int:
    """How many of the marked items are among `n_draws` drawn without replacement."""
    if n_draws == total:
        return marked
    hits, other = 0, simd.maximum(marked, n_draws)  # the two roles can be swapped
    for j in range(simd.minimum(marked, n_draws)):
        hits += below(stream, total - j) < other - hits
    return hits


@helper
def _try_feature(g: Grower, rows: np.ndarray, n_rows: int, feature: int, seed: int) -> bool:
    """Notes the feature's best split if it is the best so far. Returns whether its keys vary."""
    s, facts, best = g.scratch, g.scratch.facts[0], g.scratch.best[0]
    gap, seed = g.ranks.layout[feature, N_VALUES], feature_seed(seed, feature)
    for gaps_left in range(2):
        if g.ranks.is_sparse and facts.criterion != ABSOLUTE:
            sample = s.merged
            n, low, high = read_merged(g, n_rows, feature)
        else:
            sample, n = s.whole, n_rows
            low, high = read_keys(g, rows, n, feature)
        if high <= low:
            return False
        floor, has_gaps = simd.maximum(best.gain + facts.tolerance, NO_GAIN / 2), high == gap
        drawn, top, cut = np.nan, high, 1
        if g.ranks.n_levels[feature]:
            gain, top = best_subset(g, n, low, high, floor, seed), low
        else:
            if has_gaps:  # they take the key next to the other values, at one end or the other
                top = neighbours(sample.keys, n, gap)[0]
                replace_key(sample.keys, n, gap, low - 1 if gaps_left else top + 1)
            if g.rules.random_cuts and top > low:
                gain, cut, drawn = random_cut(g, sample, n, feature, low, top, seed)
            else:
                last = top + (has_gaps and not gaps_left)
                gain, cut = allowed_cut(g, sample, n, low - gaps_left, last, floor)
        found = s.best[np.int64(gain <= floor)]  # a loser is written aside, which needs no branch
        found.gain, found.feature, found.cut, found.drawn = gain, feature, cut, drawn
        found.has_gaps, found.gaps_left = has_gaps, gaps_left
        if not has_gaps or top == low:
            break
    return True
