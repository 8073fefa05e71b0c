"""What the model relies on, measured within a fixed time.

Both measures cost many predictions. So a few predictions are timed first, and their price decides
how many rows and columns are used.
"""

import itertools
import math
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import numpy as np

from tercet.data.dataset import Dataset
from tercet.ensemble.columns import with_shuffled
from tercet.ensemble.forests import RandomForestClassifier, RandomForestRegressor
from tercet.ensemble.members import Rows
from tercet.inspection.dependence import PartialDependence, partial_dependence
from tercet.inspection.permutation import importances
from tercet.report.run import Run

IMPORTANCE_SECONDS, DEPENDENCE_SECONDS, PROBE_SECONDS = 1.2, 0.8, 0.01
FEWEST_BATCHES, BATCHES, FEWEST_ROWS, MOST_ROWS = 3, 10, 30, 1000
MOST_SHUFFLED, MOST_REPEATS = 80, 5
MOST_CURVES, N_POINTS, N_LEVELS = 6, 20, 10


@dataclass(frozen=True)
class Price:
    """Of one prediction, in seconds."""

    fixed: float
    per_row: float

    @classmethod
    def of(cls, model: Any, data: Dataset) -> Self:
        predict = getattr(model, "predict_proba", None) or model.predict

        def seconds(count: int) -> float:
            began, positions = perf_counter(), np.arange(count)
            predict(with_shuffled(Rows(data.table.take(positions), None), 0, positions, None))
            return perf_counter() - began

        seconds(1)  # which builds whatever the model caches
        fixed = spent = seconds(1)
        count, most = 1, min(data.n_rows, MOST_ROWS)
        while count < most and spent < fixed + PROBE_SECONDS and spent < 10 * PROBE_SECONDS:
            spent = seconds(count := min(4 * count, most))
        return cls(min(fixed, spent), max(spent - fixed, spent / 10) / count)

    def __call__(self, n_rows: int) -> float:
        return self.fixed + self.per_row * n_rows

    def rows_within(self, seconds: float) -> int:
        return int(np.clip((seconds - self.fixed) / self.per_row, FEWEST_ROWS, MOST_ROWS))


@dataclass(frozen=True)
class Reliance:
    """By how much shuffling worsens the metric on held-out rows, the largest first."""

    columns: list[int]
    means: np.ndarray
    errors: np.ndarray  # standard errors, from disjoint batches of rows
    metric: str
    n_rows: int

    @property
    def scale(self) -> tuple[float, float]:
        """The range to draw."""
        return 0, (self.means + np.nan_to_num(self.errors)).max() if self.means[0] > 0 else 1


def measure_reliance(run: Run) -> Reliance | None:
    """None if there is no time for it, or no fold has two rows to shuffle."""
    deadline = perf_counter() + IMPORTANCE_SECONDS
    data, price = run.data, Price.of(run.held_out.models[0][0], run.data)
    affordable = int(IMPORTANCE_SECONDS / (FEWEST_BATCHES * price(FEWEST_ROWS))) - 1
    if affordable < 1:
        return None
    columns = _candidates(run, min(affordable, MOST_SHUFFLED))
    each = IMPORTANCE_SECONDS / (BATCHES * (len(columns) + 1))
    # Unlike the log loss, the Brier score is bounded, so that one confident miss cannot swamp it.
    metric = "brier" if run.held_out.has_probabilities else "accuracy"
    metric = metric if data.n_classes else "rmse"
    changes: list[np.ndarray] = []
    sizes: list[tuple[int, float]] = []
    for model, rows in _batches(run, price.rows_within(each)):
        batch, began = data.take(rows), perf_counter()
        result = importances(
            model,
            batch.table,
            batch.y if batch.classes is None else batch.classes[batch.y],
            sample_weight=batch.weights,
            metric=metric,
            columns=columns,
            n_repeats=int(np.clip(each / price(len(rows)), 1, MOST_REPEATS)),
            random_state=run.seed + len(sizes),
        )
        changes.append(result.mean)
        sizes.append((len(rows), batch.row_weights().sum()))
        if 2 * perf_counter() - began > deadline + 0.2 * IMPORTANCE_SECONDS:
            break
    return _pooled(columns, np.array(changes), np.array(sizes), metric) if changes else None


def _pooled(columns: list[int], changes: np.ndarray, sizes: np.ndarray, metric: str) -> Reliance:
    counts, weights = sizes.T
    means = np.average(changes, axis=0, weights=weights)
    variances = np.average((changes - means) ** 2, axis=0, weights=weights)
    errors = np.sqrt(variances / (len(changes) - 1 or math.nan))
    order = np.argsort(-means, kind="stable")
    ranked = [columns[k] for k in order]
    return Reliance(ranked, means[order], errors[order], metric, int(counts.sum()))


def _candidates(run: Run, most: int) -> list[int]:
    """All columns in use, or else those that trees split on most in a fold's training rows."""
    schema, ids = run.data.table.schema, getattr(run.model, "id_columns_", ())
    used = np.array([j for j, name in enumerate(schema.names) if name not in ids])
    if len(used) <= most:
        return used.tolist()
    model, held = run.held_out.models[0]
    if (gains := getattr(model, "feature_importances_", None)) is None:
        kind = RandomForestClassifier if run.data.n_classes else RandomForestRegressor
        forest = kind(10, max_depth=8, max_features="sqrt", random_state=run.seed)
        sample = run.sample(np.delete(np.arange(run.data.n_rows), held))
        gains = forest.fit_dataset(sample).feature_importances_
    return np.sort(used[np.argsort(-gains[used], kind="stable")[:most]]).tolist()


def _batches(run: Run, most_rows: int) -> list[tuple[Any, np.ndarray]]:
    """Disjoint sets of rows, each with a model that never saw them. The folds take turns."""
    data, folds, random = run.data, run.held_out.models, np.random.default_rng(run.seed)
    by_fold = []
    for model, held in folds:
        if data.classes is not None:
            held = held[np.isin(data.classes, model.classes_)[data.y[held]]]
        count = max(1, min(BATCHES // len(folds), len(held) // FEWEST_ROWS))
        parts = np.array_split(random.permutation(held)[: count * most_rows], count)
        by_fold.append([(model, rows) for rows in parts if len(rows) > 1])
    return [batch for turn in itertools.zip_longest(*by_fold) for batch in turn if batch]


def trace_dependence(run: Run, reliance: Reliance) -> list[PartialDependence]:
    """Of the saved model, on as many of the leading columns as there is time for."""
    data, price = run.data, Price.of(run.model, run.data)
    deadline, schema = perf_counter() + DEPENDENCE_SECONDS, data.table.schema
    leading = zip(reliance.columns[:MOST_CURVES], reliance.means, strict=False)
    columns = [column for column, mean in leading if mean > 0]
    n_rows = price.rows_within(DEPENDENCE_SECONDS / (N_POINTS * max(1, len(columns))))
    curves, needed = [], N_POINTS * price(n_rows)
    for column in columns:
        if perf_counter() + needed > deadline + 0.4 * DEPENDENCE_SECONDS:
            break
        curve = partial_dependence(
            run.model,
            data.table,
            column,
            sample_weight=data.weights,
            n_points=N_LEVELS if schema.columns[column].levels else N_POINTS,
            max_rows=n_rows,
            random_state=run.seed,
        )
        curves.append(curve)
    return curves
