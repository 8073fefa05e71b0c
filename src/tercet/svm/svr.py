"""Support vector regression with a kernel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.core import rules
from tercet.core.estimator import Regressor
from tercet.data.dataset import Dataset
from tercet.data.stored import require
from tercet.svm.machine import KernelMachine
from tercet.svm.solver import NotSeparableError, Problem


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(KernelMachine, Regressor):
    """A support vector regressor: errors within `epsilon` are free, and larger ones cost C each.

    Parameters and fitted attributes are scikit-learn's, with these additions:

    - `C=inf` asks for every row to lie within `epsilon`, and raises if that cannot be.
    - `standardize=True` scales each numeric column to unit variance.
    - `scale_target=True` measures `C`, `epsilon` and `tol` in standard deviations of y.
    - `duality_gap_`, `margin_` and `margin_status_` describe the solution.
    """

    epsilon: float = 0.1
    scale_target: bool = False

    _rules = {**KernelMachine._rules, "epsilon": rules.NOT_NEGATIVE, "scale_target": rules.FLAG}

    def _fit(self, data: Dataset, deadline: float | None = None) -> None:
        weights = data.row_weights()
        centre, unit = (data.y * weights).sum() / data.total_weight, 1.0
        if self.scale_target and np.ptp(data.y):
            unit = np.sqrt(np.average((data.y - centre) ** 2, weights=weights))
        # The intercept takes up any shift, and centred targets leave more digits for the residuals.
        target, bounds = (data.y - centre) / unit, self.C * weights
        embedding = self._embed(replace(data, y=target))
        problem = Problem(np.arange(data.n_rows), target, -bounds, bounds)
        training = self._training(embedding, self.epsilon, deadline)
        if training.has_dear_values:
            training.store_values(problem.rows, problem, is_shared=False)
        try:
            [solution] = training.run(lambda solver, _: solver.solve(problem), [len(target)], "SVR")
        except NotSeparableError:
            raise NotSeparableError(
                "No function of this kernel was found that comes within epsilon of every target: "
                "use a finite C or a larger epsilon"
            ) from None
        support = solution.beta.nonzero()[0]
        self._keep(embedding, [problem], [solution], support, solution.beta[None, support])
        self.dual_coef_ = self.dual_coef_ * unit
        self.intercept_ = self.intercept_ * unit + centre
        self.duality_gaps_ = self.duality_gaps_ * unit**2
        self.squared_norms_ = self.squared_norms_ * unit**2
        self.resolution_ *= float(unit)

    @property
    def n_iter_(self) -> int:
        return int(self.steps_[0])

    @property
    def n_support_(self) -> np.ndarray:
        return np.array([len(self.support_)], np.int32)

    def predict(self, X: Any) -> np.ndarray:
        return self._map_decisions(self._table(X), self._expansion, lambda decisions: decisions[0])

    def check_state(self) -> None:
        super().check_state()
        require(len(self.dual_coef_) == len(self.intercept_) == 1, "an SVR has one output")
