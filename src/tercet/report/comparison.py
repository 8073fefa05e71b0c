"""The leaderboard of any run, with standard errors, and whether combining models helped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.auto.judging import deal_batches, standard_error
from tercet.auto.scoring import HeldOut
from tercet.core.metrics import Metric, get_metric
from tercet.report.run import Run

BLEND, CONSTANT, SMALL_TREE = "blend", "constant", "small tree"

Entry = Mapping[str, Any]  # model, score, std_error, and in an automatic run seconds and weight


@dataclass(frozen=True)
class Comparison:
    metric: Metric
    entries: Sequence[Entry]  # best first
    saved: str  # the entry that stands for the saved model

    @property
    def blend(self) -> Entry | None:
        return next((entry for entry in self.entries if entry["model"] == BLEND), None)

    @property
    def best_single(self) -> Entry:
        return next(entry for entry in self.entries if entry["model"] not in (BLEND, CONSTANT))

    @property
    def gain(self) -> float:
        """How much better the blend scores than the best single model."""
        assert self.blend is not None
        lead = self.blend["score"] - self.best_single["score"]
        return lead if self.metric.higher_is_better else -lead

    @property
    def scale(self) -> tuple[float, float]:
        """The range of scores to draw. In a long list, the constant would squash the others."""
        drawn = [e for e in self.entries if e["model"] != CONSTANT or len(self.entries) <= 3]
        scores, errors = np.nan_to_num([[e["score"], e["std_error"]] for e in drawn]).T
        return (scores - errors).min(), (scores + errors).max()


def plainest_metric(held_out: HeldOut) -> Metric:
    return get_metric("rmse" if held_out.classes is None else "accuracy", held_out.classes)


def compare(run: Run, small_tree: HeldOut | None) -> Comparison:
    model, held_out = run.model, run.held_out
    if hasattr(model, "leaderboard_"):
        members = [entry["model"] for entry in model.leaderboard_ if entry["weight"]]
        saved = members[0] if len(members) == 1 else BLEND
        metric = get_metric(model.metric, held_out.classes)
        return Comparison(metric, model.leaderboard_, saved)
    metric = plainest_metric(held_out)
    saved = run.summary["model"]
    baseline = np.broadcast_to(held_out.constant, held_out.predictions.shape)
    entries = [
        _entry(run, metric, saved, held_out, held_out.predictions),
        _entry(run, metric, CONSTANT, held_out, baseline),
    ]
    if small_tree is not None:
        entries.append(_entry(run, metric, SMALL_TREE, small_tree, small_tree.predictions))
    entries.sort(key=lambda entry: entry["score"], reverse=metric.higher_is_better)
    return Comparison(metric, entries, saved)


def _entry(run: Run, metric: Metric, name: str, rows: HeldOut, predictions: np.ndarray) -> Entry:
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    units = rows.rows if run.groups is None else run.groups[rows.rows]
    batch = deal_batches(units, np.random.default_rng(run.seed))
    return {
        "model": name,
        "score": metric(rows.y, predictions, weights),
        "std_error": standard_error(metric, rows.y, predictions, weights, batch),
    }
