"""A model's answers as a matrix of rows by outputs, whichever library it comes from."""

import itertools
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from tercet.core.estimator import Classifier, Estimator
from tercet.ensemble.members import Rows, member_input, member_probabilities, member_values

# The ways to ask. Probabilities and votes have one output per class.
PROBABILITY, DECISION, VOTE = "probability", "decision function", "vote share"
PREDICTION, LOG_PREDICTION = "prediction", "log prediction"
ONLY_OUTPUT, SECOND_OUTPUT = np.array([[1.0]]), np.array([[0.0], [1.0]])


def classes_of(model: Any) -> np.ndarray | None:
    # scikit-learn's test builds all of an estimator's tags.
    classifies = (
        isinstance(model, Classifier) if isinstance(model, Estimator) else is_classifier(model)
    )
    return np.asarray(model.classes_) if classifies else None


def plainest_scale(model: Any) -> str:
    if classes_of(model) is None:
        return PREDICTION
    if hasattr(model, "predict_proba"):
        return PROBABILITY
    return DECISION if hasattr(model, "decision_function") else VOTE


def answers(model: Any, scale: str, rows: Rows) -> np.ndarray:
    if scale == PREDICTION:
        return member_values(model, rows)[:, None]
    if scale == PROBABILITY:
        return member_probabilities(model, rows, model.classes_)
    if scale == VOTE:
        return votes(model, rows, np.asarray(model.classes_))
    scores = model.decision_function(member_input(model, rows))
    return np.asarray(scores, np.float64).reshape(rows.n_rows, -1)


def votes(model: Any, rows: Rows, classes: np.ndarray) -> np.ndarray:
    """Rows by classes: 1 for the predicted class. A model that abstains gives all 0."""
    labels = np.asarray(model.predict(member_input(model, rows)))
    return (labels.reshape(-1, 1) == classes).astype(np.float64)


def shown_outputs(model: Any, scale: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """The matrix that takes `answers` to the outputs worth showing, and their names.

    Of two classes only the second is shown, since the first is its mirror image.
    """
    if (classes := classes_of(model)) is None:
        return ONLY_OUTPUT, (PREDICTION,)
    names = tuple(map(str, classes.tolist()))
    if len(names) == 2:
        return ONLY_OUTPUT if scale == DECISION else SECOND_OUTPUT, names[1:]
    if scale == DECISION and _scores_pairs(model):
        names = tuple(f"{first} vs {second}" for first, second in itertools.combinations(names, 2))
    return np.eye(len(names)), names


def _scores_pairs(model: Any) -> bool:
    """Whether it gives a score per pair of classes, itself or by the estimator that it wraps."""
    inner = model.steps[-1][1] if hasattr(model, "steps") else None
    inner = getattr(model, "best_estimator_", inner)
    if inner is not None:
        return _scores_pairs(inner)
    return getattr(model, "decision_function_shape", "") == "ovo"


def squeezed(values: np.ndarray) -> np.ndarray:
    """Without the last axis, if there is one output."""
    return values[..., 0] if values.shape[-1] == 1 else values
