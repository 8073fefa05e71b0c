"""Choosing each feature's bins: one per distinct value where they fit, else by equal weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.data.byte_codes import MAX_EDGES, Coder, make_coder
from tercet.data.cells import Cells, read_feature
from tercet.data.table import Table
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.threads import parallel_ranges

SAMPLE_ROWS = 200_000
MAX_LEVELS = MAX_EDGES + 1
CELLS_PER_TASK = 1 << 15
# In a wide, sparse table, bins follow the entries, or histograms would outgrow the data.
WIDE, ENTRIES_PER_BIN, FEWEST_BINS = 1000, 32, 8
MANY_FEATURES = 32
RUN = 16  # equal values to skip at a time
NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Bins:
    """Per feature. A category with more than `MAX_LEVELS` levels has only the bin for gaps."""

    rules: list[np.ndarray]  # edges, or each level's bin
    default: np.ndarray  # the commonest bin
    density: np.ndarray  # the share of rows outside it

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([rule.dtype == np.uint8 for rule in self.rules])

    @cached_property
    def n_bins(self) -> np.ndarray:
        """The bin for gaps included."""
        return np.array(
            [int(r.max()) + 1 if r.dtype == np.uint8 else len(r) + 2 for r in self.rules]
        )

    @cached_property
    def coder(self) -> Coder:
        return make_coder(range(len(self.rules)), self.rules)


@helper
def _tally(values: np.ndarray, weights: np.ndarray, zeros: float, totals: np.ndarray) -> int:
    """Moves the distinct values to the front, with their weights in `totals`. Returns how many.

    `zeros` is more weight for the value 0, which must then be among the values.
    """
    count, end, previous, opened, total = 0, 0, np.nan, 0.0, 0.0
    while end < len(values) and values[end] == values[end]:
        value = values[end]
        is_new = value != previous
        count, opened, previous = count + is_new, simd.select(is_new, total, opened), value
        if len(weights):
            end, total = end + 1, total + weights[end]
        else:
            end += 1
            while end + RUN <= len(values) and values[end + RUN - 1] == value:
                end += RUN
            total = float(end)
        values[count - 1], totals[count - 1] = value, total - opened + zeros * (value == 0)
    return count


@kernel
def _find_edges(
    values: np.ndarray, weights: np.ndarray, zeros: float, max_bins: int, totals: np.ndarray
) -> int:
    """Overwrites sorted values with the edges, and `totals` with each bin's weight."""
    count = _tally(values, weights, zeros, totals)
    # A value that outweighs a bin counts as one bin, which leaves the others their resolution.
    cap, left = np.inf, 0.0
    for _ in range(6 if count > max_bins else 0):
        before, left = left, 0.0
        for i in range(count):
            left += min(totals[i], cap)
        if left == before:
            break
        cap = left / max_bins
    n_edges, filled, weight = 0, 0.0, 0.0
    for i in range(count):
        filled, weight = filled + min(totals[i], cap), weight + totals[i]
        bins_left = max_bins - n_edges
        if i + 1 == count:
            totals[n_edges] = weight
        elif bins_left > 1 and (
            count - i <= bins_left or (filled + min(totals[i + 1], cap) / 2) * bins_left >= left
        ):
            middle = values[i] / 2 + values[i + 1] / 2
            values[n_edges] = middle if values[i] <= middle < values[i + 1] else values[i]
            totals[n_edges] = weight
            n_edges, left, filled, weight = n_edges + 1, left - filled, 0.0, 0.0
    return n_edges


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


def ordered_bins(
    values: np.ndarray, weights: np.ndarray | None, max_bins: int, zeros: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The edges, and the weight in each bin but the one for gaps."""
    if weights is None:
        ordered = np.sort(values)
    else:
        order = np.argsort(values)
        ordered, weights = values[order], weights[order]
    ordered, totals = ordered.astype(np.float64, copy=False), np.empty(len(values) + 1)
    totals[0] = 0
    n_edges = _find_edges(
        ordered, NO_WEIGHTS if weights is None else weights, zeros, max_bins, totals
    )
    return ordered[:n_edges].copy(), totals[: n_edges + 1]


def _feature_bins(
    table: Table, feature: int, weights: np.ndarray | None, total: float, max_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    if table.is_sparse:
        entries = slice(*table.csc.indptr[feature : feature + 2])
        values = table.csc.data[entries]
        weights = None if weights is None else weights[table.csc.indices[entries]]
        if table.n_features > WIDE:
            max_bins = min(max_bins, max(FEWEST_BINS, len(values) // ENTRIES_PER_BIN))
        if len(values) == table.n_rows:
            return ordered_bins(values, weights, max_bins)
        zeros = total - (len(values) if weights is None else weights.sum())
        weights = None if weights is None else np.append(weights, 1.0)
        return ordered_bins(np.append(values, 0.0), weights, max_bins, zeros - 1)
    values, n_levels = table.feature(feature), table.schema.n_levels[feature]
    if n_levels == 0:
        return ordered_bins(values, weights, max_bins)
    if n_levels > MAX_LEVELS:
        return np.zeros(n_levels, np.uint8), np.zeros(1)
    totals = np.bincount(np.nan_to_num(values + 1).astype(np.intp), weights, n_levels + 1)
    return np.arange(1, n_levels + 1).astype(np.uint8), totals[1:]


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
    if table.is_sparse:
        cells_per_feature = table.csc.nnz // table.n_features
    else:
        if table.n_rows > SAMPLE_ROWS:
            rows = sample_rows(table.n_rows)
            table, repeats = table.take(rows), None if repeats is None else repeats[rows]
        cells_per_feature = table.n_rows
    total = float(table.n_rows if repeats is None else repeats.sum())

    # Indicator columns come by the hundred, and need no sorting.
    ones = np.where(table.schema.n_levels > 0, -1, 0)
    if table.n_features > MANY_FEATURES and not table.is_sparse:
        parallel_ranges(
            lambda a, b: _count_ones(table.cells, a, b, np.empty(256), ones),
            table.n_features,
            MANY_FEATURES,
            n_jobs,
        )

    def describe(feature: int) -> tuple[np.ndarray, int, float]:
        if 0 < (share := ones[feature] / table.n_rows) < 1:
            return np.array([0.5]), 1 + (share > 0.5), min(share, 1 - share)
        rule, totals = _feature_bins(table, feature, repeats, total, max_bins)
        commonest, gaps = int(totals.argmax()), total - totals.sum()
        if gaps > totals[commonest]:
            return rule, 0, 1 - gaps / total
        return rule, commonest + 1, 1 - totals[commonest] / total

    # Threads only pay where sorting, which frees the GIL, outweighs the Python around it.
    step = max(1, CELLS_PER_TASK // cells_per_feature) if cells_per_feature > 2000 else 1 << 30
    parts = parallel_ranges(
        lambda a, b: list(map(describe, range(a, b))), table.n_features, step, n_jobs
    )
    rules, default, density = zip(*(found for part in parts for found in part), strict=True)
    return Bins(list(rules), np.array(default, np.int64), np.array(density))
