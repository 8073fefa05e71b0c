"""Choosing the split of an ID3 or C4.5 node.

An entry is a row of the ranked table with a weight, which is a fraction of the row's own where
C4.5 has shared it between branches. Classes are renumbered in each node, as deep ones hold few.
"""

import math
from typing import Any

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.ranked import RankedTable
from tercet.data.ranks import (
    LOWEST,
    N_VALUES,
    Ranks,
    key_at,
    key_bytes,
    last_key_up_to,
    threshold_between,
    value_of,
)
from tercet.runtime import simd
from tercet.runtime.compiler import helper
from tercet.runtime.demand import on_demand
from tercet.runtime.structs import Struct
from tercet.trees.multiway.scan import (
    CANDIDATE,
    WEIGHT_TOLERANCE,
    Scan,
    group_items,
    new_scan,
    scan_levels,
    scan_thresholds,
    term,
    weigh_known,
)
from tercet.trees.sorting import set_item

ENTRY = np.dtype([("weight", "f8"), ("branch", "i4"), ("row", "i4")])
# Gains this close are tied. C4.5's is Weka's; ID3's only absorbs rounding.
C45_TIE, ID3_TIE = 1e-6, 1e-11
AVERAGE_SLACK = 1e-3
MANY_LEVELS_SHARE = 0.3


class Search(Struct):
    ranks: Ranks
    scan: Scan
    y: np.ndarray  # per row of `ranks`
    is_c45: bool
    tie: float
    least_weight: float
    is_averaged: np.ndarray  # per feature: whether it counts towards C4.5's average gain
    cells_per_row: int
    candidates: np.ndarray  # CANDIDATE
    local_class: np.ndarray  # per class
    local_weights: np.ndarray  # per local class
    labels: np.ndarray  # per entry of the node: its local class
    # Sparse tables: the node's stored cells, by feature.
    cell_stop: np.ndarray
    cell_entry: np.ndarray
    cell_key: np.ndarray


def new_search(
    table: RankedTable, data: Dataset, total_weight: float, is_c45: bool, least_weight: float
) -> Search:
    n_features, n_classes, is_sparse = data.table.n_features, data.n_classes, data.table.is_sparse
    y = np.zeros(table.ranks.n_rows, np.int32)
    y[slice(None) if data.rows is None else data.rows] = data.y
    has_few_levels = data.table.schema.n_levels < MANY_LEVELS_SHARE * total_weight
    n_cells = data.table.values.nnz if is_sparse else 0
    return Search(
        table.ranks,
        new_scan(data.n_rows + n_classes, n_classes, total_weight),
        y,
        is_c45,
        C45_TIE if is_c45 else ID3_TIE,
        least_weight,
        has_few_levels | (not has_few_levels.any()),
        1 + n_cells // data.n_rows if is_sparse else n_features,
        np.empty(n_features, CANDIDATE),
        np.empty(n_classes, np.int32),
        np.empty(n_classes),
        np.empty(data.n_rows, np.int32),
        np.empty(n_features + 1, np.int64),
        np.empty(n_cells, np.int32),
        np.empty(n_cells, np.int32),
    )


@on_demand
def _gather_cells(search: Search, run: np.ndarray) -> None:
    """Lists feature f's stored cells from cell_stop[f - 1] (or 0) to cell_stop[f]."""
    stored, stop = search.ranks.by_row, search.cell_stop
    for feature in range(len(stop)):
        stop[feature] = 0
    for i in range(len(run)):
        for cell in range(stored.start[run[i].row], stored.start[run[i].row + 1]):
            stop[stored.index[cell] + 1] += 1
    for feature in range(1, len(stop)):
        stop[feature] += stop[feature - 1]
    for i in range(len(run)):
        for cell in range(stored.start[run[i].row], stored.start[run[i].row + 1]):
            at = stop[stored.index[cell]]
            search.cell_entry[at], search.cell_key[at] = i, stored.key[cell]
            stop[stored.index[cell]] = at + 1


@helper
def _list_sparse(search: Search, run: np.ndarray, feature: int, n_local: int) -> int:
    """Items for the stored cells, and one for each class's zeros. Returns how many."""
    scan, first, count = search.scan, search.cell_stop[feature - 1] if feature else 0, 0
    if first == search.cell_stop[feature]:
        return 0
    for label in range(n_local):
        scan.left[label] = 0.0
    for cell in range(first, search.cell_stop[feature]):
        i = search.cell_entry[cell]
        set_item(scan.sorter.items, count, search.cell_key[cell], search.labels[i], run[i].weight)
        scan.left[search.labels[i]] += run[i].weight
        count += 1
    for label in range(n_local):
        # Both sums ran in the entries' order, so they are equal if the class has no zeros.
        zeros = search.local_weights[label] - scan.left[label]
        set_item(scan.sorter.items, count, search.ranks.zero_key[feature], label, zeros)
        count += zeros > 0
    return count


