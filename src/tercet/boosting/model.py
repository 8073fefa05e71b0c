"""A fitted boosted model: a start, a forest and a link."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from tercet.boosting.losses import LINKS
from tercet.core.estimator import Estimator
from tercet.core.rules import integer
from tercet.data.stored import require, require_array
from tercet.data.table import Table
from tercet.data.targets import read_numbers
from tercet.trees.forest import Forest
from tercet.trees.predict import add_scores
from tercet.trees.walking.walk import leaves


def read_offset(
    offset: Any, n_rows: int, n_outputs: int, name: str = "offset"
) -> np.ndarray | None:
    """Rows by outputs."""
    if offset is None:
        return None
    if n_outputs == 1:
        return read_numbers(offset, n_rows, name)[:, None]
    if np.shape(offset) != (n_rows, n_outputs):
        raise ValueError(f"{name} must have a score for each row and class: {(n_rows, n_outputs)}")
    return read_numbers(np.ravel(offset), n_rows * n_outputs, name).reshape(n_rows, -1)


class BoostedModel(Estimator):
    n_jobs: int | None

    base_score_: np.ndarray  # per output
    forest_: Forest
    link_: str
    gains_: np.ndarray  # per node of the forest
    train_score_: np.ndarray
    validation_score_: np.ndarray

    @property
    def n_iter_(self) -> int:
        """The rounds in the model."""
        return self.forest_.n_trees // len(self.base_score_)

    @property
    def n_estimators_(self) -> int:
        return self.n_iter_

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the splits' total gain."""
        self._require_fitted()
        by_feature = np.bincount(self.forest_.feature, self.gains_, self.schema_.n_features)
        return self.schema_.sum_by_column(by_feature) / (by_feature.sum() or 1)

    def keep_rounds(self, n_rounds: int) -> Self:
        """Drops the rounds after the first `n_rounds`."""
        self._require_fitted()
        integer(0, self.n_iter_).check("n_rounds", n_rounds)
        self.forest_ = self.forest_.head(n_rounds * len(self.base_score_))
        self.gains_ = self.gains_[: len(self.forest_.nodes)].copy()
        return self

    def _start(self, table: Table, offset: Any) -> np.ndarray:
        scores = np.empty((table.n_rows, len(self.base_score_)))
        scores[:] = self.base_score_
        shift = read_offset(offset, *scores.shape)
        return scores if shift is None else scores + shift

    def _scores(self, X: Any, offset: Any = None) -> np.ndarray:
        table = self._table(X, scan=False)
        scores = self._start(table, offset)
        add_scores(self.forest_, table, scores, self.n_jobs, scan=table is not X)
        return scores

    def _staged_scores(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        table = self._table(X)
        scores = self._start(table, offset)
        for first in range(0, self.forest_.n_trees, scores.shape[1]):
            add_scores(self.forest_, table, scores, self.n_jobs, first, first + scores.shape[1])
            yield scores.copy()

    def _linked(self, scores: np.ndarray) -> np.ndarray:
        return LINKS[self.link_](scores)

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf, counted from its tree's root: rows by rounds (by class outputs)."""
        table = self._table(X)
        found = leaves(self.forest_, table, self.n_jobs) - self.forest_.tree_start[:-1]
        return (
            found.reshape(table.n_rows, -1, len(self.base_score_))
            if hasattr(self, "classes_")
            else found
        )

    def check_state(self) -> None:
        super().check_state()
        n_classes = len(getattr(self, "classes_", ()))
        links = {0: ("identity", "log"), 2: ("logit", "half_logit")}.get(n_classes, ("softmax",))
        require(n_classes != 1 and self.link_ in links, "the link does not suit the target")
        require_array(
            self.base_score_, "base_score_", np.float64, n_classes if n_classes > 2 else 1
        )
        require(isinstance(self.forest_, Forest), "the forest is missing")
        require(self.forest_.values.shape[1] == 1, "a boosted leaf holds one value")
        self.forest_.check_against(self.schema_, len(self.base_score_))
        require_array(self.gains_, "gains_", np.float64, len(self.forest_.nodes))
        require_array(self.train_score_, "train_score_", np.float64, None)
        require_array(self.validation_score_, "validation_score_", np.float64, None)
