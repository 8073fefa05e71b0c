"""What AdaBoost's classifier and regressor share: their members, and how those are fitted."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tercet.core.estimator import Classifier, Estimator
from tercet.core.progress import progress
from tercet.core.rules import ESTIMATOR, NONE, POSITIVE, integer
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array
from tercet.ensemble.adaboost.steps import weigh_lines
from tercet.ensemble.members import (
    ConstantClassifier,
    check_members,
    dataset_rows,
    fit_member,
    is_ours,
    member_probabilities,
    member_values,
    member_votes,
    seeded,
)
from tercet.runtime.threads import check_cancelled
from tercet.trees.base import Tree
from tercet.trees.cart import DecisionTreeClassifier, DecisionTreeRegressor
from tercet.trees.forest import MISSING_BOTH, Forest
from tercet.trees.joining import join
from tercet.trees.stumps.fitting import Stumps, one_stump

NOT_PART_OF_A_STUMP = {"random_state": None, "n_jobs": None}


class Members:
    """Fits any weak learner round by round, as `Stumps` does for stumps."""

    def __init__(self, template: Any, data: Dataset, seed: int, hard_votes: bool) -> None:
        self.template, self.data, self.hard_votes = template, data, hard_votes
        self.rows, self.seeds = dataset_rows(data), np.random.default_rng(seed)
        self.fitted: list[Any] = []

    def fit(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One more member. Returns lines of answers, their weight by class, and each row's line."""
        data, seed = self.data, int(self.seeds.integers(2**31 - 1))
        lines = np.arange(data.n_rows, dtype=np.int32)
        if data.classes is None:
            member = fit_member(
                self.template, data.with_weights(weights.copy()), seed, resample=True
            )
            self.fitted.append(member)
            return member_values(member, self.rows)[:, None], weights[:, None], lines
        # Reweighting does not change how many rows a row stands for.
        view = replace(data, weights=weights.copy(), parent=data.root)
        self.fitted.append(member := fit_member(self.template, view, seed, resample=True))
        if self.hard_votes:
            lines[:], shares = member_votes(member, self.rows, data.classes), np.eye(data.n_classes)
        else:
            shares = np.array(member_probabilities(member, self.rows, data.classes), order="C")
        weigh_lines(lines, data.y, weights, mass := np.zeros(shares.shape))
        return shares, mass, lines


@dataclass(eq=False, repr=False)
class _AdaBoostParameters(Estimator):
    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    _rules = {"estimator": NONE | ESTIMATOR, "n_estimators": integer(1), "learning_rate": POSITIVE}
    _instead = {"base_estimator": "it is called estimator"}


class AdaBoost(_AdaBoostParameters):
    """The members are in `stumps_`, as one forest, or else in the list `members_`."""

    _default_depth: int

    stumps_: Forest | None
    members_: list[Any]
    estimator_weights_: np.ndarray
    estimator_errors_: np.ndarray

    @cached_property
    def forest_(self) -> Forest | None:
        """The members as one forest, if each one's answer is the value of one leaf."""
        self._require_fitted()
        return self._join()

    def _join(self) -> Forest | None:
        if self.stumps_ is not None:
            return self.stumps_
        if not all(map(self._is_joinable, self.members_)):
            return None
        return join([member.forest_ for member in self.members_])

    def fit_dataset(self, data: Dataset, **extras: Any) -> Self:
        super().fit_dataset(data, **extras)
        self.forest_ = self._join()  # now, since predicting must not change an estimator
        return self

    def _tree(self, max_depth: int) -> Any:
        kind = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        return kind(max_depth=max_depth)

    @property
    def estimator_(self) -> Any:
        """The unfitted weak learner."""
        self._require_fitted()
        return self._tree(self._default_depth) if self.estimator is None else self.estimator

    def _learner(self, data: Dataset, seed: int, hard_votes: bool = False) -> Members | Stumps:
        template, stump = self.estimator_, self._tree(1)
        if type(template) is type(stump) and _settings(template) == _settings(stump):
            return Stumps(data, self.n_jobs)
        if is_ours(template) and template.get_params().get("n_jobs", 0) is None:
            template = seeded(template, None).set_params(n_jobs=self.n_jobs)
        return Members(template, data, seed, hard_votes)

    def _rounds(self) -> Iterator[None]:
        with progress(type(self).__name__, self.n_estimators, self.verbose) as advance:
            for _ in range(self.n_estimators):
                check_cancelled()
                yield
                advance()

    def _store(self, learner: Members | Stumps, weights: list[float], errors: list[float]) -> None:
        """Stores as many members as there are weights: the last one may have been refused."""
        count = len(weights)
        self.stumps_ = learner.forest(count) if isinstance(learner, Stumps) and count else None
        self.members_ = learner.fitted[:count] if isinstance(learner, Members) else []
        self.estimator_weights_ = np.array(weights, np.float64)
        self.estimator_errors_ = np.array(errors, np.float64)

    @cached_property
    def estimators_(self) -> list[Any]:
        """The fitted members, in order."""
        self._require_fitted()
        if self.stumps_ is None:
            return self.members_
        members = [self._tree(1) for _ in range(self.stumps_.n_trees)]
        for tree, member in enumerate(members):
            member.schema_, member.forest_ = self.schema_, one_stump(self.stumps_, tree)
            member.gains_ = np.ones(len(member.forest_.nodes) // 2)
            if isinstance(self, Classifier):
                member.classes_ = self.classes_
        return members

    def _is_joinable(self, member: Any) -> bool:
        if not (isinstance(member, Tree) and is_ours(member) and member.schema_ == self.schema_):
            return False
        same_classes = np.array_equal(
            getattr(member, "classes_", ()), getattr(self, "classes_", ())
        )
        return same_classes and not member.forest_.has(MISSING_BOTH).any()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the members' importances, by `estimator_weights_`."""
        self._require_fitted()
        total = np.zeros(self.n_features_in_)
        for weight, member in zip(self.estimator_weights_, self.estimators_, strict=True):
            if not isinstance(member, ConstantClassifier):
                total += weight * member.feature_importances_
        return total / (total.sum() or 1)

    def check_state(self) -> None:
        super().check_state()
        require(isinstance(self.members_, list), "the members are not a list")
        check_members(self, self.members_)
        count = len(self.members_)
        if self.stumps_ is not None:
            require(isinstance(self.stumps_, Forest) and not count, "the stumps are invalid")
            count = self.stumps_.n_trees
            width = len(self.classes_) if isinstance(self, Classifier) else 1
            require(count and self.stumps_.values.shape[1] == width, "the stumps are invalid")
            require(np.diff(self.stumps_.tree_start).max() <= 3, "a stump has several splits")
            self.stumps_.check_against(self.schema_, width)
        require_array(self.estimator_weights_, "estimator_weights_", np.float64, count)
        require_array(self.estimator_errors_, "estimator_errors_", np.float64, count)
        weights = self.estimator_weights_
        require(np.isfinite(weights).all() and (weights > 0).all(), "a member's weight is invalid")


def _settings(tree: Any) -> str:
    return repr(tree.get_params() | NOT_PART_OF_A_STUMP)
