"""The linear SVM: minimise C * (summed hinge loss) + penalty, for each class against the rest.

As in scikit-learn, the intercept is the coefficient of a constant feature, and is penalised too.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from tercet.core.rules import POSITIVE, one_of
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce
from tercet.linear.ascent import ascend_dual, suits_ascent
from tercet.linear.descent import Limits, Solution
from tercet.linear.hinge import minimise_hinge
from tercet.linear.losses import HINGE
from tercet.linear.model import FLOAT32_TOL, NO_SOLVER, SHARED_RULES, LinearClassifier
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective, loss_on
from tercet.linear.problem import Problem, pose


@dataclass(kw_only=True, eq=False, repr=False)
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

    penalty: str = field(default="l2", kw_only=False)
    loss: str = field(default="squared_hinge", kw_only=False)
    C: float = 1.0
    multi_class: str = "ovr"
    intercept_scaling: float = 1

    _rules = {
        **SHARED_RULES,
        "penalty": one_of("l2", "l1"),
        "loss": one_of("squared_hinge", "hinge"),
        "C": POSITIVE,
        "multi_class": one_of("ovr"),
        "intercept_scaling": POSITIVE,
    }
    _instead = {"dual": NO_SOLVER}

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
        is_squared = self.loss != "hinge"
        if self.penalty == "l2" and suits_ascent(problem, self.C, is_squared):
            solution = ascend_dual(problem, signs, self.C, is_squared, limits)
            if solution.converged or solution.n_iter >= limits.max_iter:
                return solution
            start, spent = solution.theta, solution.n_iter
            limits = replace(limits, max_iter=limits.max_iter - spent)
        penalty = problem.penalty(1 / self.C, float(self.penalty == "l1"))
        objective = Objective(rows, loss_on(rows, HINGE, signs), penalty)
        solution = (minimise if is_squared else minimise_hinge)(objective, limits, start)
        return replace(solution, n_iter=solution.n_iter + spent)
