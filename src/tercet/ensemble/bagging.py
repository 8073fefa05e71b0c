"""Bagging: the mean of copies of any estimator, each fitted on a sample of rows and columns."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from tercet.core.estimator import Classifier
from tercet.core.progress import progress
from tercet.core.rules import ESTIMATOR, FLAG, NONE, SHARE, integer
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array, require_indices
from tercet.ensemble.columns import with_columns
from tercet.ensemble.members import (
    Rows,
    check_members,
    dataset_rows,
    fit_member,
    input_rows,
    member_input,
    member_probabilities,
    member_values,
)
from tercet.ensemble.resampled import (
    SAMPLING_RULES,
    Resampled,
    ResampledClassifier,
    ResampledRegressor,
)
from tercet.ensemble.sampling import Sampler
from tercet.runtime.ordered import in_order
from tercet.runtime.threads import parallel_map
from tercet.trees.cart import DecisionTreeClassifier, DecisionTreeRegressor
from tercet.trees.exact.parameters import feature_count

FEW_ROWS = 1000  # for fewer, members' Python outweighs what threads could share


@dataclass(eq=False, repr=False)
class _BaggingParameters(Resampled):
    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: Any = False
    oob_importance: bool = False
    warm_start: bool = False
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = 0

    _rules = {
        **SAMPLING_RULES,
        "estimator": NONE | ESTIMATOR,
        "max_features": integer(1) | SHARE,
        "bootstrap_features": FLAG,
    }


class _Bagging(_BaggingParameters):
    estimators_: list[Any]
    estimators_features_: list[np.ndarray]  # per member: the columns that it sees, ascending

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        tree = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        return tree(n_jobs=1)

    def _add_members(self, data: Dataset, sampler: Sampler, seeds: np.ndarray) -> None:
        template, n_columns = self._template(), self.n_features_in_
        if self.max_features > n_columns:
            raise ValueError(f"max_features={self.max_features}, but X has {n_columns} columns")
        columns = [self._draw_columns(seed) for seed in seeds]

        def fit(index: int) -> Any:
            counts = sampler.counts(seeds[index : index + 1])[0]
            sample = data.with_weights(counts if self.bootstrap else counts * data.row_weights())
            if len(columns[index]) < n_columns:
                sample = _narrowed(sample, columns[index], template)
            member = fit_member(template, sample, int(seeds[index]))
            advance()
            return member

        with progress(type(self).__name__, len(seeds), self.verbose) as advance:
            members = parallel_map(fit, range(len(seeds)), self.n_jobs)
        self.estimators_ = vars(self).get("estimators_", []) + members
        self.estimators_features_ = vars(self).get("estimators_features_", []) + columns

    def _draw_columns(self, seed: int) -> np.ndarray:
        n_columns = self.n_features_in_
        count = feature_count(self.max_features, n_columns)
        if count == n_columns and not self.bootstrap_features:
            return np.arange(n_columns)
        drawn = np.random.default_rng(seed).choice(n_columns, count, self.bootstrap_features)
        return np.unique(drawn)

    def _take_members(self, parts: Sequence[Self]) -> None:
        self.estimators_ = [member for part in parts for member in part.estimators_]
        self.estimators_features_ = [seen for part in parts for seen in part.estimators_features_]

    def _member_inputs(self, index: int) -> tuple[np.ndarray, Any]:
        return self.estimators_features_[index], self.estimators_[index]

    def _member_answers(self, index: int, rows: Rows) -> np.ndarray:
        member, rows = self.estimators_[index], with_columns(rows, *self._member_inputs(index))
        if isinstance(self, Classifier):
            return member_probabilities(member, rows, self.classes_)
        return member_values(member, rows)[:, None]

    def _mean_answers(self, X: Any) -> np.ndarray:
        return self._mean(self._member_answers, X)

    def _mean(self, answer: Callable[[int, Rows], np.ndarray], X: Any) -> np.ndarray:
        rows, total = input_rows(self, X), np.float64(0)

        def add(part: np.ndarray) -> None:
            nonlocal total
            total += part

        members, n_jobs = range(len(self.estimators_)), self.n_jobs if rows.n_rows > FEW_ROWS else 1
        in_order(lambda index: answer(index, rows), add, members, n_jobs)
        return np.divide(total, len(members))

    def check_state(self) -> None:
        super().check_state()
        check_members(self, self.estimators_)
        sizes = {len(self.estimators_), len(self.estimators_features_), len(self.seeds_)}
        require(len(sizes) == 1 and len(self.seeds_), "the members are incomplete")
        for columns, member in zip(self.estimators_features_, self.estimators_, strict=True):
            require_array(columns, "a member's columns", np.int64, member.n_features_in_)
            require_indices(columns, "a member's column", self.n_features_in_)
            require((np.diff(columns) > 0).all(), "a member's columns are not ascending")

    def __sklearn_tags__(self) -> Any:
        tags, member = super().__sklearn_tags__(), get_tags(self._template()).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = member.sparse, member.allow_nan
        return tags


def _narrowed(data: Dataset, columns: np.ndarray, member: Any) -> Dataset:
    """A dataset of its own, since what is shared with the root is about all columns."""
    rows = with_columns(dataset_rows(data), columns, member)
    return Dataset(rows, data.y, data.classes, data.weights, data.repeats, rows.source, data.n_rows)


class BaggingClassifier(_Bagging, ResampledClassifier):
    """Averages the probabilities of its members, or their votes. The default member is a tree."""

    @available_if(lambda self: hasattr(self._template(), "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The mean score of the members, which must all have seen every class."""

        def scores(index: int, rows: Rows) -> np.ndarray:
            member = self.estimators_[index]
            if len(member.classes_) < len(self.classes_):
                raise ValueError("A member's sample lacked a class: use predict_proba instead")
            rows = with_columns(rows, *self._member_inputs(index))
            return member.decision_function(member_input(member, rows))

        return self._mean(scores, X)


class BaggingRegressor(_Bagging, ResampledRegressor):
    """Averages the predictions of its members. The default member is a tree."""
