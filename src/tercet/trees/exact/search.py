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
from tercet.trees.exact.best import gain_to_beat, note
from tercet.trees.exact.limits import allowed_cut
from tercet.trees.exact.random_cuts import DECLINED, VARIES, feature_seed, random_cut, try_together
from tercet.trees.exact.reading import open_sparse_node, read_sample
from tercet.trees.exact.samples import neighbours, replace_key
from tercet.trees.exact.state import LANES, NO_GAIN, Grower, Sample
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
    sample, n, low, high = read_sample(g, rows, n_rows, feature)
    if high <= low:
        return False
    seed, floor = feature_seed(seed, feature), gain_to_beat(g.scratch)
    if g.ranks.n_levels[feature]:
        note(g.scratch, best_subset(g, n, low, high, floor, seed), feature, 1, np.nan)
    elif high == g.ranks.layout[feature, N_VALUES]:
        _try_gaps(g, rows, n_rows, sample, n, feature, low, seed)
    elif g.rules.random_cuts:
        gain, cut, drawn = random_cut(g, sample, n, feature, low, high, seed)
        note(g.scratch, gain, feature, cut, drawn)
    else:
        gain, cut = allowed_cut(g, sample, n, low, high, floor)
        note(g.scratch, gain, feature, cut, np.nan)
    return True


@on_demand
def _try_gaps(
    g: Grower,
    rows: np.ndarray,
    n_rows: int,
    sample: Sample,
    n: int,
    feature: int,
    low: int,
    seed: int,
) -> None:
    """Gaps take the key next to the other values, at one end and then at the other."""
    gap = g.ranks.layout[feature, N_VALUES]
    top, drawn = neighbours(sample.keys, n, gap)[0], np.nan
    for gaps_left in range(1 + (top > low)):
        if gaps_left:  # the first search may have changed the keys
            read_sample(g, rows, n_rows, feature)
        replace_key(sample.keys, n, gap, low - 1 if gaps_left else top + 1)
        if g.rules.random_cuts and top > low:
            gain, cut, drawn = random_cut(g, sample, n, feature, low, top, seed)
        else:
            first, last = low - gaps_left, top + 1 - gaps_left
            gain, cut = allowed_cut(g, sample, n, first, last, gain_to_beat(g.scratch))
        found = g.scratch.best[note(g.scratch, gain, feature, cut, drawn)]
        found.has_gaps, found.gaps_left = 1, gaps_left
