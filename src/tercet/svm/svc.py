"""The kernel support vector classifier."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from tercet.core import rules
from tercet.core.calibration import couple
from tercet.core.estimator import Classifier
from tercet.core.links import probabilities
from tercet.data.dataset import Dataset
from tercet.data.folds import assign_folds
from tercet.data.stored import require, require_array
from tercet.svm.expansion import Expansion
from tercet.svm.machine import KernelMachine
from tercet.svm.pairs import (
    FOLDS,
    calibrate,
    class_pairs,
    count_votes,
    may_change_winner,
    pair_problem,
)
from tercet.svm.solver import NotSeparableError, Problem, Solution, Solver


def _has_probabilities(model: SVC) -> bool:
    if not model.probability:
        raise AttributeError("Probabilities need probability=True")
    return True


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(KernelMachine, Classifier):
    """A support vector classifier with a kernel. Several classes are told apart pair by pair.

    Parameters and fitted attributes are scikit-learn's, with these additions:

    - `C=inf` asks for a hard margin, and raises if the classes are not separable.
    - `probability=True` calibrates by cross-validation. `predict` is then the likeliest class, and
      `decision_function` gives the calibrated scores.
    - `standardize=True` scales each numeric column to unit variance.
    - `duality_gap_`, `margin_` and `margin_status_` describe the solution.
    """

    probability: bool = False
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    _rules = {
        **KernelMachine._rules,
        "probability": rules.FLAG,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.FLAG,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

    def _prepare(self, data: Dataset) -> Dataset:
        # The base class would apply the class weights before `_fit` could report them.
        return data

    def _fit(self, data: Dataset, deadline: float | None = None) -> None:
        factors = data.class_factors(self.class_weight)
        data = data.with_class_weight(self.class_weight)
        if not factors.all():
            self._forget(["classes_"])
            self._describe(data)
        self.class_weight_ = factors[factors > 0]
        embedding = self._embed(data)
        members = [(data.y == label).nonzero()[0] for label in range(data.n_classes)]
        pairs, bounds = class_pairs(data.n_classes), self.C * data.row_weights()
        folds = assign_folds(data, FOLDS, self._seed()) if self.probability else None

        def fit_pair(solver: Solver, index: int) -> tuple[Problem, Solution, Any]:
            i, j = pairs[index]
            problem = pair_problem(members[i], members[j], bounds)
            try:
                solution = solver.solve(problem)
            except NotSeparableError:
                first, second = self.classes_[[i, j]].tolist()
                raise NotSeparableError(
                    f"Classes {first!r} and {second!r} are not separable with this kernel, or only "
                    "by a margin too thin to find, so there is no hard margin: use a finite C"
                ) from None
            if folds is None:
                return problem, solution, None
            return problem, solution, calibrate(solver, problem, solution, data, folds)

        sizes = [len(members[i]) + len(members[j]) for i, j in pairs]
        training = self._training(embedding, 0, deadline)
        if training.has_dear_values:
            i, j = pairs[np.argsort(sizes, kind="stable")[len(sizes) // 2]]
            typical, order = pair_problem(members[i], members[j], bounds), np.concatenate(members)
            training.store_values(order, typical, is_shared=len(pairs) > 1 or self.probability)
        fitted = training.run(fit_pair, sizes, "SVC")
        problems, solutions, sigmoids = zip(*fitted, strict=True)
        self.sigmoids_ = None if folds is None else np.array(sigmoids)
        support, dual_coef = _gather(members, solutions)
        self.n_support_ = np.bincount(data.y[support], minlength=data.n_classes).astype(np.int32)
        self._keep(embedding, problems, solutions, support, dual_coef)
        if len(pairs) == 1:  # scikit-learn's convention: a positive value favours the second class
            self.dual_coef_, self.intercept_ = -self.dual_coef_, -self.intercept_
            if self.sigmoids_ is not None:
                self.sigmoids_[:, 1] *= -1

    def coefficients(self) -> Any:
        """A CSR array of pairs by support vectors: `dual_coef_`, unpacked."""
        count = len(self.classes_)
        pair_of = np.zeros((count, count), np.int64)
        pair_of[np.triu_indices(count, 1)] = np.arange(len(self.intercept_))
        line, vector = self.dual_coef_.nonzero()
        own = np.repeat(np.arange(count), self.n_support_)[vector]
        pair = (pair_of + pair_of.T)[own, line + (line >= own)]
        shape = len(self.intercept_), len(self.support_)
        return sparse.csr_array((self.dual_coef_[line, vector], (pair, vector)), shape)

    @property
    def n_iter_(self) -> np.ndarray:
        return self.steps_

    @property
    def probA_(self) -> np.ndarray:
        """LIBSVM's A: a pair's first class has probability 1 / (1 + exp(A d + B))."""
        return np.empty(0) if self.sigmoids_ is None else -self.sigmoids_[:, 0]

    @property
    def probB_(self) -> np.ndarray:
        """LIBSVM's B. Its d favours the first class, with two classes too."""
        sign = 1 if len(self.classes_) == 2 else -1
        return np.empty(0) if self.sigmoids_ is None else sign * self.sigmoids_[:, 1]

    def _pair_scores(self, decisions: np.ndarray) -> np.ndarray:
        if self.sigmoids_ is not None:
            decisions *= self.sigmoids_[:, :1]
            decisions += self.sigmoids_[:, 1:]
        return decisions

    def _class_scores(self, decisions: np.ndarray, break_ties: bool = True) -> np.ndarray:
        """One score for each row with two classes, or else rows by classes."""
        scores, count = self._pair_scores(decisions), len(self.classes_)
        if count == 2:
            return scores[0]
        if self.sigmoids_ is None:
            return count_votes(scores, count, break_ties)
        return couple(scores, count)

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores that agree with `predict`: per row, per row and class, or per row and pair."""
        table, by_pair = self._table(X), self.decision_function_shape == "ovo"
        if by_pair and len(self.classes_) > 2:
            return self._map_decisions(table, self._expansion, lambda d: self._pair_scores(d).T)
        return self._map_decisions(table, self._expansion, self._class_scores)

    @property
    def _voting_expansion(self) -> Expansion:
        if "voting" not in (built := self.kernel_.expansions):
            matters = partial(may_change_winner, n_classes=len(self.classes_))
            built["voting"] = self._expansion.screened(matters)
        return built["voting"]

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins the most pairs, or the likeliest if probabilities were fitted."""

        def winners(decisions: np.ndarray) -> np.ndarray:
            scores = self._class_scores(decisions, self.break_ties)
            if self.sigmoids_ is not None:
                return probabilities(scores).argmax(axis=1)
            return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)

        table = self._table(X)
        by_signs = self.sigmoids_ is None and not self.break_ties
        expansion = self._voting_expansion if by_signs else self._expansion
        return self.classes_[self._map_decisions(table, expansion, winners)]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes."""
        table = self._table(X)
        if self.sigmoids_ is None:
            raise ValueError("This SVC was fitted with probability=False: fit it again")
        return self._map_decisions(
            table, self._expansion, lambda d: probabilities(self._class_scores(d))
        )

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))

    def check_state(self) -> None:
        super().check_state()
        count = len(self.classes_)
        pairs = count * (count - 1) // 2
        require(count > 1 and len(self.dual_coef_) == count - 1, "dual_coef_ has the wrong shape")
        require(len(self.intercept_) == pairs, "intercept_ has the wrong shape")
        require_array(self.n_support_, "n_support_", np.int32, count)
        adds_up = self.n_support_.sum(dtype=np.int64) == len(self.support_)
        require(adds_up and (self.n_support_ >= 0).all(), "n_support_ does not fit support_")
        if self.sigmoids_ is not None:
            require_array(self.sigmoids_, "sigmoids_", np.float64, pairs, 2)
            require(np.isfinite(self.sigmoids_).all(), "sigmoids_ is not finite")


def _gather(members: list[np.ndarray], solutions: Any) -> tuple[np.ndarray, np.ndarray]:
    """The support vectors, class by class, and their coefficients in LIBSVM's layout."""
    starts = list(itertools.accumulate(map(len, members), initial=0))
    coefficients = np.zeros((len(members) - 1, starts[-1]))
    for (i, j), solution in zip(class_pairs(len(members)), solutions, strict=True):
        coefficients[j - 1, starts[i] : starts[i + 1]] = solution.beta[: len(members[i])]
        coefficients[i, starts[j] : starts[j + 1]] = solution.beta[len(members[i]) :]
    used = coefficients.any(axis=0)
    return np.concatenate(members)[used], coefficients[:, used]
