"""The fitted pieces of an automatic model.

A member is one entry of the leaderboard: the mean of its parts, which are its fold models or its
one model of all rows. It predicts probabilities of all the classes, or numbers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.auto.warp import Warp
from tercet.core.calibration import couple
from tercet.core.estimator import Estimator
from tercet.core.links import probabilities
from tercet.data.stored import Stored, require
from tercet.data.table import Table
from tercet.ensemble.members import Rows, aligned

MARGIN_LOG_ODDS = 3.0  # a start for an SVM's slope, which the blend then corrects
UNSEEN_CLASS = 1e-3  # the probability of a class that a fold lacks


@dataclass(frozen=True, eq=False)
class Part(Stored):
    model: Estimator
    warp: Warp | None = None
    log_ceiling: float | None = None  # if the model predicts log y: the most that it may say

    def predict(self, table: Table, classes: np.ndarray | None) -> np.ndarray:
        rows = Rows(table if self.warp is None else self.warp.apply(table), None)
        if classes is None:
            values = self.model.predict(rows)
            return values if self.log_ceiling is None else np.exp(values.clip(max=self.log_ceiling))
        own = _probabilities(self.model, rows)
        if own.shape[1] == len(classes):
            return own
        spread = aligned(own, self.model.classes_, classes, UNSEEN_CLASS)
        return spread / spread.sum(axis=1, keepdims=True)

    def check_state(self) -> None:
        require(isinstance(self.model, Estimator), "a part has no model")
        require(isinstance(self.log_ceiling, float | None), "a ceiling is not a number")
        if self.warp is not None:
            require(isinstance(self.warp, Warp), "a part's warp is invalid")
            require(self.warp.schema == self.model.schema_, "a warp does not match its model")


def _probabilities(model: Any, rows: Rows) -> np.ndarray:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)
    log_odds, count = MARGIN_LOG_ODDS * model.decision_function(rows), len(model.classes_)
    if count == 2:
        return probabilities(log_odds)
    require(log_odds.shape[1] == count * (count - 1) // 2, "an SVM must score pairs of classes")
    return probabilities(couple(np.ascontiguousarray(log_odds.T), count))


@dataclass(frozen=True, eq=False)
class Member(Stored):
    name: str
    parts: list[Part]
    floor: float = 0.0  # added to probabilities before their logarithm

    def scores(self, table: Table, classes: np.ndarray | None) -> np.ndarray:
        """What the blend weighs: log probabilities, or numbers."""
        mean = self.parts[0].predict(table, classes)
        for part in self.parts[1:]:
            mean += part.predict(table, classes)
        return as_scores(mean / len(self.parts), self.floor)

    def check_state(self) -> None:
        require(isinstance(self.name, str) and isinstance(self.floor, float), "a bad member")
        require(isinstance(self.parts, list) and self.parts, "a member has no parts")
        require(all(isinstance(part, Part) for part in self.parts), "a member's part is invalid")


def as_scores(predictions: np.ndarray, floor: float) -> np.ndarray:
    return predictions if predictions.ndim == 1 else np.log(predictions + floor)
