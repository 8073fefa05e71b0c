"""The models that have no members: trees, forests, boosting and linear models."""

from typing import Any

import numpy as np

from tercet.core.estimator import Classifier
from tercet.io.onnx_graph.answers import Choice, by_probabilities, by_scores
from tercet.io.onnx_graph.design import linear_scores
from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.forests import forest_sum
from tercet.io.onnx_graph.values import Value, op
from tercet.linear.logistic import LogisticRegression


def mean_of_trees(model: Any, features: Features) -> Choice | Value:
    forest, classifies = model.forest_, isinstance(model, Classifier)
    answers = forest_sum(forest, features, forest.values.shape[1], may_tie=classifies)
    answers = answers / float(forest.n_trees)
    return by_probabilities(model.classes_, answers) if classifies else answers


def boosting(model: Any, features: Features) -> Choice | Value:
    raw = forest_sum(model.forest_, features, len(model.base_score_)) + model.base_score_
    if isinstance(model, Classifier):
        return by_scores(model.classes_, raw, raw * 2.0 if model.link_ == "half_logit" else raw)
    return op("Exp", raw) if model.link_ == "log" else raw


def linear(model: Any, features: Features) -> Choice | Value:
    scores = linear_scores(model.design_, features, np.atleast_2d(model.coef_).T)
    scores = scores + np.asarray(model.intercept_, np.float64)
    if not isinstance(model, Classifier):
        return scores
    if not isinstance(model, LogisticRegression):
        return by_scores(model.classes_, scores)
    each_against_rest = model.multi_class == "ovr" and len(model.classes_) > 2
    return by_scores(model.classes_, scores, _log_sigmoid(scores) if each_against_rest else scores)


def _log_sigmoid(scores: Value) -> Value:
    return op("Min", scores, 0.0) - op("Log", op("Exp", -op("Abs", scores)) + 1.0)


def weighted_average(model: Any, features: Features) -> Value:
    return features.matrix @ model.coef_[:, None]


def constant(model: Classifier, features: Features) -> Choice:
    return by_probabilities(model.classes_, features.repeated([1.0]))
