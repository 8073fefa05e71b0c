"""How much a table can afford: rough costs of each family, and the rows and folds to use.

The plan follows from the table's shape and the time limit, never from a measured time, so that it
is the same on every run and machine. Only a single thread that is short of time gets a smaller one.
Costs are seconds on one modest core.
"""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.folds import hold_out
from tercet.ensemble.splits import Fold, count_units, make_folds

USUAL_THREADS = 2  # more threads finish the same plan sooner
TINY = 600  # rows: below this, the mean of many fold models beats one model of all rows
ENOUGH_SCORED, ENOUGH_OF_A_CLASS, LARGEST_FOLD = 12_000, 300, 30_000
FEWEST_ROUNDS = 80
LONE_FOLD_OF = 14  # a fold that runs alone holds out so little that no refit is needed
REFIT_COST = 1.4  # of a fit on all rows, in fits of a fold


@dataclass(frozen=True)
class Shape:
    n_rows: int
    n_features: int
    row_cells: float  # stored values per row
    width: int  # with categories spelt out
    n_classes: int
    is_sparse: bool

    @classmethod
    def of(cls, data: Dataset) -> Shape:
        table = data.table
        cells = table.values.nnz / table.n_rows if table.is_sparse else table.n_features
        width = int(np.maximum(table.schema.n_levels, 1).sum())
        return cls(data.n_rows, table.n_features, cells, width, data.n_classes, table.is_sparse)

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def usual_distance(self) -> float:
        """A guess at rounds × learning rate, when boosting with 32 leaves stops improving."""
        return 12 * max(1, self.n_rows / 4000) ** 0.4

    def round_seconds(self, leaves: int) -> float:
        leaves = max(2, min(leaves, self.n_rows // 4))
        filling = self.n_rows * (8 + 0.6 * self.row_cells) * math.log2(leaves) / 4.6
        filling *= min(2, 1 + self.n_rows / 1e6)  # the rows outgrow the caches
        scanned = min(self.n_features, 10 * self.row_cells + 10)
        return self.n_outputs * (filling + leaves * (4000 + 300 * scanned)) * 1e-9

    def booster_seconds(self) -> float:
        """Of a typical booster, on one fold."""
        return 15 * self.usual_distance * self.round_seconds(32)

    def binning_seconds(self) -> float:
        return self.n_rows * self.row_cells * 12e-9

    def tree_seconds(self) -> float:
        fixed, per_cell = (0.35, 0.02) if self.n_classes else (0.7, 0.05)
        return self.n_rows * (fixed + per_cell * self.row_cells) * 1e-6

    def kernel_seconds(self, n_rows: int) -> float:
        return n_rows**2 * (1.5 + 0.04 * self.width) * 1e-9 + n_rows * self.width * 1e-7

    def linear_seconds(self) -> float:
        return self.n_rows * (self.row_cells + 10) * self.n_outputs * 25e-9


@dataclass(frozen=True)
class Plan:
    data: Dataset  # all rows, or as many as there is time for
    shape: Shape
    folds: list[Fold]
    refits: bool  # whether the chosen models are fitted once more, on all rows
    budget: float  # seconds of one core
    is_usual: bool  # or else it was cut down for a single thread

    @property
    def n_fits(self) -> float:
        """What a candidate costs, in fits of a fold."""
        return len(self.folds) + REFIT_COST * self.refits

    @property
    def scored(self) -> np.ndarray:
        """The rows that the folds predict, in the folds' order."""
        return np.concatenate([test for _, test in self.folds])


def make_plan(
    data: Dataset, cv: Any, groups: np.ndarray | None, limit: float, threads: int, seed: int
) -> Plan:
    if threads > 1 or _is_cheap(Shape.of(data), USUAL_THREADS * limit):
        threads = USUAL_THREADS
    budget = threads * limit
    data = _affordable_rows(data, budget, seed)
    shape = Shape.of(data)
    if cv is None:
        count = _fold_count(data.n_rows)
        run = _folds_to_run(data, shape, budget)
        if run == 1:
            count = max(count, min(LONE_FOLD_OF, data.n_rows // 800))
        folds = make_folds(data, max(2, min(count, count_units(data, groups))), groups, seed, run)
    else:
        folds = make_folds(data, cv, groups, seed)
    trained = np.mean([len(train) for train, _ in folds]) / data.n_rows
    is_bagged = data.n_rows < TINY and len(folds) > 4 and isinstance(cv, numbers.Integral | None)
    refits = bool(trained < 0.92) and not is_bagged
    plan = Plan(data, shape, folds, refits, budget, threads == USUAL_THREADS)
    if np.bincount(plan.scored).max() > 1:
        raise ValueError("cv must predict each row at most once")
    return plan


def _fold_count(n_rows: int) -> int:
    return 10 if n_rows < TINY else min(50, max(6, n_rows // LARGEST_FOLD))


def _is_cheap(shape: Shape, budget: float) -> bool:
    """Whether the whole search, on all folds, should take under half of the budget."""
    seconds = _fold_count(shape.n_rows) * shape.booster_seconds()
    return seconds < budget / (2 if shape.n_rows < TINY else 30)


def _affordable_rows(data: Dataset, budget: float, seed: int) -> Dataset:
    """A sample, where even a short run of boosting on all rows would take too long."""
    shape = Shape.of(data)
    per_row = shape.round_seconds(32) - replace(shape, n_rows=128).round_seconds(32)
    share = 0.5 * budget / (shape.binning_seconds() + FEWEST_ROUNDS * max(per_row, 0) + 1e-9)
    share = max(share, ENOUGH_SCORED / data.n_rows)
    if share > 0.9:
        return data
    sample = data.take(hold_out(data, 1 - share, seed)[0])
    return replace(sample, parent=None, rows=None)  # or all rows would still be binned


def _folds_to_run(data: Dataset, shape: Shape, budget: float) -> int:
    """All of them if that is cheap. Otherwise, enough to tell the models apart, in pairs."""
    count, fold_seconds = _fold_count(data.n_rows), shape.booster_seconds()
    if _is_cheap(shape, budget):
        return count
    wanted, share = ENOUGH_SCORED / data.n_rows, 1 / 6
    if data.n_classes:
        rare_rows = max(1, data.n_rows - int(np.bincount(data.y).max()))
        wanted = max(wanted, ENOUGH_OF_A_CLASS / rare_rows)
        if rare_rows < 3 * ENOUGH_OF_A_CLASS:  # the few rows that decide the loss are all needed
            share = 1 / 3
    pairs = min(math.ceil(wanted * count / 2), int(share * budget / fold_seconds / 2))
    if pairs == 0 or wanted * count < 1:
        return 2 if count < 12 and fold_seconds < budget / 2 else 1
    return min(count, 2 * pairs)
