"""Growing trees on a dataset: the Python side of the grower."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.table import NO_INTEGERS
from tercet.runtime.threads import check_cancelled
from tercet.trees.buffers import doubled
from tercet.trees.exact import loop
from tercet.trees.exact.parameters import GrowthParameters, feature_count, row_count
from tercet.trees.exact.pruning import worth_keeping
from tercet.trees.exact.scratch import new_scratch
from tercet.trees.exact.source import open_source
from tercet.trees.exact.state import (
    ABSOLUTE,
    ENTROPY,
    GINI,
    OPEN_SPLIT,
    PROGRESS,
    SQUARES,
    Batch,
    Grower,
    Rules,
    Scratch,
)
from tercet.trees.forest import NODE, Forest

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARES,
    "friedman_mse": SQUARES,  # the same splits
    "absolute_error": ABSOLUTE,
}
MOST_REPEATS = 2**31 - 1
FIRST_VALUES = 1 << 14
LEAST_EVIDENCE = 0.3  # scores change little from here to 1


@dataclass(frozen=True)
class Grown:
    """Gains and impurities are shares of a tree's weight, in `Planter.unit`."""

    forest: Forest
    gains: np.ndarray  # per split, in the order of the nodes
    impurity: np.ndarray  # of each root that was searched
    draws: np.ndarray  # per row of values, if they were asked for


