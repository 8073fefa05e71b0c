"""The automatic model: a blend of members, each the mean of its parts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.auto.member import MARGIN_LOG_ODDS, UNSEEN_CLASS, Part
from tercet.auto.warp import STEPS, Warp
from tercet.io.onnx_graph.answers import Choice, by_probabilities, softmax
from tercet.io.onnx_graph.design import spelt_outputs
from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.machines import coupled
from tercet.io.onnx_graph.values import Value, mean, op

Answers = Callable[[Any, Features], Any]


def blend(answers: Answers, model: Any, features: Features) -> Choice | Value:
    """`answers` gives the graph of a part's model."""
    classes, output = getattr(model, "classes_", None), features.repeated(model.bias_)
    for weight, member in zip(model.weights_.tolist(), model.members_, strict=True):
        scores = mean([_prediction(answers, part, features, classes) for part in member.parts])
        output += (scores if classes is None else op("Log", scores + member.floor)) * weight
    return output if classes is None else by_probabilities(classes, op("Softmax", output, axis=1))


def _prediction(
    answers: Answers, part: Part, features: Features, classes: np.ndarray | None
) -> Value:
    own = answers(part.model, features if part.warp is None else _warped(part.warp, features))
    if classes is None:
        return own if part.log_ceiling is None else op("Exp", op("Min", own, part.log_ceiling))
    if own.probabilities is None:
        log_odds, count = own.scores * MARGIN_LOG_ODDS, len(own.classes)
        logits = log_odds if count == 2 else coupled(log_odds, count)
        own = replace(own, probabilities=softmax(logits, count))
    if len(own.classes) == len(classes):
        return own.probabilities
    shares = own.shares(classes) + np.where(np.isin(classes, own.classes), 0, UNSEEN_CLASS)
    return shares / shares.per_row("Sum")


def _warped(warp: Warp, features: Features) -> Features:
    matrix, outputs = spelt_outputs(warp.design, features, most_levels=warp.design.n_outputs)
    assert matrix
    ratios = (matrix.columns(np.argsort(outputs)[warp.kept]) - warp.centre) / warp.width
    steps = op("Round", _asinh(op("Clip", ratios, -1e30, 1e30)) * (warp.scale * STEPS))
    return Features.of_numbers(warp.schema, steps / STEPS)


def _asinh(x: Value) -> Value:
    """ONNX Runtime has the Asinh operator for float32 only."""
    return op("Sign", x) * op("Log", op("Abs", x) + op("Sqrt", x * x + 1.0))
