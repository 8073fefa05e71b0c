"""A saved model's predictions for a file that has the true answers."""

from typing import Any

import numpy as np
import polars as pl

from tercet.auto.scoring import HeldOut, best_constant
from tercet.cli.checks import check_weights, note_rows_without_target
from tercet.cli.saved import SavedModel
from tercet.data.columns import CATEGORY, DATE, NUMBER, as_category, read_column
from tercet.data.schema import Column, plain_level
from tercet.data.targets import read_weights
from tercet.io.reading.for_model import kind_in_file
from tercet.io.reading.messages import counted, listed, note, quoted
from tercet.io.reading.options import ReadOptions


def predict_known_rows(
    saved: SavedModel, path: str, options: ReadOptions, target: str, weight: str | None
) -> tuple[HeldOut, int]:
    """The predictions for rows that have a target, and the number of rows that have none."""
    for option, name in ("--target", target), ("--weight", weight):
        if saved.model.schema_.named and name in saved.model.schema_.names:
            raise ValueError(f"{option} {quoted(name)} is one of the model's own features")
    classes = saved.classes
    labels = Column(target, NUMBER)
    if classes is not None:
        labels = Column(target, CATEGORY, tuple(map(plain_level, classes.tolist())))
    kinds = {target: _kind_of_labels(labels)} | ({weight: NUMBER} if weight else {})
    answers, outputs, has_probabilities = [], [], False
    for table, extras, cells in saved.batches(path, options, kinds):
        if weight:
            has_target = extras.get_column(target).is_not_null()
            check_weights(extras.get_column(weight).filter(has_target), cells.filter(has_target))
        predictions, probabilities = saved.predict(table)
        has_probabilities = probabilities is not None
        if classes is not None and probabilities is None:
            probabilities = (predictions[:, None] == classes) * 1.0
        answers.append(extras)
        outputs.append(predictions if probabilities is None else probabilities)
    known = pl.concat(answers, how="vertical_relaxed")
    rows = known.get_column(target).is_not_null().arg_true().to_numpy()
    if not len(rows):
        raise ValueError(f"No row has a value for {quoted(target)}, so there is nothing to score")
    left_out = known.height - len(rows)
    known, predicted = known[rows], np.concatenate(outputs)[rows]
    note_rows_without_target(left_out, target)
    weights = read_weights(known.get_column(weight), len(rows), "weight") if weight else None
    if classes is None:
        y = known.get_column(target).cast(pl.Float64).to_numpy()
    else:
        y = _class_positions(known.get_column(target), labels)
    n_classes = 0 if classes is None else max(len(classes), y.max() + 1)
    constant = saved.summary.get("baseline_prediction")
    constant = best_constant(y, n_classes, weights) if constant is None else np.array(constant)
    if classes is not None:
        predicted, constant = _widened(predicted, n_classes), _widened(constant, n_classes)
        classes = classes if n_classes == len(classes) else np.arange(n_classes)
    return HeldOut(rows, y, predicted, weights, classes, constant, has_probabilities), left_out


def _kind_of_labels(labels: Column) -> str:
    """`fit` makes text of classes that are fractions or dates, which files spell in many ways."""
    kind = kind_in_file(labels)
    if kind == CATEGORY:
        text = pl.Series(list(map(str, labels.levels)))
        numbers, dates = text.cast(pl.Float64, strict=False), text.str.to_date("%F", strict=False)
        for typed_kind, values in (NUMBER, numbers), (DATE, dates):
            if values.cast(pl.String).equals(text):
                return typed_kind
    return kind


def _class_positions(answers: pl.Series, labels: Column) -> np.ndarray:
    """Answers that are none of the model's classes all take the position after the last."""
    if (kind := _kind_of_labels(labels)) != kind_in_file(labels):
        answers = answers.cast(pl.Float64 if kind == NUMBER else pl.Date).cast(pl.String)
    raw = as_category(read_column(answers, labels.name))
    levels: list[Any] = raw.levels or []
    codes = np.array([labels.code_of(level) for level in levels])
    if count := int((codes[raw.values] < 0).sum()):
        strangers = sorted(plain_level(v) for v, c in zip(levels, codes, strict=True) if c < 0)
        note(
            f"{counted(count, 'row')} with a class that the model never saw ({listed(strangers)}) "
            "count as wrong"
        )
    return np.where(codes < 0, len(labels.levels), codes)[raw.values]


def _widened(probabilities: np.ndarray, n_classes: int) -> np.ndarray:
    padding = [(0, 0)] * (probabilities.ndim - 1) + [(0, n_classes - probabilities.shape[-1])]
    return np.pad(probabilities, padding)
