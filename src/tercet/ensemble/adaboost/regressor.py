"""AdaBoost.R2: members are fitted on weighted draws of the rows, and their median is taken.

A row's loss L is its error over the round's largest, shaped by `loss`. With e = Σ w·L, the member
weighs α = ln((1 - e) / e), and w becomes w·exp(α·L), normalised.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.core.estimator import Regressor
from tercet.core.rules import one_of
from tercet.data.dataset import Dataset
from tercet.data.stored import require
from tercet.ensemble.adaboost.base import AdaBoost
from tercet.ensemble.adaboost.steps import (
    LOSSES,
    draw_rows,
    measure_losses,
    stress_losses,
    weighted_medians,
)
from tercet.ensemble.members import Rows, input_rows, member_values
from tercet.runtime.random import new_stream
from tercet.runtime.threads import parallel_ranges
from tercet.trees.forest import Forest
from tercet.trees.predict import add_scores

ANSWERS_PER_TASK = 1 << 18


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostRegressor(AdaBoost, Regressor):
    """AdaBoost.R2 over any regressor; by default over trees of depth 3.

    Parameters
    ----------
    estimator : the weak learner. Each round fits it on rows drawn by their weights.
    n_estimators : the most rounds. A perfect member, or a mean loss of ½, ends the fit.
    learning_rate : a factor on every member's weight.
    loss : "linear", "square" or "exponential", of a row's error over the round's largest.
    """

    loss: str = "linear"

    _rules = {**AdaBoost._rules, "loss": one_of(*LOSSES)}
    _default_depth = 3

    def _fit(self, data: Dataset) -> None:
        seed = self._seed()
        learner, stream = self._learner(data, seed), new_stream(seed)
        weights = data.row_weights() / data.row_weights().sum()
        (counts, work), guide = np.empty((2, data.n_rows)), np.empty(data.n_rows, np.int32)
        rounding, loss = 8 * np.spacing(np.abs(data.y).max()), LOSSES.index(self.loss)
        alphas: list[float] = []
        errors = []
        for _ in self._rounds():
            draw_rows(weights, stream, work, guide, counts)
            values, _, lines = learner.fit(counts)
            error = measure_losses(values.flatten(), lines, data.y, weights, loss, rounding, work)
            if error >= 0.5 and alphas:
                break
            errors.append(error)
            if not 0 < error < 0.5:  # it decides alone: it is perfect, or the only one
                alphas.append(1 + 2 * sum(alphas))
                break
            alphas.append(self.learning_rate * math.log((1 - error) / error))
            stress_losses(work, alphas[-1], weights)
        self._store(learner, alphas, errors)

    def _join(self) -> Forest | None:
        """Each tree has an output of its own."""
        members = super()._join()
        return members and replace(members, tree_output=np.arange(members.n_trees))

    def _answers(self, rows: Rows, n_jobs: int | None) -> np.ndarray:
        if self.forest_ is None:
            return np.column_stack([member_values(member, rows) for member in self.members_])
        answers = np.zeros((rows.n_rows, self.forest_.n_trees))
        add_scores(self.forest_, rows, answers, n_jobs)
        return answers

    def _medians(self, answers: np.ndarray, count: int) -> np.ndarray:
        out, work = np.empty(len(answers)), np.empty((2, count))
        weighted_medians(answers, self.estimator_weights_[:count].copy(), work, out)
        return out

    def predict(self, X: Any) -> np.ndarray:
        """The median of the members' predictions, by `estimator_weights_`."""
        rows, count = input_rows(self, X), len(self.estimator_weights_)
        step = max(1, ANSWERS_PER_TASK // count)
        if self.forest_ is None or rows.n_rows <= step:
            return self._medians(self._answers(rows, self.n_jobs), count)

        def predict_range(start: int, stop: int) -> np.ndarray:
            return self._medians(self._answers(rows.take(np.arange(start, stop)), 1), count)

        return np.concatenate(parallel_ranges(predict_range, rows.n_rows, step, self.n_jobs))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        answers = self._answers(input_rows(self, X), self.n_jobs)
        return (self._medians(answers, count + 1) for count in range(answers.shape[1]))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        from sklearn.metrics import r2_score

        return (r2_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))

    def check_state(self) -> None:
        super().check_state()
        require(len(self.estimator_weights_), "the members are missing")
