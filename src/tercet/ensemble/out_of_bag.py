"""Judging each training row by the members that did not draw it: scores and importances."""

import warnings
from typing import Any

import numpy as np

from tercet.core.estimator import Classifier, Estimator
from tercet.data.dataset import Dataset
from tercet.ensemble.columns import gathered, with_shuffled
from tercet.ensemble.members import Rows, dataset_rows
from tercet.ensemble.sampling import Sampler
from tercet.runtime.ordered import in_order
from tercet.runtime.threads import check_cancelled


class OutOfBag(Estimator):
    oob_score: Any
    oob_importance: bool
    n_jobs: int | None

    seeds_: np.ndarray  # per member
    sampler_: Sampler | None  # None once warm starts have sampled in different ways

    def _member_answers(self, index: int, rows: Rows) -> np.ndarray:
        """Rows by classes, or by 1."""
        raise NotImplementedError

    def _member_inputs(self, index: int) -> tuple[np.ndarray, Any]:
        """The columns that a member reads, and the member, if it is an estimator."""
        raise NotImplementedError

    def _sampler(self) -> Sampler:
        self._require_fitted()
        if self.sampler_ is None:
            raise ValueError(
                "The members' samples are unknown, because the rows, the weights or max_samples "
                "changed between warm starts"
            )
        return self.sampler_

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
            truth = data.classes[data.y[known]]
            predicted = data.classes[means[known].argmax(axis=1)]
        metric = self.oob_score if callable(self.oob_score) else metric
        self.oob_score_ = float(metric(truth, predicted))