@helper
def _list_dense(search: Search, run: np.ndarray, feature: int) -> int:
    """An item per entry. Returns how many, or 0 if the feature is constant."""
    column = key_bytes(search.ranks, feature)
    first, differences = key_at(column, run[0].row), 0
    for i in range(len(run)):
        key = key_at(column, run[i].row)
        set_item(search.scan.sorter.items, i, key, search.labels[i], run[i].weight)
        differences |= key ^ first
    return len(run) if differences else 0


@helper
def _judge(search: Search, found: Any, count: int, n_local: int, total: float) -> bool:
    """Completes the candidate from the listed items. Returns whether the feature may split."""
    scan, least = search.scan, search.least_weight
    gap = search.ranks.layout[found.feature, N_VALUES]
    groups = scan.sorter.ordered[: group_items(scan, count, gap + 1, n_local)]
    n_known = len(groups)
    while n_known and groups[n_known - 1].rank == gap:
        n_known -= 1
    known, unsplit = weigh_known(scan, groups[:n_known], n_local)
    if search.ranks.n_levels[found.feature]:
        split, sizes = scan_levels(scan, groups[:n_known], least, found)
        found.gain = (unsplit - split) / total
    else:
        if search.is_c45 and 0.1 * known / len(search.local_class) > least:
            least = simd.minimum(0.1 * known / len(search.local_class), 25.0)
        change, sizes = scan_thresholds(
            scan, groups[:n_known], known, least, search.tie * total, found
        )
        found.gain = -change / total
        if search.is_c45 and found.n_choices:
            found.gain -= math.log2(found.n_choices) / total  # the cost of naming the threshold
            if found.gain <= search.tie:
                return False
    unknown = term(scan, total - known) if n_known < len(groups) else 0.0
    found.split_entropy = (term(scan, total) - sizes - unknown) / total
    return found.n_choices > 0


@helper
def _best(search: Search, candidates: np.ndarray) -> int:
    """The position of the winner, or -1."""
    least_gain, best, best_merit = -np.inf, -1, -np.inf
    if search.is_c45:
        gains, count = 0.0, 0
        for i in range(len(candidates)):
            if search.is_averaged[candidates[i].feature]:
                gains, count = gains + candidates[i].gain, count + 1
        least_gain, best_merit = gains / count - AVERAGE_SLACK if count else np.inf, 0.0
    for i in range(len(candidates)):
        merit = candidates[i].gain / (candidates[i].split_entropy if search.is_c45 else 1.0)
        if candidates[i].gain >= least_gain and merit > best_merit + search.tie:
            best, best_merit = i, merit
    return best


@helper
def _place_threshold(search: Search, found: Any) -> tuple[int, float]:
    """The highest key up to the midpoint, and the threshold, which in C4.5 is that key's value."""
    ranks, feature, low, high = search.ranks, found.feature, found.below, found.above
    below, above = value_of(ranks, feature, low, LOWEST), value_of(ranks, feature, high, LOWEST)
    middle = threshold_between(below, above)
    # A value that is the midpoint in decimals may be just over it in binary.
    low = last_key_up_to(ranks, feature, low, high, middle + (above - middle) * 1e-9)
    return low, value_of(ranks, feature, low, LOWEST) if search.is_c45 else middle


@helper
def choose_split(search: Search, run: np.ndarray, totals: np.ndarray) -> tuple[int, int, float]:
    """(feature, highest key on the left, threshold) for entries with these class weights.

    The feature is -1 if the node stays a leaf.
    """
    n_local, total = 0, 0.0
    for label in range(len(totals)):
        search.local_class[label], search.local_weights[n_local] = n_local, totals[label]
        n_local, total = n_local + (totals[label] > 0), total + totals[label]
    if n_local < 2 or total < 2 * search.least_weight - WEIGHT_TOLERANCE:
        return -1, 0, 0.0
    for i in range(len(run)):
        search.labels[i] = search.local_class[search.y[run[i].row]]
    if search.ranks.is_sparse:
        _gather_cells(search, run)
    n_found = 0
    for feature in range(len(search.candidates)):
        if search.ranks.is_sparse:
            count = _list_sparse(search, run, feature, n_local)
        else:
            count = _list_dense(search, run, feature)
        if count:
            search.candidates[n_found].feature = feature
            n_found += _judge(search, search.candidates[n_found], count, n_local, total)
    best = _best(search, search.candidates[:n_found])
    if best < 0:
        return -1, 0, 0.0
    found = search.candidates[best]
    if search.ranks.n_levels[found.feature]:
        return found.feature, 0, 0.0
    cut, threshold = _place_threshold(search, found)
    return found.feature, cut, threshold
