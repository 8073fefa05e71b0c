"""What forests and bagging share: seeded members, warm starts, and out-of-bag estimates."""

import copy
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from tercet.core.estimator import Classifier, Estimator, Regressor
from tercet.core.rules import CALLABLE, FLAG, NONE, SHARE, Rule, integer
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array
from tercet.ensemble.columns import gathered, with_shuffled
from tercet.ensemble.members import Rows, dataset_rows
from tercet.ensemble.sampling import Sampler, member_seeds
from tercet.runtime.threads import check_cancelled, parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

SAMPLING_RULES: dict[str, Rule] = {
    "n_estimators": integer(1),
    "bootstrap": FLAG,
    "max_samples": NONE | integer(1) | SHARE,
    "oob_score": FLAG | CALLABLE,
    "oob_importance": FLAG,
}


def in_order(
    produce: Callable[[Item], Result],
    consume: Callable[[Result], Any],
    items: Iterable[Item],
    n_jobs: int | None,
) -> None:
    """Produces on threads. Each result is consumed as soon as all before it have been."""
    ready: dict[int, Result] = {}
    lock, turn = threading.Lock(), 0

    def work(task: tuple[int, Item]) -> None:
        nonlocal turn
        ready[task[0]] = produce(task[1])
        with lock:
            while turn in ready:
                consume(ready.pop(turn))
                turn += 1

    parallel_map(work, enumerate(items), n_jobs)


