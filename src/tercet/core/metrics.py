"""Measures of predictions, by name or from a scikit-learn scorer.

A metric is called as `metric(y, predictions, weights)`. For classes, y holds positions and the
predictions are probabilities, rows by classes. For regression both are numbers.
"""

import inspect
import math
import os
import threading
import warnings
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tercet.core.rules import CALLABLE, NONE, instance

SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)
METRIC = NONE | instance("a metric's name", str) | CALLABLE
HIGHER_IS_BETTER = ("_score", "_corrcoef")
LOWER_IS_BETTER = ("_loss", "_error", "_deviance")

Weights = np.ndarray | None

# Warning filters belong to the whole process, so threads that overlap would restore each other's.
_scoring = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_scoring=threading.RLock()))


@dataclass(frozen=True)
class Metric:
    name: str
    higher_is_better: bool
    compute: Callable[[np.ndarray, np.ndarray, Weights], Any]

    def __call__(self, y: np.ndarray, predictions: np.ndarray, weights: Weights = None) -> float:
        """NaN where the rows leave it undefined, as ROC AUC is on one class."""
        return float(self.compute(y, predictions, weights))

    def loss(self, y: np.ndarray, predictions: np.ndarray, weights: Weights = None) -> float:
        """The metric, signed so that lower is better."""
        value = self(y, predictions, weights)
        return -value if self.higher_is_better else value

    def is_defined_on(self, y: np.ndarray, n_classes: int) -> bool:
        """Whether these targets can be scored at all. `n_classes` is 0 in regression."""
        perfect = (y[:, None] == np.arange(n_classes)) * 1.0 if n_classes else y
        return len(y) > 0 and not math.isnan(self(y, perfect))


def _mean(values: np.ndarray, weights: Weights) -> float:
    return values.mean() if weights is None else (values * weights).sum() / weights.sum()


def _log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    of_truth = probabilities[np.arange(len(y)), y]
    return -_mean(np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)), weights)


