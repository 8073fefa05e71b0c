"""Voting and averaging: members' answers combined with weights w ≥ 0, scaled so that Σw = 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from tercet.core.estimator import Classifier, Regressor
from tercet.core.progress import progress
from tercet.core.rules import FLAG, LIST, NONE, one_of
from tercet.data.dataset import Dataset
from tercet.data.stored import require_array
from tercet.data.targets import read_weights
from tercet.ensemble.jobs import run_jobs
from tercet.ensemble.members import (
    Rows,
    check_members,
    input_rows,
    member_probabilities,
    member_values,
    member_votes,
)
from tercet.ensemble.named import NamedEnsemble, fit_named

TIE = 1e-12  # so that weights of 0.1 and 0.2 together are level with 0.3


@dataclass(kw_only=True, eq=False, repr=False)
class _Voting(NamedEnsemble):
    weights: Any = None

    _rules = {"weights": NONE | LIST, "prefit": FLAG}

    def _shares(self) -> np.ndarray:
        listed = len(self.estimators)
        weights = np.ones(listed) if self.weights is None else self.weights
        if len(weights) != listed:
            raise ValueError(f"There are {len(weights)} weights for {listed} estimators")
        kept = [
            w for w, (_, m) in zip(weights, self.estimators, strict=True) if not isinstance(m, str)
        ]
        shares: Any = read_weights(kept, len(kept), "weights")
        return shares / shares.sum()

    def _fit(self, data: Dataset, groups: np.ndarray | None = None) -> None:
        self.weights_ = self._shares()
        members = [member for _, member in self._members()]
        if not self.prefit:
            seeds = np.random.default_rng(self._seed()).integers(2**31, size=len(members)).tolist()
            jobs = [
                partial(fit_named, member, seed, self.n_jobs, groups)
                for member, seed in zip(members, seeds, strict=True)
            ]
            with progress("Voting", len(jobs), self.verbose) as advance:
                members = run_jobs(jobs, data, self.n_jobs, advance)
        self.estimators_ = members

    def _voters(self) -> Iterator[tuple[float, Any]]:
        pairs = zip(self.weights_.tolist(), self.estimators_, strict=True)
        return ((weight, member) for weight, member in pairs if weight)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`."""
        self._require_fitted()
        suffixes = range(len(self.classes_)) if getattr(self, "voting", "") == "soft" else [""]
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}_{name}{k}" for name in self.names_ for k in suffixes], object)

    def check_state(self) -> None:
        super().check_state()
        self._check_names(len(self.estimators_))
        check_members(self, self.estimators_)
        require_array(self.weights_, "weights_", np.float64, len(self.estimators_))


@dataclass(kw_only=True, eq=False, repr=False)
class VotingClassifier(_Voting, Classifier):
    """Classifiers that vote.

    `voting="hard"` takes the class with the most weight, and `"soft"` averages probabilities.
    `"majority"` wants more than half of the weight, and otherwise answers `abstain_label`.
    With `prefit`, the members are used as they are, and `fit` only learns columns and classes.
    """

    voting: str = "hard"
    abstain_label: Any = None

    _rules = {**_Voting._rules, "voting": one_of("hard", "majority", "soft")}
    _instead = {"flatten_transform": "transform always returns one row for each row of X"}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.abstain_label is not None and self.voting != "majority":
            raise ValueError("abstain_label has no effect unless voting='majority'")
        if np.ndim(self.abstain_label):
            raise ValueError(f"abstain_label must be one label, not {self.abstain_label!r}")
        for name, member in self._members():
            if self.voting == "soft" and not hasattr(member, "predict_proba"):
                raise ValueError(f"voting='soft' needs predict_proba, which {name!r} does not have")

    def _tally(self, rows: Rows) -> np.ndarray:
        """Rows by classes: the share of the weight that each class gets."""
        tally = np.zeros((rows.n_rows, len(self.classes_)))
        for weight, member in self._voters():
            if self.voting == "soft":
                tally += weight * member_probabilities(member, rows, self.classes_)
            else:
                tally[np.arange(rows.n_rows), member_votes(member, rows, self.classes_)] += weight
        return tally

    @available_if(lambda self: self.voting == "soft")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities."""
        return self._tally(input_rows(self, X))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's winner. A tie goes to the first of the classes."""
        tally = self._tally(input_rows(self, X))
        if self.voting == "soft":
            return self.classes_[tally.argmax(axis=1)]
        top = tally.max(axis=1, keepdims=True)
        winners = (tally >= top - TIE).argmax(axis=1)
        if self.voting == "hard":
            return self.classes_[winners]
        has_majority = top[:, 0] > 0.5 + TIE
        return _with_label(self.classes_, self.abstain_label)[np.where(has_majority, winners, -1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. An abstention counts as wrong."""
        if self.voting != "majority":
            return super().score(X, y, sample_weight)
        predicted = self.predict(X).astype(object)
        right = predicted == np.asarray(y, object).reshape(predicted.shape)
        return float(np.average(right, weights=sample_weight))

    def transform(self, X: Any) -> np.ndarray:
        """Side by side, each member's probabilities, or its vote as a position in `classes_`."""
        rows = input_rows(self, X)
        ask = member_probabilities if self.voting == "soft" else member_votes
        return np.column_stack([ask(member, rows, self.classes_) for member in self.estimators_])


def _with_label(classes: np.ndarray, label: Any) -> np.ndarray:
    """The classes and then the label, in a type that changes none of them."""
    extra = np.array([label])
    if extra.dtype.kind == classes.dtype.kind:
        return np.concatenate([classes, extra])
    return np.array([*classes.tolist(), label], object)


class VotingRegressor(_Voting, Regressor):
    """The weighted mean of regressors. With `prefit`, they are used as they are."""

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' predictions."""
        rows = input_rows(self, X)
        mean = np.zeros(rows.n_rows)
        for weight, member in self._voters():
            mean += weight * member_values(member, rows)
        return mean

    def transform(self, X: Any) -> np.ndarray:
        """The members' predictions, side by side."""
        rows = input_rows(self, X)
        return np.column_stack([member_values(member, rows) for member in self.estimators_])
