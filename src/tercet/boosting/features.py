"""Which features a tree builds histograms for, and which of them a node may split on."""

import numpy as np

from tercet.boosting.state import GROUP, LINE, N_CANDIDATES, N_DENSE, N_GROUPS, Member, Shared
from tercet.runtime.compiler import helper, inline
from tercet.runtime.random import scramble


@inline
def draw(seed: int, counter: int, limit: int) -> int:
    """An integer below `limit` that every thread and worker draws alike."""
    return np.int64((scramble(seed + counter) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@helper
def _sample(features: np.ndarray, count: int, share: float, seed: int, chosen: np.ndarray) -> int:
    """Moves a random share of the first `count` features to the front, and marks only those."""
    size = min(count, max(1, int(share * count + 0.5)))
    for feature in range(len(chosen)):
        chosen[feature] = False
    for i in range(size):
        j = i + draw(seed, i, count - i)
        features[i], features[j] = features[j], features[i]
        chosen[features[i]] = True
    return size


@helper
def plan_tree(fit: Shared, me: Member, output: int, seed: int) -> None:
    """Samples the tree's features, and packs this member's dense ones into groups."""
    features, count = fit.features, 0
    for i in range(len(features.usable)):
        feature = features.usable[i]
        me.candidates[count] = feature
        count += (features.output[feature] < 0) | (features.output[feature] == output)
    me.counters[N_CANDIDATES] = _sample(
        me.candidates, count, fit.settings.tree_share, seed, me.in_tree
    )
    for feature in range(len(me.in_tree)):
        me.in_node[feature] = me.in_tree[feature]
    first = lane = GROUP * me.n_sparse_groups
    turn, players = 0, 1 if me.crew.shares_rows else len(me.crew.signals)
    for byte in range(len(features.dense)):
        feature = features.dense[byte]
        if me.in_tree[feature]:
            if turn % players == me.rank % players:
                me.lane_feature[lane], me.lane_byte[lane] = feature, byte
                if lane % GROUP == 0:  # bytes are in falling order of bins
                    start = me.group_start[lane // GROUP]
                    me.group_start[lane // GROUP + 1] = start + LINE * features.n_bins[feature]
                lane += 1
            turn += 1
    me.counters[N_DENSE], me.counters[N_GROUPS] = lane - first, (lane + GROUP - 1) // GROUP
    for unused in range(lane, lane + GROUP):
        me.lane_feature[unused] = -1


@helper
def _may_join_path(fit: Shared, path: np.ndarray, length: int, column: int) -> bool:
    for i in range(length):
        if path[i] == column:
            return True
    if 0 < fit.settings.max_path_columns <= length:
        return False
    sets = fit.features.interactions
    for index in range(len(sets)):
        fits = sets[index, column]
        for i in range(length):
            fits &= sets[index, path[i]]
        if fits:
            return True
    return len(sets) == 0


@helper
def choose_for_node(fit: Shared, me: Member, index: int) -> None:
    """Sets `in_node`: a sample of the tree's features that the interaction constraints allow."""
    settings, path, length = fit.settings, me.path_columns, 0
    has_constraints = settings.max_path_columns > 0 or len(fit.features.interactions) > 0
    if settings.node_share == 1 and not has_constraints:
        return
    ancestor = me.nodes[index].parent if has_constraints else -1
    while ancestor >= 0:
        path[length] = fit.features.column[me.splits[ancestor].feature]
        seen = 0
        while path[seen] != path[length]:
            seen += 1
        length += seen == length
        ancestor = me.nodes[ancestor].parent
    count = 0
    for i in range(me.counters[N_CANDIDATES]):
        feature = me.shuffled[count] = me.candidates[i]
        count += not has_constraints or _may_join_path(
            fit, path, length, fit.features.column[feature]
        )
    _sample(me.shuffled, count, settings.node_share, me.nodes[index].seed, me.in_node)
