"""What a model's graph computes, and how an ensemble reads that of a member.

Everything has one row for each row of the input, and two axes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.ensemble.members import class_positions
from tercet.io.onnx_graph.values import NotExportableError, Value, look_up, op, side_by_side, where


@dataclass(frozen=True)
class Choice:
    """A classifier's answers. It has what its estimator has, and None for the rest."""

    classes: np.ndarray
    position: Value  # of the leading class
    probabilities: Value | None = None
    scores: Value | None = None  # `decision_function`
    abstains: Value | None = None  # where `abstain_label` is predicted in place of that class
    abstain_label: Any = None

    def predicted(self) -> tuple[list[Any], Value]:
        """The labels that it can give, and each row's position among them."""
        labels = self.classes.tolist()
        if self.abstains is None:
            return labels, self.position
        return [*labels, self.abstain_label], where(self.abstains, len(labels), self.position)

    def vote(self, classes: np.ndarray) -> Value:
        """The predicted class, as a position in an ensemble's `classes`."""
        if self.abstains and self.abstain_label not in classes.tolist():
            raise NotExportableError("A member with voting='majority' may abstain from its vote")
        labels, position = self.predicted()
        positions = class_positions(np.array(labels, classes.dtype), classes)
        return look_up(positions.astype(np.int64), position)

    def ballot(self, classes: np.ndarray, weight: float = 1.0) -> Value:
        """Rows by `classes`: the weight for the predicted class, and 0 for the others."""
        return where(self.vote(classes).equals(np.arange(len(classes))), weight, 0.0)

    def shares(self, classes: np.ndarray) -> Value:
        """Rows by `classes`: the probabilities, or else the ballot."""
        if self.probabilities is None:
            return self.ballot(classes)
        return self._aligned(self.probabilities, self.probabilities.columns([0]) * 0.0, classes)

    def class_scores(self, classes: np.ndarray) -> Value:
        """As `meta_features.class_scores`: a class that it never saw gets the row's lowest."""
        if len(self.classes) == 1 and self.scores is None:
            return self.shares(classes) * 2.0 - 1.0
        if self.scores is None:
            raise NotExportableError("A member of the stack has no decision_function")
        scores = (
            side_by_side([-self.scores, self.scores]) if len(self.classes) == 2 else self.scores
        )
        return self._aligned(scores, scores.per_row("Min"), classes)

    def _aligned(self, own: Value, absent: Value, classes: np.ndarray) -> Value:
        if len(self.classes) == len(classes):
            return own
        columns = np.full(len(classes), -1)
        columns[class_positions(self.classes, classes)] = np.arange(len(self.classes))
        return side_by_side([own, absent]).columns(columns)


def by_probabilities(
    classes: np.ndarray, probabilities: Value, scores: Value | None = None
) -> Choice:
    return Choice(classes, probabilities.argmax(), probabilities, scores)


def by_scores(classes: np.ndarray, scores: Value, logits: Value | None = None) -> Choice:
    """The highest score wins, or of two classes the second if the one score is positive."""
    position = (scores > 0.0).cast(np.int64) if len(classes) == 2 else scores.argmax()
    return Choice(classes, position, logits and softmax(logits, len(classes)), scores)


def softmax(logits: Value, n_classes: int) -> Value:
    """As `links.probabilities`. The Sigmoid operator would round small probabilities to 0."""
    return op("Softmax", op("Pad", logits, [0, 1, 0, 0]) if n_classes == 2 else logits, axis=1)