class Resampled(Estimator):
    """The mean of members that each see a sample of the rows."""

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    oob_importance: bool
    warm_start: bool
    n_jobs: int | None
    verbose: bool | int

    seeds_: np.ndarray  # per member
    sampler_: Sampler | None  # None once warm starts have sampled in different ways

    def _add_members(self, data: Dataset, sampler: Sampler, seeds: np.ndarray) -> None:
        """Fits one member per seed, after any that there are. Changes no attribute in place."""
        raise NotImplementedError

    def _take_members(self, parts: Sequence[Self]) -> None:
        raise NotImplementedError

    def _member_answers(self, index: int, rows: Rows) -> np.ndarray:
        """Rows by classes, or by 1."""
        raise NotImplementedError

    def _member_inputs(self, index: int) -> tuple[np.ndarray, Any]:
        """The columns that a member reads, and the member, if it is an estimator."""
        raise NotImplementedError

    def _mean_answers(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _fit(self, data: Dataset, members: range | None = None) -> None:
        """With `members`, it fits only those of the `n_estimators`: see `from_parts`."""
        earlier = vars(self).get("seeds_", np.empty(0, np.int64))
        if len(earlier) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} is below the {len(earlier)} members that "
                "warm_start keeps"
            )
        sampler = Sampler.of(data, self.max_samples, self.bootstrap)
        if members is not None and not members:
            raise ValueError("members must hold at least one position")
        seeds = member_seeds(self._seed(), members or range(len(earlier), self.n_estimators))
        if len(seeds):
            self._add_members(data, sampler, seeds)
        elif not (self.oob_score or self.oob_importance):
            warnings.warn("warm_start adds no members unless n_estimators rises", stacklevel=4)
        self.seeds_ = np.append(earlier, seeds)
        self.sampler_ = sampler if sampler.draws_as(vars(self).get("sampler_", sampler)) else None
        self._forget([name for name in vars(self) if name.startswith("oob_") and name[-1] == "_"])
        if members is None:
            self._estimate_out_of_bag(data)

    @classmethod
    def from_parts(cls, parts: Sequence[Self], data: Dataset | None = None) -> Self:
        """Joins the results of `fit_dataset(data, members=range(...))`, in order.

        With an integer `random_state` that is the model of a single fit. Out-of-bag estimates
        need the `data`.
        """
        model = copy.copy(parts[0])
        for part in parts:
            same_classes = np.array_equal(*(vars(m).get("classes_", ()) for m in (model, part)))
            require(
                part.schema_ == model.schema_ and same_classes, "The parts differ in their data"
            )
            if model.sampler_ and not model.sampler_.draws_as(part.sampler_):
                model.sampler_ = None
        model._take_members(parts)
        model.seeds_ = np.concatenate([part.seeds_ for part in parts])
        model.n_estimators = len(model.seeds_)
        if data is not None:
            model._estimate_out_of_bag(model._prepare(data))
        return model

    def _sampler(self) -> Sampler:
        self._require_fitted()
        if self.sampler_ is None:
            raise ValueError(
                "The members' samples are unknown, because the rows, the weights or max_samples "
                "changed between warm starts"
            )
        return self.sampler_

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """Per member: the rows of X that it drew, with repeats."""
        if vars(self).get("sampler_") is None:
            raise AttributeError("estimators_samples_ needs members fitted on the same rows")
        sampler = self._sampler()
        rows = np.arange(sampler.n_rows) if sampler.source_rows is None else sampler.source_rows
        return [np.repeat(rows, sampler.counts([seed])[0].astype(int)) for seed in self.seeds_]

    def _estimate_out_of_bag(self, data: Dataset) -> None:
        if not (self.oob_score or self.oob_importance):
            return
        sampler, rows = self._sampler(), dataset_rows(data)
        sums, votes = np.zeros((data.n_rows, data.n_classes or 1)), np.zeros(data.n_rows)
        rises = []

        def ask(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None] | None:
            left_out = np.flatnonzero(sampler.counts(self.seeds_[index : index + 1])[0] == 0)
            if not len(left_out):
                return None
            unseen = rows.take(left_out)
            answers, rise = self._member_answers(index, unseen), None
            if self.oob_importance:
                rise = self._rises_in_error(index, unseen, data.y[left_out], answers)
            return left_out, answers, rise

        def add(result: Any) -> None:
            if result:
                left_out, answers, rise = result
                sums[left_out] += answers
                votes[left_out] += 1
                rises.append(rise)

        in_order(ask, add, range(len(self.seeds_)), self.n_jobs)
        if not rises:
            raise ValueError("Every member drew every row, so none is out of bag")
        if self.oob_score:
            self._score_out_of_bag(data, sums / np.where(votes, votes, np.nan)[:, None])
        if self.oob_importance:
            self.oob_importances_, self.oob_importances_std_ = np.mean(rises, 0), np.std(rises, 0)

    def _rises_in_error(
        self, index: int, rows: Rows, y: np.ndarray, answers: np.ndarray
    ) -> np.ndarray:
        """Per column: by how much shuffling it raises a member's error rate or squared error."""

        def error(answers: np.ndarray) -> float:
            is_classes = isinstance(self, Classifier)
            return np.mean(answers.argmax(axis=1) != y if is_classes else (answers[:, 0] - y) ** 2)

        rises, random = np.zeros(self.n_features_in_), np.random.default_rng(self.seeds_[index])
        (columns, member), unshuffled = self._member_inputs(index), error(answers)
        rows = gathered(rows)
        for column in columns.tolist():
            check_cancelled()
            shuffled = with_shuffled(rows, column, random.permutation(len(y)), member)
            rises[column] = error(self._member_answers(index, shuffled)) - unshuffled
        return rises

    def _score_out_of_bag(self, data: Dataset, means: np.ndarray) -> None:
        from sklearn.metrics import accuracy_score, r2_score

        known = ~np.isnan(means[:, 0])
        if not known.all():
            warnings.warn(
                f"{(~known).sum()} of {len(known)} rows were never out of bag, and the score "
                "leaves them out: raise n_estimators",
                stacklevel=6,
            )
        per_row = means
        if data.source_rows is not None:
            per_row = np.full((data.source_length, means.shape[1]), np.nan)
            per_row[data.source_rows] = means
        if data.classes is None:
            self.oob_prediction_, metric = per_row[:, 0], r2_score
            truth, predicted = data.y[known], means[known, 0]
        else:
            self.oob_decision_function_, metric = per_row, accuracy_score
            truth, predicted = (
                data.classes[data.y[known]],
                data.classes[means[known].argmax(axis=1)],
            )
        metric = self.oob_score if callable(self.oob_score) else metric
        self.oob_score_ = float(metric(truth, predicted))

    def check_state(self) -> None:
        super().check_state()
        require_array(self.seeds_, "seeds_", np.int64, None)
        require(isinstance(self.sampler_, Sampler | None), "the sampler is missing")


class ResampledClassifier(Resampled, Classifier):
    _needs_two_classes = False

    def predict_proba(self, X: Any) -> np.ndarray:
        """The mean of the members' class probabilities."""
        return self._mean_answers(X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class ResampledRegressor(Resampled, Regressor):
    def predict(self, X: Any) -> np.ndarray:
        """The mean of the members' predictions."""
        return self._mean_answers(X)[:, 0]
