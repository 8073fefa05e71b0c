"""A table with its target and weights: what every learner trains on."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tercet.data.containers import open_input
from tercet.data.encoding import encode_table, learn_table
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.data.targets import keep_used, read_labels, read_numbers, read_weights


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every row has a positive weight, and every class has a row."""

    table: Table
    y: np.ndarray  # float64, or int32 positions in `classes`
    classes: np.ndarray | None = None
    weights: np.ndarray | None = None  # None: all 1
    repeats: np.ndarray | None = None  # weights that are all whole numbers, before class weights
    source: Any = None  # the caller's X, for foreign estimators
    source_length: int = 0
    source_rows: np.ndarray | None = None  # where the rows are in `source`; None: all of it
    parent: Dataset | None = None  # the dataset that was ingested, if this is a view of it
    rows: np.ndarray | None = None  # where the rows are in `root`; None: all of it
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_shared": {}}

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        """0 in regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def root(self) -> Dataset:
        return self.parent or self

    @property
    def total_weight(self) -> float:
        return self.n_rows if self.weights is None else self.weights.sum()

    def row_weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def shared[Shared](self, key: Hashable, build: Callable[[Dataset], Shared]) -> Shared:
        """build(root), made once for all views and threads. Nothing in it may learn from y."""
        root = self.root
        lock, box = root._shared.setdefault(key, (threading.Lock(), []))
        with lock:
            if not box:
                box.append(build(root))
        return box[0]

    def take(self, rows: np.ndarray) -> Dataset:
        """A view of the rows at these positions. Classes that none of them has are dropped."""
        rows = np.ascontiguousarray(rows, np.int64)
        y, classes = self.y[rows], self.classes
        if classes is not None:
            classes, y = keep_used(classes, y)
        return replace(
            self,
            table=self.table.take(rows),
            y=y,
            classes=classes,
            weights=None if self.weights is None else self.weights[rows],
            repeats=None if self.repeats is None else self.repeats[rows],
            source_rows=rows if self.source_rows is None else self.source_rows[rows],
            parent=self.root,
            rows=rows if self.rows is None else self.rows[rows],
        )

    def under_classes(self, classes: np.ndarray | None) -> Dataset:
        """For scoring a model of those classes: y as positions in them, less rows of any other."""
        if classes is None or self.classes is None or classes is self.classes:
            return self
        position = {label: index for index, label in enumerate(classes.tolist())}
        y = np.array([position.get(label, -1) for label in self.classes.tolist()], np.int32)[self.y]
        known = np.flatnonzero(y >= 0)
        view = self if len(known) == len(y) else self.take(known)
        return replace(view, y=y[known], classes=classes, parent=self.root)

    def with_weights(self, weights: np.ndarray) -> Dataset:
        """A view with other weights, and without the rows whose weight is 0."""
        return self._reweighted(weights, _repeats(weights))

    def _reweighted(self, weights: np.ndarray, repeats: np.ndarray | None) -> Dataset:
        floats = np.ascontiguousarray(weights, np.float64)
        view = replace(self, weights=floats, repeats=repeats, parent=self.root)
        return view if floats.all() else view.take(np.flatnonzero(floats))

    def class_factors(self, class_weight: Any) -> np.ndarray:
        """One factor per class, for None, "balanced", or a dict keyed by label."""
        assert self.classes is not None and self.root.classes is not None
        if class_weight is None:
            return np.ones(self.n_classes)
        if isinstance(class_weight, str):
            totals = np.bincount(self.y, self.weights)
            return totals.sum() / (len(totals) * totals)
        known = set(self.root.classes.tolist())
        # A label that this sample happens to lack is harmless if no class is left without a weight.
        strangers = [label for label in class_weight if label not in known]
        if strangers and not known <= class_weight.keys():
            raise ValueError(f"class_weight lists {strangers[0]!r}, which is not a class in y")
        factors = np.array([class_weight.get(label, 1) for label in self.classes.tolist()], float)
        if not (np.isfinite(factors).all() and (factors >= 0).all() and factors.any()):
            raise ValueError("class_weight must be finite, not negative, and not all zero")
        return factors

    def with_class_weight(self, class_weight: Any) -> Dataset:
        if class_weight is None:
            return self
        weights = self.row_weights() * self.class_factors(class_weight)[self.y]
        return self._reweighted(weights, self.repeats)


def _repeats(weights: np.ndarray | None) -> np.ndarray | None:
    whole = weights is not None and (weights == np.rint(weights)).all()
    return np.asarray(weights, np.float64) if whole else None


def ingest(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    classify: bool,
    categorical_features: Any = None,
    n_jobs: int | None = None,
    schema: Schema | None = None,
) -> Dataset:
    """Checks and encodes the arguments of `fit`, under `schema` if one is given.

    Rows of weight 0 leave no trace.
    """
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    source = open_input(X)
    length = source.n_rows
    classes, target = read_labels(y, length) if classify else (None, read_numbers(y, length, "y"))
    weights, kept = read_weights(sample_weight, length), None
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        weights, target = weights[kept], target[kept]
        if classes is not None:
            classes, target = keep_used(classes, target)
    if weights is not None and (weights == 1).all():
        weights = None
    if schema is None:
        table = learn_table(source, categorical_features, kept, n_jobs)
    else:
        table = encode_table(schema, X, n_jobs, "the first fit")
        table = table if kept is None else table.take(kept)
    return Dataset(table, target, classes, weights, _repeats(weights), X, length, kept)


def ingest_like(training: Dataset, X: Any, y: Any, sample_weight: Any, suffix: str) -> Dataset:
    """Further rows under a training set's schema. `suffix` ends the arguments' names in errors."""
    table = encode_table(training.table.schema, X, model=f"X{suffix}'s model")
    length, name, classes = table.n_rows, f"y{suffix}", None
    if training.classes is None:
        target = read_numbers(y, length, name)
    else:
        classes, target = read_labels(y, length, name)
        if not set(classes.tolist()) & set(training.classes.tolist()):
            raise ValueError(
                f"{name} holds none of the classes in y, such as {training.classes[0]}"
            )
    data = Dataset(table, target, classes, source=X, source_length=length)
    weights = read_weights(sample_weight, length, f"sample_weight{suffix}")
    return data if weights is None else data.with_weights(weights)
