"""Building the `Ranks` of a dense or a sparse table, with or without bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.data.cells import Cells, read_feature
from tercet.data.dataset import Dataset
from tercet.data.ranking import rank_block
from tercet.data.ranks import (
    HIGHEST,
    KEY_BYTES,
    KEYS,
    LOWEST,
    N_VALUES,
    SPARE_KEYS,
    VALUE_BYTES,
    Entries,
    Ranks,
)
from tercet.data.table import NO_INDICES, NO_INTEGERS, Table
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import data_address
from tercet.runtime.threads import parallel_ranges

BLOCK_CELLS, BLOCK_FEATURES = 1 << 15, 64
TILE_ROWS = 128
NO_ENTRIES = Entries(NO_INTEGERS, NO_INDICES, NO_INDICES)


@dataclass(frozen=True)
class _Values:
    """The distinct values of consecutive features, joined."""

    lowest: np.ndarray
    highest: np.ndarray
    sizes: np.ndarray

    def layout(self) -> np.ndarray:
        layout = np.zeros((len(self.sizes), 6), np.int64)
        offsets = (self.sizes.cumsum() - self.sizes) * self.lowest.itemsize
        layout[:, LOWEST] = data_address(self.lowest) + offsets
        layout[:, HIGHEST] = data_address(self.highest) + offsets
        layout[:, N_VALUES], layout[:, VALUE_BYTES] = self.sizes, self.lowest.itemsize
        return layout


@dataclass(frozen=True, eq=False)
class RankedTable:
    """Rows are those of the root dataset: `Dataset.rows` says where a view's are."""

    ranks: Ranks
    _keys: list[np.ndarray]  # of a dense table: the bytes that the layout points into
    _values: list[_Values]

    @property
    def n_values(self) -> np.ndarray:
        return self.ranks.layout[:, N_VALUES]

    @cached_property
    def values(self) -> list[np.ndarray]:
        """Per feature: the lowest value of each key."""
        parts = (np.split(part.lowest, np.cumsum(part.sizes)[:-1]) for part in self._values)
        return [values for part in parts for values in part]


def ranked(data: Dataset, max_bins: int | None = None, n_jobs: int | None = None) -> RankedTable:
    """The ranks of the root's table, computed once for all of its views."""

    def build(root: Dataset) -> RankedTable:
        if root.table.is_sparse:
            return _rank_sparse(root.table, max_bins, root.repeats)
        return _rank_dense(root.table, max_bins, root.repeats, n_jobs)

    return data.shared(("ranks", max_bins), build)


@kernel
def _read_features(cells: Cells, first: int, block: np.ndarray) -> None:
    for start in range(0, cells.n_rows, TILE_ROWS):
        count = simd.minimum(TILE_ROWS, cells.n_rows - start)
        for j in range(len(block)):
            read_feature(cells, first + j, start, count, block[j, start:])


