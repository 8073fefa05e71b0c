"""Support vector machines, in plain float64 operations: ONNX's own SVM operators are float32."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from tercet.core.calibration import LARGEST_LOG_ODDS
from tercet.io.onnx_graph.answers import Choice, by_probabilities, by_scores, softmax
from tercet.io.onnx_graph.design import linear_scores, spelt_outputs, wide_categories
from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.values import NotExportableError, Value, op, require_room, total
from tercet.svm.function import KINDS
from tercet.svm.pairs import class_pairs
from tercet.svm.svc import SVC


def _dense(matrix: Any) -> np.ndarray:
    require_room(8 * matrix.shape[0] * matrix.shape[1], "The support vectors")
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def decisions(model: Any, features: Features) -> Value:
    """Rows by outputs: one, or one for each pair of classes."""
    if (name := model.kernel_.name) not in KINDS:
        raise NotExportableError(
            f"{type(model).__name__} has a {name} kernel: ONNX can hold {', '.join(KINDS)}"
        )
    if not model.support_vectors_.shape[0]:
        return features.repeated(model.intercept_)
    if name == "linear":
        return linear_scores(model.design_, features, _dense(model.coef_).T) + model.intercept_
    return _kernel_values(model, features) @ _dense(model.coefficients()).T + model.intercept_


def _kernel_values(model: Any, features: Features) -> Value:
    """Rows by support vectors."""
    kernel = model.kernel_
    dots, row_squares, vector_squares = _products(model, features, centred=kernel.name == "rbf")
    if kernel.name == "rbf":
        distances = op("Max", row_squares + vector_squares - dots * 2.0, 0.0)
        return op("Exp", distances * -float(kernel.gamma))
    shifted = dots * float(kernel.gamma) + float(kernel.coef0)
    return (
        op("Pow", shifted, float(kernel.degree)) if kernel.name == "poly" else op("Tanh", shifted)
    )


def _products(model: Any, features: Features, centred: bool) -> tuple[Value, Value, np.ndarray]:
    """The dot products of rows and support vectors, and the squared lengths of each."""
    vectors, (matrix, outputs) = model.support_vectors_, spelt_outputs(model.design_, features)
    dots, row_squares, vector_squares = [], [], np.zeros(vectors.shape[0])
    if matrix:
        counts = (vectors != 0).sum(axis=0)[outputs]
        used = np.union1d(0, np.flatnonzero(counts))
        spelt = _dense(vectors[:, outputs[used]])
        if centred:  # or a column far from 0 would drown the distances; sparse ones stay sparse
            centre = np.zeros(len(outputs))
            centre[used] = np.where(counts[used] > len(spelt) / 2, spelt.mean(axis=0), 0)
            matrix, spelt = matrix - centre, spelt - centre[used]
        dots.append((matrix if len(used) == len(outputs) else matrix.columns(used)) @ spelt.T)
        row_squares.append(matrix.per_row("SumSquare"))
        vector_squares += np.square(spelt).sum(axis=1)
    for feature, levels in wide_categories(model.design_).items():
        (holders, codes), code = vectors[:, levels].nonzero(), features.codes([feature])
        code_of_vector = np.full(vectors.shape[0], -2)  # two gaps have no level in common
        code_of_vector[holders] = codes
        dots.append(code.equals(code_of_vector).cast(np.float64))
        row_squares.append((code >= 0).cast(np.float64))
        vector_squares[holders] += 1
    return total(dots), total(row_squares), vector_squares


def classification(model: SVC, features: Features) -> Choice:
    classes, by_pair, count = model.classes_, decisions(model, features), len(model.classes_)
    if model.sigmoids_ is not None:
        by_pair = by_pair * model.sigmoids_[:, 0] + model.sigmoids_[:, 1]
        scores = by_pair if count == 2 else coupled(by_pair, count)
        choice = by_probabilities(classes, softmax(scores, count), scores)
    else:
        choice = by_scores(classes, by_pair) if count == 2 else _by_votes(model, by_pair)
    return replace(choice, scores=by_pair) if model.decision_function_shape == "ovo" else choice


def _sides(n_classes: int) -> np.ndarray:
    """Twice pairs by classes: a 1 for each pair's first class, and then for its second."""
    return np.eye(n_classes)[np.transpose(class_pairs(n_classes))]


def _by_votes(model: SVC, by_pair: Value) -> Choice:
    first, second = _sides(len(model.classes_))
    votes = (by_pair > 0.0).cast(np.float64) @ (first - second) + second.sum(axis=0)
    sums = by_pair @ (first - second)
    scores = votes + sums / ((op("Abs", sums) + 1.0) * 3.0)
    return Choice(model.classes_, (scores if model.break_ties else votes).argmax(), None, scores)


def coupled(log_odds: Value, n_classes: int) -> Value:
    """As `calibration.couple`, from rows by pairs."""
    first, second = _sides(n_classes)
    odds = op("Exp", op("Clip", log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    return -op("Log", op("Reciprocal", odds) @ first + odds @ second + 1.0)
