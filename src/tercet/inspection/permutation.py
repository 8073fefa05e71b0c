"""Permutation importance: how much worse a model scores when one column's values are shuffled."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.core.links import probabilities
from tercet.core.metrics import METRIC, Metric, get_metric
from tercet.core.rules import NONE, integer
from tercet.data.dataset import Dataset
from tercet.data.schema import column_positions
from tercet.ensemble.columns import gathered, with_shuffled
from tercet.ensemble.members import Rows, dataset_rows, is_ours, member_values
from tercet.ensemble.meta_features import class_scores
from tercet.inspection.answers import PROBABILITY, answers, classes_of, votes
from tercet.inspection.made_rows import MadeRows
from tercet.inspection.rows import check_common, generator, rows_for, some_of, with_target
from tercet.inspection.text import listing
from tercet.runtime.threads import parallel_map

NEED_PROBABILITIES = ("log_loss", "brier")
NEED_RANKS = ("roc_auc", "average_precision")


@dataclass(frozen=True, eq=False, repr=False)
class Importances:
    """By how much each column's shuffling worsens the metric, so higher always matters more."""

    columns: tuple[str, ...]
    repeats: np.ndarray  # columns by shuffles
    metric: str
    score: float  # with nothing shuffled
    n_rows: int

    @property
    def mean(self) -> np.ndarray:
        return self.repeats.mean(axis=1)

    @property
    def std(self) -> np.ndarray:
        return self.repeats.std(axis=1)

    @property
    def order(self) -> np.ndarray:
        """The columns' positions, the most important first."""
        return np.argsort(-self.mean, kind="stable")

    def __repr__(self) -> str:
        mean, std = self.mean, self.std
        return listing(
            f"How much shuffling a column worsens {self.metric} ({self.score:.4g})",
            ((self.columns[j], f"{mean[j]:10.4g} ± {std[j]:.2g}") for j in self.order),
        )


def importances(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    metric: Any = None,
    columns: Any = None,
    n_repeats: int = 5,
    max_rows: int | None = 10_000,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Importances:
    """The permutation importance of each column of X, best measured on held-out rows.

    `metric` is a name, a scorer or a function of (y_true, y_pred). The default is log loss,
    accuracy for a classifier without probabilities, and RMSE in regression. `columns` lists the
    only ones to shuffle. Of more than `max_rows` rows, a random sample is used.
    """
    METRIC.check("metric", metric)
    integer(1).check("n_repeats", n_repeats)
    (NONE | integer(2)).check("max_rows", max_rows)
    check_common(n_jobs, random_state)
    random = generator(random_state)
    (given,) = rows_for(model, X)
    schema, classes = given.schema, classes_of(model)
    chosen = (
        np.arange(schema.n_columns)
        if columns is None
        else np.array(column_positions(columns, schema.names, schema.n_columns, "columns"), int)
    )
    data = _scored_rows(with_target(given, y, sample_weight, classes), classes, max_rows, random)
    rows, measure = gathered(dataset_rows(data)), _metric_for(model, metric)

    def score(rows: Rows) -> float:
        return measure(data.y, _predictions(model, rows, measure, data.y), data.weights)

    unshuffled = score(rows)
    if np.isnan(unshuffled):
        raise ValueError(f"{measure.name} is undefined on these rows: choose another metric")
    orders = [random.permutation(rows.n_rows) for _ in range(n_repeats)]

    def change(task: tuple[int, np.ndarray]) -> float:
        shuffled = with_shuffled(rows, *task, model)
        is_ready = shuffled.source is not None
        return score(shuffled if is_ready else MadeRows(shuffled, given.source)) - unshuffled

    tells = np.isin(chosen, _telling_columns(model, rows))
    repeats = np.zeros((len(chosen), n_repeats))
    changes = parallel_map(change, ((j, order) for j in chosen[tells] for order in orders), n_jobs)
    repeats[tells] += np.reshape(changes, (-1, n_repeats)) * (-1 if measure.higher_is_better else 1)
    names = tuple(schema.names[j] for j in chosen)
    return Importances(names, repeats, measure.name, unshuffled, rows.n_rows)


def _scored_rows(
    data: Dataset, classes: np.ndarray | None, max_rows: int | None, random: np.random.Generator
) -> Dataset:
    if max_rows is not None and data.n_rows > max_rows:
        data = data.take(some_of(data.n_rows, max_rows, random))
    known = data.under_classes(classes)
    if known.n_rows < 2:
        raise ValueError("Shuffling a column needs at least two rows")
    if left_out := data.n_rows - known.n_rows:
        warnings.warn(
            f"Rows of a class that the model lacks are left out: {left_out}", stacklevel=3
        )
    return known


def _metric_for(model: Any, metric: Any) -> Metric:
    classes = classes_of(model)
    if classes is None or hasattr(model, "predict_proba"):
        return get_metric(metric, classes)
    measure = get_metric(metric or "accuracy", classes)
    if any(name in measure.name for name in NEED_PROBABILITIES):
        raise ValueError(
            f"{measure.name} needs probabilities, which this {type(model).__name__} does not give"
        )
    return measure


def _predictions(model: Any, rows: Rows, measure: Metric, y: np.ndarray) -> np.ndarray:
    if (classes := classes_of(model)) is None:
        return member_values(model, rows)
    if hasattr(model, "predict_proba"):
        return answers(model, PROBABILITY, rows)
    if measure.name.startswith(NEED_RANKS) and hasattr(model, "decision_function"):
        return probabilities(class_scores(model, rows, classes))
    cast = votes(model, rows, classes)
    abstained = np.flatnonzero(~cast.any(axis=1))
    cast[abstained, y[abstained] - 1] = 1  # which counts as wrong
    return cast


def _telling_columns(model: Any, rows: Rows) -> np.ndarray:
    """Less those that cannot matter: empty in a sparse table, or tested by no tree."""
    features = np.unique(rows.values.indices) if rows.is_sparse else np.arange(rows.n_features)
    if is_ours(model) and (forest := getattr(model, "forest_", None)) is not None:
        features = np.intersect1d(features, forest.used_features)
    return np.unique(rows.schema.column_of_feature[features])
