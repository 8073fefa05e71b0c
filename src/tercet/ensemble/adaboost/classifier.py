"""AdaBoost: an additive model, fitted one member at a time under the loss exp(-y·F).

With K classes, member t casts a vote v for each class: 1 for the class it predicts (discrete,
SAMME), or half its log-probability, centred (real, SAMME.R). The score is S = Σ α·v, and the
probabilities are softmax(2·S). With two classes only F = S[1] - S[0] is kept.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.core.estimator import Classifier
from tercet.core.links import probabilities
from tercet.core.rules import one_of
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array
from tercet.ensemble.adaboost.base import AdaBoost
from tercet.ensemble.adaboost.steps import reweight, weigh_mistakes
from tercet.ensemble.members import Rows, input_rows, member_probabilities, member_votes
from tercet.trees.forest import LEAF, NODE, Forest
from tercet.trees.predict import add_scores

CHANCE_TOLERANCE = 1e-12


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostClassifier(AdaBoost, Classifier):
    """AdaBoost over any classifier; by default over stumps.

    Parameters
    ----------
    estimator : the weak learner. One that takes no `sample_weight` is fitted on weighted draws.
    n_estimators : the most rounds. A perfect member, or one no better than chance, is the last.
    learning_rate : a factor on every member's weight.
    algorithm : "discrete" uses the members' classes, and "real" their probabilities.

    Attributes
    ----------
    estimator_errors_, estimator_weights_ : each round's weighted error and α.
    normalizers_, error_bound_ : each round's Z, and the bound on the training error after it.
    """

    algorithm: str = "discrete"

    _rules = {**AdaBoost._rules, "algorithm": one_of("discrete", "real")}
    _default_depth = 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        needs_probabilities = self.algorithm == "real" and self.estimator is not None
        if needs_probabilities and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"algorithm='real' needs predict_proba, which this {type(self.estimator).__name__} "
                "lacks: use algorithm='discrete'"
            )

    def _fit(self, data: Dataset) -> None:
        n_rows = float(data.n_rows if data.repeats is None else data.repeats.sum())
        weights = data.row_weights() * (n_rows / data.row_weights().sum())
        self.class_prior_ = np.bincount(data.y, weights) / n_rows
        # With more classes, the loss can be lowered for ever by voting against absent ones.
        least = 0.5 / (n_rows if data.n_classes == 2 else data.n_classes)
        self.least_probability_ = least if self.algorithm == "real" else None
        learner = self._learner(data, self._seed(), hard_votes=self.algorithm == "discrete")
        alphas: list[float] = []
        errors, normalizers = [], []
        for _ in self._rounds():
            shares, mass, lines = learner.fit(weights)
            error = weigh_mistakes(shares, mass, signs := np.empty(mass.shape)) / n_rows
            if error >= 1 - 1 / data.n_classes - CHANCE_TOLERANCE:
                break
            alpha = self._alpha(error or 0.5 / (n_rows + 1))
            if not error:
                alpha += self._outvoting_weight(shares[mass.any(axis=1)], sum(alphas))
            margins = signs if self._is_discrete else 2 * self._votes(shares)
            normalizers.append(reweight(lines, data.y, mass, margins, alpha, n_rows, weights))
            alphas.append(alpha)
            errors.append(error)
            if not error:
                break
        self._store(learner, alphas, errors)
        self.normalizers_ = np.array(normalizers, np.float64)
        if not alphas:
            warnings.warn(
                "AdaBoost's first weak learner is no better than chance, so the model predicts the "
                "class priors. Stumps cannot see an interaction such as XOR: use a stronger "
                "estimator, such as DecisionTreeClassifier(max_depth=2)",
                stacklevel=4,
            )

    @property
    def _is_discrete(self) -> bool:
        return self.least_probability_ is None

    def _alpha(self, error: float) -> float:
        if not self._is_discrete:
            return float(self.learning_rate)
        return self.learning_rate * math.log((1 - error) / error * (len(self.classes_) - 1)) / 2

    def _outvoting_weight(self, shares: np.ndarray, earlier_weight: float) -> float:
        """The weight with which a perfect member's answers overrule all earlier members."""
        if self.least_probability_ is None:
            return earlier_weight
        runner_up, winner = np.sort(self._votes(shares), axis=1)[:, -2:].T
        widest_lead = -math.log(self.least_probability_) / 2
        return earlier_weight * widest_lead / max((winner - runner_up).min(), CHANCE_TOLERANCE)

    def _votes(self, shares: np.ndarray) -> np.ndarray:
        if self.least_probability_ is None:
            return np.eye(shares.shape[1])[shares.argmax(axis=1)]
        return _half_logs(np.maximum(shares, self.least_probability_))

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def error_bound_(self) -> np.ndarray:
        """After each round, the product of the Z so far: no weighted training error is higher."""
        if self.n_classes_ > 2 and not self._is_discrete:
            raise AttributeError("algorithm='real' has no error bound for more than two classes")
        with np.errstate(over="ignore"):
            return np.minimum(np.exp(np.cumsum(np.log(self.normalizers_))), 1)

    def _join(self) -> Forest | None:
        """The trees' sum is `decision_function`."""
        if not len(self.estimator_weights_):
            root, score = np.array([(0, 0, LEAF)], NODE), _half_logs(self.class_prior_[None])
            return Forest(root, np.ones(1), _as_scores(score), np.arange(2), np.zeros(1, np.int64))
        if (members := super()._join()) is None:
            return None
        leaves = np.flatnonzero(members.has(LEAF))
        alpha = self.estimator_weights_[np.searchsorted(members.tree_start, leaves, "right") - 1]
        nodes, votes = members.nodes.copy(), self._votes(members.values)
        values = _as_scores(votes[nodes["child"][leaves]] * alpha[:, None])
        nodes["child"][leaves] = np.arange(len(leaves))
        return replace(members, nodes=nodes, values=values)

    def _add_votes(self, rows: Rows, scores: np.ndarray, first: int, last: int | None) -> None:
        if self.forest_ is not None:
            add_scores(self.forest_, rows, scores, self.n_jobs, first, last)
            return
        alphas = self.estimator_weights_[first:last]
        for member, alpha in zip(self.members_[first:last], alphas, strict=True):
            if self._is_discrete:
                votes = np.eye(self.n_classes_)[member_votes(member, rows, self.classes_)]
            else:
                votes = self._votes(member_probabilities(member, rows, self.classes_))
            scores += _as_scores(alpha * votes)

    def _zero_scores(self, rows: Rows) -> np.ndarray:
        return np.zeros((rows.n_rows, 1 if self.n_classes_ == 2 else self.n_classes_))

    def decision_function(self, X: Any) -> np.ndarray:
        """F for two classes, positive for `classes_[1]`; otherwise a score for each class."""
        rows = input_rows(self, X)
        self._add_votes(rows, scores := self._zero_scores(rows), 0, None)
        return scores[:, 0] if self.n_classes_ == 2 else scores

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        scores = self._zero_scores(rows := input_rows(self, X))
        for member in range(max(1, len(self.estimator_weights_))):
            self._add_votes(rows, scores, member, member + 1)
            yield (scores[:, 0] if self.n_classes_ == 2 else scores).copy()

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_[(scores > 0) * 1 if scores.ndim == 1 else scores.argmax(axis=1)]

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        return self._labels(self.decision_function(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The sigmoid or softmax of twice the score."""
        return probabilities(2 * self.decision_function(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._labels, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return (probabilities(2 * scores) for scores in self.staged_decision_function(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        from sklearn.metrics import accuracy_score

        return (accuracy_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))

    def check_state(self) -> None:
        super().check_state()
        require(self.n_classes_ >= 2, "there are too few classes")
        require_array(self.class_prior_, "class_prior_", np.float64, self.n_classes_)
        require((self.class_prior_ > 0).all(), "a class prior is invalid")
        require_array(self.normalizers_, "normalizers_", np.float64, len(self.estimator_weights_))
        least = self.least_probability_
        require(least is None or (isinstance(least, float) and 0 < least < 1), "a bad smoothing")


def _half_logs(shares: np.ndarray) -> np.ndarray:
    logs = np.log(shares) / 2
    return logs - logs.mean(axis=1, keepdims=True)


def _as_scores(votes: np.ndarray) -> np.ndarray:
    return votes[:, 1:] - votes[:, :1] if votes.shape[1] == 2 else votes