def _brier(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    squares = np.square(probabilities).sum(axis=1) - 2 * probabilities[np.arange(len(y)), y] + 1
    return _mean(squares, weights) / (2 if probabilities.shape[1] == 2 else 1)


def _accuracy(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _mean(probabilities.argmax(axis=1) == y, weights)


def _tallies(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> list[np.ndarray]:
    """Per class, the weight of the rows that are rightly given it, that have it, that get it."""
    guess, mass = probabilities.argmax(axis=1), np.ones(len(y)) if weights is None else weights
    pairs = (y, mass * (guess == y)), (y, mass), (guess, mass)
    return [np.bincount(labels, amounts, probabilities.shape[1]) for labels, amounts in pairs]


def _balanced_accuracy(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    right, true, _ = _tallies(y, probabilities, weights)
    return np.mean(right[true > 0] / true[true > 0])


def _f1(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    right, true, guessed = _tallies(y, probabilities, weights)
    counted = true + guessed > 0
    counted[0] &= len(counted) > 2  # of two classes, only the second is scored
    return np.mean(2 * right[counted] / (true + guessed)[counted]) if counted.any() else np.nan


def _roc_auc(hits: np.ndarray, misses: np.ndarray) -> float:
    return (np.diff(misses) * (hits[1:] + hits[:-1])).sum() / (2 * hits[-1] * misses[-1])


def _average_precision(hits: np.ndarray, misses: np.ndarray) -> float:
    return (np.diff(hits) * hits[1:] / (hits + misses)[1:]).sum() / hits[-1]


def _ranking(area: Any, y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    """Of the second of two classes, or the mean over each class against the rest.

    `area` gets the weight of the rows in and out of the class, above each threshold in turn.
    """
    present, areas = np.flatnonzero(np.bincount(y)), []
    if len(present) < 2:
        return np.nan
    for k in [1] if probabilities.shape[1] == 2 else present:
        order = np.argsort(-probabilities[:, k])
        ends = np.append(np.diff(probabilities[order, k]) != 0, True)
        mass, is_hit = 1.0 if weights is None else weights[order], y[order] == k
        areas.append(
            area(*(np.append(0, np.cumsum(mass * side)[ends]) for side in (is_hit, ~is_hit)))
        )
    return float(np.mean(areas))


def _mse(y: np.ndarray, values: np.ndarray, weights: Weights) -> float:
    return _mean(np.square(y - values), weights)


def _rmse(y: np.ndarray, values: np.ndarray, weights: Weights) -> float:
    return np.sqrt(_mse(y, values, weights))


def _mae(y: np.ndarray, values: np.ndarray, weights: Weights) -> float:
    return _mean(np.abs(y - values), weights)


def _r2(y: np.ndarray, values: np.ndarray, weights: Weights) -> float:
    variance = _mean(np.square(y - _mean(y, weights)), weights)
    return 1 - _mse(y, values, weights) / variance if variance else np.nan


def _by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


# The first of each is the default.
CLASSIFICATION_METRICS = _by_name(
    Metric("log_loss", False, _log_loss),
    Metric("accuracy", True, _accuracy),
    Metric("balanced_accuracy", True, _balanced_accuracy),
    Metric("f1", True, _f1),
    Metric("roc_auc", True, partial(_ranking, _roc_auc)),
    Metric("average_precision", True, partial(_ranking, _average_precision)),
    Metric("brier", False, _brier),
)
REGRESSION_METRICS = _by_name(
    Metric("rmse", False, _rmse),
    Metric("mse", False, _mse),
    Metric("mae", False, _mae),
    Metric("r2", True, _r2),
)


class _EchoRegressor(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants a model and its input, score predictions that are already made."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        return values


class _EchoClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


def _apply_scorer(
    scorer: Any, classes: np.ndarray | None, y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> float:
    # Weights of 1 stand for none, and many a metric takes no weights.
    options = {} if weights is None or (weights == 1).all() else {"sample_weight": weights}
    if classes is None:
        return scorer(_EchoRegressor(), predicted, y, **options)
    score = partial(scorer, _EchoClassifier(classes), predicted, classes[y], **options)
    with _scoring:  # around both calls, since scikit-learn's own checks swap the filters too
        if np.bincount(y, minlength=len(classes)).all():
            return score()
        # On a fold or a batch that lacks a class, scikit-learn's metrics warn or refuse.
        try:
            with warnings.catch_warnings(action="ignore"):
                return score()
        except ValueError:
            return math.nan


def _from_callable(function: Any, classes: np.ndarray | None) -> Metric:
    """A scorer(model, X, y), or a function(y_true, y_pred) such as those of `sklearn.metrics`."""
    name = getattr(function, "__name__", "score")
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    parameters = signature.parameters
    required = [
        p.name
        for p in parameters.values()
        if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]
    if len(required) != 2 and required != ["y_true"]:
        return Metric(name, True, partial(_apply_scorer, function, classes))
    if not name.endswith(HIGHER_IS_BETTER + LOWER_IS_BETTER):
        raise ValueError(
            f"The name {name!r} does not tell whether higher is better: end it in _score, _loss "
            "or _error, or wrap the function in sklearn.metrics.make_scorer"
        )
    from sklearn.metrics import make_scorer

    ranks = classes is not None and (
        name == "log_loss" or bool({"y_score", "y_proba"} & set(parameters))
    )
    # scikit-learn would read the signature itself, and fail on names that only type checkers see.
    signed: Any = partial(function)
    signed.__name__, signed.__signature__ = name, signature
    scorer = make_scorer(signed, response_method="predict_proba" if ranks else "predict")
    return Metric(name, not name.endswith(LOWER_IS_BETTER), partial(_apply_scorer, scorer, classes))


def get_metric(metric: Any, classes: np.ndarray | None) -> Metric:
    """From one of our names, a scorer or its name, a metric function, or None for the default.

    `classes` is None in regression.
    """
    ours = REGRESSION_METRICS if classes is None else CLASSIFICATION_METRICS
    if metric is None:
        return next(iter(ours.values()))
    if callable(metric):
        return _from_callable(metric, classes)
    if metric in ours:
        return ours[metric]
    from sklearn.metrics import get_scorer, get_scorer_names

    if metric in CLASSIFICATION_METRICS | REGRESSION_METRICS or metric not in get_scorer_names():
        task = "regression" if classes is None else "classification"
        raise ValueError(
            f"{metric!r} is not a metric for {task}: choose {', '.join(ours)}, "
            "or a scikit-learn scorer"
        )
    return Metric(metric, True, partial(_apply_scorer, get_scorer(metric), classes))
