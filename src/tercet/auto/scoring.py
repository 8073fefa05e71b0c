"""Scores from rows that a model did not train on, beside those of a constant prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.core.metrics import get_metric
from tercet.data.dataset import Dataset
from tercet.ensemble.members import (
    dataset_rows,
    fit_member,
    member_probabilities,
    member_values,
)
from tercet.ensemble.splits import Fold, count_units, make_folds
from tercet.runtime.threads import parallel_map

N_FOLDS = 5
# Past both of these, one fold is enough for a steady score.
MOST_ROWS_FOR_ALL_FOLDS, MOST_GROUPS_FOR_ALL_FOLDS = 5_000, 500
CLASS_METRICS = ("accuracy", "balanced_accuracy")
PROBABILITY_METRICS = ("log_loss", "roc_auc")
REGRESSION_METRICS = ("rmse", "mae", "r2")

FoldModel = tuple[Any, np.ndarray]  # with the positions in the dataset that it did not train on


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows, each made by a model that never saw that row."""

    rows: np.ndarray  # positions in the caller's X
    y: np.ndarray  # numbers, or positions in `classes`
    predictions: np.ndarray  # numbers, or rows by classes
    weights: np.ndarray | None
    classes: np.ndarray | None
    constant: np.ndarray  # the baseline's prediction: see `best_constant`
    has_probabilities: bool = True  # False: a class's column holds 1 where it is predicted
    models: Sequence[FoldModel] = ()

    def scores(self, first: str | None = None) -> dict[str, dict[str, float]]:
        """By metric, the "model" score and the "baseline" score. NaN where it is undefined."""
        names: tuple[str, ...] = REGRESSION_METRICS
        if self.classes is not None:
            names = CLASS_METRICS + PROBABILITY_METRICS * self.has_probabilities
        baseline = np.broadcast_to(self.constant, self.predictions.shape)
        scores = {}
        for name in dict.fromkeys([first, *names] if first else names):
            metric = get_metric(name, self.classes)
            scores[name] = {
                "model": metric(self.y, self.predictions, self.weights),
                "baseline": metric(self.y, baseline, self.weights),
            }
        return scores


def best_constant(y: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
    """The shares of the classes, or the mean where there are none."""
    if not n_classes:
        return np.asarray(np.average(y, weights=weights))
    totals = np.bincount(y, weights, n_classes)
    return totals / totals.sum()


def _held_out(
    data: Dataset, rows: np.ndarray, predictions: np.ndarray, model: Any, folds: list[FoldModel]
) -> HeldOut:
    return HeldOut(
        rows if data.source_rows is None else data.source_rows[rows],
        data.y[rows],
        predictions,
        None if data.weights is None else data.weights[rows],
        data.classes,
        best_constant(data.y, data.n_classes, data.weights),
        hasattr(model, "predict_proba"),
        folds,
    )


def scores_itself(estimator: Any) -> bool:
    """Whether it is the automatic model, whose module is slow to import."""
    return hasattr(estimator, "time_limit")


def held_out_by(automatic: Any, data: Dataset) -> HeldOut:
    """The automatic model has made such predictions already, while it chose its members."""
    predictions = automatic.held_out_predictions_
    if data.source_rows is not None:
        predictions = predictions[data.source_rows]
    rows = np.flatnonzero(~np.isnan(predictions.reshape(data.n_rows, -1)[:, 0]))
    folds = [
        (model, held if data.source_rows is None else np.searchsorted(data.source_rows, held))
        for model, held in automatic.held_out_models_
    ]
    return _held_out(data, rows, predictions[rows], automatic, folds)


def cross_predict(template: Any, data: Dataset, groups: np.ndarray | None, seed: int) -> HeldOut:
    """Fits copies of `template` on folds. `groups` has a code for each row of the caller's X."""
    n_units = count_units(data, groups)
    if n_units < 2:
        raise ValueError("Scoring needs at least two groups of rows, so that one can be held out")
    folds = make_folds(data, min(N_FOLDS, n_units), groups, seed)
    if data.n_rows > MOST_ROWS_FOR_ALL_FOLDS and n_units > MOST_GROUPS_FOR_ALL_FOLDS:
        folds = folds[:1]

    def predict(fold: Fold) -> tuple[Any, np.ndarray]:
        model, rows = fit_member(template, data.take(fold[0])), dataset_rows(data).take(fold[1])
        if data.classes is None:
            return model, member_values(model, rows)
        return model, member_probabilities(model, rows, data.classes)

    results = parallel_map(predict, folds, getattr(template, "n_jobs", None))
    models = [(model, held) for (model, _), (_, held) in zip(results, folds, strict=True)]
    predictions = np.concatenate([predicted for _, predicted in results])
    rows = np.concatenate([held for _, held in folds])
    order = np.argsort(rows)
    return _held_out(data, rows[order], predictions[order], template, models)
