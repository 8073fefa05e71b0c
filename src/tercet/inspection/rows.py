"""The arguments that all the functions here share: rows, their target, and a seed."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tercet.core.estimator import Estimator
from tercet.core.rules import COMMON_RULES, ESTIMATOR
from tercet.data.columns import CATEGORY
from tercet.data.containers import open_input
from tercet.data.dataset import Dataset
from tercet.data.encoding import encode_table, learn_table
from tercet.data.schema import Column, Schema
from tercet.data.table import Table
from tercet.data.targets import read_labels, read_numbers, read_weights
from tercet.ensemble.members import Rows, input_rows


def check_common(n_jobs: Any, random_state: Any) -> None:
    """The two options that every function here takes."""
    COMMON_RULES["n_jobs"].check("n_jobs", n_jobs)
    COMMON_RULES["random_state"].check("random_state", random_state)


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)


def rows_for(model: Any, *inputs: Any) -> list[Rows]:
    """Each input under the model's schema. A foreign model gets one that suits all the inputs."""
    ESTIMATOR.check("model", model)
    if isinstance(model, Estimator):
        return [input_rows(model, X) for X in inputs]
    check_is_fitted(model)
    schema, *others = (learn_table(open_input(X)).schema for X in inputs)
    for other in others:
        if len(other.described) == len(schema.described):
            columns = tuple(map(_with_levels_of, schema.described, other.described, strict=True))
            schema = replace(schema, described=columns)
    return [Rows(encode_table(schema, X, model=type(model).__name__), X) for X in inputs]


def _with_levels_of(column: Column, other: Column) -> Column:
    if other.kind != CATEGORY:
        return column
    return replace(other, levels=tuple(dict.fromkeys(column.levels + other.levels)))


def with_target(rows: Rows, y: Any, sample_weight: Any, classes: np.ndarray | None) -> Dataset:
    """Rows to score a model of these classes on. The result's y still counts its own classes."""
    count, labels = rows.n_rows, None
    if classes is None:
        target = read_numbers(y, count, "y")
    else:
        labels, target = read_labels(y, count)
        if not set(classes.tolist()) & set(labels.tolist()):
            raise ValueError(
                f"y holds none of the model's classes, such as {classes.tolist()[0]!r}"
            )
    data = Dataset(rows, target, labels, source=rows.source, source_rows=rows.source_rows)
    weights = read_weights(sample_weight, count)
    return data if weights is None else data.with_weights(weights)


def some_of(count: int, most: int | None, random: np.random.Generator) -> np.ndarray:
    """All positions below `count`, or `most` of them at random, in order."""
    if most is None or count <= most:
        return np.arange(count)
    return np.sort(random.choice(count, most, replace=False))


def features_of(schema: Schema, columns: Any) -> np.ndarray:
    return np.flatnonzero(np.isin(schema.column_of_feature, columns))


def first_features(schema: Schema) -> np.ndarray:
    """Per column: the feature that holds its value, which for a date is the time."""
    return np.searchsorted(schema.column_of_feature, np.arange(schema.n_columns))


def dense_features(table: Table, features: np.ndarray) -> np.ndarray:
    """Rows by these features, as C-ordered float64."""
    part = table.values[:, features].toarray() if table.is_sparse else table.matrix()[:, features]
    return np.ascontiguousarray(part)
