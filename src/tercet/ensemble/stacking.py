"""Stacking: a final estimator learns from predictions that members made for rows they never saw.

For new rows, a member's output is the mean over its fold models, or with `refit` that of one more
model, fitted on all rows.
"""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from tercet.core.estimator import Classifier, Regressor
from tercet.core.rules import ESTIMATOR, FLAG, NONE, one_of
from tercet.data.dataset import Dataset
from tercet.data.stored import require
from tercet.ensemble.members import (
    Rows,
    check_members,
    dataset_rows,
    input_rows,
    is_ours,
    member_probabilities,
    member_values,
    member_votes,
)
from tercet.ensemble.meta_features import (
    METHODS,
    class_scores,
    final_rows,
    final_schema,
    member_output,
)
from tercet.ensemble.named import NamedEnsemble, fit_named
from tercet.ensemble.out_of_fold import MemberFits, OutOfFold, fit_out_of_fold
from tercet.ensemble.simplex import SimplexRegressor
from tercet.ensemble.splits import CV, groups_of, make_folds
from tercet.linear.logistic import LogisticRegression
from tercet.linear.ridge import Ridge

DEFAULT_FOLDS = 5


@dataclass(eq=False, repr=False)
class _Stacking(NamedEnsemble):
    """Its fitted `models_` list, for each member, the models whose outputs are averaged."""

    final_estimator: Any = None
    _: KW_ONLY
    cv: Any = None
    passthrough: bool = False
    refit: bool = False
    random_state: Any = 0

    _rules = {
        "final_estimator": NONE | ESTIMATOR,
        "cv": CV | one_of("prefit"),
        "stack_method": one_of("auto", *METHODS),
        "passthrough": FLAG,
        "refit": FLAG,
        "prefit": FLAG,
    }

    @property
    def _is_prefit(self) -> bool:
        return self.prefit or (isinstance(self.cv, str) and self.cv == "prefit")

    @property
    def _takes_groups(self) -> bool:
        return not self._is_prefit

    @property
    def estimators_(self) -> list[Any]:
        """Per member: the list of its fold models, or with `refit` or `prefit` its one model."""
        has_one_each = self.refit or self._is_prefit
        return [models[0] for models in self.models_] if has_one_each else self.models_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.final_estimator is not None:
            self._check_member("final_estimator", self.final_estimator)
        if self._is_prefit and (self.refit or not isinstance(self.cv, str | None)):
            raise ValueError("cv and refit have no effect on members that are already fitted")

    def _method(self, name: str, member: Any) -> str:
        wanted = getattr(self, "stack_method", "predict")
        for method in METHODS if wanted == "auto" else [wanted]:
            if hasattr(member, method):
                return method
        raise ValueError(f"stack_method is {wanted!r}, which {name!r} does not have")

    def _fit(self, data: Dataset, groups: np.ndarray | None = None) -> None:
        seeds = np.random.default_rng(self._seed())
        self.stack_method_ = [self._method(name, member) for name, member in self._members()]
        if self._is_prefit:
            self.models_ = [[member] for _, member in self._members()]
            scored, outputs = data, self._outputs(dataset_rows(data))
        else:
            scored, outputs, self.models_ = self._fit_members(data, groups, seeds)
        self.output_widths_ = [output.shape[1] for output in outputs]
        passed = self.schema_ if self.passthrough else None
        self.final_schema_ = final_schema(sum(self.output_widths_), passed)
        template = self._default_final() if self.final_estimator is None else self.final_estimator
        rows = self._final_rows(dataset_rows(scored), outputs, template)
        final_groups = None if groups is None else groups_of(scored, groups)
        self.final_estimator_ = fit_named(
            template, int(seeds.integers(2**31)), self.n_jobs, final_groups, _as_input(rows, scored)
        )

    def _fit_members(
        self, data: Dataset, groups: np.ndarray | None, seeds: np.random.Generator
    ) -> OutOfFold:
        cv = DEFAULT_FOLDS if self.cv is None else self.cv
        folds = make_folds(data, cv, groups, int(seeds.integers(2**31)))

        def fit_of(member: Any) -> Any:
            return partial(fit_named, member, int(seeds.integers(2**31)), self.n_jobs, groups)

        on_folds = [[fit_of(member) for _ in folds] for _, member in self._members()]
        on_all_rows = [fit_of(member) if self.refit else None for _, member in self._members()]
        fits = list(map(MemberFits, self.stack_method_, on_folds, on_all_rows, strict=True))
        return fit_out_of_fold(fits, folds, data, self.n_jobs, self.verbose)

    def _default_final(self) -> Any:
        raise NotImplementedError

    def _outputs(self, rows: Rows) -> list[np.ndarray]:
        classes = getattr(self, "classes_", None)
        return [
            sum(member_output(model, method, rows, classes) for model in models) / len(models)  # type: ignore[misc]
            for models, method in zip(self.models_, self.stack_method_, strict=True)
        ]

    def _final_rows(self, rows: Rows, outputs: list[np.ndarray], final: Any) -> Rows:
        passed = rows if self.passthrough else None
        return final_rows(np.hstack(outputs), passed, self.final_schema_, not is_ours(final))

    def _stacked(self, X: Any) -> Rows:
        rows = input_rows(self, X)
        return self._final_rows(rows, self._outputs(rows), self.final_estimator_)

    def transform(self, X: Any) -> Any:
        """The members' outputs side by side, then with `passthrough` the features, as numbers."""
        return self._stacked(X).values

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`."""
        self._require_fitted()
        names = [
            f"{type(self).__name__.lower()}_{name}{k if width > 1 else ''}"
            for name, width in zip(self.names_, self.output_widths_, strict=True)
            for k in range(width)
        ]
        return np.array(names + (self.schema_.feature_names if self.passthrough else []), object)

    def check_state(self) -> None:
        super().check_state()
        self._check_names(len(self.models_))
        for models, method in zip(self.models_, self.stack_method_, strict=True):
            require(len(models) and method in METHODS, "a member has no model or no method")
            check_members(self, models)
        check_members(self, [self.final_estimator_])
        widths, limit = self.output_widths_, self.final_estimator_.n_features_in_
        require(len(widths) == len(self.models_), "the outputs do not match the members")
        require(all(0 < width <= limit for width in widths), "an output's width is invalid")
        expected = final_schema(sum(widths), self.schema_ if self.passthrough else None)
        is_same = self.final_schema_ == expected == self.final_estimator_.schema_
        require(is_same, "the final estimator does not match the members")


def _as_input(rows: Rows, targets: Dataset) -> Dataset:
    """These rows with those targets and weights, as if a caller had passed them to `fit`."""
    origin: dict[str, Any] = {"source": rows.source, "source_length": rows.n_rows}
    return replace(targets, table=rows, parent=None, rows=None, source_rows=None, **origin)


def _final_has(method: str) -> Any:
    return lambda self: self.final_estimator is None or hasattr(self.final_estimator, method)


@dataclass(kw_only=True, eq=False, repr=False)
class StackingClassifier(_Stacking, Classifier):
    """A final classifier, logistic regression by default, over members' out-of-fold outputs.

    `cv` is a number of stratified folds (5), a scikit-learn splitter or a list of splits.
    With `prefit`, the members are used as they are: fit the stack on rows that they never saw.
    """

    stack_method: str = "auto"

    def _default_final(self) -> Any:
        return LogisticRegression(standardize=self.passthrough)

    def predict(self, X: Any) -> np.ndarray:
        """The final estimator's class for each row."""
        rows = self._stacked(X)
        return self.classes_[member_votes(self.final_estimator_, rows, self.classes_)]

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The final estimator's probabilities, rows by `classes_`."""
        rows = self._stacked(X)
        return member_probabilities(self.final_estimator_, rows, self.classes_)

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The final estimator's scores: one per class, or of the second of two."""
        rows = self._stacked(X)
        scores = class_scores(self.final_estimator_, rows, self.classes_)
        return scores[:, 1] if len(self.classes_) == 2 else scores


class StackingRegressor(_Stacking, Regressor):
    """A final regressor over members' out-of-fold predictions.

    By default it is their best weighted average, and with `passthrough` ridge regression.
    `cv` and `prefit` are as in `StackingClassifier`.
    """

    def _default_final(self) -> Any:
        return Ridge(standardize=True) if self.passthrough else SimplexRegressor()

    def predict(self, X: Any) -> np.ndarray:
        """The final estimator's prediction for each row."""
        rows = self._stacked(X)
        return member_values(self.final_estimator_, rows)