class Planter:
    """Grows trees on one dataset, as a model's parameters say. Threads may share it."""

    def __init__(
        self,
        model: GrowthParameters,
        data: Dataset,
        *,
        random_cuts: bool,
        doubts_categories: bool,
        max_bins: int | None = None,
        resampled: bool = False,
        keeps_draws: bool = False,
    ) -> None:
        """If `resampled`, weights are counts of draws, and a row counts once in size limits.

        With `doubts_categories`, a category gets its best subset only where it clearly matters.
        """
        criterion, n_rows = CRITERIA[model.criterion], data.n_rows
        two_classes = criterion == GINI and data.n_classes <= 2
        max_depth = min(model.max_depth or n_rows, n_rows)
        self._most_leaves = min(n_rows, 1 << min(max_depth, 62), model.max_leaf_nodes or n_rows)
        can_use_values = random_cuts and criterion != ABSOLUTE
        self._source = open_source(data, max_bins, self._most_leaves, can_use_values, model.n_jobs)
        total = self._list_rows(data, None if resampled else data.repeats, criterion == ABSOLUTE)
        y_scale = 1.0 if data.n_classes else _scale_of(np.abs(data.y))
        # One unit of the kernel's impurity in scikit-learn's terms: Gini, bits or units of y.
        units = {GINI: 1.0 + two_classes, ENTROPY: 1 / math.log(2), ABSOLUTE: 1 / y_scale}
        self.unit = units.get(criterion) or 1 / y_scale / y_scale
        min_leaf = row_count(model.min_samples_leaf, total)
        self._rules = Rules(
            criterion=SQUARES if two_classes else criterion,
            n_classes=data.n_classes,
            max_features=feature_count(model.max_features, data.table.n_features),
            random_cuts=random_cuts,
            most_rows_together=self._source.most_rows_together,
            least_evidence=LEAST_EVIDENCE
            * (doubts_categories and data.table.schema.n_levels.any()),
            max_depth=max_depth,
            max_splits=min((model.max_leaf_nodes or 1) - 1, n_rows),
            min_split=max(row_count(model.min_samples_split, total), 2 * min_leaf),
            min_leaf=min_leaf,
            min_weight_share=model.min_weight_fraction_leaf,
            min_gain_share=self._in_units(model.min_impurity_decrease),
            is_limited=min_leaf > 1 or model.min_weight_fraction_leaf > 0,
            keeps_draws=keeps_draws,
            rows_repeat=data.table.is_sparse and _has_repeats(data.rows),
            weight_scale=1.0 if resampled or data.weights is None else _scale_of(data.weights),
            y_scale=y_scale,
        )
        self._alpha = self._in_units(model.ccp_alpha)
        self._sizes = max(n_rows, data.root.n_rows), data.n_classes, self._rules.rows_repeat
        # Small fits on one dataset, as in boosting, would otherwise spend their time allocating.
        self._spare: list[Scratch] = data.shared(
            ("scratch", max_bins, *self._sizes), lambda root: []
        )

    def _list_rows(self, data: Dataset, repeats: np.ndarray | None, by_y: bool) -> int:
        """Lays the rows out for `Batch`. Returns how many they count as."""
        rows, total = np.arange(data.n_rows) if data.rows is None else data.rows, data.n_rows
        counts: Any = 1
        if repeats is not None:
            counts = np.minimum(repeats, MOST_REPEATS).astype(np.int64)
            total = int(counts.sum())
        self._by_y = np.argsort(data.y, kind="stable") if by_y else slice(None)
        self._order = (rows + (counts << 32))[self._by_y]
        self._y = data.y.astype(np.float64, copy=False)[self._by_y]
        return total

    def _in_units(self, impurity: float) -> float:
        return impurity and (impurity / self.unit if self.unit else math.inf)

    def grow(self, weights: np.ndarray, seeds: np.ndarray) -> Grown:
        """A tree for each seed and row of weights. The arrays are views of larger ones."""
        weights = np.ascontiguousarray(weights[:, self._by_y], np.float64)
        grown = self._run(self._rules, self._batch(weights, seeds, *[NO_INTEGERS] * 3))
        if not self._alpha:
            return grown
        # Growing again, on known features, gives new leaves their medians, draws and shares.
        forest, left = grown.forest, grown.forest.left
        kept = np.where(worth_keeping(left, grown.gains, self._alpha), forest.feature, -1)
        guide = forest.tree_start, kept.astype(np.int64), left
        return self._run(replace(self._rules, max_splits=0), self._batch(weights, seeds, *guide))

    def _batch(self, weights: np.ndarray, seeds: np.ndarray, *guide: np.ndarray) -> Batch:
        rules, n_trees, leaves = self._rules, len(seeds), self._most_leaves
        n_nodes, width = 2 * leaves * n_trees, max(1, rules.n_classes)
        n_values = leaves * n_trees + 1
        n_values = min(n_values, FIRST_VALUES // width + 1) if rules.n_classes else n_values
        set_start = np.empty(leaves * n_trees + 1, np.int64)
        set_start[0] = 0
        return Batch(
            self._order,
            self._y,
            weights,
            seeds,
            guide_start=guide[0],
            guide_feature=guide[1],
            guide_left=guide[2],
            progress=np.zeros(1, PROGRESS),
            nodes=np.empty(n_nodes, NODE),
            cover=np.empty(n_nodes),
            gains=np.empty(n_nodes),
            impurity=np.zeros(n_trees),
            values=np.empty((n_values, width)),
            draws=np.empty(n_values if rules.keeps_draws else 0),
            pure_row=np.array([-1] * width),
            tree_start=np.empty(n_trees + 1, np.int64),
            set_start=set_start,
            set_codes=np.empty(FIRST_VALUES, np.int32),
            open_splits=np.empty(leaves * n_trees, OPEN_SPLIT),
        )

    def _run(self, rules: Rules, batch: Batch) -> Grown:
        cells, table, by_row, _ = self._source
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = new_scratch(table.ranks, *self._sizes)
        grower = Grower(cells, table.ranks, by_row, rules, scratch)
        while (status := loop.grow(grower, batch)) != loop.DONE:
            check_cancelled()
            if status == loop.NEEDS_VALUES:
                batch = replace(batch, values=doubled(batch.values))
            elif status == loop.NEEDS_CODES:
                batch = replace(batch, set_codes=doubled(batch.set_codes))
        self._spare.append(scratch)
        return _harvest(batch)


def _harvest(batch: Batch) -> Grown:
    n_trees, _, _, n_nodes, n_values, n_sets, *_ = batch.progress.item()
    forest = Forest(
        batch.nodes[:n_nodes],
        batch.cover[:n_nodes],
        batch.values[:n_values],
        batch.tree_start,
        np.zeros(n_trees, np.int64),
        batch.set_start[: n_sets + 1],
        batch.set_codes[: batch.set_start[n_sets]],
    )
    gains = batch.gains[: (n_nodes - n_trees) // 2]
    return Grown(forest, gains, batch.impurity, batch.draws[:n_values])


def _has_repeats(rows: np.ndarray | None) -> bool:
    return rows is not None and int(np.bincount(rows).max()) > 1


def _scale_of(sizes: np.ndarray) -> float:
    """The power of 2 that brings the largest size near 1."""
    return math.ldexp(1.0, max(-1000, min(1000, -math.frexp(sizes.max())[1])))
