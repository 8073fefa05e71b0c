"""Exact Shapley values of a linear score: a column's own part of it, less that part's mean."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.design import Design
from tercet.data.table import Table
from tercet.runtime.threads import parallel_ranges

CELLS_PER_TASK = 1 << 17


def typical_outputs(design: Design) -> np.ndarray:
    """The design's row for training means, an equal mix of each category's levels, and no gap."""
    if design.is_plain:
        return design.fill
    n_levels, centre, scale = design.schema.n_levels, design.centre, design.scale
    means = (design.fill - (0 if centre is None else centre)) / (1 if scale is None else scale)
    per_feature = np.where(n_levels, 1 / n_levels.clip(1), means)
    return np.append(np.repeat(per_feature, n_levels.clip(1)), np.zeros(len(design.flagged)))


def _lies_by_column(table: Table) -> bool:
    values = table.values
    return isinstance(values, list) or (not table.is_sparse and np.isfortran(values))


class LinearShapley:
    """Explains the design matrix times `coef`, a matrix. Only `columns` get a share."""

    def __init__(self, design: Design, coef: np.ndarray, background: Table | None) -> None:
        if background is None:
            mean = typical_outputs(design)
        else:
            sums = (block.sum(axis=0, dtype=np.float64) for block in design.blocks(background, 1))
            mean = sum(sums, np.zeros(design.n_outputs)) / background.n_rows
        self.columns = np.arange(design.schema.n_columns)
        self._design, self._coef, self._mean = design, coef, mean

    @cached_property
    def _spread(self) -> Any:
        """A product with it gives each column's part of each score."""
        (n_outputs, width), columns = self._coef.shape, self._design.column_of_output
        places = columns[:, None] * width + np.arange(width)
        starts = np.arange(n_outputs + 1) * width
        shape = n_outputs, len(self.columns) * width
        return sparse.csr_array((self._coef.ravel(), places.ravel(), starts), shape)

    def __call__(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        base = self._mean.dot(self._coef)
        if self._design.is_plain and table.is_complete and _lies_by_column(table):
            return self._by_column(table, n_jobs), base
        out, done = np.empty((table.n_rows, len(self.columns), self._coef.shape[1])), 0
        for block in self._design.blocks(table, n_jobs):
            self._fill_block(block, out[done : done + block.shape[0]], n_jobs)
            done += block.shape[0]
        return out, base

    def _by_column(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """In a frame's own memory order, which saves turning it round."""
        out = np.empty((*self._coef.shape, table.n_rows))

        def fill(start: int, stop: int) -> None:
            for column in range(start, stop):
                out[column] = table.feature(column)
            out[start:stop] -= self._mean[start:stop, None, None]
            out[start:stop] *= self._coef[start:stop, :, None]

        parallel_ranges(fill, len(out), 1 + CELLS_PER_TASK // out[0].size, n_jobs)
        return out.transpose(2, 0, 1)

    def _fill_block(self, block: Any, out: np.ndarray, n_jobs: int | None) -> None:
        def fill(start: int, stop: int) -> None:
            self._fill(block if stop - start == len(out) else block[start:stop], out[start:stop])

        cells_per_row = max(out[0].size, block.size // len(out))
        parallel_ranges(fill, len(out), 1 + CELLS_PER_TASK // cells_per_row, n_jobs)

    def _fill(self, matrix: Any, out: np.ndarray) -> None:
        is_dense = isinstance(matrix, np.ndarray)
        if len(self._coef) == len(self.columns):  # each column is one output of the design
            dense = matrix if is_dense else matrix.toarray()
            np.subtract(dense[..., None], self._mean[:, None], out)
            out *= self._coef
        elif is_dense:
            out[:] = ((matrix - self._mean) @ self._spread).reshape(out.shape)
        else:
            parts = (matrix @ self._spread).toarray()
            np.subtract(parts, self._mean @ self._spread, out.reshape(parts.shape))
