"""What voting and stacking share: a list of (name, estimator), reachable as `name__parameter`."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, is_classifier, is_regressor
from sklearn.utils import Bunch, get_tags
from sklearn.utils.validation import check_is_fitted

from tercet.core.estimator import Classifier, Estimator
from tercet.core.rules import ESTIMATOR
from tercet.data.dataset import Dataset
from tercet.data.stored import require
from tercet.ensemble.members import fit_member, is_ours
from tercet.ensemble.splits import read_groups


def _is_named_list(estimators: Any) -> bool:
    return isinstance(estimators, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in estimators
    )


def takes_groups(template: Any) -> bool:
    """Whether an estimator makes folds of its own, which must keep the same groups whole."""
    return is_ours(template) and getattr(template, "_takes_groups", False)


def fit_named(
    template: Any, seed: int, n_jobs: int | None, groups: np.ndarray | None, data: Dataset
) -> Any:
    """A fitted clone, which takes the ensemble's seed and threads where it has none of its own."""
    if n_jobs is not None and is_ours(template) and getattr(template, "n_jobs", 1) is None:
        template = copy.copy(template)
        template.n_jobs = n_jobs
    extras: dict[str, Any] = {"groups": groups} if takes_groups(template) else {}
    return fit_member(template, data, seed, reseed=False, **extras)


@dataclass(eq=False, repr=False)
class NamedEnsemble(TransformerMixin, Estimator):
    """Its fitted `names_` are those of the members that were not dropped."""

    estimators: Any
    _: KW_ONLY
    prefit: bool = False
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learns from X and y. Rows of one of the `groups` never lie on both sides of a fold."""
        if groups is not None and not self._takes_groups:
            raise ValueError("groups has no effect: nothing in this ensemble makes folds")
        data = self._ingest(X, y, sample_weight)
        return self.fit_dataset(data, groups=read_groups(groups, data))

    @property
    def _takes_groups(self) -> bool:
        return not self._is_prefit and any(takes_groups(m) for _, m in self._members())

    @property
    def _is_prefit(self) -> bool:
        return self.prefit

    def _pairs(self) -> Sequence[tuple[str, Any]]:
        return self.estimators if _is_named_list(self.estimators) else []

    def _members(self) -> list[tuple[str, Any]]:
        return [(name, member) for name, member in self._pairs() if not isinstance(member, str)]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep)
        for name, member in self._pairs() if deep else []:
            parameters.setdefault(name, member)
            if hasattr(member, "get_params") and not isinstance(member, type):
                parameters |= {f"{name}__{k}": v for k, v in member.get_params().items()}
        return parameters

    def set_params(self, **options: Any) -> Self:
        self.estimators = options.pop("estimators", self.estimators)
        if any(name in options for name, _ in self._pairs()):
            self.estimators = [(name, options.pop(name, member)) for name, member in self._pairs()]
        return super().set_params(**options)

    def __sklearn_clone__(self) -> Self:
        """Members that came fitted stay fitted, or a search over the ensemble could not run."""
        unfitted = super().__sklearn_clone__()
        if self._is_prefit:
            unfitted.estimators = list(self.estimators)
        return unfitted

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not _is_named_list(self.estimators) or not self._members():
            raise ValueError("estimators must be a non-empty list of (name, estimator) pairs")
        taken = set(self.get_params(deep=False))
        for name, member in self.estimators:
            if name in taken or "__" in name:
                raise ValueError(
                    f"The name {name!r} must be unique, have no '__', and not be a parameter's"
                )
            taken.add(name)
            if not (isinstance(member, str) and member == "drop"):
                self._check_member(name, member)

    def _check_member(self, name: str, member: Any) -> None:
        ESTIMATOR.check(name, member)
        task = "classifier" if isinstance(self, Classifier) else "regressor"
        is_other = is_regressor if isinstance(self, Classifier) else is_classifier
        if hasattr(member, "__sklearn_tags__") and is_other(member):
            raise ValueError(f"{name} ({type(member).__name__}) should be a {task}")

    def _ingest(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        data = super()._ingest(X, y, sample_weight)
        ours = [member for _, member in self._members() if is_ours(member)]
        if not (self._is_prefit and ours):
            return data
        # The members know categories that these rows may lack, so their schema is the one to keep.
        table = ours[0]._table(X)
        return replace(
            data, table=table if data.source_rows is None else table.take(data.source_rows)
        )

    def _describe(self, data: Dataset) -> None:
        classes = data.classes
        for name, member in self._members() if self._is_prefit else []:
            check_is_fitted(member, msg=f"prefit needs fitted members, and {name!r} is not fitted")
            if classes is not None:
                classes = _union(classes, np.asarray(member.classes_), name)
        super()._describe(data.under_classes(classes))
        self.names_ = [name for name, _ in self._members()]

    @property
    def named_estimators_(self) -> Bunch:
        return Bunch(**dict(zip(self.names_, self.estimators_, strict=True)))

    def _check_names(self, count: int) -> None:
        names = self.names_
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        require(is_text and len(names) == count > 0, "the names do not match the members")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [
            get_tags(m).input_tags for _, m in self._members() if hasattr(m, "__sklearn_tags__")
        ]
        tags.input_tags.sparse = all(member.sparse for member in inputs)
        tags.input_tags.allow_nan = all(member.allow_nan for member in inputs)
        tags.transformer_tags.preserves_dtype = []
        return tags


def _union(classes: np.ndarray, others: np.ndarray, name: str) -> np.ndarray:
    if not set(classes.tolist()) & set(others.tolist()):
        raise ValueError(f"{name!r} was fitted on other labels than those of y: {others[:5]}")
    return classes if set(others.tolist()) <= set(classes.tolist()) else np.union1d(classes, others)
