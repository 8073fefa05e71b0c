"""The automatic model: several families compared on one set of folds, and their best blend."""

import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tercet.auto.clock import Clock
from tercet.auto.judging import Judge
from tercet.auto.leaderboard import FIELDS, Leaderboard
from tercet.auto.member import Member
from tercet.auto.plan import Plan, make_plan
from tercet.auto.pooling import linked
from tercet.auto.screening import SuspectColumnWarning, find_ids, find_leaks, without_columns
from tercet.auto.search import Choice, Search
from tercet.auto.slimming import slimmed
from tercet.core.estimator import Classifier, Estimator, Regressor
from tercet.core.metrics import METRIC, get_metric
from tercet.core.progress import progress
from tercet.core.rules import FLAG, NONE, POSITIVE, integer
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array
from tercet.data.table import Table
from tercet.ensemble.jobs import job_slots
from tercet.ensemble.members import check_members
from tercet.ensemble.splits import CV, read_groups
from tercet.runtime.blas import serial_blas

FEW_ROWS = 5000  # above this, one fold's rows are enough to measure importances on


@dataclass(kw_only=True, eq=False, repr=False)
class _Auto(Estimator):
    time_limit: float = 60
    max_models: int | None = None
    metric: Any = None
    cv: Any = None
    drop_ids: bool = True
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | int = False

    _rules = {
        "time_limit": POSITIVE,
        "max_models": NONE | integer(1),
        "metric": METRIC,
        "cv": CV,
        "drop_ids": FLAG,
    }
    _takes_groups = True
    _unsaved = ("held_out_predictions_", "held_out_models_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches for `time_limit` seconds at most. Rows of one of the `groups` share a fold.

        Ctrl-C ends the search and keeps the best model so far, if there is one.
        """
        clock = Clock(self.time_limit)
        data = self._ingest(X, y, sample_weight)
        return self.fit_dataset(data, groups=read_groups(groups, data), clock=clock)

    def _fit(
        self, data: Dataset, groups: np.ndarray | None = None, clock: Clock | None = None
    ) -> None:
        # Only a direct call absorbs Ctrl-C. In an ensemble, it must stop the ensemble too.
        is_direct, clock = clock is not None, clock or Clock(self.time_limit)
        metric, seed = get_metric(self.metric, data.classes), self._seed() % 2**30
        data = self._screened(data)
        plan = make_plan(data, self.cv, groups, self.time_limit, job_slots(self.n_jobs), seed)
        judge = Judge(plan, metric, groups, seed)
        search = Search(plan, judge, clock, seed, self.n_jobs)
        self.interrupted_ = False
        with serial_blas():
            try:
                with progress("Trying models", None, self.verbose) as advance:
                    search.run(
                        self.max_models,
                        lambda name, score: advance(1, f"{metric.name} {score:.5g}: {name}"),
                    )
            except KeyboardInterrupt:
                if not (is_direct and search.tried):
                    raise
                self.interrupted_ = True
            self._keep(search.choose(), plan)
        self.metric_, self.baseline_score_ = metric.name, judge.baseline.score
        self.cut_short_ = search.was_cut or self.interrupted_ or not plan.is_usual
        self._name_leaks(plan.data, search.findings.importances)
        self.fit_seconds_, self.compile_seconds_ = clock.spent, clock.compiling

    def _screened(self, data: Dataset) -> Dataset:
        ids = find_ids(data) if self.drop_ids else []
        data = without_columns(data, ids)
        self.schema_ = data.table.schema
        self.id_columns_ = [self.schema_.names[column] for column in ids]
        for name in self.id_columns_:
            message = (
                f"Column {name!r} looks like a row id and was left out (drop_ids=False keeps it)"
            )
            warnings.warn(message, SuspectColumnWarning, stacklevel=5)
        if data.weights is None:
            return data
        return data.with_weights(data.weights / data.weights.mean())  # penalties assume a mean of 1

    def _name_leaks(self, data: Dataset, importances: list[np.ndarray] | None) -> None:
        leaks = [] if importances is None else find_leaks(data, np.mean(importances, axis=0))
        self.leak_columns_ = [self.schema_.names[column] for column in leaks]
        for name in self.leak_columns_:
            message = (
                f"Column {name!r} looks like a copy of the target: "
                "drop it if it will not be known when predicting"
            )
            warnings.warn(message, SuspectColumnWarning, stacklevel=5)

    def _keep(self, choice: Choice, plan: Plan) -> None:
        verdict, data = choice.verdict, plan.data
        self.members_ = [slimmed(member) for member in choice.members]
        self.weights_, self.bias_ = verdict.pool.weights, verdict.pool.bias
        self.trials_ = choice.leaderboard
        self.score_, self.std_error_ = verdict.score, verdict.std_error
        self.n_folds_ = len(plan.folds)
        shape = data.source_length or data.n_rows, *verdict.predictions.shape[1:]
        self.held_out_predictions_ = np.full(shape, np.nan)
        in_source = np.arange(data.n_rows) if data.source_rows is None else data.source_rows
        self.held_out_predictions_[in_source[plan.scored]] = verdict.predictions
        kept = plan.folds if data.n_rows <= FEW_ROWS else plan.folds[:1]
        self.held_out_models_ = [
            (self._of_fold(choice.fold_members, k), in_source[test])
            for k, (_, test) in enumerate(kept)
        ]

    def _of_fold(self, members: list[Member], fold: int) -> Self:
        """The same blend, of the models that were not trained on this fold."""
        model = copy.copy(self)
        model.members_ = [replace(member, parts=[member.parts[fold]]) for member in members]
        return model

    @property
    def leaderboard_(self) -> Leaderboard:
        """Each model's held-out score with its standard error, its seconds and its weight."""
        return Leaderboard(map(dict, self.trials_))

    def _output(self, table: Table) -> np.ndarray:
        classes = getattr(self, "classes_", None)
        output = np.empty(table.n_rows if classes is None else (table.n_rows, len(classes)))
        output[:] = self.bias_
        for weight, member in zip(self.weights_.tolist(), self.members_, strict=True):
            output += weight * member.scores(table, classes)
        return linked(output)

    def check_state(self) -> None:
        super().check_state()
        require(all(isinstance(member, Member) for member in self.members_), "a member is invalid")
        require_array(self.weights_, "weights_", np.float64, len(self.members_))
        require_array(self.bias_, "bias_", np.float64, len(getattr(self, "classes_", [0])))
        parts = [part for member in self.members_ for part in member.parts]
        check_members(self, [part.model for part in parts])
        for part in parts:
            schema = part.model.schema_ if part.warp is None else part.warp.design.schema
            require(schema == self.schema_, "a member was made for another schema")
        for entry in self.trials_:
            name, *numbers = (entry[field] for field in FIELDS)
            is_plain = all(isinstance(number, float) for number in numbers)
            require(is_plain and name.isprintable(), "the leaderboard is invalid")


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(Classifier, _Auto):
    """Tries boosting, forests, SVMs and linear models, and keeps their best calibrated blend.

    `metric` ranks them: a name such as "log_loss" (the default), "accuracy", "f1" or "roc_auc",
    or a scikit-learn scorer. `cv` is a number of folds or a splitter. After `fit`, `leaderboard_`
    compares the models, and `score_` estimates the chosen one's score on new rows.
    """

    class_weight: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by `classes_`."""
        return self._output(self._table(X))


@dataclass(kw_only=True, eq=False, repr=False)
class AutoRegressor(Regressor, _Auto):
    """Tries boosting, forests, SVMs and linear models, and keeps their best weighted mean.

    `metric` is "rmse" (the default), "mae", "r2" or a scikit-learn scorer. The rest is as in
    `AutoClassifier`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """The blend's prediction for each row."""
        return self._output(self._table(X))
