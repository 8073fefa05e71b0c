"""What the linear estimators share: their fitted state, their scores, and the frame of a fit."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tercet.core.estimator import Classifier, Estimator
from tercet.core.progress import progress
from tercet.core.rules import FLAG, NOT_NEGATIVE, integer
from tercet.data.dataset import Dataset
from tercet.data.design import Design
from tercet.data.reduce import Reduce, summed
from tercet.data.stored import require, require_array
from tercet.linear.descent import Limits, Solution
from tercet.linear.problem import Problem
from tercet.linear.rows import Rows
from tercet.linear.scores import map_scores, winners
from tercet.runtime.blas import serial_blas
from tercet.runtime.threads import parallel_map

GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly over [0, 1)
FLOAT32_TOL = 1e-6  # a tighter tolerance makes every pass use float64
SHARED_RULES = {
    "fit_intercept": FLAG,
    "standardize": FLAG,
    "tol": NOT_NEGATIVE,
    "max_iter": integer(0),
}
NO_SOLVER = "leave it out: the method is chosen from the data and the penalty"


# A dataclass writes the `__init__` that scikit-learn reads, so the estimators share one list.
@dataclass(kw_only=True, eq=False, repr=False)
class _Options:
    fit_intercept: bool = True
    standardize: bool = False
    categorical_features: Any = None
    tol: float = 1e-4
    max_iter: int = 1000
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool | int = False


class LinearModel(Estimator, _Options):
    """`coef_` applies to the outputs of `design_`, which is never standardised."""

    design_: Design
    coef_: np.ndarray
    intercept_: Any
    n_iter_: Any

    def fit_dataset(  # type: ignore[override]
        self, data: Dataset, reduce: Reduce = None, deadline: float | None = None
    ) -> Self:
        """`fit` for rows that are already ingested.

        With `reduce`, `data` is one worker's shard, and all workers end with the same model. At
        `deadline`, a value of `time.monotonic()`, the solver stops with what it has.
        """
        with serial_blas():
            return super().fit_dataset(data, reduce=reduce, deadline=deadline)

    @contextlib.contextmanager
    def _limits(self, deadline: float | None) -> Iterator[Limits]:
        phase = 0.5 if self.random_state is None else self._seed() % 2**31 * GOLDEN_RATIO % 1
        with progress(type(self).__name__, None, self.verbose) as advance:
            yield Limits(self.tol, self.max_iter, deadline, phase, advance)

    def _warn_if_short(self, solutions: list[Solution], deadline: float | None) -> None:
        short = [solution.n_iter for solution in solutions if not solution.converged]
        if short and (deadline is None or max(short) >= self.max_iter):
            cure = "raise max_iter" if max(short) >= self.max_iter else "rounding stopped it"
            warnings.warn(
                f"{type(self).__name__} did not reach tol={self.tol} in {max(short)} iterations: "
                f"{cure}; a stronger penalty or standardize=True makes the problem easier",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _map_scores(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """finish(scores by rows) for runs of the rows, joined along the first axis."""
        table, coef = self._table(X, scan=False), np.array(self.coef_, copy=None, ndmin=2)
        return map_scores(self.design_, table, coef, self.intercept_, finish, self.n_jobs)

    def _check_coefficients(self, *n_scores: int) -> None:
        require(isinstance(self.design_, Design), "the design is missing")
        self.design_.check_against(self.schema_)
        require(not self.design_.is_scaled, "a linear model's design is never standardised")
        require_array(self.coef_, "coef_", np.float64, *n_scores, self.design_.n_outputs)
        require(np.shape(self.intercept_) == n_scores, "intercept_ has the wrong shape")
        is_finite = np.isfinite(self.coef_).all() and np.isfinite(self.intercept_).all()
        require(is_finite, "a coefficient is not finite")


@dataclass(kw_only=True, eq=False, repr=False)
class LinearClassifier(LinearModel, Classifier):
    """One score for two classes, else one for each class."""

    class_weight: Any = None

    def _prepare(self, data: Dataset) -> Dataset:
        return data if isinstance(self.class_weight, str) else super()._prepare(data)

    def _balanced(self, data: Dataset, reduce: Reduce) -> Dataset:
        """Applies class_weight="balanced", which needs the totals of all workers."""
        if reduce is not None and isinstance(self.class_weight, dict):
            require(all(self.class_weight.values()), "On a cluster, no class_weight may be 0")
        if not isinstance(self.class_weight, str):
            return data
        totals = summed(np.bincount(data.y, data.weights, data.n_classes).astype(float), reduce)
        factors = totals.sum() / (len(totals) * totals)
        return replace(data, weights=data.row_weights() * factors[data.y])

    def _each_against_rest(self, rows: Rows, solve: Callable[[int], Solution]) -> list[Solution]:
        """solve(k) for each class k that has a score."""
        if len(self.classes_) == 2:
            return [solve(1)]
        rows.share()
        n_jobs = self.n_jobs if rows.reduce is None else 1  # workers must reduce in one order
        return parallel_map(solve, range(len(self.classes_)), n_jobs)

    def _keep(self, problem: Problem, solutions: list[Solution], deadline: float | None) -> None:
        self._warn_if_short(solutions, deadline)
        theta = np.concatenate([solution.theta for solution in solutions], axis=1)
        coef = problem.rows.unscaled(theta) + 0.0  # no negative zeros
        self.design_ = problem.design
        self.n_iter_ = np.array([solution.n_iter for solution in solutions], np.int32)
        self.coef_, self.intercept_ = np.ascontiguousarray(coef[:-1].T), coef[-1].copy()

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for each class; with two classes, for the second only."""
        return self._map_scores(X, lambda scores: scores[0] if len(scores) == 1 else scores.T)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        return self._map_scores(X, lambda scores: self.classes_.take(winners(scores)))

    def check_state(self) -> None:
        super().check_state()
        require(len(self.classes_) > 1, "there is only one class")
        self._check_coefficients(1 if len(self.classes_) == 2 else len(self.classes_))
