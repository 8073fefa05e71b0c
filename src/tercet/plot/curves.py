"""How an ensemble's score moves as members are added."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tercet.boosting.model import BoostedModel
from tercet.core.metrics import Metric, get_metric
from tercet.data.dataset import Dataset
from tercet.ensemble.adaboost.base import AdaBoost
from tercet.ensemble.members import dataset_rows, input_rows
from tercet.ensemble.resampled import Resampled
from tercet.ensemble.sampling import Sampler
from tercet.inspection.rows import with_target
from tercet.plot.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Style,
    add_legend,
    new_axes,
    plain,
    require_fitted,
)

TRAINING, VALIDATION, OUT_OF_BAG = "training", "validation", "out of bag"
BOUND, MEMBER = "bound on the training error", "each member's weighted error"
STYLES: dict[str, Style] = {
    TRAINING: {"color": BLUE},
    OUT_OF_BAG: {"color": BLUE},
    VALIDATION: {"color": ORANGE},
    BOUND: {"color": GREY, "ls": "dashed"},
    MEMBER: {"color": BLUE},
}
ERROR_RATE = Metric("error rate", False, lambda y, p, w: np.average(p.argmax(1) != y, weights=w))

Curves = dict[str, np.ndarray]  # by name: the score after each member


def learning_curve(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    metric: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws the score after each round of boosting or AdaBoost, or each member of a bagged model.

    X, y and `sample_weight` are those of `fit`. They give the training curve, or for forests and
    bagging the out-of-bag curve. `X_val` and `y_val` give a validation curve. With no rows, a
    boosted model shows the history that it kept.
    """
    require_fitted(model)
    if not isinstance(model, BoostedModel | AdaBoost | Resampled):
        raise TypeError(f"{type(model).__name__} is not built in rounds, so it has no curve")
    if (X is None) != (y is None) or (X_val is None) != (y_val is None):
        raise ValueError("Pass X together with y, and X_val together with y_val")
    if X is None and sample_weight is not None:
        raise ValueError("sample_weight has no effect without X and y")
    if X is None and X_val is None:
        if metric is not None or isinstance(model, Resampled):
            raise ValueError("This curve needs rows: pass the X and y of fit, or X_val and y_val")
        return _draw(ax, model, *_history(model))
    scorer, curves = _metric(model, metric), {}
    if X is not None and isinstance(model, Resampled):
        curves[OUT_OF_BAG] = _out_of_bag(model, model._ingest(X, y, sample_weight), scorer)
    elif X is not None:
        curves[TRAINING] = _staged(model, _rows(model, X, y, sample_weight), scorer)
        if scorer is ERROR_RATE and hasattr(model, "error_bound_"):
            curves[BOUND] = model.error_bound_
    if X_val is not None:
        curves[VALIDATION] = _staged(model, _rows(model, X_val, y_val, None), scorer)
    return _draw(ax, model, curves, scorer.name)


def _metric(model: Any, metric: Any) -> Metric:
    classes = getattr(model, "classes_", None)
    # The first few votes are all or nothing, so their log loss would dwarf the rest of the curve.
    if metric is None and classes is not None and not isinstance(model, BoostedModel):
        return ERROR_RATE
    return get_metric(metric, classes)


def _history(model: Any) -> tuple[Curves, str]:
    if isinstance(model, AdaBoost):
        bound = {BOUND: model.error_bound_} if hasattr(model, "error_bound_") else {}
        return {MEMBER: model.estimator_errors_} | bound, "error"
    if model.scoring != "loss":  # the training history is the loss, which is on another scale
        name = get_metric(model.scoring, getattr(model, "classes_", None)).name
        return {VALIDATION: model.validation_score_}, name
    curves = {TRAINING: model.train_score_, VALIDATION: model.validation_score_}
    return curves, model.loss if isinstance(model.loss, str) else "loss"


def _rows(model: Any, X: Any, y: Any, sample_weight: Any) -> Dataset:
    classes = getattr(model, "classes_", None)
    return with_target(input_rows(model, X), y, sample_weight, classes).under_classes(classes)


def _staged(model: Any, data: Dataset, metric: Metric) -> np.ndarray:
    stages: Iterable[np.ndarray]
    rows = dataset_rows(data)
    if isinstance(model, Resampled):
        stages = (means for _, means in _running_means(model, data, None))
    else:
        stages = (model.staged_predict_proba if data.n_classes else model.staged_predict)(rows)
    return np.array([metric(data.y, stage, data.weights) for stage in stages])


def _out_of_bag(model: Resampled, given: Dataset, metric: Metric) -> np.ndarray:
    data, sampler = model._prepare(given), model._sampler()
    is_same = sampler.draws_as(Sampler.of(data, model.max_samples, model.bootstrap))
    if not is_same or data.table.schema != model.schema_:
        raise ValueError(
            "An out-of-bag curve needs the very X, y and sample_weight of fit: "
            "pass other rows as X_val and y_val"
        )
    scores = np.array(
        [
            metric(data.y[asked], means, data.row_weights()[asked]) if asked.any() else np.nan
            for asked, means in _running_means(model, data, sampler)
        ]
    )
    if np.isnan(scores).all():
        raise ValueError("Every member drew every row, so none is out of bag: pass X_val and y_val")
    return scores


def _running_means(
    model: Resampled, data: Dataset, sampler: Sampler | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After each member: which rows have an answer, and their mean answers so far.

    With a `sampler`, a member answers only for the rows that it did not draw.
    """
    rows, asked = dataset_rows(data), np.arange(data.n_rows)
    sums, votes = np.zeros((data.n_rows, data.n_classes or 1)), np.zeros(data.n_rows)
    for index in range(len(model.seeds_)):
        if sampler is not None:
            asked = np.flatnonzero(sampler.counts(model.seeds_[index : index + 1])[0] == 0)
        if len(asked):
            sums[asked] += model._member_answers(index, rows.take(asked))
            votes[asked] += 1
        means = sums[votes > 0] / votes[votes > 0, None]
        yield votes > 0, means if data.n_classes else means[:, 0]


def _draw(ax: Axes | None, model: Any, curves: Curves, measure: str) -> Axes:
    ax, lines = new_axes(ax, grid="y"), {}
    for name, scores in curves.items():
        if len(scores):
            style: Style = STYLES[name] | {"marker": "o" if len(scores) == 1 else ""}
            (lines[name],) = ax.plot(np.arange(1, len(scores) + 1), scores, label=name, **style)
    if isinstance(model, BoostedModel) and any(len(c) > model.n_iter_ for c in curves.values()):
        lines["rounds kept"] = ax.axvline(model.n_iter_, color=GREY, ls="dotted")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("members" if isinstance(model, Resampled) else "rounds")
    ax.set_ylabel(measure.replace("_", " "), **plain())
    add_legend(ax, list(lines.values()), list(lines), frameon=False)
    return ax
