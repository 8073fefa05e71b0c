"""Ridge regression: minimise sum of weight * (y - x.w - b)^2 + alpha |w|^2."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import linalg

from tercet.core.estimator import Regressor
from tercet.core.rules import NOT_NEGATIVE
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed
from tercet.linear.cholesky import add_to_diagonal, factorise, is_collinear, solve_with
from tercet.linear.losses import SQUARED
from tercet.linear.model import NO_SOLVER, SHARED_RULES, LinearModel
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective, Penalty, loss_on
from tercet.linear.problem import pose
from tercet.linear.products import gram_matrix
from tercet.linear.rows import Rows

LARGEST_DIRECT = 4096
ITERATIVE_PASSES = 50  # what the direct solution of a sparse problem may cost
WELL_POSED = 1e-10  # the least share of a feature's variance that the others leave unexplained


def _is_direct(rows: Rows) -> bool:
    if not rows.table.is_sparse:
        return rows.width <= min(LARGEST_DIRECT, max(512, 2 * rows.n_total))
    cost = rows.width * (rows.n_total * (3 + 0.03 * rows.width) + 0.015 * rows.width**2)
    return cost < 1e7 + ITERATIVE_PASSES * rows.pass_cost(1)


def _solve_directly(rows: Rows, y: np.ndarray, penalty: Penalty) -> np.ndarray:
    sums = gram_matrix(rows, rows.source(weights=rows.weights, targets=y))
    matrix, right = sums[:-1, :-1], sums[:-1, -1:]
    add_to_diagonal(matrix, penalty.ridge[:, 0])
    factor = factorise(matrix, jitter=1e-16)
    if not is_collinear(factor, matrix, WELL_POSED):
        return solve_with(factor, right)
    # Collinear features with next to no penalty: of all the best fits, take the shortest.
    unit = 1 / np.sqrt(matrix.diagonal())[:, None]
    return unit * (linalg.pinvh(unit * matrix * unit.T, rtol=1e-14) @ (unit * right))


@dataclass(kw_only=True, eq=False, repr=False)
class Ridge(LinearModel, Regressor):
    """Least squares with an L2 penalty that spares the intercept.

    Parameters
    ----------
    alpha : float
        The penalty's strength. 0 gives ordinary least squares.
    standardize : bool
        Penalise numeric columns as if they had variance 1. `coef_` stays in their own units.
    tol, max_iter, random_state
        As in `LogisticRegression`, for wide or sparse data. Other data is solved exactly.

    `coef_` has an entry for each of `design_.names`.
    """

    alpha: float = field(default=1.0, kw_only=False)

    _rules = {**SHARED_RULES, "alpha": NOT_NEGATIVE}
    _instead = {
        "solver": NO_SOLVER,
        "copy_X": "leave it out: X is never changed",
        "positive": "coefficients cannot be constrained",
    }

    def _fit(self, data: Dataset, reduce: Reduce = None, deadline: float | None = None) -> None:
        problem = pose(
            data,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            reduce=reduce,
            n_jobs=self.n_jobs,
        )
        rows, penalty = problem.rows, problem.penalty(self.alpha)

        def mean(values: np.ndarray) -> float:
            total = values.sum() if rows.weights is None else values @ rows.weights
            return summed(total, reduce)[0] / rows.n_total

        offset = mean(data.y) if self.fit_intercept else 0.0
        y = data.y - offset
        if _is_direct(rows):
            theta, n_iter = _solve_directly(rows, y, penalty), 1
        else:
            unit = mean(np.abs(y)) or 1.0  # so that `tol` means the same for any scale of y
            with self._limits(deadline) as limits:
                solution = minimise(
                    Objective(rows, loss_on(rows, SQUARED, y / unit), penalty), limits
                )
            self._warn_if_short([solution], deadline)
            theta, n_iter = solution.theta * unit, solution.n_iter
        coef = rows.unscaled(theta)[:, 0]
        self.design_, self.n_iter_ = problem.design, np.array([n_iter], np.int32)
        self.coef_, self.intercept_ = coef[:-1].copy(), float(coef[-1] + offset)

    def predict(self, X: Any) -> np.ndarray:
        return self._map_scores(X, lambda scores: scores[0])

    def check_state(self) -> None:
        super().check_state()
        self._check_coefficients()
