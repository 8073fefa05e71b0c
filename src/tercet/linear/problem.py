"""From a dataset to a solver's rows and penalty."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.design import Design, design_from
from tercet.data.moments import Moments, feature_moments
from tercet.data.reduce import Reduce, summed
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.linear.newton import is_tall
from tercet.linear.objective import Penalty
from tercet.linear.rows import Rows

SPARSE_WIDENING = 6  # one-hot codes that widen a table this much are quicker as a sparse matrix
STREAMED_PASSES = 4  # about what a tall fit needs, after its start on a sample
FLOAT32_CELLS = 30_000  # below this, float32 saves no time worth having


@dataclass(frozen=True)
class Problem:
    design: Design
    rows: Rows
    mean_weight: float
    penalised: np.ndarray  # per feature: the penalty sees its scaled coefficient times this

    def penalty(self, strength: float, l1_ratio: float = 0.0) -> Penalty:
        """strength * ((1 - l1_ratio) * |w|^2 / 2 + l1_ratio * sum |w|), beside the summed loss."""
        strength /= self.mean_weight
        seen, unused = self.penalised[:, None], self.rows.factor[:, None] == 0
        ridge = np.minimum(strength * (1 - l1_ratio) * seen**2, 1e150) + unused
        lasso = strength * l1_ratio * seen if strength * l1_ratio else None
        return Penalty(ridge, lasso, is_none=not strength)

    @cached_property
    def matrix_as_penalised(self) -> np.ndarray:
        """Dense rows, less the constant, in the units whose coefficients the penalty sees."""
        rows, penalised = self.rows, self.penalised[:-1]
        matrix = rows.table.matrix(getattr(rows.table.values, "dtype", float)) - rows.centre
        matrix *= rows.factor[:-1] / np.where(penalised > 0, penalised, np.inf)
        return matrix


def _design_table(
    data: Dataset, reduce: Reduce, n_jobs: int | None
) -> tuple[Design, Table, Moments]:
    table = data.table
    moments = feature_moments(table, data.weights, reduce, n_jobs)
    design = design_from(table, moments, standardize=False)
    if design.is_plain:
        return design, table, moments
    as_sparse = design.n_outputs > SPARSE_WIDENING * table.n_features
    matrix = design.transform(table, n_jobs, as_sparse=as_sparse)
    table = Table(Schema(design.n_outputs), matrix)
    return design, table, feature_moments(table, data.weights, reduce, n_jobs)


def pose(
    data: Dataset,
    *,
    fit_intercept: bool,
    standardize: bool,
    intercept_penalty: float = 0.0,
    allow_float32: bool = False,
    reduce: Reduce = None,
    n_jobs: int | None = None,
) -> Problem:
    """`standardize` changes only the penalty, so coefficients are in the units of the design."""
    design, table, moments = _design_table(data, reduce, n_jobs)
    cells = len(table.values.data) if table.is_sparse else table.n_rows * table.n_features
    n_total, n_stored = map(int, summed([table.n_rows, cells], reduce).tolist())
    mean_weight = moments.total / n_total
    deviation = np.sqrt(moments.variance)
    # Centring moves weight into the intercept, so it must be free, or penalised where it then is.
    centred = fit_intercept and (standardize or not intercept_penalty)
    centre = moments.mean if centred else np.zeros(table.n_features)
    spread = deviation if centred else np.hypot(deviation, moments.mean)
    # Each has one more entry, for the constant.
    factor, penalised, mean = np.zeros((3, table.n_features + 1))
    np.divide(1, spread, out=factor[:-1], where=spread > 0)
    penalised[:-1], mean[:-1] = factor[:-1], (moments.mean - centre) * factor[:-1]
    factor[-1], penalised[-1], mean[-1] = fit_intercept, intercept_penalty, fit_intercept
    if standardize:
        is_number = design.schema.n_levels == 0
        numbers = design.first_output[:-1][is_number]
        penalised[numbers] *= np.where(deviation > 0, deviation, 1)[numbers]
    dtype: Any = np.float64
    if allow_float32 and not table.is_sparse and n_stored > FLOAT32_CELLS:
        dtype = np.float32
    weights = None if data.weights is None else data.weights / mean_weight
    if weights is None and mean_weight != 1:  # other workers' rows have weights
        weights = np.full(table.n_rows, 1 / mean_weight)
    rows = Rows(table, weights, centre, factor, mean, n_total, n_stored, reduce, n_jobs, dtype)
    if is_tall(rows, max(1, data.n_classes * (data.n_classes > 2))):
        rows.streamed_passes = STREAMED_PASSES
    return Problem(design, rows, mean_weight, penalised)
