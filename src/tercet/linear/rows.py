"""The training rows as a solver sees them: centred and scaled, with a constant as last feature.

This is only a change of variables, which the penalty follows, so the optimum stays the user's. It
lets float32 serve for columns of any offset and scale. Everything that leaves this class is a sum
over the rows of all workers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.reduce import Reduce, summed
from tercet.data.table import NO_FLOATS, Table
from tercet.linear.dense_pass import squared_lengths
from tercet.linear.packing import TILE, Source, new_buffer, pack, whole_tiles
from tercet.linear.sparse_pass import sparse_squared_lengths
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_ranges

CELLS_PER_CHUNK = 1 << 17


@dataclass(eq=False)
class Rows:
    table: Table  # the design matrix
    weights: np.ndarray | None  # of mean 1
    centre: np.ndarray  # feature j is seen as (x - centre[j]) * factor[j]
    factor: np.ndarray  # its last entry is the constant
    mean: np.ndarray  # of each scaled feature; the mean square is 1, or 0 for an unused feature
    n_total: int  # rows on all workers
    n_stored: int  # stored cells on all workers
    reduce: Reduce = None
    n_jobs: int | None = None
    dtype: Any = np.float64
    streamed_passes: int = 0  # so many passes pack as they go, before a packed copy is kept
    known_lengths: np.ndarray | None = field(default=None, init=False)

    @property
    def width(self) -> int:
        return len(self.factor)

    @cached_property
    def in_float64(self) -> Rows:
        return self if self.dtype == np.float64 else replace(self, dtype=np.float64)

    def pass_cost(self, n_outputs: int) -> float:
        """Rough nanoseconds on one core. Costs steer choices, and never depend on a clock."""
        if self.table.is_sparse:
            per_cell = 1 + 0.5 * n_outputs
        else:
            per_cell = (0.03 + 0.01 * n_outputs) * np.dtype(self.dtype).itemsize
        return self.n_stored * per_cell + self.n_total * (2 + 1.5 * n_outputs)

    def subset(self, chosen: np.ndarray) -> Rows:
        """These rows only, weighted to stand for all."""
        n_total = int(summed(len(chosen), self.reduce)[0])
        weights = np.ones(len(chosen)) if self.weights is None else self.weights[chosen]
        return replace(
            self,
            table=self.table.take(chosen),
            weights=weights * (self.n_total / n_total),
            n_total=n_total,
            n_stored=self.n_stored * n_total // self.n_total,
            streamed_passes=0,
        )

    def share(self) -> None:
        """Readies the rows for several fits at once."""
        self.streamed_passes = 0
        if not self.table.is_sparse:
            _ = self.tiles

    def unscaled(self, theta: np.ndarray) -> np.ndarray:
        """The coefficients that give the same scores on the design matrix, intercepts last."""
        coef = theta * self.factor[:, None]
        coef[-1] -= self.centre @ coef[:-1]
        return coef

    def scaled(self, coef: np.ndarray) -> np.ndarray:
        """The inverse of `unscaled`."""
        theta = coef.copy()
        theta[-1] += self.centre @ coef[:-1]
        return theta / np.where(self.factor > 0, self.factor, np.inf)[:, None]

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """This worker's rows times one column of scaled coefficients."""
        if self.table.is_sparse:
            coef = self.unscaled(theta)[:, 0]
            return self.table.values @ coef[:-1] + coef[-1]
        return (theta[:, 0] @ self.tiles).ravel()[: self.table.n_rows]

    def source(
        self,
        chosen: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        targets: np.ndarray | None = None,
    ) -> Source:
        """All rows or the chosen ones, for packing."""
        cells, view = self.table.cells, self.table.rows
        if chosen is not None:
            cells = replace(
                cells, n_rows=len(chosen), rows=chosen if view is None else view[chosen]
            )
        weights = NO_FLOATS if weights is None else weights
        last = NO_FLOATS if targets is None else targets
        return Source(cells, self.centre, self.factor, weights, last, targets is not None)

    @cached_property
    def tiles(self) -> np.ndarray:
        source, n_rows = self.source(), self.table.n_rows
        tiles = aligned_zeros((whole_tiles(n_rows) // TILE, self.width, TILE), self.dtype)
        parallel_ranges(
            lambda start, stop: pack(source, start, stop, new_buffer(), tiles[start // TILE :]),
            n_rows,
            whole_tiles(2 * CELLS_PER_CHUNK // self.width + 1),
            self.n_jobs,
        )
        return tiles

    @property
    def lengths(self) -> np.ndarray:
        """Roughly each row's squared length, which says how much a Hessian needs the row."""
        if self.known_lengths is None:
            lengths, factor = np.empty(whole_tiles(self.table.n_rows)), self.factor[:-1]
            if self.table.is_sparse:
                uncentred = factor / np.hypot(1, self.centre * factor)
                sparse_squared_lengths(self.table.cells, uncentred, lengths)
            else:
                squared_lengths(self.tiles, lengths)
            self.known_lengths = lengths  # only now, since other threads may be asking too
        return self.known_lengths

    def sum_over_runs(
        self, function: Callable[[int, int], np.ndarray], count: int, step: int
    ) -> np.ndarray:
        """The sum over all workers of function(start, stop), for runs of at most `step` rows."""

        def add_up(first: int, last: int) -> np.ndarray:
            total = function(first, min(first + step, last))
            for start in range(first + step, last, step):
                total += function(start, min(start + step, last))
            return total

        n_tasks = 2 * max(1, min(count // step, 2**23 // self.width**2, 32) // 2)
        share = max(whole_tiles(-(-count // n_tasks)), step // 4)
        total, *others = parallel_ranges(add_up, count, share, self.n_jobs)
        for part in others:
            total += part
        return summed(total, self.reduce) if self.reduce else total

    def sum_over_chunks(
        self,
        function: Callable[[np.ndarray, slice], np.ndarray],
        source: Source | None = None,
        dtype: Any = np.float64,
    ) -> np.ndarray:
        """The sum of function(chunk, where), where a chunk is an array of features by rows."""
        source = source or self.source()
        height = self.width + source.has_targets

        def on_chunk(start: int, stop: int) -> np.ndarray:
            chunk = np.empty((1, height, whole_tiles(stop - start)), dtype)
            pack(source, start, stop, new_buffer(), chunk)
            return function(chunk[0, :, : stop - start], slice(start, stop))

        # A wide chunk's products are dear to write down, so each should cover many rows.
        step = whole_tiles(max(CELLS_PER_CHUNK // self.width, 512, min(self.width, 2048)))
        return self.sum_over_runs(on_chunk, source.cells.n_rows, step)