def _rank_dense(
    table: Table, max_bins: int | None, repeats: np.ndarray | None, n_jobs: int | None
) -> RankedTable:
    n_rows, n_levels, cells = table.n_rows, table.schema.n_levels, table.cells

    def rank_features(first: int, stop: int) -> tuple[np.ndarray, _Values, np.ndarray]:
        block = np.empty((stop - first, n_rows))
        _read_features(cells, first, block)
        keys, distinct, sizes = rank_block(block)
        values = _exact_values(distinct, sizes)
        if max_bins and sizes.max() > max_bins:
            keys = keys + _first_slots(sizes)[:, None]
            weights = None if repeats is None else np.tile(repeats, len(keys))
            counts = np.bincount(keys.ravel(), weights, len(distinct) + len(sizes))
            bins, values = _binned(values, counts, max_bins, n_levels[first:stop] == 0)
            keys = bins[keys].astype(np.int32)
        layout = values.layout()
        narrow = keys.view(np.uint8).ravel()
        packed = np.empty((size := _narrow_keys(keys, narrow, layout)) + 4 * SPARE_KEYS, np.uint8)
        packed[:size] = narrow[:size]
        layout[:, KEYS] += data_address(packed)
        return packed, values, layout

    # Wide tables are read a cache line of features at a time.
    step = min(max(BLOCK_CELLS // n_rows, min(16, table.n_features // 16), 1), BLOCK_FEATURES)
    threads = n_jobs if n_rows * table.n_features > BLOCK_CELLS else 1
    keys, values, layouts = zip(
        *parallel_ranges(rank_features, table.n_features, step, threads), strict=True
    )
    return RankedTable(_dense_ranks(table, np.concatenate(layouts)), list(keys), list(values))


def _dense_ranks(table: Table, layout: np.ndarray) -> Ranks:
    n_levels = table.schema.n_levels
    return Ranks(table.n_rows, layout, n_levels, False, NO_INDICES, NO_ENTRIES, NO_ENTRIES)


def unranked(table: Table) -> RankedTable:
    """A dense table's shape alone, for a grower that reads values. Every key is 0."""
    layout = np.zeros((table.n_features, 6), np.int64)
    layout[:, KEYS] = data_address(layout)
    return RankedTable(_dense_ranks(table, layout), [], [])


@kernel
def _narrow_keys(keys: np.ndarray, out: np.ndarray, layout: np.ndarray) -> int:
    """Gives each feature's keys 1, 2 or 4 bytes, in place. Returns the bytes that they take."""
    size = 0
    for feature in range(len(keys)):
        top = keys[feature, 0]
        for row in range(keys.shape[1]):
            top = simd.maximum(top, keys[feature, row])
        width = 1 << (top >= 1 << 8) + (top >= 1 << 16)
        layout[feature, KEYS], layout[feature, KEY_BYTES] = size, width
        for row in range(keys.shape[1]):
            simd.store(out, size, simd.reinterpret(simd.load(keys, (feature, row), 1), np.uint8))
            size += width
    return size


@kernel
def _transpose(by_row: Entries, by_feature: Entries) -> None:
    """`by_feature.start` comes in as where each feature's cells end."""
    for row in range(len(by_row.start) - 2, -1, -1):
        for cell in range(by_row.start[row], by_row.start[row + 1]):
            at = by_feature.start[by_row.index[cell]] = by_feature.start[by_row.index[cell]] - 1
            by_feature.index[at], by_feature.key[at] = row, by_row.key[cell]


def _rank_sparse(table: Table, max_bins: int | None, repeats: np.ndarray | None) -> RankedTable:
    stored, width = table.values, table.n_features
    # Rank all values together, and then the pairs (feature, rank), with a zero for each feature.
    (overall,), distinct, (gap,) = rank_block(np.concatenate([stored.data, np.zeros(width)])[None])
    feature = np.concatenate([stored.indices, np.arange(width)])
    is_gap = overall == gap
    pairs = np.where(is_gap, np.nan, feature * float(gap) + overall)
    (joined,), used, _ = rank_block(pairs[None])
    owner, position = np.divmod(used.astype(np.int64), gap)
    sizes = np.bincount(owner)
    values = _exact_values(distinct[position], sizes)
    first = _first_slots(sizes)[feature]
    keys = np.where(is_gap, sizes[feature], joined + feature - first)
    if max_bins and sizes.max() > max_bins:
        rows = np.ones(table.n_rows) if repeats is None else repeats
        weights = np.repeat(rows, np.diff(stored.indptr))
        weights = np.append(weights, rows.sum() - np.bincount(stored.indices, weights, width))
        counts = np.bincount(first + keys, weights, len(used) + width)
        bins, values = _binned(values, counts, max_bins, np.ones(width, bool))
        keys = bins[first + keys]
    keys = keys.astype(np.int32)
    by_row = Entries(table.cells.indptr, table.cells.indices, keys[:-width])
    ends = np.bincount(stored.indices, minlength=width + 1).cumsum()
    by_feature = Entries(ends, *np.empty((2, ends[-1]), np.int32))
    _transpose(by_row, by_feature)
    layout, n_levels = values.layout(), table.schema.n_levels
    ranks = Ranks(table.n_rows, layout, n_levels, True, keys[-width:], by_row, by_feature)
    return RankedTable(ranks, [], [values])


def _exact_values(values: np.ndarray, sizes: np.ndarray) -> _Values:
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    narrowest = singles if (singles == values).all() else values
    return _Values(narrowest, narrowest, sizes)


def _first_slots(sizes: np.ndarray) -> np.ndarray:
    """Where each feature starts in an array with one slot per key, the gap's included."""
    return (sizes + 1).cumsum() - (sizes + 1)


def _binned(
    values: _Values, counts: np.ndarray, max_bins: int, is_ordered: np.ndarray
) -> tuple[np.ndarray, _Values]:
    """Merges keys into bins of about equal count. Returns each slot's new key, and the values."""
    sizes = values.sizes
    first, owner = _first_slots(sizes), np.repeat(np.arange(len(sizes)), sizes + 1)
    is_gap = np.zeros(len(counts), bool)
    is_gap[first + sizes] = True
    counts = np.where(is_gap, 0, counts)
    before = np.cumsum(counts) - counts
    # The middle of a key decides its bin, so that a very common value gets a bin of its own.
    middle = before - before[first][owner] + counts / 2
    quantile = np.floor(middle * max_bins / (np.bincount(owner, counts)[owner] + 0.25))
    opens = (np.diff(quantile, prepend=-1) != 0) | ~(is_ordered & (sizes > max_bins))[owner]
    opens[first] = opens[is_gap] = True
    bins = np.cumsum(opens)
    bins -= bins[first][owner]
    closes = np.append(opens[1:], True)
    lowest, highest = values.lowest[opens[~is_gap]], values.highest[closes[~is_gap]]
    return bins, _Values(lowest, highest, bins[is_gap])
