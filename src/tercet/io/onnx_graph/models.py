"""The graph of any model. An ensemble's is built on those of its members."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tercet.auto.estimators import AutoClassifier, AutoRegressor
from tercet.boosting.model import BoostedModel
from tercet.core.estimator import Classifier
from tercet.ensemble.adaboost.classifier import AdaBoostClassifier
from tercet.ensemble.adaboost.regressor import AdaBoostRegressor
from tercet.ensemble.bagging import BaggingClassifier, BaggingRegressor
from tercet.ensemble.forest_base import TreeEnsemble
from tercet.ensemble.members import ConstantClassifier
from tercet.ensemble.simplex import SimplexRegressor
from tercet.ensemble.stacking import StackingClassifier, StackingRegressor
from tercet.ensemble.voting import TIE, VotingClassifier, VotingRegressor
from tercet.io.onnx_graph import automatic, learners, machines
from tercet.io.onnx_graph.answers import Choice, by_probabilities, by_scores
from tercet.io.onnx_graph.features import Features, Source
from tercet.io.onnx_graph.forests import forest_sum
from tercet.io.onnx_graph.values import (
    NotExportableError,
    Value,
    look_up,
    mean,
    op,
    ops,
    side_by_side,
    total,
)
from tercet.linear.model import LinearModel
from tercet.svm.svc import SVC
from tercet.svm.svr import SVR
from tercet.trees.base import Tree


def converter_of(model: Any) -> Callable[[Any, Features], Any]:
    kind = type(model)
    # Someone else's subclass may predict in its own way.
    known = [base for base in kind.__mro__ if base in CONVERTERS]
    if not (known and kind.__module__.startswith("tercet.")):
        raise NotExportableError(
            f"{kind.__name__} (from {kind.__module__}) cannot be exported to ONNX: only Tercet's "
            "own estimators can, alone or as members"
        )
    return CONVERTERS[known[0]]


def answers(model: Any, features: Features) -> Any:
    """A classifier's `Choice`, or a regressor's column of predictions."""
    return converter_of(model)(model, features.under(model.schema_))


def _bagging(model: Any, features: Features) -> Choice | Value:
    members = zip(model.estimators_, model.estimators_features_, strict=True)
    parts = [answers(member, features.narrowed(columns)) for member, columns in members]
    if not isinstance(model, Classifier):
        return mean(parts)
    classes = model.classes_
    has_scores = all(part.scores and len(part.classes) == len(classes) for part in parts)
    scores = mean([part.scores for part in parts]) if has_scores else None
    return by_probabilities(classes, mean([part.shares(classes) for part in parts]), scores)


def _adaboost(model: AdaBoostClassifier, features: Features) -> Choice:
    width = 1 if model.n_classes_ == 2 else model.n_classes_
    if model.forest_ is not None:
        scores = forest_sum(model.forest_, features, width, may_tie=True)
    else:
        members = zip(model.members_, model.estimator_weights_.tolist(), strict=True)
        scores = total(_boosted_vote(model, answers(m, features), alpha) for m, alpha in members)
    return by_scores(model.classes_, scores, scores * 2.0)


def _boosted_vote(model: AdaBoostClassifier, member: Choice, alpha: float) -> Value:
    if model.least_probability_ is None:
        votes = member.ballot(model.classes_, alpha)
    else:
        logs = op("Log", op("Max", member.shares(model.classes_), model.least_probability_)) / 2.0
        votes = (logs - logs.per_row("Sum") / float(model.n_classes_)) * alpha
    return votes.columns([1]) - votes.columns([0]) if model.n_classes_ == 2 else votes


def _weighted_median(model: AdaBoostRegressor, features: Features) -> Value:
    weights = model.estimator_weights_
    if model.forest_ is not None:
        values = forest_sum(model.forest_, features, len(weights))
    else:
        values = side_by_side([answers(member, features) for member in model.members_])
    ascending, order = ops("TopK", 2, values, [len(weights)], largest=0)
    has_half = op("CumSum", look_up(weights, order), 1) >= np.cumsum(weights / 2)[-1]
    return op("GatherElements", ascending, has_half.cast(np.int32).argmax(), axis=1)


def _voting(model: Any, features: Features) -> Choice | Value:
    pairs = zip(model.weights_.tolist(), model.estimators_, strict=True)
    voters = [(weight, answers(member, features)) for weight, member in pairs if weight]
    if not isinstance(model, VotingClassifier):
        return total(values * weight for weight, values in voters)
    classes = model.classes_
    if model.voting == "soft":
        return by_probabilities(classes, total(v.shares(classes) * weight for weight, v in voters))
    tally = total(voter.ballot(classes, weight) for weight, voter in voters)
    top = tally.per_row("Max")
    winner = (tally >= top - TIE).cast(np.int32).argmax()
    if model.voting == "hard":
        return Choice(classes, winner)
    return Choice(classes, winner, abstains=top <= 0.5 + TIE, abstain_label=model.abstain_label)


def _meta_features(member: Any, method: str, classes: np.ndarray | None) -> Value:
    """As `meta_features.member_output`."""
    if classes is None:
        return member
    read = {"predict_proba": member.shares, "predict": member.ballot}.get(method)
    columns = (read or member.class_scores)(classes)
    return columns.columns([1]) if len(classes) == 2 else columns


def _stacking(model: Any, features: Features) -> Choice | Value:
    classes, width = getattr(model, "classes_", None), sum(model.output_widths_)
    outputs = [
        mean([_meta_features(answers(fold, features), method, classes) for fold in folds])
        for folds, method in zip(model.models_, model.stack_method_, strict=True)
    ]
    matrix = side_by_side([*outputs, features.matrix] if model.passthrough else outputs)

    def source(column: int) -> Source:
        return (
            Source(matrix.columns([column])) if column < width else features.source(column - width)
        )

    final = answers(model.final_estimator_, Features(model.final_schema_, matrix, source))
    if classes is None:
        return final
    choice = Choice(classes, final.vote(classes), final.probabilities and final.shares(classes))
    if final.scores is None:
        return choice
    return replace(choice, scores=_meta_features(final, "decision_function", classes))


CONVERTERS: dict[type, Callable[[Any, Features], Any]] = {
    Tree: learners.mean_of_trees,
    TreeEnsemble: learners.mean_of_trees,
    BoostedModel: learners.boosting,
    LinearModel: learners.linear,
    SimplexRegressor: learners.weighted_average,
    ConstantClassifier: learners.constant,
    SVC: machines.classification,
    SVR: machines.decisions,
    AdaBoostClassifier: _adaboost,
    AdaBoostRegressor: _weighted_median,
    BaggingClassifier: _bagging,
    BaggingRegressor: _bagging,
    VotingClassifier: _voting,
    VotingRegressor: _voting,
    StackingClassifier: _stacking,
    StackingRegressor: _stacking,
    AutoClassifier: partial(automatic.blend, answers),
    AutoRegressor: partial(automatic.blend, answers),
}
