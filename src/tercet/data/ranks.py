"""A table as ranks, which is all that a tree needs to find exact splits.

A cell's *key* is the position of its value among the feature's distinct values. A gap has the key
`n_values[feature]`, one past the last. Categories are ranked by their codes. With `max_bins`,
neighbouring values share a key, which then has a lowest and a highest value.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tercet.data.cells import Cells, read_feature
from tercet.data.dataset import Dataset
from tercet.data.ranking import rank_block
from tercet.data.table import NO_INDICES, NO_INTEGERS, Table
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.runtime.threads import parallel_ranges

KEYS, KEY_BYTES, N_VALUES, LOWEST, HIGHEST, VALUE_BYTES = range(6)  # the columns of a layout
BLOCK_CELLS, BLOCK_FEATURES = 1 << 15, 64
TILE_ROWS = 128
SPARE_KEYS = 3  # every key is read as four bytes


class Entries(Struct):
    """The stored cells of a sparse table, as keys: CSR or CSC arrays."""

    start: np.ndarray
    index: np.ndarray
    key: np.ndarray


class Ranks(Struct):
    """What kernels read. It is valid while its `RankedTable` is."""

    n_rows: int
    layout: np.ndarray  # per feature: the addresses and widths of its keys and values
    n_levels: np.ndarray  # per feature: 0 unless it is a category
    is_sparse: bool
    zero_key: np.ndarray  # per feature of a sparse table
    by_row: Entries
    by_feature: Entries


@inline
def key_bytes(ranks: Ranks, feature: int) -> tuple[np.ndarray, int, int]:
    """(bytes, width, mask) of a dense feature: a key is the int32 at row * width, masked."""
    width = ranks.layout[feature, KEY_BYTES]
    size = (ranks.n_rows + SPARE_KEYS) * width
    return simd.array_at(ranks.layout[feature, KEYS], size, np.uint8), width, (1 << 8 * width) - 1


@helper
def value_of(ranks: Ranks, feature: int, key: int, end: int) -> float:
    """The LOWEST or HIGHEST value that has this key."""
    address, size = ranks.layout[feature, end], ranks.layout[feature, N_VALUES]
    if ranks.layout[feature, VALUE_BYTES] == 4:
        return np.float64(simd.array_at(address, size, np.float32)[key])
    return simd.array_at(address, size, np.float64)[key]


@helper
def threshold_between(below: float, above: float) -> float:
    """Midway, and never as high as `above`."""
    middle = below / 2 + above / 2
    return simd.select((below <= middle) & (middle < above), middle, below)


@dataclass(frozen=True)
class _Values:
    """The distinct values of consecutive features, joined."""

    lowest: np.ndarray
    highest: np.ndarray
    sizes: np.ndarray

    def layout(self) -> np.ndarray:
        layout = np.zeros((len(self.sizes), 6), np.int64)
        offsets = (np.cumsum(self.sizes) - self.sizes) * self.lowest.itemsize
        layout[:, LOWEST] = self.lowest.ctypes.data + offsets
        layout[:, HIGHEST] = self.highest.ctypes.data + offsets
        layout[:, N_VALUES], layout[:, VALUE_BYTES] = self.sizes, self.lowest.itemsize
        return layout


@dataclass(frozen=True, eq=False)
class RankedTable:
    """Rows are those of the root dataset: `Dataset.rows` says where a view's are."""

    ranks: Ranks
    dense_keys: list[np.ndarray]  # per feature of a dense table: 1, 2 or 4 bytes a row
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
        count = min(TILE_ROWS, cells.n_rows - start)
        for j in range(len(block)):
            read_feature(cells, first + j, start, count, block[j, start:])


def _rank_dense(
    table: Table, max_bins: int | None, repeats: np.ndarray | None, n_jobs: int | None
) -> RankedTable:
    n_rows, n_levels, cells = table.n_rows, table.schema.n_levels, table.cells

    def rank_features(first: int, stop: int) -> tuple[list[np.ndarray], _Values, np.ndarray]:
        block = np.empty((stop - first, n_rows))
        _read_features(cells, first, block)
        keys, distinct, sizes = rank_block(block)
        values = _exact_values(distinct, sizes)
        if max_bins and sizes.max() > max_bins:
            keys = keys + _first_slots(sizes)[:, None]
            weights = None if repeats is None else np.tile(repeats, len(keys))
            counts = np.bincount(keys.ravel(), weights, len(distinct) + len(sizes))
            bins, values = _binned(values, counts, max_bins, n_levels[first:stop] == 0)
            keys = bins[keys]
        layout = values.layout()
        return _pack_keys(keys, layout), values, layout

    # Wide tables are read a cache line of features at a time.
    step = min(max(BLOCK_CELLS // n_rows, min(16, table.n_features // 16), 1), BLOCK_FEATURES)
    threads = n_jobs if n_rows * table.n_features > BLOCK_CELLS else 1
    keys, values, layouts = zip(
        *parallel_ranges(rank_features, table.n_features, step, threads), strict=True
    )
    none = Entries(NO_INTEGERS, NO_INDICES, NO_INDICES)
    ranks = Ranks(n_rows, np.concatenate(layouts), n_levels, False, NO_INDICES, none, none)
    return RankedTable(ranks, [feature for block in keys for feature in block], list(values))


def _pack_keys(keys: np.ndarray, layout: np.ndarray) -> list[np.ndarray]:
    """Each feature's keys in the narrowest type. Notes their addresses in the layout."""
    top, n_rows = keys.max(axis=1), keys.shape[1]
    widths = layout[:, KEY_BYTES] = np.where(top < 1 << 8, 1, np.where(top < 1 << 16, 2, 4))
    sizes = widths * n_rows + 15 & -4  # aligned, with spare bytes
    starts, store = np.cumsum(sizes) - sizes, np.empty(sizes.sum(), np.uint8)
    layout[:, KEYS] = store.ctypes.data + starts
    kinds = {1: np.uint8, 2: np.uint16, 4: np.int32}
    packed = []
    for feature, width, start in zip(keys, widths.tolist(), starts.tolist(), strict=True):
        packed.append(np.ndarray(n_rows, kinds[width], store, start))
        packed[-1][:] = feature
    return packed


def _rank_sparse(table: Table, max_bins: int | None, repeats: np.ndarray | None) -> RankedTable:
    stored, width = table.values, table.n_features
    # Rank all values together, and then the pairs (feature, rank), with a zero for each feature.
    (overall,), distinct, (gap,) = rank_block(np.append(stored.data, np.zeros(width))[None])
    feature = np.append(stored.indices, np.arange(width))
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
    by_row = sparse.csr_array((keys[:-width], stored.indices, stored.indptr), stored.shape)
    entries = [
        Entries(part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data)
        for part in (by_row, by_row.tocsc())
    ]
    layout, n_levels = values.layout(), table.schema.n_levels
    ranks = Ranks(table.n_rows, layout, n_levels, True, keys[-width:], *entries)
    return RankedTable(ranks, [], [values])


def _exact_values(values: np.ndarray, sizes: np.ndarray) -> _Values:
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    narrowest = singles if (singles == values).all() else values
    return _Values(narrowest, narrowest, sizes)


def _first_slots(sizes: np.ndarray) -> np.ndarray:
    """Where each feature starts in an array with one slot per key, the gap's included."""
    return np.cumsum(sizes + 1) - (sizes + 1)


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
