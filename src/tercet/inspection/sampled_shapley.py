"""Shapley values of any function, from its answers on hybrids of a row and background rows.

A walk starts at a background row and takes over the row's columns one by one, in a random order.
Each column is credited with the change that it makes, so every walk adds up. Walks come in pairs
of opposite orders, which makes interactions of two columns exact. Where it costs little more,
every coalition is tried instead.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import beta

from tercet.data.table import Table
from tercet.ensemble.members import Rows
from tercet.inspection.made_rows import MadeRows
from tercet.inspection.rows import dense_features
from tercet.runtime.random import scramble
from tercet.runtime.threads import check_cancelled, parallel_map

HYBRIDS_PER_ROW, LEAST_PAIRS = 1024, 8  # by default
CELLS_PER_CALL, HYBRIDS_PER_CALL = 1 << 21, 1 << 12


def usual_pairs(n_columns: int) -> int:
    return max(LEAST_PAIRS, HYBRIDS_PER_ROW // (2 * n_columns))


class SampledShapley:
    """Explains `function`, which gives rows by outputs. Every row takes the same walks."""

    def __init__(
        self,
        function: Callable[[Rows], np.ndarray],
        background: Rows,
        n_permutations: int | None,
        seed: int,
    ) -> None:
        n_columns, count = background.schema.n_columns, background.n_rows
        pairs = usual_pairs(n_columns) if n_permutations is None else -(-n_permutations // 2)
        self._n_pairs = -(-pairs // count) * count  # the same number from each background row
        self.columns, self._seed = np.arange(n_columns), seed
        self.is_exact = count * 2 ** min(n_columns, 62) <= 4 * self._n_pairs * n_columns
        self._function, self._background = function, background
        self._starts = function(background)
        self._filled = _filled_features(background)

    def __call__(self, rows: Rows, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        ends = self._function(rows)
        out = np.zeros((rows.n_rows, len(self.columns), ends.shape[1]))
        explain = self._by_coalitions if self.is_exact else self._by_walks

        def explain_row(index: int) -> None:
            hybrids = _Hybrids(self._function, rows, index, self._background, self._filled)
            out[index, hybrids.columns] = explain(hybrids, ends[index])

        parallel_map(explain_row, range(rows.n_rows), n_jobs)
        return out, self._starts.mean(axis=0)

    def _by_walks(self, hybrids: _Hybrids, end: np.ndarray) -> np.ndarray:
        # Keys that depend on the column alone, so that leaving out others changes no order.
        counters = np.arange(self._n_pairs)[:, None] * len(self.columns) + hybrids.columns
        forward = np.argsort(scramble(counters + self._seed), axis=1)
        orders = np.vstack([forward, forward[:, ::-1]])
        ranks, origin = np.argsort(orders, axis=1), np.arange(len(orders)) % len(self._starts)
        walk, step = np.nonzero(hybrids.differs[origin[:, None], orders])
        is_first, is_last = np.diff(walk, prepend=-1) > 0, np.diff(walk, append=len(orders)) > 0
        inner_walk, inner_step = walk[~is_last], step[~is_last, None]
        after = np.tile(end, (len(walk), 1))
        after[~is_last] = hybrids.answers(
            origin[inner_walk], lambda part: ranks[inner_walk[part]] <= inner_step[part], len(end)
        )
        before = np.where(is_first[:, None], self._starts[origin[walk]], np.roll(after, 1, axis=0))
        sums = np.zeros((len(hybrids.columns), len(end)))
        np.add.at(sums, orders[walk, step], after - before)
        return sums / len(orders)

    def _by_coalitions(self, hybrids: _Hybrids, end: np.ndarray) -> np.ndarray:
        count, n_starts = len(hybrids.columns), len(self._starts)
        members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
        coalition, origin = np.divmod(np.arange(n_starts, (2**count - 1) * n_starts), n_starts)
        inner = hybrids.answers(origin, lambda part: members[coalition[part]], len(end))
        worth = np.empty((2**count, len(end)))
        worth[0], worth[-1] = self._starts.mean(axis=0), end
        worth[1:-1] = inner.reshape(-1, n_starts, len(end)).mean(axis=1)
        values = np.zeros((count, len(end)))
        for player in range(count):
            without = np.flatnonzero(~members[:, player])
            size = members[without].sum(axis=1, keepdims=True)
            gains = worth[without + (1 << player)] - worth[without]
            values[player] = (beta(size + 1, count - size) * gains).sum(axis=0)
        return values


def _filled_features(table: Table) -> np.ndarray:
    """Those that are not 0 in every row."""
    if table.is_sparse:
        return np.unique(table.values.indices)
    return np.flatnonzero(table.matrix().any(axis=0))


class _Hybrids:
    """Mixtures of one row with the background. Of a sparse row, only `columns` can differ."""

    def __init__(
        self,
        function: Callable[[Rows], np.ndarray],
        rows: Rows,
        index: int,
        background: Table,
        filled: np.ndarray,
    ) -> None:
        self._function, self._rows, row = function, rows, rows.take(np.array([index]))
        self._features = (
            np.union1d(filled, row.values.indices) if rows.is_sparse else np.arange(rows.n_features)
        )
        self.columns, firsts, self._owner = np.unique(
            rows.schema.column_of_feature[self._features], return_index=True, return_inverse=True
        )
        self._own = dense_features(row, self._features)
        self._others = dense_features(background, self._features)
        same = (self._own == self._others) | (np.isnan(self._own) & np.isnan(self._others))
        self.differs = np.logical_or.reduceat(~same, firsts, axis=1)  # background rows by columns

    def answers(
        self, origin: np.ndarray, taken: Callable[[slice], np.ndarray], n_outputs: int
    ) -> np.ndarray:
        """For the background rows `origin`, with the row's own values in the `taken` columns."""
        out = np.empty((len(origin), n_outputs))
        step = min(HYBRIDS_PER_CALL, 1 + CELLS_PER_CALL // (1 + len(self._features)))
        for start in range(0, len(origin), step):
            check_cancelled()
            part = slice(start, start + step)
            cells = self._others[origin[part]]
            np.copyto(cells, self._own, where=taken(part).take(self._owner, axis=1))
            out[part] = self._function(MadeRows(self._table(cells), self._rows.source))
        return out

    def _table(self, cells: np.ndarray) -> Table:
        if not self._rows.is_sparse:
            return Table(self._rows.schema, cells)
        narrow = sparse.csr_array(cells)
        entries = narrow.data, self._features[narrow.indices].astype(np.int32), narrow.indptr
        return Table(
            self._rows.schema, sparse.csr_array(entries, (len(cells), self._rows.n_features))
        )
