"""Fitting and asking the members of an ensemble, be they ours or another library's.

Ours train on views of the ensemble's dataset and predict from its table, so nothing is encoded or
binned twice. Foreign ones get slices of the caller's own input. All see the original labels.
"""

import inspect
from annotationlib import Format
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier

from tercet.core.estimator import Classifier, Estimator, Regressor
from tercet.data.columns import CATEGORY, library_of
from tercet.data.containers import open_input
from tercet.data.dataset import Dataset
from tercet.data.encoding import learn_table
from tercet.data.stored import require
from tercet.data.table import Table

MAX_MEAN_REPEATS = 16  # past this, whole-number weights are not spelt out as repeated rows
PLAIN_TYPES = {type(None), bool, int, float, str}


class Rows(Table):
    """A table that remembers the input it came from. It serves as X for any of our estimators."""

    def __init__(self, table: Table, source: Any, source_rows: np.ndarray | None = None) -> None:
        self.__dict__.update(vars(table))
        self.__dict__.pop("original", None)
        self.source, self.source_rows = source, source_rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (Table(self.schema, self.values, self.rows), self.source, self.source_rows)

    def take(self, rows: np.ndarray) -> Rows:
        in_source = rows if self.source_rows is None else self.source_rows[rows]
        return Rows(super().take(rows), self.source, in_source)

    @cached_property
    def original(self) -> Any:
        """These rows in the caller's own container."""
        if self.source is None:
            require(self.schema.is_numeric, "Foreign members need the rows in their original form")
            return self.values if self.is_sparse else self.matrix()
        if self.source_rows is None:
            return self.source
        if library_of(self.source) == "polars":
            return self.source[self.source_rows]
        if library_of(self.source):
            return self.source.take(self.source_rows)
        if sparse.issparse(self.source):
            return self.source.tocsr()[self.source_rows]
        if isinstance(self.source, list | tuple):
            return [self.source[row] for row in self.source_rows]
        return np.asarray(self.source)[self.source_rows]


def input_rows(ensemble: Estimator, X: Any) -> Rows:
    """What an ensemble starts each prediction with, in place of `_table`."""
    table = ensemble._table(X)
    return table if isinstance(table, Rows) else Rows(table, None if table is X else X)


def dataset_rows(data: Dataset) -> Rows:
    return Rows(data.table, data.source, data.source_rows)


class ConstantClassifier(Classifier):
    """Stands in for a member whose sample holds one class."""

    _needs_two_classes = False

    def _fit(self, data: Dataset) -> None:
        require(data.n_classes == 1, "A constant classifier needs a sample of one class")

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.ones((self._table(X).n_rows, 1))

    def check_state(self) -> None:
        super().check_state()
        require(len(self.classes_) == 1, "a constant member has several classes")


def is_ours(estimator: Any) -> bool:
    """Whether it may skip `fit`. A subclass with a `fit` of its own is treated as foreign."""
    return isinstance(estimator, Estimator) and type(estimator).fit.__module__.startswith("tercet.")


def seeded(template: Any, seed: int | None, reseed: bool = True) -> Any:
    """A clone whose `random_state`s follow from `seed`. Without `reseed`, only the unset ones."""
    options = template.get_params(deep=False) if is_ours(template) else None
    if options is not None and set(map(type, options.values())) <= PLAIN_TYPES:
        # Nothing needs copying, and `clone` would take a quarter as long as a small fit.
        if (
            seed is not None
            and "random_state" in options
            and (reseed or template.random_state is None)
        ):
            options["random_state"] = seed % 2**31
        return type(template)(**options)
    member = clone(template)
    if seed is not None:
        names = [
            name
            for name, value in member.get_params().items()
            if name.rpartition("__")[2] == "random_state" and (reseed or value is None)
        ]
        if names:
            member.set_params(**{name: (seed + k) % 2**31 for k, name in enumerate(names)})
    return member


def fit_member(
    template: Any,
    data: Dataset,
    seed: int | None = None,
    *,
    reseed: bool = True,
    resample: bool = False,
    **extras: Any,
) -> Any:
    """A fitted clone of `template`. `extras` go to our estimators' `fit_dataset`.

    A foreign member that takes no weights gets repeated rows where the weights are small whole
    numbers. Other weights are an error, or with `resample` the odds of a draw of rows.
    """
    if data.n_classes == 1:
        return ConstantClassifier().fit_dataset(data)
    member = seeded(template, seed, reseed)
    if is_ours(member):
        if isinstance(member, Classifier) != bool(data.n_classes):
            raise ValueError(f"{type(member).__name__} should be a {_task(data.n_classes)}")
        return member.fit_dataset(_with_own_categories(member, data), **extras)
    options = {}
    if data.weights is not None and (data.weights != 1).any():
        if name := _weight_parameter(member):
            options[name] = data.weights.copy()
        else:
            data = data.take(_rows_for_weights(data.weights, member, resample, seed))
    if data.n_classes == 1:
        return ConstantClassifier().fit_dataset(data)
    y = data.y.copy() if data.classes is None else data.classes[data.y]
    member.fit(dataset_rows(data).original, y, **options)
    return member


