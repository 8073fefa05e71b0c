"""Fitting a model on all rows, and scoring it on rows that it did not train on."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.auto.scoring import HeldOut, cross_predict, held_out_by, scores_itself
from tercet.auto.screening import find_ids
from tercet.cli.terminal import json_ready
from tercet.cli.training import Training
from tercet.core.progress import progress
from tercet.data.dataset import Dataset, ingest
from tercet.io.reading.messages import note, quoted

QUICK_ROWS = 5_000  # up to here, a progress bar would be gone before it was read


@dataclass(frozen=True)
class Fitted:
    model: Any
    data: Dataset
    held_out: HeldOut
    seconds: float


def fit_and_score(estimator: Any, training: Training, seed: int) -> Fitted:
    began = time.perf_counter()
    data = _ingest(estimator, training)
    if scores_itself(estimator):
        from tercet.cli.compiling_ahead import compiling_ahead  # which imports every family

        with progress_of(estimator, True), compiling_ahead(data, estimator.n_jobs):
            estimator.fit(training.X, training.y, training.weights, groups=training.groups)
        held_out = held_out_by(estimator, data)
    else:
        _note_ids(data)
        is_watched = sys.stderr.isatty() and data.n_rows > QUICK_ROWS
        # All rows first: a fault in the data is then reported of the whole, not of one fold.
        with progress_of(estimator, is_watched):
            estimator.fit_dataset(data)
        with progress("Scoring", None, is_watched):
            held_out = cross_predict(estimator, data, training.groups, seed)
    return Fitted(estimator, data, held_out, time.perf_counter() - began)


def _note_ids(data: Dataset) -> None:
    """In a file sorted by its target, a row number predicts it, even on held-out rows."""
    for position in find_ids(data):
        name = quoted(data.table.schema.names[position])
        note(f"Column {name} looks like a row id, which can flatter the scores: --drop {name}")


@contextlib.contextmanager
def progress_of(estimator: Any, is_shown: bool) -> Iterator[None]:
    """The estimator shows its progress during the block, and is saved with its own setting."""
    if not (is_shown and hasattr(estimator, "verbose")):
        yield
        return
    own, estimator.verbose = estimator.verbose, True
    yield
    estimator.verbose = own


def _ingest(estimator: Any, training: Training) -> Dataset:
    data = ingest(
        training.X,
        training.y,
        training.weights,
        classify=training.classify,
        categorical_features=estimator.categorical_features,
        n_jobs=getattr(estimator, "n_jobs", None),
    )
    return without_unweighted_classes(estimator, data)


def without_unweighted_classes(estimator: Any, data: Dataset) -> Dataset:
    """The model knows nothing of a class whose `class_weight` is 0, so it is not scored either."""
    class_weight = getattr(estimator, "class_weight", None)
    if not isinstance(class_weight, dict) or (factors := data.class_factors(class_weight)).all():
        return data
    return data.take(np.flatnonzero(factors[data.y]))


def summarise(family: str, training: Training, model: Any, held_out: HeldOut) -> dict[str, Any]:
    """What `--json` prints, and the model file keeps."""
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
