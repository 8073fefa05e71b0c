"""A node's keys in one feature, from a dense or a sparse table.

A large sparse node picks its cells out of each feature that it draws. A small one sorts the cells
of its own rows by feature once, and so never looks at a feature that is all zero in it.
"""

import numpy as np

from tercet.data.ranks import Ranks, key_bytes
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.trees.exact.samples import copy_row, extent, highest_of, lowest_of, put_row
from tercet.trees.exact.state import ABSOLUTE, BLOCK, NO_KEY, SQUARES, Grower, Sample, Scratch

SORTING_COST = 3  # per cell, against picking one out


@inline
def read_sample(g: Grower, rows: np.ndarray, n: int, feature: int) -> tuple[Sample, int, int, int]:
    """The sample to search, its size, and its lowest and highest key."""
    if g.ranks.is_sparse and g.rules.criterion != ABSOLUTE:  # a median needs every row
        n, low, high = _read_merged(g, n, feature)
        return g.scratch.merged, n, low, high
    low, high = read_keys(g, rows, n, feature)
    return g.scratch.whole, n, low, high


@inline
def read_keys(g: Grower, rows: np.ndarray, n: int, feature: int) -> tuple[int, int]:
    """Writes `whole.keys`. Returns the lowest and the highest."""
    if g.ranks.is_sparse:
        return _spread(g, n, feature)
    return _gather(g, rows, n, feature)


@on_demand
def _spread(g: Grower, n: int, feature: int) -> tuple[int, int]:
    keys = g.scratch.whole.keys
    stash, (start, stop) = g.scratch.stash, _cells_of(g, feature)
    for i in range(0, n, BLOCK):
        simd.store(keys, i, simd.splat(g.ranks.zero_key[feature], BLOCK))
    for cell in range(start, stop):
        keys[stash.positions[cell]] = stash.keys[cell]
    return extent(keys, n)


@helper
def _gather(g: Grower, rows: np.ndarray, n: int, feature: int) -> tuple[int, int]:
    keys, (column, stride, mask) = g.scratch.whole.keys, key_bytes(g.ranks, feature)
    if n <= g.by_row.most_rows:
        column, stride = g.by_row.keys[g.by_row.offsets[feature] :], g.by_row.offsets[-1]
    block = high = simd.splat(np.int32(NO_KEY), BLOCK)
    low = simd.reinterpret(high, np.uint32)  # unsigned, the padding is never the lowest
    for first in range(0, n, BLOCK):
        for j in range(BLOCK):
            key = simd.load_as(column, np.int64(np.uint32(rows[first + j])) * stride, np.int32)
            block = simd.with_lane(block, j, key)
        block = simd.select(simd.iota(BLOCK) < n - first, block & mask, NO_KEY)
        simd.store(keys, first, block)
        low, high = simd.minimum(low, simd.reinterpret(block, np.uint32)), simd.maximum(high, block)
    return lowest_of(low), highest_of(high)


@on_demand
def _read_merged(g: Grower, n: int, feature: int) -> tuple[int, int, int]:
    """Writes `merged`: a sparse feature's cells, and a row per slot for its zeros.

    Returns its size, and its lowest and highest key.
    """
    size = _merge_zeros(g, n, feature)
    low, high = extent(g.scratch.merged.keys, size)
    return size, low, high


@helper
def _merge_zeros(g: Grower, n: int, feature: int) -> int:
    s, facts, (start, stop) = g.scratch, g.scratch.facts[0], _cells_of(g, feature)
    size, merged, rest = stop - start, s.merged, s.running
    if size == 0:
        return 0
    weight, moment, count = facts.weight, 0.0, facts.count
    for i in range(size):
        copy_row(s.whole, s.stash.positions[start + i], merged, i, s.stash.keys[start + i])
        weight, moment = weight - merged.pairs[2 * i], moment - merged.pairs[2 * i + 1]
        count -= merged.counts[i]
    if size == n:
        return size
    zero = g.ranks.zero_key[feature]
    if facts.criterion == SQUARES:
        put_row(merged, size, zero, weight, moment, int(moment > 0), count)
        return size + 1
    for slot in range(facts.n_slots):
        rest[slot, 0] = s.totals[slot]
    for i in range(size):
        rest[merged.slots[i], 0] -= merged.pairs[2 * i]
    for slot in range(facts.n_slots):
        put_row(merged, size + slot, zero, rest[slot, 0], 0.0, slot, 0 if slot else count)
    return size + facts.n_slots


@helper
def _cells_of(g: Grower, feature: int) -> tuple[int, int]:
    """Where in the stash the node's cells of this feature are."""
    stash, facts, cells = g.scratch.stash, g.scratch.facts[0], g.ranks.by_feature
    if facts.by_rows:
        return stash.start[feature] - stash.count[feature], stash.start[feature]
    size, stamp = 0, facts.stamp
    for cell in range(cells.start[feature], cells.start[feature + 1]):
        position = stash.place[cells.index[cell]] - stamp
        stash.positions[size], stash.keys[size] = position, cells.key[cell]
        size += position >= 0
    return 0, size


@on_demand
def open_sparse_node(g: Grower, rows: np.ndarray, n: int, n_draws: int) -> None:
    s, facts, ranks = g.scratch, g.scratch.facts[0], g.ranks
    is_small = SORTING_COST * n * len(ranks.layout) < n_draws * ranks.n_rows
    facts.by_rows = is_small or g.rules.rows_repeat
    if facts.by_rows:
        _sort_cells(s, ranks, rows, n)
        return
    facts.stamp += ranks.n_rows
    for i in range(n):
        s.stash.place[np.uint32(rows[i])] = facts.stamp + i


@helper
def _sort_cells(s: Scratch, ranks: Ranks, rows: np.ndarray, n: int) -> None:
    stash, cells, n_present = s.stash, ranks.by_row, 0
    for j in range(s.facts[0].n_present):
        stash.count[stash.present[j]] = 0
    for i in range(n):
        row = np.int64(np.uint32(rows[i]))
        for cell in range(cells.start[row], cells.start[row + 1]):
            feature = stash.present[n_present] = cells.index[cell]
            n_present += stash.count[feature] == 0
            stash.count[feature] += 1
    s.facts[0].n_present, size = n_present, 0
    for j in range(n_present):
        stash.start[stash.present[j]] = size
        size += stash.count[stash.present[j]]
    for i in range(n):
        row = np.int64(np.uint32(rows[i]))
        for cell in range(cells.start[row], cells.start[row + 1]):
            at = stash.start[cells.index[cell]]
            stash.positions[at], stash.keys[at] = i, cells.key[cell]
            stash.start[cells.index[cell]] = at + 1
