"""One run of boosting: from a start, for a number of rounds or until validation stops improving."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tercet.boosting.assembly import first_trees, to_forest
from tercet.boosting.engine import Trees, start_engine
from tercet.boosting.inputs import prepare_inputs
from tercet.boosting.losses import LINKS, Loss
from tercet.boosting.recipe import Recipe
from tercet.boosting.stepping import Stepper
from tercet.core.metrics import Metric
from tercet.data.bins import Bins
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed
from tercet.trees.forest import Forest

SECONDS_PER_CALL = 0.04


@dataclass(frozen=True)
class Stopping:
    rounds: int  # the most
    patience: int | None = None  # None: no early stopping
    tolerance: float = 0.0
    metric: Metric | None = None  # None: the loss
    deadline: float = math.inf  # of time.monotonic()
    keeps_best: bool = True  # or else every round that was run
    relative_tolerance: float = 0.0  # as a share of the loss at the start


@dataclass(frozen=True)
class Task:
    parts: list[Dataset]  # training rows, and perhaps validation rows
    scores: list[np.ndarray]  # where each part starts: rows (or one row) by outputs
    loss: Loss
    first_round: int = 0
    bins: Bins | None = None
    reduce: Reduce = None


@dataclass(frozen=True)
class Run:
    forest: Forest
    gains: np.ndarray  # per node
    # Mean losses (or the metric) at the start and after each round, those past the best included.
    training: np.ndarray
    validation: np.ndarray


class _Watch:
    """Follows the validation losses, and remembers the best round."""

    def __init__(self, stopping: Stopping) -> None:
        self.stopping, self.seen, self.best_round = stopping, 0, 0
        self.best = self.last_gain = math.inf
        self.last_gain_round, self.tolerance = 0, stopping.tolerance

    def is_done(self, loss: float) -> bool:
        """Takes the loss at the start, then after each round."""
        stopping, round_number = self.stopping, self.seen
        self.seen += 1
        if round_number == 0:
            self.tolerance = max(self.tolerance, stopping.relative_tolerance * loss)
        if loss < self.best or stopping.patience is None or not stopping.keeps_best:
            self.best, self.best_round = loss, round_number
        if loss < self.last_gain - self.tolerance:
            self.last_gain, self.last_gain_round = loss, round_number
        stalled = round_number - self.last_gain_round >= (stopping.patience or math.inf)
        return stalled or round_number == stopping.rounds

    @property
    def rounds_left(self) -> int:
        """That are sure to be needed."""
        patient = self.last_gain_round + (self.stopping.patience or self.stopping.rounds)
        limit = (
            self.stopping.rounds
            if self.stopping.patience is None
            else min(self.stopping.rounds, patient)
        )
        return limit + 1 - self.seen


def boost(task: Task, recipe: Recipe, stopping: Stopping, advance: Callable[..., None]) -> Run:
    data, validation = task.parts[0], task.parts[1] if len(task.parts) > 1 else None
    inputs = prepare_inputs(data, validation, recipe, task.bins, task.reduce)
    n_outputs = task.scores[0].shape[1]
    with start_engine(inputs, task.parts, n_outputs, task.loss, recipe, task.reduce) as engine:
        stepper = Stepper(engine, task.loss, task.parts, task.first_round * n_outputs)
        for span, scores in zip(stepper.spans, task.scores, strict=True):
            engine.fit.scores[:, span] = scores.T
        batches, history, kept = _run_rounds(stepper, task, stopping, advance)
    forest, gains = to_forest(first_trees(batches, kept * n_outputs), inputs, n_outputs)
    return Run(
        forest, gains, history[:, 0].copy(), history[:, 1].copy() if validation else np.zeros(0)
    )


def _run_rounds(
    stepper: Stepper, task: Task, stopping: Stopping, advance: Callable[..., None]
) -> tuple[list[Trees], np.ndarray, int]:
    """The trees, the history, and the number of rounds to keep."""
    weights = summed([part.total_weight for part in task.parts], task.reduce)
    to_mean, n_outputs = task.loss.report_factor / weights[[0, -1]], len(stepper.fit.scores)
    watch, metric = _Watch(stopping), stopping.metric
    sign = -1 if metric and metric.higher_is_better else 1
    batches: list[Trees] = []
    history: list[list[float]] = []
    losses, n_trees = stepper.open_round(), min(n_outputs, stepper.engine.team.size)
    while True:
        for means in (losses * to_mean).tolist():
            if metric:
                predictions = LINKS[task.loss.link](stepper.fit.scores[:, stepper.spans[1]].T)
                means[1] = metric(task.parts[1].y, predictions, task.parts[1].weights)
                if math.isnan(means[1]):
                    raise ValueError(f"scoring={metric.name!r} is undefined on the validation rows")
            history.append(means)
            if watch.is_done(sign * means[1]):
                return batches, np.array(history), watch.best_round
        began = time.monotonic()
        if began > stopping.deadline and len(history) > 1:
            return batches, np.array(history), watch.best_round
        needed = (1 if metric else watch.rounds_left) * n_outputs - stepper.tree % n_outputs
        trees, losses = stepper.advance(min(n_trees, needed))
        batches.append(trees)
        advance(len(losses), f"loss {history[-1][len(task.parts) - 1]:.5g}")
        pace = len(trees.sizes) / (time.monotonic() - began + 1e-6)
        size = stepper.engine.team.size
        n_trees = size * max(1, int(min(SECONDS_PER_CALL * pace, 16 * len(trees.sizes)) / size))
