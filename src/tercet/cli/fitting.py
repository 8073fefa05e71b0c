"""Fitting a model on all rows, and scoring it on rows that it did not train on."""

import time
from dataclasses import dataclass
from typing import Any

from tercet.auto.scoring import HeldOut, cross_predict, held_out_by
from tercet.cli.terminal import json_ready
from tercet.cli.training import Training
from tercet.data.dataset import Dataset, ingest


@dataclass(frozen=True)
class Fitted:
    model: Any
    held_out: HeldOut
    seconds: float


def fit_and_score(estimator: Any, training: Training, seed: int) -> Fitted:
    began = time.perf_counter()
    data = _ingest(estimator, training)
    if "time_limit" in estimator.get_params():
        estimator.fit(training.X, training.y, training.weights, groups=training.groups)
        held_out = held_out_by(estimator, data)
    else:
        # All rows first: a fault in the data is then reported of the whole, not of one fold.
        estimator.fit_dataset(data)
        held_out = cross_predict(estimator, data, training.groups, seed)
    return Fitted(estimator, held_out, time.perf_counter() - began)


def _ingest(estimator: Any, training: Training) -> Dataset:
    return ingest(
        training.X,
        training.y,
        training.weights,
        classify=training.classify,
        categorical_features=estimator.categorical_features,
        n_jobs=getattr(estimator, "n_jobs", None),
    )


def summarise(family: str, training: Training, fitted: Fitted) -> dict[str, Any]:
    """What `--json` prints, and the model file keeps."""
    model, held_out = fitted.model, fitted.held_out
    summary = {
        "model": family,
        "estimator": type(model).__name__,
        "task": "classification" if training.classify else "regression",
        "target": training.roles.target,
        "classes": held_out.classes,
        "weight": training.roles.weight,
        "group": training.roles.group,
        "rows": len(training.y),
        "rows_without_target": training.rows_without_target,
        "scored_rows": len(held_out.rows),
        "scores": held_out.scores(getattr(model, "metric_", None)),
        "baseline_prediction": held_out.constant,
    }
    for name in "leaderboard", "id_columns", "leak_columns", "interrupted":
        if hasattr(model, f"{name}_"):
            summary[name] = getattr(model, f"{name}_")
    return json_ready(summary)
