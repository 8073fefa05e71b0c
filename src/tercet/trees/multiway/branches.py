"""Sorting a node's entries by the branch of its split that they take."""

import numpy as np

from tercet.data.ranks import LOWEST, N_VALUES, Ranks, key_at, key_bytes, value_of
from tercet.runtime.compiler import helper, inline
from tercet.trees.multiway.search import Search
from tercet.trees.sorting import Sorter, set_item, sort_items


@inline
def _key(ranks: Ranks, row: int, feature: int) -> int:
    if not ranks.is_sparse:
        return key_at(key_bytes(ranks, feature), row)
    low, high = ranks.by_row.start[row], ranks.by_row.start[row + 1]
    while low < high:
        probe = (low + high) // 2
        if ranks.by_row.index[probe] == feature:
            return ranks.by_row.key[probe]
        low, high = (probe + 1, high) if ranks.by_row.index[probe] < feature else (low, probe)
    return ranks.zero_key[feature]


@helper
def _heaviest_branch(run: np.ndarray) -> int:
    heaviest, most, weight = 0, 0.0, 0.0
    for i in range(len(run)):
        weight += run[i].weight
        if i + 1 == len(run) or run[i + 1].branch != run[i].branch:
            if weight > most:
                heaviest, most = run[i].branch, weight
            weight = 0.0
    return heaviest


@helper
def _sort_entries(sorter: Sorter, run: np.ndarray, gap: int) -> tuple[int, float]:
    """By branch. Returns the number and the weight of the entries before the gaps."""
    for i in range(len(run)):
        set_item(sorter.items, i, run[i].branch, run[i].row, run[i].weight)
    sort_items(sorter, len(run), gap + 1)
    items, n_known, known = sorter.ordered, 0, 0.0
    for i in range(len(run)):
        run[i].branch, run[i].row, run[i].weight = items[i].rank, items[i].label, items[i].weight
        if items[i].rank < gap:
            n_known, known = n_known + 1, known + items[i].weight
    return n_known, known


@helper
def sort_by_branch(search: Search, run: np.ndarray, feature: int, cut: int) -> tuple[int, float]:
    """Returns the number and the weight of the entries that have a branch. Gaps follow them."""
    ranks, n_levels = search.ranks, search.ranks.n_levels[feature]
    gap = n_levels if n_levels else 2
    for i in range(len(run)):
        key = _key(ranks, run[i].row, feature)
        if key == ranks.layout[feature, N_VALUES]:
            run[i].branch = gap
        else:
            run[i].branch = (
                np.int64(value_of(ranks, feature, key, LOWEST)) if n_levels else key > cut
            )
    n_known, known = _sort_entries(search.scan.sorter, run, gap)
    if search.is_c45 or n_known == len(run):
        return n_known, known
    heaviest = _heaviest_branch(run[:n_known])
    for i in range(n_known, len(run)):
        run[i].branch = heaviest
    return _sort_entries(search.scan.sorter, run, gap)
