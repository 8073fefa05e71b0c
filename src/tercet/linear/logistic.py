"""Logistic regression: minimise C * (summed cross-entropy) + penalty, which spares the intercept.

The penalty is (1 - l1_ratio) |w|^2 / 2 + l1_ratio * sum |w|.
"""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax

from tercet.core.links import probabilities
from tercet.core.rules import NONE, number, one_of
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce
from tercet.data.stored import require
from tercet.linear.descent import Solution
from tercet.linear.inference import LARGEST_SUMMARY, Inference, SeparationWarning, infer, joined
from tercet.linear.losses import LOGISTIC
from tercet.linear.model import FLOAT32_TOL, NO_SOLVER, SHARED_RULES, LinearClassifier
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective, loss_on
from tercet.linear.problem import pose
from tercet.linear.rows import Rows
from tercet.linear.summary import Summary, summarise


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticRegression(LinearClassifier):
    """Logistic regression for two or more classes.

    Parameters
    ----------
    penalty : "auto", "l2", "l1", "elasticnet" or None
        "auto" leaves the choice to `l1_ratio` and the strength.
    alpha : float or None
        The penalty's strength, 1 / C, where 0 means no penalty. Give it or `C`, not both.
    C : float
        The inverse of the penalty's strength. Infinity means no penalty.
    l1_ratio : float
        0 for the L2 penalty, 1 for L1, and between them for the elastic net.
    multi_class : "multinomial" or "ovr"
        One softmax model, or one binary model for each class against the rest.
    standardize : bool
        Penalise numeric columns as if they had variance 1. `coef_` stays in their own units.
    tol : float
        The fit ends within about tol / 10 of the least objective, relatively.
    random_state : int or None
        Seeds the samples of rows that estimate the Hessian. None is one fixed choice.

    The other parameters are scikit-learn's. `coef_` has a column for each of `design_.names`.
    """

    penalty: str | None = field(default="auto", kw_only=False)
    alpha: float | None = None
    C: float = 1.0
    l1_ratio: float | None = 0.0
    multi_class: str = "multinomial"
    warm_start: bool = False

    _rules = {
        **SHARED_RULES,
        "penalty": NONE | one_of("auto", "l2", "l1", "elasticnet"),
        "alpha": NONE | number(0),
        "C": number(0, ends="(]"),
        "l1_ratio": NONE | number(0, 1, "[]"),
        "multi_class": one_of("multinomial", "ovr", "auto"),
    }
    _instead = {
        "solver": NO_SOLVER,
        "dual": NO_SOLVER,
        "intercept_scaling": "leave it out: the intercept is never penalised",
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.alpha is not None and self.C != 1:
            raise ValueError(f"C={self.C} has no effect with alpha={self.alpha}, which is 1 / C")
        given = f"C={self.C}" if self.alpha is None else f"alpha={self.alpha}"
        if self.penalty is None and self._strength not in (0, 1):
            raise ValueError(f"{given} has no effect with penalty=None: leave one of them out")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio")
        strength, l1_ratio = self._penalty_terms()
        if self.l1_ratio and (self.l1_ratio != l1_ratio or not strength):
            cause = f"penalty={self.penalty!r}" if self._strength else given
            raise ValueError(f"l1_ratio={self.l1_ratio} has no effect with {cause}")

    @property
    def _strength(self) -> float:
        return 1 / self.C if self.alpha is None else float(self.alpha)

    def _penalty_terms(self) -> tuple[float, float]:
        """The penalty's strength, and its share of L1."""
        fixed: dict[str | None, float] = {"l1": 1.0, "l2": 0.0}
        strength = 0.0 if self.penalty is None else self._strength
        return strength, fixed.get(self.penalty, self.l1_ratio or 0.0)

    @property
    def _is_softmax(self) -> bool:
        return len(self.classes_) > 2 and self.multi_class != "ovr"

    def _fit(self, data: Dataset, reduce: Reduce = None, deadline: float | None = None) -> None:
        data = self._balanced(data, reduce)
        strength, l1_ratio = self._penalty_terms()
        problem = pose(
            data,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            allow_float32=strength > 0 and self.tol >= FLOAT32_TOL,
            reduce=reduce,
            n_jobs=self.n_jobs,
        )
        rows, penalty = problem.rows, problem.penalty(strength, l1_ratio)
        start = self._warm_start(rows)
        n_outputs = data.n_classes if self._is_softmax else 1
        infers = not strength and rows.width * n_outputs <= LARGEST_SUMMARY
        inferences: dict[int, Inference] = {}

        def solve(k: int) -> Solution:
            targets = data.y if self._is_softmax else data.y == k
            objective = Objective(rows, loss_on(rows, LOGISTIC, targets, n_outputs), penalty)
            own = start if start is None or start.shape[1] == n_outputs else start[:, [k]]
            solution = minimise(objective, replace(limits, tol=max(self.tol, 1e-4 * infers)), own)
            if not (infers and solution.converged):
                return solution
            theta, inferences[k] = infer(problem, objective, solution.theta, limits)
            return replace(solution, theta=theta)

        with self._limits(deadline) as limits:
            solutions = [solve(0)] if self._is_softmax else self._each_against_rest(rows, solve)
        self._keep(problem, solutions, deadline)
        if self._is_softmax:
            self.intercept_ -= self.intercept_.mean()
        is_whole = len(inferences) == len(solutions)
        self.inference_ = joined([inferences[k] for k in sorted(inferences)]) if is_whole else None
        if self.inference_ and self.inference_.separated:
            warnings.warn(
                "The classes are separated, so without a penalty the coefficients have no finite "
                "best value: set a finite C",
                SeparationWarning,
                stacklevel=2,
            )

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients with standard errors, p-values and intervals, for an unpenalised fit."""
        self._require_fitted()
        number(0, 1, "()").check("level", level)
        if self.inference_ is None:
            raise ValueError(
                "summary() needs a converged fit without a penalty (penalty=None or C=inf), of at "
                f"most {LARGEST_SUMMARY} coefficients"
            )
        return summarise(self.inference_, self.design_.names, self.classes_, level)

    def check_state(self) -> None:
        super().check_state()
        require(isinstance(self.inference_, Inference | None), "inference_ has the wrong type")
        if self.inference_ is not None:
            models, terms = self.inference_.estimate.shape
            fits = 0 < models <= len(self.coef_) and terms == self.design_.n_outputs + 1
            require(fits, "inference_ does not fit coef_")

    def _warm_start(self, rows: Rows) -> np.ndarray | None:
        if not hasattr(self, "coef_") or self.coef_.shape[1] + 1 != rows.width:
            return None
        theta = rows.scaled(np.vstack([self.coef_.T, self.intercept_]))
        return theta - theta.mean(axis=1, keepdims=True) if self._is_softmax else theta

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        """By rows: scores whose softmax, or sigmoid if there is one each, is the probability."""
        return scores.T if self._is_softmax or len(scores) == 1 else log_expit(scores.T)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes. One-versus-rest divides each class's sigmoid by the sum of all."""
        return self._map_scores(X, lambda scores: probabilities(self._logits(scores)))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        logits = self._map_scores(X, self._logits)
        return log_expit(logits * [-1, 1]) if logits.shape[1] == 1 else log_softmax(logits, axis=1)
