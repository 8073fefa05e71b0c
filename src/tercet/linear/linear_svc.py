"""The linear SVM: minimise C * (summed hinge loss) + penalty, for each class against the rest.

As in scikit-learn, the intercept is the coefficient of a constant feature, and is penalised too.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tercet.core.rules import POSITIVE, one_of
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce
from tercet.linear.descent import Limits, Solution
from tercet.linear.losses import HINGE
from tercet.linear.margins import ascend_dual, minimise_hinge
from tercet.linear.model import FLOAT32_TOL, NO_SOLVER, SHARED_RULES, LinearClassifier
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective, loss_on
from tercet.linear.problem import Problem, pose

WIDE = 256  # up to this many features, Newton's method is quicker on sparse rows too


class LinearSVC(LinearClassifier):
    """A linear support vector classifier for wide, sparse or very tall data.

    Parameters
    ----------
    standardize : bool
        Fit as if numeric columns had mean 0 and variance 1. `coef_` stays in their own units.
    tol : float
        The fit ends within about tol / 10 of the least objective, relatively.
    random_state : int or None
        Seeds the order and the samples of rows. None is one fixed choice.

    The other parameters are scikit-learn's. `coef_` has a column for each of `design_.names`.
    """

    _rules = {
        **SHARED_RULES,
        "penalty": one_of("l2", "l1"),
        "loss": one_of("squared_hinge", "hinge"),
        "C": POSITIVE,
        "multi_class": one_of("ovr"),
        "intercept_scaling": POSITIVE,
    }
    _instead = {"dual": NO_SOLVER}

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        standardize: bool = False,
        class_weight: Any = None,
        categorical_features: Any = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.standardize = standardize
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError("penalty='l1' needs loss='squared_hinge'")
        if self.intercept_scaling != 1 and not self.fit_intercept:
            raise ValueError("intercept_scaling has no effect with fit_intercept=False")

    def _fit(self, data: Dataset, reduce: Reduce = None, deadline: float | None = None) -> None:
        data = self._balanced(data, reduce)
        problem = pose(
            data,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            intercept_penalty=1 / self.intercept_scaling,
            allow_float32=self.tol >= FLOAT32_TOL and self.loss != "hinge",
            reduce=reduce,
            n_jobs=self.n_jobs,
        )
        with self._limits(deadline) as limits:
            solutions = self._each_against_rest(
                problem.rows, lambda k: self._solve(problem, 2.0 * (data.y == k) - 1, limits)
            )
        self._keep(problem, solutions, deadline)
        self.n_iter_ = int(self.n_iter_.max())

    def _solve(self, problem: Problem, signs: np.ndarray, limits: Limits) -> Solution:
        rows, start, spent = problem.rows, None, 0
        is_plain = self.penalty == "l2" and not self.standardize and rows.reduce is None
        if is_plain and rows.table.is_sparse and rows.width > WIDE:
            C, constant = self.C * problem.mean_weight, self.fit_intercept * self.intercept_scaling
            solution = ascend_dual(rows, signs, C, self.loss != "hinge", constant, limits)
            if solution.converged or solution.n_iter >= limits.max_iter:
                return solution
            start, spent = solution.theta, solution.n_iter
            limits = replace(limits, max_iter=limits.max_iter - spent)
        penalty = problem.penalty(1 / self.C, float(self.penalty == "l1"))
        objective = Objective(rows, loss_on(rows, HINGE, signs), penalty)
        solution = (minimise_hinge if self.loss == "hinge" else minimise)(objective, limits, start)
        return replace(solution, n_iter=solution.n_iter + spent)
