"""Exact Shapley values of a linear score: a column's own part of it, less that part's mean."""

from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.design import Design
from tercet.data.table import Table
from tercet.runtime.threads import parallel_ranges

CELLS_PER_TASK = 1 << 17


def typical_outputs(design: Design) -> np.ndarray:
    """The design's row for training means, an equal mix of each category's levels, and no gap."""
    n_levels, centre, scale = design.schema.n_levels, design.centre, design.scale
    means = (design.fill - (0 if centre is None else centre)) / (1 if scale is None else scale)
    per_feature = np.where(n_levels, 1 / n_levels.clip(1), means)
    return np.append(np.repeat(per_feature, n_levels.clip(1)), np.zeros(len(design.flagged)))


class LinearShapley:
    """Explains the design matrix times `coef`, a matrix. Only `columns` get a share."""

    def __init__(self, design: Design, coef: np.ndarray, background: Table | None) -> None:
        if background is None:
            mean = typical_outputs(design)
        else:
            sums = [block.sum(axis=0, dtype=np.float64) for block in design.blocks(background, 1)]
            mean = np.sum(sums, axis=0) / background.n_rows
        self.columns, self._design = np.arange(design.schema.n_columns), design
        self._shape = len(self.columns), coef.shape[1]
        # One product then gives each column's part of each score.
        places = design.column_of_output[:, None] * coef.shape[1] + np.arange(coef.shape[1])
        starts = np.arange(len(coef) + 1) * coef.shape[1]
        shape = len(coef), len(self.columns) * coef.shape[1]
        self._spread = sparse.csr_array((coef.ravel(), places.ravel(), starts), shape)
        self._cells_per_row = max(shape[1], 0 if design.is_wide else len(coef))
        self._coef, self._mean = coef, mean
        self._mean_parts = (mean @ self._spread).reshape(self._shape)

    def __call__(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        out = np.empty((table.n_rows, *self._shape))

        def fill(start: int, stop: int) -> None:
            self._fill(self._design.transform(_run_of(table, start, stop), 1), out[start:stop])

        parallel_ranges(fill, table.n_rows, 1 + CELLS_PER_TASK // self._cells_per_row, n_jobs)
        return out, self._mean_parts.sum(axis=0)

    def _fill(self, matrix: Any, out: np.ndarray) -> None:
        if sparse.issparse(matrix):
            np.subtract((matrix @ self._spread).toarray().reshape(out.shape), self._mean_parts, out)
        elif len(self._coef) == len(self.columns):
            np.subtract(matrix[:, :, None], self._mean[:, None], out)
            out *= self._coef
        else:
            out[:] = ((matrix - self._mean) @ self._spread).reshape(out.shape)


def _run_of(table: Table, start: int, stop: int) -> Table:
    """Consecutive rows, of an array without a copy."""
    if table.rows is None and isinstance(table.values, np.ndarray):
        return Table(table.schema, table.values[start:stop])
    return Table.take(table, np.arange(start, stop))
