"""The search: try candidates while there is time, choose, then refit what was chosen."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.auto.clock import Clock
from tercet.auto.judging import Judge, Verdict
from tercet.auto.leaderboard import FIELDS
from tercet.auto.member import Member
from tercet.auto.plan import REFIT_COST, Plan
from tercet.auto.portfolio import BOOSTING, FOREST, LARGE, LINEAR, WIDE, Candidate, Portfolio
from tercet.auto.trials import Trial, Trials, refit_seconds
from tercet.ensemble.jobs import job_slots

MARGIN = 0.03  # of the limit, for what follows a deadline
REFITTED_SHARE = 0.75  # of all the trials' refits: the rest are not expected in the blend
ALONE = 1.4  # how much slower one fit is on all threads than its share of as many fits
MOST_OVERRUN = 2.5  # how many times its guessed time a booster or forest may take
OVERRUN_SHARE = 0.25  # of the limit: what it may take, however low the guess


@dataclass(frozen=True)
class Choice:
    verdict: Verdict
    members: list[Member]  # as refitted, where they were
    fold_members: list[Member]
    leaderboard: list[dict[str, Any]]


class Search:
    def __init__(
        self, plan: Plan, judge: Judge, clock: Clock, seed: int, n_jobs: int | None
    ) -> None:
        self._plan, self._judge, self._clock = plan, judge, clock
        self._runner, self._threads = Trials(plan, seed, n_jobs), job_slots(n_jobs)
        self._portfolio = Portfolio(plan, judge.wants_median)
        self.findings = self._portfolio.findings
        self.tried: list[tuple[Trial, Verdict]] = []
        self.choice: Choice | None = None
        self.was_cut = False
        self._judging_seconds = 0.0

    def run(self, most: int | None, report: Callable[[str, float], Any]) -> None:
        """`report(name, score)` hears of each trial. If interrupted, `choose` still works."""
        for candidate in itertools.islice(self._portfolio.candidates(most is None), most):
            if trial := self._try(candidate):
                began = self._clock.spent
                verdict = self._judge.combine([len(self.tried)], trial.scores[None])
                self._judging_seconds += self._clock.spent - began
                self.tried.append((trial, verdict))
                self._learn_from(trial)
                report(candidate.name, verdict.score)
        self.choose()
        if self._plan.refits:
            self._refit()

    def _seconds_for(self, candidate: Candidate) -> float:
        """What its folds may take, leaving time to blend and refit. 0: it is not worth starting."""
        plan, clock = self._plan, self._clock
        left = clock.left - MARGIN * clock.limit - 1.5 * self._judging_seconds
        if plan.refits:
            costs = [refit_seconds(trial) for trial, _ in self.tried]
            left -= max(REFITTED_SHARE * sum(costs), ALONE * max(costs, default=0))
            left *= len(plan.folds) / (len(plan.folds) + ALONE * REFIT_COST)
        guess = candidate.seconds * len(plan.folds) / self._threads
        if candidate.family not in (BOOSTING, FOREST):
            if candidate.family == LINEAR:
                left = min(left, (0.5 if plan.shape.n_features > WIDE else 0.1) * clock.limit)
            return left if guess < left else 0
        if self.findings.importances is None and candidate.family == BOOSTING:
            # On a table of moderate size, other families deserve a turn too.
            left *= 1 if plan.shape.n_rows >= LARGE else 0.6
            left = max(left, 0 if self.tried else 1e-3)
        elif left < (0.4 if candidate.family == BOOSTING else 0.8) * guess:
            return 0
        return min(left, max(MOST_OVERRUN * guess, OVERRUN_SHARE * clock.limit))

    def _try(self, candidate: Candidate) -> Trial | None:
        seconds, trial = self._seconds_for(candidate), None
        try:
            if seconds > 0:
                run = self._runner.run
                trial = self._clock.undisturbed(
                    lambda: run(candidate, self.findings.importances, seconds)
                )
        except ValueError as error:
            if not self.tried:
                raise
            warnings.warn(f"{candidate.name!r} was left out: {error}", stacklevel=2)
            return None
        self.was_cut |= trial is None or trial.was_cut
        return trial if trial and np.isfinite(trial.scores).all() else None

    def _learn_from(self, trial: Trial) -> None:
        if trial.candidate.family != BOOSTING or self.findings.importances is not None:
            return
        template, data = trial.candidate.template, self._plan.data
        distance = trial.rounds * template.learning_rate * np.sqrt(template.max_leaf_nodes / 32)
        self.findings.distance = float(max(2, distance * (1.5 if trial.was_cut else 1)))
        self.findings.importances = [_gains(part.model) for part in trial.member.parts]
        if not data.n_classes and data.y.std():
            self.findings.noise = (trial.scores - data.y[self._plan.scored]).std() / data.y.std()

    def choose(self) -> Choice:
        """The blend if it beats the best single model, and either only if it beats chance."""
        if self.choice is not None:
            return self.choice
        judge, began = self._judge, self._clock.spent
        verdict, blend = judge.baseline, None
        if self.tried:
            options = [judge.best_single([single for _, single in self.tried])]
            if len(self.tried) > 1:
                scores = np.array([trial.scores for trial, _ in self.tried])
                blend = judge.combine(list(range(len(scores))), scores)
                options.append(blend)
            best = min(options, key=judge.rank)
            verdict = best if judge.beats_chance(best) else verdict
        members = [self.tried[k][0].member for k in verdict.members]
        board = self._board(verdict, blend, self._clock.spent - began)
        self.choice = Choice(verdict, list(members), members, board)
        return self.choice

    def _board(
        self, chosen: Verdict, blend: Verdict | None, seconds: float
    ) -> list[dict[str, Any]]:
        weights, baseline = chosen.pool.weights, self._judge.baseline
        shares = dict(zip(chosen.members, (weights / (weights.sum() or 1)).tolist(), strict=True))
        rows = [
            (trial.member.name, verdict, trial.seconds, shares.get(k, 0.0))
            for k, (trial, verdict) in enumerate(self.tried)
        ]
        rows.append(("constant", baseline, 0.0, float(chosen is baseline)))
        if blend is not None:
            rows.append(("blend", blend, seconds, 0.0))
        rows.sort(key=lambda row: self._judge.rank(row[1]))
        return [
            dict(zip(FIELDS, (name, verdict.score, verdict.std_error, *rest), strict=True))
            for name, verdict, *rest in rows
        ]

    def _refit(self) -> None:
        choice, clock = self.choose(), self._clock
        if not choice.members:
            return
        trials = [self.tried[k][0] for k in choice.verdict.members]
        seconds = clock.left - MARGIN * clock.limit / 3
        refitted = clock.undisturbed(
            lambda: self._runner.refit(trials, self.findings.importances, seconds)
        )
        self.was_cut |= None in refitted
        choice.members[:] = [new or old for new, old in zip(refitted, choice.members, strict=True)]


def _gains(model: Any) -> np.ndarray:
    """Per feature. A fold of one class has no trees."""
    if not hasattr(model, "forest_"):
        return np.zeros(model.schema_.n_features)
    return np.bincount(model.forest_.feature, model.gains_, model.schema_.n_features)
