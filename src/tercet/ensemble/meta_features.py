"""What a stack's final estimator sees: the members' outputs, and perhaps the input's own columns.

Each output has one column per class of the stack, whichever classes the member's fold held.
Two classes need only one column.
"""

from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.columns import NUMBER, library_of
from tercet.data.schema import Column, Schema
from tercet.data.table import Table
from tercet.ensemble.members import (
    ConstantClassifier,
    Rows,
    aligned,
    member_input,
    member_probabilities,
    member_values,
    vote_columns,
)

METHODS = ("predict_proba", "decision_function", "predict")


def member_output(member: Any, method: str, rows: Rows, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return member_values(member, rows)[:, None]
    if method == "predict_proba":
        columns = member_probabilities(member, rows, classes)
    elif method == "predict":
        columns = vote_columns(member, rows, classes)
    else:
        columns = class_scores(member, rows, classes)
    return columns[:, 1:] if len(classes) == 2 else columns


def class_scores(member: Any, rows: Rows, classes: np.ndarray) -> np.ndarray:
    if isinstance(member, ConstantClassifier):
        return 2 * member_probabilities(member, rows, classes) - 1
    scores = np.asarray(member.decision_function(member_input(member, rows)), np.float64)
    scores = scores.reshape(rows.n_rows, -1)
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    if len(member.classes_) == len(classes):
        return scores
    if scores.shape[1] != len(member.classes_):
        raise ValueError(
            f"A fold lacks a class, so {type(member).__name__} must give one score per class: "
            "set decision_function_shape='ovr'"
        )
    return aligned(scores, member.classes_, classes, scores.min(axis=1, keepdims=True))


def final_schema(width: int, passed: Schema | None) -> Schema:
    """Of `width` outputs, followed by the `passed` columns."""
    if passed is None or passed.is_numeric:
        return Schema(width + (passed.n_columns if passed else 0))
    outputs = [Column(name, NUMBER) for name in _output_names(width)]
    return Schema(width + passed.n_columns, (*outputs, *passed.columns))


def _output_names(width: int) -> list[str]:
    return [f"member output {k}" for k in range(width)]


def final_rows(outputs: np.ndarray, passed: Rows | None, schema: Schema, foreign: bool) -> Rows:
    """The final estimator's input. A `foreign` one gets text and dates in the caller's form."""
    if outputs.shape[1] + (passed.n_features if passed else 0) != schema.n_features:
        raise ValueError("The members' outputs are not those that the stack was fitted on")
    if not np.isfinite(outputs).all():
        raise ValueError("A member of the stack predicted NaN or infinity")
    if passed is None:
        return Rows(Table(schema, outputs), None)
    if passed.is_sparse:
        values = sparse.hstack([sparse.csr_array(outputs), passed.values], "csr")
        return Rows(Table(schema, values), None)
    source = _joined(outputs, passed.original) if foreign and not schema.is_numeric else None
    return Rows(Table(schema, np.hstack([outputs, passed.matrix()])), source)


def _joined(outputs: np.ndarray, original: Any) -> Any:
    names = _output_names(outputs.shape[1])
    if library_of(original) == "pandas":
        widened = original.assign(**dict(zip(names, outputs.T, strict=True)))
        return widened[[*names, *original.columns]]
    if library_of(original):
        import polars as pl

        return pl.DataFrame(outputs, names, orient="row").hstack(pl.DataFrame(original))
    return np.hstack([outputs.astype(object), np.asarray(original, object)])
