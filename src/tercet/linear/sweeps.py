"""Evaluating one loss on all the rows, again and again, in tasks that no thread count changes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.linear.dense_pass import DenseScratch, dense_pass, dense_scratch, squared_lengths
from tercet.linear.losses import Loss
from tercet.linear.packing import TILE, new_buffer, pack, whole_tiles
from tercet.linear.rows import Rows
from tercet.linear.sparse_pass import SparseScratch, sparse_pass, sparse_scratch
from tercet.linear.sparse_rows import SPARE
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_map

# Adds the pass over rows `start` to `stop` to `sums`: (start, stop, scratch, sums).
Pass = Callable[[int, int, Any, np.ndarray], None]

TASK_COST = 160_000  # nanoseconds
STREAMED_BYTES = 1 << 20


def _new_scratch(rows: Rows, n_outputs: int) -> DenseScratch | SparseScratch:
    if rows.table.is_sparse:
        return sparse_scratch(n_outputs)
    return dense_scratch(rows.width, n_outputs, rows.dtype)


class Sweeper:
    def __init__(self, rows: Rows, n_outputs: int) -> None:
        self.rows = rows
        n_rows, size = rows.table.n_rows, rows.width * n_outputs
        cost = rows.pass_cost(n_outputs) * n_rows / rows.n_total
        # The square root balances many threads against each task's own copy of the gradient.
        n_tasks = 2 ** int(math.log2(max(1, 2 * cost / (TASK_COST + 10 * size))) / 2 + 0.5)
        step = whole_tiles(max(1, -(-n_rows // n_tasks)))
        starts = range(0, max(1, n_rows), step)
        self._sums = np.empty((len(starts), size + SPARE))
        self._tasks = [
            (start, min(start + step, n_rows), _new_scratch(rows, n_outputs), self._sums[index])
            for index, start in enumerate(starts)
        ]

    def __call__(self, loss: Loss, theta: np.ndarray) -> tuple[float, np.ndarray, float]:
        """The summed loss, its gradient, and the summed curvature."""
        rows = self.rows
        run = self._sparse(loss, theta) if rows.table.is_sparse else self._dense(loss, theta)
        self._sums.fill(0)
        if len(self._tasks) == 1:
            run(*self._tasks[0])
        else:
            parallel_map(lambda task: run(*task), self._tasks, rows.n_jobs)
        sums = np.add.reduce(self._sums)
        if rows.reduce:
            rows.reduce(sums)
        gradient = sums[:-SPARE].reshape(theta.shape)
        if rows.table.is_sparse:
            gradient[:-1] -= rows.centre[:, None] * gradient[-1]
            gradient *= rows.factor[:, None]
        return sums.item(-2), gradient, sums.item(-1)

    def _sparse(self, loss: Loss, theta: np.ndarray) -> Pass:
        coef, cells = np.zeros(theta.size + SPARE), self.rows.table.cells
        coef[:-SPARE] = self.rows.unscaled(theta).ravel()
        return lambda start, stop, *buffers: sparse_pass(loss, cells, start, stop, coef, *buffers)

    def _dense(self, loss: Loss, theta: np.ndarray) -> Pass:
        coef = np.array(theta, self.rows.dtype, order="C")
        if self.rows.streamed_passes:
            return self._streamed(loss, coef)
        tiles = self.rows.tiles
        return lambda start, stop, *buffers: dense_pass(
            loss, tiles[start // TILE : -(-stop // TILE)], start, coef, *buffers
        )

    def _streamed(self, loss: Loss, coef: np.ndarray) -> Pass:
        """Packs a few rows at a time. The first such pass also measures the rows' lengths."""
        rows, source = self.rows, self.rows.source()
        rows.streamed_passes -= 1
        measures = rows.known_lengths is None
        if measures:
            rows.known_lengths = np.empty(whole_tiles(rows.table.n_rows))
        step = whole_tiles(STREAMED_BYTES // (rows.width * coef.itemsize) + 1)

        def run(first: int, last: int, scratch: DenseScratch, sums: np.ndarray) -> None:
            room, buffer = aligned_zeros((step // TILE, rows.width, TILE), rows.dtype), new_buffer()
            for start in range(first, last, step):
                stop = min(start + step, last)
                tiles = room[: whole_tiles(stop - start) // TILE]
                pack(source, start, stop, buffer, tiles)
                if measures:
                    squared_lengths(tiles, rows.lengths[start:])
                dense_pass(loss, tiles, start, coef, scratch, sums)

        return run
