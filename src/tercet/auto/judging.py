"""Scoring models and choosing among them, without flattery.

Whatever is learned from out-of-fold predictions (a calibration, a blend's weights, which model is
best) is learned again without each part of the rows in turn, and scored on the part left out.
"""

import math
from dataclasses import dataclass

import numpy as np

from tercet.auto.plan import Plan
from tercet.auto.pooling import Pool, pool_classes, pool_numbers
from tercet.auto.scoring import best_constant
from tercet.core.links import probabilities
from tercet.core.metrics import SMALLEST_PROBABILITY, Metric
from tercet.ensemble.splits import groups_of

N_PARTS, N_BATCHES = 5, 20
MOST_CELLS = 100_000  # rows × classes that a pool is fitted on
LEAST_SHARE = 0.04  # a member with less of the weight is not worth its size
# Moves of the decision towards the rare classes. 1 weighs all classes alike.
SHIFTS = 0, 0.125, -0.125, 0.25, -0.25, 0.375, 0.5, -0.5, 0.625, 0.75, 0.875, 1, 1.25


@dataclass(frozen=True)
class Verdict:
    members: list[int]  # positions among the trials
    pool: Pool  # fitted on all scored rows
    predictions: np.ndarray  # each row's, from a pool that did not see it
    score: float
    std_error: float


