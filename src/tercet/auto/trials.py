"""A candidate's trial: tuning it on a sample, fitting it on the folds, and at last on all rows."""

import copy
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.auto.clock import Allowance
from tercet.auto.fitting import Fit, Fitted
from tercet.auto.member import Member, Part, as_scores
from tercet.auto.plan import Plan
from tercet.auto.portfolio import BOOSTING, FOREST, KERNEL, Candidate
from tercet.core.links import probabilities
from tercet.core.metrics import get_metric
from tercet.data.dataset import Dataset
from tercet.ensemble.jobs import job_slots, run_jobs
from tercet.runtime.threads import parallel_map

TUNING_ROWS = {KERNEL: 2500}
OTHER_TUNING_ROWS, TUNING_TEST_ROWS = 20_000, 2000
MOST_STEPS, LEAST_GAIN = 4, 0.003
TEMPERATURES = 0.2, 0.35, 0.55, 0.8, 1.1, 1.5, 2.1
REFIT_TREES = 3  # times a fold's
FLOOR = 1e-7
FOREST_FLOOR = 0.02  # over all classes. A forest's 0 only means that none of a few trees said so.


@dataclass(frozen=True)
class Trial:
    candidate: Candidate  # as tuned
    member: Member  # of the fold models
    scores: np.ndarray  # of the plan's scored rows
    rounds: float  # for a booster: the best, typically
    fold_seconds: float  # of the clock, per fold
    seconds: float
    was_cut: bool


