"""One fit of one candidate, within its time: the job that a thread or a cluster's worker runs."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.auto.clock import Allowance
from tercet.auto.member import Part
from tercet.auto.portfolio import BOOSTING, FOREST, Candidate
from tercet.auto.warp import learn_warp
from tercet.data.dataset import Dataset
from tercet.data.folds import hold_out
from tercet.ensemble.members import fit_member, seeded

FIRST_TREES = 2


@dataclass(frozen=True)
class Fitted:
    part: Part
    predictions: np.ndarray | None  # for the test rows. A booster's wait for its rounds.
    was_cut: bool


@dataclass(frozen=True)
class Fit:
    candidate: Candidate
    train: np.ndarray | None  # None: all rows
    test: np.ndarray | None
    importances: np.ndarray | None
    seed: int
    allowance: Allowance

    def __call__(self, data: Dataset) -> Fitted | None:
        """None if the time ran out with nothing to show."""
        candidate, deadline = self.candidate, self.allowance.deadline()
        if time.monotonic() > deadline and candidate.family != BOOSTING:
            return None
        rows, warp, ceiling = self._training_rows(data), None, None
        if candidate.spread is not None:
            importances = self.importances if candidate.weighs_columns else None
            warp = learn_warp(rows, importances, candidate.spread)
            rows = replace(rows, table=warp.apply(rows.table), parent=None, rows=None)
        if candidate.log_target:
            rows = replace(rows, y=np.log(rows.y), parent=rows.root)
            ceiling = float(rows.y.max()) + 1
        try:
            part = Part(self._model(data, rows, deadline), warp, ceiling)
        except TimeoutError:
            return None
        was_cut = time.monotonic() > deadline
        if self.test is None or candidate.family == BOOSTING:
            return Fitted(part, None, was_cut)
        return Fitted(part, part.predict(data.table.take(self.test), data.classes), was_cut)

    def _training_rows(self, data: Dataset) -> Dataset:
        rows, most = data if self.train is None else data.take(self.train), self.candidate.most_rows
        if most is None or rows.n_rows <= most:
            return rows
        return rows.take(hold_out(rows, 1 - most / rows.n_rows, self.seed)[0])

    def _model(self, data: Dataset, rows: Dataset, deadline: float) -> Any:
        family, template = self.candidate.family, self.candidate.template
        if family == FOREST and rows.n_classes != 1:
            return _grow_in_steps(seeded(template, self.seed), rows, deadline)
        extras: dict[str, Any] = {}
        if family == BOOSTING and self.test is not None:
            extras = {"validation": data.take(self.test), "keep_best": False}
        return fit_member(template, rows, self.seed, deadline=deadline, **extras)


def _grow_in_steps(forest: Any, rows: Dataset, deadline: float) -> Any:
    """The trees are those of one fit, however the steps fall."""
    wanted, step, grown = forest.n_estimators, FIRST_TREES, 0
    forest.warm_start = True
    while True:
        began = time.monotonic()
        forest.n_estimators = grown = min(wanted, grown + step)
        forest.fit_dataset(rows)
        now = time.monotonic()
        if grown == wanted or now > deadline:
            break
        step = max(1, int(0.7 * step * (deadline - now) / (now - began + 1e-6)))
    forest.warm_start = False
    return forest