def _with_own_categories(member: Estimator, data: Dataset) -> Dataset:
    """The rows encoded afresh, if the member marks categories that the ensemble did not."""
    schema, marks = data.table.schema, getattr(member, "categorical_features", None)
    if marks is None:
        return data
    known = {j for j, column in enumerate(schema.columns) if column.kind == CATEGORY}
    marked = known.union(schema.positions(marks, "categorical_features"))
    if marked == known:
        return data
    table = learn_table(open_input(dataset_rows(data).original), sorted(marked))
    return replace(data, table=table, parent=None, rows=None)


def _task(n_classes: int) -> str:
    return "classifier" if n_classes else "regressor"


def _weight_parameter(member: Any) -> str:
    """The name under which `fit` takes weights, or ''. A pipeline hands them to its last step."""
    if hasattr(member, "steps"):
        step, last = member.steps[-1]
        inner = _weight_parameter(last)
        return inner and f"{step}__{inner}"
    if not hasattr(member, "fit"):
        return ""
    signature = inspect.signature(member.fit, annotation_format=Format.FORWARDREF)
    return "sample_weight" if "sample_weight" in signature.parameters else ""


def _rows_for_weights(
    weights: np.ndarray, member: Any, resample: bool, seed: int | None
) -> np.ndarray:
    count = len(weights)
    if (weights == np.rint(weights)).all() and weights.mean() <= MAX_MEAN_REPEATS:
        return np.repeat(np.arange(count), weights.astype(np.int64))
    if not resample:
        raise TypeError(
            f"{type(member).__name__} does not take sample_weight, so it cannot be a member of "
            "an ensemble that is fitted with weights"
        )
    return np.sort(np.random.default_rng(seed).choice(count, count, p=weights / weights.sum()))


def member_input(member: Any, rows: Rows) -> Any:
    """The X to pass to any method of a fitted member."""
    if is_ours(member) and (member.schema_ is rows.schema or member.schema_ == rows.schema):
        return rows
    return rows.original


def class_positions(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Where each label is in the sorted `classes`."""
    labels = np.asarray(labels).ravel()
    positions = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (strange := classes[positions] != labels).any():
        raise ValueError(f"A member knows the class {labels[strange].tolist()[0]!r}, not in y")
    return positions


def member_votes(member: Any, rows: Rows, classes: np.ndarray) -> np.ndarray:
    """Each row's predicted class, as a position in `classes`."""
    return class_positions(member.predict(member_input(member, rows)), classes)


def vote_columns(member: Any, rows: Rows, classes: np.ndarray) -> np.ndarray:
    """Rows by `classes`, with a 1 for the predicted one."""
    return (member_votes(member, rows, classes)[:, None] == np.arange(len(classes))) * 1.0


def member_probabilities(member: Any, rows: Rows, classes: np.ndarray) -> np.ndarray:
    """Rows by `classes`, with 0 for those it never saw. Without `predict_proba`, its votes."""
    if not hasattr(member, "predict_proba"):
        return vote_columns(member, rows, classes)
    own = np.asarray(member.predict_proba(member_input(member, rows)), np.float64)
    return aligned(own, member.classes_, classes)


def aligned(columns: np.ndarray, own: Any, classes: np.ndarray, fill: Any = 0.0) -> np.ndarray:
    """Columns for the classes `own`, spread over `classes`. The others hold `fill`."""
    if own is classes or np.array_equal(own, classes):
        return columns
    spread = np.full((len(columns), len(classes)), fill)
    spread[:, class_positions(own, classes)] = columns
    return spread


def member_values(member: Any, rows: Rows) -> np.ndarray:
    """A regressor's prediction for each row."""
    return np.asarray(member.predict(member_input(member, rows)), np.float64).reshape(rows.n_rows)


def check_members(ensemble: Estimator, members: Iterable[Any]) -> None:
    """For `check_state`: each member is fitted, for the ensemble's task and among its classes."""
    classifies = is_classifier(ensemble)
    for member in members:
        is_right_kind = isinstance(member, Classifier if classifies else Regressor)
        require(is_right_kind and member.__sklearn_is_fitted__(), "a member is not a fitted model")
        if classifies:
            class_positions(member.classes_, ensemble.classes_)