class Trials:
    def __init__(self, plan: Plan, seed: int, n_jobs: int | None) -> None:
        self._plan, self._seed, self._n_jobs = plan, seed, n_jobs

    def _with(self, candidate: Candidate, **settings: Any) -> Candidate:
        template = copy.copy(candidate.template).set_params(n_jobs=self._n_jobs, **settings)
        return replace(candidate, template=template)

    def _run(self, fits: list[Fit]) -> list[Fitted | None]:
        return run_jobs(fits, self._plan.data, self._n_jobs)

    def run(
        self, candidate: Candidate, importances: list[np.ndarray] | None, seconds: float
    ) -> Trial | None:
        """None if it could not finish in `seconds`."""
        plan, began = self._plan, time.time()
        by_fold: list[Any] = [importances and importances[k] for k in range(len(plan.folds))]
        candidate, was_cut = self._with(candidate), False
        if candidate.steps:
            ends = began + 0.4 * seconds
            candidate = self._tuned(candidate, by_fold[0], Allowance(math.inf, ends))
            was_cut = time.time() > ends
        tuned, waves = time.time(), math.ceil(len(plan.folds) / job_slots(self._n_jobs))
        # A model that can stop at any time gets an even share. Any other may use all there is.
        each = (began + seconds - tuned) / (waves if candidate.family in (BOOSTING, FOREST) else 1)
        allowance = Allowance(each, began + seconds)
        fits = [
            Fit(candidate, train, test, by_fold[k], self._seed + k, allowance)
            for k, (train, test) in enumerate(plan.folds)
        ]
        results = [result for result in self._run(fits) if result is not None]
        if len(results) < len(fits):
            return None
        parts, rounds = [result.part for result in results], 0.0
        predictions: list[Any] = [result.predictions for result in results]
        if candidate.family == BOOSTING:
            rounds = _stop_by_the_others(parts)
            predictions = parallel_map(
                lambda k: self._predict(parts[k], k), range(len(parts)), self._n_jobs
            )
        floor = FOREST_FLOOR / max(1, plan.data.n_classes) if candidate.family == FOREST else FLOOR
        scores, now = as_scores(np.concatenate(predictions), floor), time.time()
        was_cut = was_cut or any(result.was_cut for result in results)
        member = Member(candidate.name, parts, floor)
        return Trial(
            candidate, member, scores, rounds, (now - tuned) / len(fits), now - began, was_cut
        )

    def _predict(self, part: Part, fold: int) -> np.ndarray:
        data = self._plan.data
        return part.predict(data.table.take(self._plan.folds[fold][1]), data.classes)

    def _tuned(self, candidate: Candidate, importances: Any, allowance: Allowance) -> Candidate:
        """Climbs along each parameter in turn, on a sample of the first fold."""
        train, test = self._plan.folds[0]
        test = test[:: math.ceil(len(test) / TUNING_TEST_ROWS)]
        most = min(
            TUNING_ROWS.get(candidate.family, OTHER_TUNING_ROWS), candidate.most_rows or len(train)
        )
        losses: dict[tuple[int, ...], float] = {}

        def at(point: tuple[int, ...]) -> Candidate:
            moves = zip(candidate.steps.items(), point, strict=True)
            start = candidate.template
            return self._with(
                candidate, **{k: getattr(start, k) * step**n for (k, step), n in moves}
            )

        def measure(points: list[tuple[int, ...]]) -> None:
            new = [p for p in points if p not in losses and max(map(abs, p)) <= MOST_STEPS]
            samples = [replace(at(point), most_rows=most) for point in new]
            fits = [
                Fit(sample, train, test, importances, self._seed, allowance) for sample in samples
            ]
            for point, result in zip(new, self._run(fits), strict=True):
                losses[point] = _tuning_loss(self._plan.data, test, result)

        best, previous = (0,) * len(candidate.steps), None
        while best != previous:
            previous = best
            for axis in range(len(best)):
                around = [(*best[:axis], best[axis] + n, *best[axis + 1 :]) for n in (-1, 1)]
                measure([best, *around])
                rival = min(around, key=lambda point: losses.get(point, math.inf))
                if losses.get(rival, math.inf) < (1 - LEAST_GAIN) * losses[best]:
                    best = rival
        return at(best)

    def refit(
        self, trials: list[Trial], importances: list[np.ndarray] | None, seconds: float
    ) -> list[Member | None]:
        """Each as one model of all rows, or None where there was no time."""
        allowance = Allowance(seconds, time.time() + seconds)
        mean = None if importances is None else np.mean(importances, axis=0)
        costs = [refit_seconds(trial) for trial in trials]
        order = sorted(range(len(trials)), key=lambda k: -costs[k])
        # One that outlasts all the others together is better given every thread.
        batches = [order[:1], order[1:]] if 2 * max(costs) > sum(costs) else [order]
        members: list[Member | None] = [None] * len(trials)
        for batch in batches:
            batch = [k for k in batch if 0.7 * costs[k] < allowance.ends - time.time()]
            fits = [
                Fit(self._final(trials[k]), None, None, mean, self._seed, allowance) for k in batch
            ]
            for k, result in zip(batch, self._run(fits), strict=True):
                if result is not None and not result.was_cut:
                    members[k] = replace(trials[k].member, parts=[result.part])
        return members

    def _final(self, trial: Trial) -> Candidate:
        candidate, plan = trial.candidate, self._plan
        if candidate.family == FOREST:
            return self._with(candidate, n_estimators=REFIT_TREES * candidate.template.n_estimators)
        if candidate.family != BOOSTING:
            return candidate
        growth = plan.data.n_rows / np.mean([len(train) for train, _ in plan.folds])
        rounds = trial.rounds * min(growth, 1.2)  # more rows bear more rounds
        return self._with(
            candidate,
            n_estimators=max(1, round(rounds * candidate.haste)),
            learning_rate=round(candidate.template.learning_rate / candidate.haste, 3),
            early_stopping=False,
            n_iter_no_change="auto",
            tol=0.0,
        )


def refit_seconds(trial: Trial) -> float:
    """A guess, with every thread at work."""
    candidate = trial.candidate
    in_folds = {FOREST: 1.2 * REFIT_TREES, KERNEL: 1.4}.get(candidate.family, 1.25)
    return trial.fold_seconds * in_folds * candidate.haste


def _stop_by_the_others(parts: list[Part]) -> float:
    """Cuts each fold's booster where the other folds did best, and returns the typical best.

    Stopping at a fold's own best round would flatter its predictions, most of all on noise.
    """
    models = [part.model for part in parts if hasattr(part.model, "validation_score_")]
    logs = np.log([int(np.argmin(model.validation_score_)) + 1 for model in models] or [1])
    for model, own in zip(models, logs, strict=False):
        others = (logs.sum() - own) / (len(logs) - 1) if len(logs) > 1 else own
        model.keep_rounds(min(model.n_iter_, round(math.exp(others))))
    return math.exp(logs.mean())


def _tuning_loss(data: Dataset, test: np.ndarray, result: Fitted | None) -> float:
    if result is None or result.predictions is None:
        return math.inf
    metric, weights = get_metric(None, data.classes), data.row_weights()[test]
    if data.classes is None:
        return metric(data.y[test], result.predictions, weights)
    scores = as_scores(result.predictions, FLOOR)  # the blend will set the temperature
    return min(metric(data.y[test], probabilities(t * scores), weights) for t in TEMPERATURES)
