"""Ridge regression: minimise sum of weight * (y - x.w - b)^2 + alpha |w|^2."""

from typing import Any

import numpy as np
from scipy import linalg

from tercet.core.estimator import Regressor
from tercet.core.rules import NOT_NEGATIVE
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed
from tercet.linear.curvature import factorise
from tercet.linear.losses import SQUARED
from tercet.linear.model import NO_SOLVER, SHARED_RULES, LinearModel
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective, Penalty, loss_on
from tercet.linear.problem import pose
from tercet.linear.products import self_products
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
    roots = None if rows.weights is None else np.sqrt(rows.weights)
    targets = y if roots is None else y * roots

    def products(chunk: np.ndarray, where: slice) -> np.ndarray:
        if roots is not None:
            chunk *= roots[where]
        return np.vstack([self_products(chunk), chunk @ targets[where]])

    sums = rows.sum_over_chunks(products)
    matrix, right = sums[:-1] + np.diag(penalty.ridge[:, 0]), sums[-1:].T
    factor = factorise(matrix, jitter=1e-16)
    if (factor.diagonal() ** 2 > WELL_POSED * matrix.diagonal()).all():
        return linalg.cho_solve((factor, True), right)
    # Collinear features with next to no penalty: of all the best fits, take the shortest.
    unit = 1 / np.sqrt(matrix.diagonal())[:, None]
    return unit * (linalg.pinvh(unit * matrix * unit.T, rtol=1e-14) @ (unit * right))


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

    _rules = {**SHARED_RULES, "alpha": NOT_NEGATIVE}
    _instead = {
        "solver": NO_SOLVER,
        "copy_X": "leave it out: X is never changed",
        "positive": "coefficients cannot be constrained",
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        categorical_features: Any = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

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
            return summed(np.array([total]), reduce)[0] / rows.n_total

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
