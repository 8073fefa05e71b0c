"""Exact Shapley values of a linear score: a column's own part of it, less that part's mean."""

import numpy as np
from scipy import sparse

from tercet.data.design import Design
from tercet.data.table import Table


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
        self.width = len(self.columns) if design.is_wide else len(coef)  # of a row's scratch
        self._shape = len(self.columns), coef.shape[1]
        # One product then gives each column's part of each score.
        places = design.column_of_output[:, None] * coef.shape[1] + np.arange(coef.shape[1])
        starts = np.arange(len(coef) + 1) * coef.shape[1]
        shape = len(coef), len(self.columns) * coef.shape[1]
        self._spread = sparse.csr_array((coef.ravel(), places.ravel(), starts), shape)
        self._coef, self._mean, self._mean_parts = coef, mean, mean @ self._spread

    def __call__(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        matrix = self._design.transform(table, n_jobs)
        if sparse.issparse(matrix):
            values = (matrix @ self._spread).toarray() - self._mean_parts
        elif len(self._coef) == len(self.columns):
            values = (matrix - self._mean)[:, :, None] * self._coef
        else:
            values = (matrix - self._mean) @ self._spread
        return values.reshape(-1, *self._shape), self._mean_parts.reshape(self._shape).sum(axis=0)
