"""Choosing the bins of each of a table's features."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.data.byte_codes import MAX_EDGES, Coder, make_coder
from tercet.data.cells import Cells, read_feature
from tercet.data.edges import NO_WEIGHTS, Columns, find_edges
from tercet.data.table import Table
from tercet.runtime.compiler import kernel
from tercet.runtime.threads import parallel_ranges

SAMPLE_ROWS = 200_000
MAX_LEVELS = MAX_EDGES + 1
CELLS_PER_TASK = 1 << 16
# In a wide, sparse table, bins follow the entries, or histograms would outgrow the data.
WIDE, ENTRIES_PER_BIN, FEWEST_BINS = 1000, 32, 8
MANY_FEATURES = 32
LONG_COLUMN = 2000
HALFWAY = np.array([0.5])


@dataclass(frozen=True, eq=False)
class Bins:
    """Per feature. A category with more than `MAX_LEVELS` levels has only the bin for gaps."""

    rules: list[np.ndarray]  # edges, or each level's bin
    default: np.ndarray  # the commonest bin
    density: np.ndarray  # the share of rows outside it

    @cached_property
    def is_category(self) -> np.ndarray:
        return self.coder.n_edges < 0

    @cached_property
    def n_bins(self) -> np.ndarray:
        """The bin for gaps included."""
        counts = self.coder.n_edges + 2
        for feature in self.is_category.nonzero()[0]:
            counts[feature] = int(self.rules[feature].max()) + 1
        return counts

    @cached_property
    def coder(self) -> Coder:
        return make_coder(range(len(self.rules)), self.rules)


@kernel
def _count_ones(cells: Cells, first: int, last: int, values: np.ndarray, ones: np.ndarray) -> None:
    """For each of these features, its ones; or -1 as soon as a value is neither 0 nor 1."""
    for start in range(0, cells.n_rows, len(values)):
        count = min(len(values), cells.n_rows - start)
        for feature in range(first, last):
            if ones[feature] >= 0:
                read_feature(cells, feature, start, count, values)
                n_zeros = n_ones = 0
                for i in range(count):
                    n_zeros, n_ones = n_zeros + (values[i] == 0), n_ones + (values[i] == 1)
                ones[feature] = ones[feature] + n_ones if n_zeros + n_ones == count else -1


def _dense_columns(
    table: Table, features: np.ndarray, weights: np.ndarray | None, total: float, max_bins: int
) -> Columns:
    values, count = np.array([table.feature(j) for j in features.tolist()]), len(features)
    if weights is None:
        values.sort()
        weights = NO_WEIGHTS
    else:
        order = values.argsort()
        values, weights = np.take_along_axis(values, order, 1), weights[order].ravel()
    flat, starts = values.astype(np.float64, copy=False).ravel(), np.arange(count + 1)
    limits = np.full(count, max_bins)
    return Columns(flat, weights, starts * table.n_rows, np.zeros(count), limits, total)


def _sparse_columns(
    table: Table, features: np.ndarray, weights: np.ndarray | None, total: float, max_bins: int
) -> Columns:
    """The features must be consecutive. Each gets one more entry, which stands for its zeros."""
    bounds = table.csc.indptr[features[0] : features[-1] + 2].astype(np.int64)
    entries, places, counts = slice(*bounds[[0, -1]]), bounds - bounds[0], np.diff(bounds)
    zero = np.where(counts < table.n_rows, 0, np.nan)
    values = np.insert(table.csc.data[entries], places[:-1], zero)
    starts, stored = places + np.arange(len(places)), counts + 1.0
    if weights is not None:
        weights = np.insert(weights[table.csc.indices[entries]], places[:-1], 1)
        stored = np.add.reduceat(weights, starts[:-1])
    for start, stop in itertools.pairwise(starts.tolist()):
        if weights is not None:
            weights[start:stop] = weights[start:stop][values[start:stop].argsort()]
        values[start:stop].sort()
    limits = np.full(len(counts), max_bins)
    if table.n_features > WIDE:
        limits = np.minimum(limits, np.maximum(FEWEST_BINS, counts // ENTRIES_PER_BIN))
    zeros = np.where(counts < table.n_rows, total - stored, 0)
    return Columns(values, NO_WEIGHTS if weights is None else weights, starts, zeros, limits, total)


def _level_bins(
    table: Table, feature: int, weights: np.ndarray | None
) -> tuple[np.ndarray, int, float]:
    n_levels = table.schema.n_levels[feature]
    if n_levels > MAX_LEVELS:
        return np.zeros(n_levels, np.uint8), 0, 0.0
    totals = np.bincount(np.nan_to_num(table.feature(feature) + 1).astype(np.intp), weights)
    rule = np.arange(1, n_levels + 1).astype(np.uint8)
    return rule, int(totals.argmax()), 1 - totals.max() / totals.sum()


def _indicator_shares(table: Table, n_jobs: int | None) -> np.ndarray:
    """Per feature: the share of ones if it holds only 0 and 1, and else less than 0."""
    ones = np.where(table.schema.n_levels > 0, -1, 0)
    parallel_ranges(
        lambda first, last: _count_ones(table.cells, first, last, np.empty(256), ones),
        table.n_features,
        MANY_FEATURES,
        n_jobs,
    )
    return ones / table.n_rows


def sample_rows(n_rows: int) -> np.ndarray:
    """The rows that bins are learned from, ascending."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    # One row from each stretch: a fixed stride could fall in step with the data.
    bounds = np.arange(SAMPLE_ROWS + 1) * n_rows // SAMPLE_ROWS
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def learn_bins(
    table: Table, repeats: np.ndarray | None, max_bins: int, n_jobs: int | None = None
) -> Bins:
    """Bins from at most `SAMPLE_ROWS` rows of a dense table, or from all of a sparse one."""
    if table.n_rows > SAMPLE_ROWS and not table.is_sparse:
        rows = sample_rows(table.n_rows)
        table, repeats = table.take(rows), None if repeats is None else repeats[rows]
    total, width = float(table.n_rows if repeats is None else repeats.sum()), table.n_features
    rules, default, density = [HALFWAY] * width, np.zeros(width, np.int64), np.zeros(width)
    to_sort = table.schema.n_levels == 0
    for feature in (~to_sort).nonzero()[0].tolist():
        rules[feature], default[feature], density[feature] = _level_bins(table, feature, repeats)
    if width > MANY_FEATURES and not table.is_sparse:  # indicators come by the hundred
        shares = _indicator_shares(table, n_jobs)
        found = (shares > 0) & (shares < 1)
        default[found], to_sort[found] = 1 + (shares[found] > 0.5), False
        density[found] = np.minimum(shares, 1 - shares)[found]
    ordered, gather = to_sort.nonzero()[0], _sparse_columns if table.is_sparse else _dense_columns

    def cut(first: int, last: int) -> None:
        features = ordered[first:last]
        columns = gather(table, features, repeats, total, max_bins)
        edges, default[features], density[features] = find_edges(columns)
        for feature, rule in zip(features.tolist(), edges, strict=True):
            rules[feature] = rule

    if len(ordered):
        length = table.csc.nnz // width + 1 if table.is_sparse else table.n_rows
        # Short sparse columns are sorted one by one, and threads would only pass the GIL about.
        threads = 1 if table.is_sparse and length < LONG_COLUMN else n_jobs
        parallel_ranges(cut, len(ordered), max(1, CELLS_PER_TASK // length), threads)
    return Bins(rules, default, density)
