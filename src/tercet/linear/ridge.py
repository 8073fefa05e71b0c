"""Ridge regression: minimise sum of weight * (y - x.w - b)^2 + alpha |w|^2."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.core.estimator import Regressor
from tercet.core.rules import NOT_NEGATIVE
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed
from tercet.linear.curvature import matrix_cost
from tercet.linear.least_squares import REFINED_WIDTH, solve_by_refining, solve_exactly
from tercet.linear.losses import SQUARED
from tercet.linear.model import NO_SOLVER, SHARED_RULES, LinearModel
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective, Penalty, loss_on
from tercet.linear.problem import pose
from tercet.linear.rows import Rows

LARGEST_DIRECT = 4096
ITERATIVE_PASSES = 50  # what the direct solution of a sparse problem may cost


def _is_direct(rows: Rows) -> bool:
    if not rows.table.is_sparse:
        return rows.width <= min(LARGEST_DIRECT, max(512, 2 * rows.n_total))
    return matrix_cost(rows.width, rows.n_total) < 1e7 + ITERATIVE_PASSES * rows.pass_cost(1)


def _mean(values: np.ndarray, rows: Rows) -> float:
    total = values.sum() if rows.weights is None else values @ rows.weights
    return summed(total, rows.reduce)[0] / rows.n_total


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
        rows = problem.rows
        offset = _mean(data.y, rows) if self.fit_intercept else 0.0
        theta, n_iter = self._solve(rows, data.y - offset, problem.penalty(self.alpha), deadline)
        coef = rows.unscaled(theta)[:, 0]
        self.design_, self.n_iter_ = problem.design, np.array([n_iter], np.int32)
        self.coef_, self.intercept_ = coef[:-1].copy(), float(coef[-1] + offset)

    def _solve(
        self, rows: Rows, y: np.ndarray, penalty: Penalty, deadline: float | None
    ) -> tuple[np.ndarray, int]:
        is_direct = _is_direct(rows)
        if is_direct and rows.width < REFINED_WIDTH:
            return solve_exactly(rows, y, penalty), 1
        unit = _mean(np.abs(y), rows) or 1.0  # so that precision means the same for any scale of y
        if is_direct:
            theta = solve_by_refining(rows, y / unit, penalty)
            return solve_exactly(rows, y, penalty) if theta is None else theta * unit, 1
        with self._limits(deadline) as limits:
            solution = minimise(Objective(rows, loss_on(rows, SQUARED, y / unit), penalty), limits)
        self._warn_if_short([solution], deadline)
        return solution.theta * unit, solution.n_iter

    def predict(self, X: Any) -> np.ndarray:
        return self._map_scores(X, lambda scores: scores[0])

    def check_state(self) -> None:
        super().check_state()
        self._check_coefficients()
