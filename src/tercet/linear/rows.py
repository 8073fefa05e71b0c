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
from scipy import sparse

from tercet.data.quads import QUAD
from tercet.data.reduce import Reduce, summed
from tercet.data.table import Table
from tercet.linear import passes
from tercet.linear.losses import TILE, Loss
from tercet.linear.passes import GROUP, REGISTER_BYTES, Scaling, Scratch
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_map, parallel_ranges

# Costs are rough nanoseconds on one core. They steer choices, and never depend on a clock.
TASK_COST = 80_000
STREAMED_PASSES, STREAMED_BYTES = 4, 1 << 20
CELLS_PER_CHUNK = 1 << 17


def whole_tiles(count: int) -> int:
    return -(-count // TILE) * TILE


@dataclass(eq=False)
class Rows:
    table: Table  # the design matrix
    weights: np.ndarray | None  # of mean 1
    scaling: Scaling
    mean: np.ndarray  # of each scaled feature; the mean square is 1, or 0 for an unused feature
    n_total: int  # rows on all workers
    n_stored: int  # stored cells on all workers
    reduce: Reduce = None
    n_jobs: int | None = None
    dtype: Any = np.float64
    streamed_passes: int = 0  # so many passes pack as they go, before a packed copy is kept
    _lengths: np.ndarray | None = field(default=None, init=False)

    @property
    def width(self) -> int:
        return len(self.scaling.factor)

    @cached_property
    def in_float64(self) -> "Rows":
        return self if self.dtype == np.float64 else replace(self, dtype=np.float64)

    def pass_cost(self, n_outputs: int) -> float:
        if self.table.is_sparse:
            per_cell = 1 + 0.5 * n_outputs
        else:
            per_cell = (0.03 + 0.01 * n_outputs) * np.dtype(self.dtype).itemsize
        return self.n_stored * per_cell + self.n_total * (2 + 1.5 * n_outputs)

    def subset(self, chosen: np.ndarray) -> "Rows":
        """These rows only, weighted to stand for all."""
        n_total = int(summed(np.array([len(chosen)]), self.reduce)[0])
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
        coef = theta * self.scaling.factor[:, None]
        coef[-1] -= self.scaling.centre @ coef[:-1]
        return coef

    def scaled(self, coef: np.ndarray) -> np.ndarray:
        """The inverse of `unscaled`."""
        theta, factor = coef.copy(), self.scaling.factor
        theta[-1] += self.scaling.centre @ coef[:-1]
        return theta / np.where(factor > 0, factor, np.inf)[:, None]

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """This worker's rows times one column of scaled coefficients."""
        if self.table.is_sparse:
            coef = self.unscaled(theta)[:, 0]
            return self.table.values @ coef[:-1] + coef[-1]
        return (theta[:, 0] @ self.tiles).ravel()[: self.table.n_rows]

    def _pack(self, table: Table, start: int, stop: int, tiles: np.ndarray) -> None:
        passes.pack(table.cells, self.scaling, start, stop, np.zeros((QUAD, TILE)), tiles)

    @cached_property
    def tiles(self) -> np.ndarray:
        n_rows = self.table.n_rows
        tiles = aligned_zeros((whole_tiles(n_rows) // TILE, self.width, TILE), self.dtype)
        step = whole_tiles(2 * CELLS_PER_CHUNK // self.width + 1)
        parallel_ranges(
            lambda start, stop: self._pack(self.table, start, stop, tiles[start // TILE :]),
            n_rows,
            step,
            self.n_jobs,
        )
        return tiles

    @property
    def lengths(self) -> np.ndarray:
        """Roughly each row's squared length, which says how much a Hessian needs the row."""
        if self._lengths is None and self.table.is_sparse:
            matrix = self.table.values
            squares = sparse.csr_array(
                (matrix.data**2, matrix.indices, matrix.indptr), matrix.shape
            )
            uncentred = self.scaling.factor[:-1] / np.hypot(
                1, self.scaling.centre * self.scaling.factor[:-1]
            )
            self._lengths = squares @ uncentred**2 + 1
        elif self._lengths is None:
            lengths = np.empty(whole_tiles(self.table.n_rows))
            passes.squared_lengths(self.tiles, lengths)
            self._lengths = lengths
        return self._lengths

    def sum_over_chunks(
        self, function: Callable[[np.ndarray, slice], np.ndarray], chosen: np.ndarray | None = None
    ) -> np.ndarray:
        """The sum of function(chunk, where) over all rows, or over the chosen ones.

        A chunk is a float64 array, features by rows, that the function may overwrite.
        """
        table = self.table if chosen is None else self.table.take(chosen)
        step = whole_tiles(max(CELLS_PER_CHUNK // self.width, 512))

        def add_up(first: int, last: int) -> np.ndarray:
            total: Any = 0
            for start in range(first, max(last, 1), step):
                stop = min(start + step, last)
                total += function(self._chunk(table, start, stop), slice(start, stop))
            return total

        n_tasks = 2 * max(1, min(table.n_rows // (4 * step), 2**23 // self.width**2, 32) // 2)
        share = max(whole_tiles(-(-table.n_rows // n_tasks)), step // 4)
        parts = parallel_ranges(add_up, table.n_rows, share, self.n_jobs)
        return summed(np.ascontiguousarray(sum(parts[1:], parts[0])), self.reduce)

    def _chunk(self, table: Table, start: int, stop: int) -> np.ndarray:
        if table.is_sparse:
            whole = stop - start == table.n_rows
            matrix = table.values if whole else table.values[start:stop]
            table, start, stop = Table(table.schema, matrix.toarray()), 0, stop - start
        chunk = np.empty((1, self.width, whole_tiles(stop - start)))
        self._pack(table, start, stop, chunk)
        return chunk[0, :, : stop - start]


class Sweeper:
    """Evaluates one loss on the rows, again and again. Its tasks do not depend on the threads."""

    def __init__(self, rows: Rows, n_outputs: int) -> None:
        self.rows = rows
        n_rows, size = rows.table.n_rows, rows.width * n_outputs
        cost = rows.pass_cost(n_outputs) * n_rows / rows.n_total
        # The square root balances many threads against each task's own copy of the gradient.
        n_tasks = 2 ** int(np.log2(max(1, 2 * cost / (TASK_COST + 10 * size))) / 2 + 0.5)
        self.step = whole_tiles(max(1, -(-n_rows // n_tasks)))
        self.starts = range(0, n_rows, self.step)
        self.sums = np.zeros((max(1, len(self.starts)), size + GROUP))
        partial = (rows.width, n_outputs, REGISTER_BYTES // np.dtype(rows.dtype).itemsize)
        shapes = (
            (n_outputs, TILE),
            (3, TILE),
            n_outputs + GROUP if rows.table.is_sparse else partial,
        )
        self.scratch = [
            Scratch(*(aligned_zeros(shape, rows.dtype) for shape in shapes)) for _ in self.starts
        ]

    def __call__(self, loss: Loss, theta: np.ndarray) -> tuple[float, np.ndarray, float]:
        """The summed loss, its gradient, and the summed curvature."""
        rows = self.rows
        run = self._sparse(loss, theta) if rows.table.is_sparse else self._dense(loss, theta)

        def task(index: int) -> None:
            start, sums = self.starts[index], self.sums[index]
            sums[:] = 0
            sums[-2:] = run(start, min(start + self.step, rows.table.n_rows), index, sums)

        if len(self.starts) == 1:
            task(0)
        else:
            parallel_map(task, range(len(self.starts)), rows.n_jobs)
        sums = summed(self.sums.sum(axis=0), rows.reduce)
        gradient = sums[:-GROUP].reshape(theta.shape)
        if rows.table.is_sparse:
            gradient[:-1] -= rows.scaling.centre[:, None] * gradient[-1]
            gradient *= rows.scaling.factor[:, None]
        return sums[-2], gradient, sums[-1]

    def _sparse(self, loss: Loss, theta: np.ndarray) -> Callable[..., Any]:
        coef, cells = np.append(self.rows.unscaled(theta), np.zeros(GROUP)), self.rows.table.cells
        return lambda start, stop, index, sums: passes.sparse_pass(
            loss, cells, start, stop, coef, self.scratch[index], sums
        )

    def _dense(self, loss: Loss, theta: np.ndarray) -> Callable[..., Any]:
        rows, coef = self.rows, np.array(theta, self.rows.dtype, order="C")
        if rows.streamed_passes:
            return self._streamed(loss, coef)
        tiles = rows.tiles
        return lambda start, stop, index, sums: passes.dense_pass(
            loss, tiles[start // TILE : -(-stop // TILE)], start, coef, self.scratch[index], sums
        )

    def _streamed(self, loss: Loss, coef: np.ndarray) -> Callable[..., Any]:
        rows = self.rows
        rows.streamed_passes -= 1
        measures = rows._lengths is None
        if measures:
            rows._lengths = np.empty(whole_tiles(rows.table.n_rows))
        step = whole_tiles(STREAMED_BYTES // (rows.width * coef.itemsize) + 1)

        def run(first: int, last: int, index: int, sums: np.ndarray) -> np.ndarray:
            buffer = aligned_zeros((step // TILE, rows.width, TILE), rows.dtype)
            totals = np.zeros(2)
            for start in range(first, last, step):
                stop = min(start + step, last)
                tiles = buffer[: whole_tiles(stop - start) // TILE]
                rows._pack(rows.table, start, stop, tiles)
                if measures:
                    passes.squared_lengths(tiles, rows.lengths[start:])
                totals += passes.dense_pass(loss, tiles, start, coef, self.scratch[index], sums)
            return totals

        return run
