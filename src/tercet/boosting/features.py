"""Which features a tree builds histograms for, and which of them a node may split on."""

from typing import Any

import numpy as np

from tercet.boosting.state import (
    GROUP,
    LINE,
    N_CANDIDATES,
    N_DENSE,
    N_GROUPS,
    PANEL,
    Member,
    Shared,
)
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.random import signed_bits


@inline
def draw(seed: int, counter: int, limit: int) -> int:
    """An integer below `limit` that every thread and worker draws alike."""
    return (signed_bits(seed + counter) >> 32 & 0xFFFFFFFF) * limit >> 32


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


@inline
def _two_columns(fit: Shared, me: Member, lane: int, row: int) -> Any:
    """16 rows of two lanes' bins, a row to a uint16. An unused lane repeats the first."""
    feature = me.lane_feature[GROUP * me.n_sparse_groups]
    one, other = me.lane_feature[lane], me.lane_feature[lane + 1]
    first = fit.rows.column_of[one if one >= 0 else feature]
    second = fit.rows.column_of[other if other >= 0 else feature]
    bins = (
        simd.load(fit.rows.columns, (first, row), 16),
        simd.load(fit.rows.columns, (second, row), 16),
    )
    return simd.reinterpret(simd.interleave(bins[0], bins[1]), np.uint16)


@inline
def _four_columns(fit: Shared, me: Member, lane: int, row: int) -> Any:
    pairs = simd.interleave(_two_columns(fit, me, lane, row), _two_columns(fit, me, lane + 2, row))
    return simd.reinterpret(pairs, np.uint32)


@helper
def _copy_by_row(fit: Shared, me: Member) -> None:
    """Transposes the dense lanes' columns into `by_row`."""
    stride, first = me.counters[N_DENSE], GROUP * me.n_sparse_groups
    for row in range(
        me.first_row, min(me.last_row, fit.rows.block_start[fit.rows.n_training_blocks]), 16
    ):
        # The last panel goes first, because what it writes past a row's end is then overwritten.
        for byte in range((stride - 1) // PANEL * PANEL, -1, -PANEL):
            lane = first + byte
            halves = _four_columns(fit, me, lane, row), _four_columns(fit, me, lane + GROUP, row)
            rows = simd.reinterpret(simd.interleave(halves[0], halves[1]), np.int64)
            for i in range(16):
                bins = simd.reinterpret(simd.splat(simd.lane(rows, i), 1), np.uint8)
                simd.store(me.by_row, (row + i) * stride + byte, bins)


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
    turn, players, changed = 0, 1 if me.crew.shares_rows else len(me.crew.signals), False
    for i in range(len(features.dense)):
        feature = features.dense[i]
        if me.in_tree[feature]:
            if turn % players == me.rank % players:
                changed |= me.lane_feature[lane] != feature
                me.lane_feature[lane] = feature
                if lane % GROUP == 0:  # the first of a group has the most bins
                    start = me.group_start[lane // GROUP]
                    me.group_start[lane // GROUP + 1] = start + LINE * features.n_bins[feature]
                lane += 1
            turn += 1
    changed |= me.counters[N_DENSE] != lane - first
    me.counters[N_DENSE], me.counters[N_GROUPS] = lane - first, (lane + GROUP - 1) // GROUP
    for unused in range(lane, lane + PANEL):
        me.lane_feature[unused] = -1
    if changed:
        _copy_by_row(fit, me)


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
