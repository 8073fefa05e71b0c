"""A table sorted once for many stumps, whose row weights change while its classes do not.

A group is the rows of one feature that share a key and a class (in regression all have class 0).
Neighbouring keys that hold one and the same class share a group, as no best threshold falls
between them. The rows of one key, a sparse table's zero or else a very common one, are not listed:
their weight is what the other groups leave over.
"""

from typing import Any

import numpy as np

from tercet.data.ranks import N_VALUES, Ranks, key_at, key_bytes
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.trees.sorting import Sorter, set_item, sort_items

# Its rows end at `stop`, among the feature's. Its keys run from `low` to `high`.
GROUP = np.dtype([("stop", "i4"), ("label", "i4"), ("low", "i4"), ("high", "i4")])

SAMPLE = 32


class Block(Struct):
    """The groups of consecutive features, in order of key."""

    first_feature: int
    row_start: np.ndarray  # per feature, then the end
    group_start: np.ndarray
    unlisted: np.ndarray  # per feature: that key, or -1
    rows: np.ndarray
    groups: np.ndarray  # GROUP


@helper
def _common_key(ranks: Ranks, feature: int, sample: np.ndarray) -> int:
    """A key that about a quarter of the rows or more have, or -1."""
    if ranks.is_sparse:
        return ranks.zero_key[feature]
    column = key_bytes(ranks, feature)
    for i in range(SAMPLE):
        sample[i] = key_at(column, i * ranks.n_rows // SAMPLE)
    common, most = -1, SAMPLE // 4 - 1
    for i in range(SAMPLE):
        count = simd.count_true(simd.load(sample, 0, SAMPLE) == sample[i])
        if count > most:
            common, most = sample[i], count
    return common


@helper
def _list_rows(ranks: Ranks, feature: int, skipped: int, items: np.ndarray) -> int:
    count = 0
    if ranks.is_sparse:
        stored = ranks.by_feature
        for cell in range(stored.start[feature], stored.start[feature + 1]):
            set_item(items, count, stored.key[cell], stored.index[cell], 0.0)
            count += stored.key[cell] != skipped
        return count
    column = key_bytes(ranks, feature)
    for row in range(ranks.n_rows):
        key = key_at(column, row)
        set_item(items, count, key, row, 0.0)
        count += key != skipped
    return count


@inline
def _set_group(group: Any, stop: int, label: int, key: int) -> None:
    group.stop, group.label, group.low, group.high = stop, label, key, key


@helper
def _form_groups(
    items: np.ndarray, labels: np.ndarray, n_left: np.ndarray, skipped: int, groups: np.ndarray
) -> int:
    """`n_left` has each class's unlisted rows. Returns the number of groups."""
    count, key, label, is_pending = 0, -1, -1, True
    for i in range(len(items) + 1):
        if is_pending and (i == len(items) or items[i].rank > skipped):
            for unlisted in range(len(n_left)):
                _set_group(groups[count], i, unlisted, skipped)
                count += n_left[unlisted] > 0
            is_pending = False
        if i < len(items):
            count += (items[i].rank != key) | (labels[items[i].label] != label)
            key, label = items[i].rank, labels[items[i].label]
            _set_group(groups[count - 1], i + 1, label, key)
    return count


@helper
def _merge_pure_runs(groups: np.ndarray, skipped: int, gap: int) -> int:
    count, previous_key, open_label = 0, -1, -1
    for g in range(len(groups)):
        key, label = groups[g].low, groups[g].label
        is_alone = key != previous_key and (g + 1 == len(groups) or groups[g + 1].low != key)
        is_mergeable = is_alone and key != skipped and key != gap
        if is_mergeable and label == open_label:
            groups[count - 1].stop, groups[count - 1].high = groups[g].stop, key
        else:
            groups[count] = groups[g]
            count += 1
        previous_key, open_label = key, label if is_mergeable else -1
    return count


@kernel
def _fill(
    block: Block,
    ranks: Ranks,
    labels: np.ndarray,
    sizes: np.ndarray,
    n_left: np.ndarray,
    sorter: Sorter,
) -> None:
    for j in range(len(block.row_start) - 1):
        feature = block.first_feature + j
        block.unlisted[j] = skipped = _common_key(ranks, feature, sorter.digits)
        count = _list_rows(ranks, feature, skipped, sorter.items)
        for label in range(len(sizes)):
            n_left[label] = sizes[label] if skipped >= 0 else 0
        sort_items(sorter, count, ranks.layout[feature, N_VALUES] + 1)
        rows, groups = block.rows[block.row_start[j] :], block.groups[block.group_start[j] :]
        for i in range(count):
            rows[i] = sorter.ordered[i].label
        for i in range(count if skipped >= 0 else 0):
            n_left[labels[rows[i]]] -= 1
        n_groups = _form_groups(sorter.ordered[:count], labels, n_left, skipped, groups)
        if len(sizes) > 1 and not ranks.n_levels[feature]:
            n_groups = _merge_pure_runs(groups[:n_groups], skipped, ranks.layout[feature, N_VALUES])
        block.row_start[j + 1] = block.row_start[j] + count
        block.group_start[j + 1] = block.group_start[j] + n_groups


def sort_block(
    ranks: Ranks, labels: np.ndarray, sizes: np.ndarray, features: range, sorter: Sorter
) -> Block:
    """`labels` must ascend, so that a stable sort by key keeps each group together."""
    row_start, group_start = np.zeros((2, len(features) + 1), np.int64)
    n_cells = len(features) * ranks.n_rows
    if ranks.is_sparse:
        n_cells = ranks.by_feature.start[features.stop] - ranks.by_feature.start[features.start]
    rows, unlisted = np.empty(n_cells, np.int32), np.empty(len(features), np.int64)
    groups = np.empty(n_cells + len(features) * len(sizes) + 1, GROUP)
    layout = features.start, row_start, group_start, unlisted
    _fill(Block(*layout, rows, groups), ranks, labels, sizes, np.empty_like(sizes), sorter)
    rows.resize(row_start[-1], refcheck=False)
    groups.resize(group_start[-1], refcheck=False)
    return Block(*layout, rows, groups)