def deal_batches(units: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each row's batch, at random. Rows with the same number in `units` stay together."""
    distinct, codes = np.unique(units, return_inverse=True)
    return generator.permutation(len(distinct))[codes] % N_BATCHES


def standard_error(
    metric: Metric, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray, batch: np.ndarray
) -> float:
    """Of the metric on all rows, from its spread over the batches where it is defined."""
    batches = [np.flatnonzero(batch == k) for k in range(batch.max() + 1)]
    scores = np.array([metric(y[rows], predictions[rows], weights[rows]) for rows in batches])
    scores = scores[np.isfinite(scores)]
    return float(scores.std(ddof=1)) / math.sqrt(len(scores)) if len(scores) > 1 else math.nan


class Judge:
    def __init__(self, plan: Plan, metric: Metric, groups: np.ndarray | None, seed: int) -> None:
        data, rows = plan.data, plan.scored
        self._metric, self._y, self._weights = metric, data.y[rows], data.row_weights()[rows]
        self.wants_median = "absolute" in metric.name or metric.name == "mae"
        units = rows if groups is None else groups_of(data, groups)[rows]
        generator = np.random.default_rng(seed)
        self._batch = deal_batches(units, generator)
        self._order = generator.permutation(len(rows))
        if data.n_classes:
            self._constant = np.log(best_constant(data.y, data.n_classes, data.weights))
        elif self.wants_median:
            self._constant = np.quantile(data.y, [0.5], weights=data.weights, method="inverted_cdf")
        else:
            self._constant = np.array([np.average(data.y, weights=data.weights)])
        self._classifies, self._shifts = bool(data.n_classes), False
        pool = Pool(np.zeros(0), self._constant)
        nothing = np.zeros((0, len(rows), data.n_classes) if data.n_classes else (0, len(rows)))
        self.baseline = self._verdict([], pool, pool.predict(nothing))
        self._shifts = self._classifies and self._sees_labels_only(data.n_classes)

    def _sees_labels_only(self, n_classes: int) -> bool:
        """Whether the likeliest class may not be the best answer, as for F1."""
        if self._metric.name in ("accuracy", "accuracy_score", "log_loss"):
            return False
        y = self._y[self._order[:200]]
        scores = np.random.default_rng(0).normal(size=(len(y), n_classes))
        hard = np.eye(n_classes)[scores.argmax(axis=1)]
        return self._metric(y, probabilities(scores)) == self._metric(y, hard)

    def _loss(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        return self._metric.loss(self._y[rows], predictions, self._weights[rows])

    def rank(self, verdict: Verdict) -> tuple[float, float]:
        """Lower is better. The log loss or squared error settles a tie."""
        loss = -verdict.score if self._metric.higher_is_better else verdict.score
        return _worst_if_nan(loss), self._weights @ self._row_losses(verdict.predictions)

    def _row_losses(self, predictions: np.ndarray) -> np.ndarray:
        if not self._classifies:
            errors = np.abs(predictions - self._y) / (np.ptp(self._y) or 1)
            return errors if self.wants_median else errors**2
        of_truth = predictions[np.arange(len(self._y)), self._y]
        return -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY))

    def _verdict(self, members: list[int], pool: Pool, predictions: np.ndarray) -> Verdict:
        error = standard_error(self._metric, self._y, predictions, self._weights, self._batch)
        score = self._metric(self._y, predictions, self._weights)
        return Verdict(members, pool, predictions, score, error)

    def _parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Rows to learn from, in random order, and rows to score."""
        part = self._batch[self._order] % N_PARTS
        pairs = [(self._order[part != k], self._order[part == k]) for k in range(part.max() + 1)]
        return pairs if len(pairs) > 1 else [(self._order, self._order)]

    def _pool(self, scores: np.ndarray, rows: np.ndarray, start: Pool | None = None) -> Pool:
        rows = rows[: max(1000, MOST_CELLS // len(self._constant))]
        known = scores.take(rows, axis=1), self._y[rows], self._weights[rows]
        if self._classifies:
            return pool_classes(*known, self._constant, start)
        if len(scores) == 1:
            return Pool(np.ones(1), np.zeros(1))
        return pool_numbers(*known, self._constant[0], self.wants_median)

    def _shifted(self, pool: Pool, scores: np.ndarray, rows: np.ndarray) -> Pool:
        if not self._shifts:
            return pool
        towards = -self._constant
        if len(towards) == 2:
            gap = towards[1] - towards[0]
            towards = np.array([0, math.copysign(max(abs(gap), 1.5), gap)])
        output = np.tensordot(pool.weights, scores.take(rows, axis=1), 1) + pool.bias
        best = min(SHIFTS, key=lambda t: self._loss(probabilities(output + t * towards), rows))
        return Pool(pool.weights, pool.bias + best * towards)

    def combine(self, members: list[int], scores: np.ndarray) -> Verdict:
        """The verdict on a blend of these members' scores, or on one member, calibrated."""
        whole, predictions = self._pool(scores, self._order), np.empty(scores.shape[1:])
        for known, held in self._parts():
            pool = self._shifted(self._pool(scores, known, whole), scores, known)
            predictions[held] = pool.predict(scores.take(held, axis=1))
        least = min(LEAST_SHARE * whole.weights.sum(), whole.weights.max())
        kept = np.flatnonzero(whole.weights >= least)
        if len(kept) < len(members):
            scores, start = scores[kept], Pool(whole.weights[kept], whole.bias)
            whole = self._pool(scores, self._order, start)
        pool = self._shifted(whole, scores, self._order)
        return self._verdict([members[k] for k in kept], pool, predictions)

    def best_single(self, singles: list[Verdict]) -> Verdict:
        """The best of them, with the score of picking the best, which is a little worse."""
        ranked = sorted(singles, key=self.rank)
        row_losses = [self._weights * self._row_losses(single.predictions) for single in singles]
        predictions = np.empty_like(ranked[0].predictions)
        for known, held in self._parts():
            ranks = [
                (_worst_if_nan(self._loss(single.predictions[known], known)), losses[known].sum())
                for single, losses in zip(singles, row_losses, strict=True)
            ]
            predictions[held] = singles[ranks.index(min(ranks))].predictions[held]
        return self._verdict(ranked[0].members, ranked[0].pool, predictions)

    def beats_chance(self, verdict: Verdict) -> bool:
        """Whether it is better than the constant by more than a standard error."""
        if self._shifts:  # its probabilities are skewed on purpose
            gain = self.rank(self.baseline)[0] - self.rank(verdict)[0]
            return not gain <= 0
        gains = self._row_losses(self.baseline.predictions) - self._row_losses(verdict.predictions)
        by_batch = np.bincount(self._batch, self._weights * gains)
        return bool(by_batch.mean() > by_batch.std() / math.sqrt(len(by_batch)))


def _worst_if_nan(loss: float) -> float:
    return math.inf if math.isnan(loss) else loss
