"""Growing and reading a forest of CART trees. `forest_` holds them all; their mean predicts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from tercet.core.estimator import Classifier
from tercet.core.progress import progress
from tercet.core.rules import NONE, integer
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array
from tercet.data.table import NO_FLOATS
from tercet.ensemble.members import Rows
from tercet.ensemble.resampled import SAMPLING_RULES, Resampled
from tercet.ensemble.sampling import Sampler
from tercet.runtime.ordered import in_order
from tercet.trees.base import check_forest, summed_answers
from tercet.trees.buffers import GrowingArray
from tercet.trees.cart import DecisionTreeClassifier, DecisionTreeRegressor, GrownByGain
from tercet.trees.exact.parameters import GROWTH_RULES, feature_count
from tercet.trees.exact.planting import Grown, Planter
from tercet.trees.forest import FLAG_BITS, LEAF, Forest
from tercet.trees.joining import Joiner
from tercet.trees.paths import paths_to
from tercet.trees.walking.walk import add_predictions, leaves

WORK_PER_BATCH = 1 << 17  # in cells searched at the roots: small trees grow several to a call
CELLS_PER_ROW = 4  # what else a row costs, in the same unit


class _Collector:
    """Joins trees, their gains and their leaves' draws."""

    def __init__(self, n_trees: int) -> None:
        self._trees, self._gains, self._n_values = Joiner(n_trees), GrowingArray(), 0
        self._draws: list[tuple[np.ndarray, np.ndarray]] = []  # those that are not the values

    def add(self, forest: Forest, gains: np.ndarray, draws: np.ndarray | None) -> None:
        self._gains.append(gains, self._trees.add(forest))
        if draws is not None and len(draws):
            differs = draws != forest.values[:, 0]
            if differs.any():
                self._draws.append((np.flatnonzero(differs) + self._n_values, draws[differs]))
        self._n_values += len(forest.values)

    def add_model(self, model: TreeEnsemble) -> None:
        self.add(model.forest_, model.gains_, model.leaf_draws_)

    def finish(self) -> tuple[Forest, np.ndarray, np.ndarray | None]:
        forest = self._trees.finish()
        draws = forest.values[:, 0].copy() if self._draws else NO_FLOATS
        for rows, part in self._draws:
            draws[rows] = part
        return forest, self._gains.finish(), draws if self._draws else None


class TreeEnsemble(Resampled, GrownByGain):
    _rules = {**GROWTH_RULES, **SAMPLING_RULES, "max_bins": NONE | integer(2, 2**24)}
    _random_cuts = False

    max_bins: int | None

    # In regression, per row of `forest_.values`: a training target of that leaf, drawn by weight.
    # None where each is the leaf's own value, as in fully grown trees.
    leaf_draws_: np.ndarray | None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self.bootstrap:
            self._refuse_changed("bootstrap=True", "max_samples", "oob_score", "oob_importance")

    def _tree_weights(self, data: Dataset, sampler: Sampler, seeds: np.ndarray) -> np.ndarray:
        if self.bootstrap:
            return sampler.counts(seeds)
        return np.broadcast_to(data.row_weights(), (len(seeds), data.n_rows))

    def _add_members(self, data: Dataset, sampler: Sampler, seeds: np.ndarray) -> None:
        planter = Planter(
            self,
            data,
            random_cuts=self._random_cuts,
            doubts_categories=True,
            max_bins=self.max_bins,
            resampled=self.bootstrap,
            keeps_draws=not data.n_classes,
        )
        collector = _Collector(len(vars(self).get("seeds_", ())) + len(seeds))
        if "forest_" in vars(self):
            collector.add_model(self)

        def collect(grown: Grown) -> None:
            collector.add(grown.forest, grown.gains, grown.draws)
            advance(grown.forest.n_trees)

        with progress(type(self).__name__, len(seeds), self.verbose) as advance:
            in_order(
                lambda batch: planter.grow(self._tree_weights(data, sampler, batch), batch),
                collect,
                self._batches(data, seeds),
                self.n_jobs,
            )
        self.forest_, self.gains_, self.leaf_draws_ = collector.finish()

    def _batches(self, data: Dataset, seeds: np.ndarray) -> list[np.ndarray]:
        """One, if that is too little for threads, or else a number that they can share evenly."""
        per_row = feature_count(self.max_features, data.table.n_features) + CELLS_PER_ROW
        wanted = len(seeds) * data.n_rows * per_row / WORK_PER_BATCH
        count = 1 if wanted <= 1 / 2 else 2 if wanted <= 1 else 4 * math.ceil(wanted / 4)
        size, count = len(seeds), min(count, len(seeds))
        return [seeds[k * size // count : (k + 1) * size // count] for k in range(count)]

    def _take_members(self, parts: Sequence[Self]) -> None:
        collector = _Collector(sum(part.forest_.n_trees for part in parts))
        for part in parts:
            collector.add_model(part)
        self.forest_, self.gains_, self.leaf_draws_ = collector.finish()

    def _member_answers(self, index: int, rows: Rows) -> np.ndarray:
        out = np.zeros((rows.n_rows, self.forest_.values.shape[1]))
        add_predictions(self.forest_, rows, out, 1, index, index + 1)
        return out

    def _member_inputs(self, index: int) -> tuple[np.ndarray, None]:
        tests = self.forest_.nodes["test"][slice(*self.forest_.tree_start[index : index + 2])]
        return np.unique(self.schema_.column_of_feature[tests[tests != LEAF] >> FLAG_BITS]), None

    def _mean_answers(self, X: Any) -> np.ndarray:
        out = summed_answers(self, X)
        out /= self.forest_.n_trees
        return out

    def apply(self, X: Any) -> np.ndarray:
        """Rows by trees: the leaf's index among the nodes of its own tree."""
        table = self._table(X)
        return leaves(self.forest_, table, self.n_jobs) - self.forest_.tree_start[:-1]

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Rows by the nodes of all trees, 1 where the row passes; and each tree's first node."""
        table, forest = self._table(X), self.forest_
        return paths_to(forest, leaves(forest, table, self.n_jobs)), forest.tree_start.copy()

    @cached_property
    def estimators_(self) -> list[Any]:
        """The trees as estimators. They share the forest's memory."""
        self._require_fitted()
        kind = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        options = {name: getattr(self, name) for name in ("criterion", *GROWTH_RULES)}
        shared = {name: vars(self)[name] for name in ("schema_", "classes_") if name in vars(self)}
        forest, trees = self.forest_, []
        for index, seed in enumerate(self.seeds_.tolist()):
            start, stop = forest.tree_start[index : index + 2]
            splitter = "random" if self._random_cuts else "best"
            tree = kind(**options, splitter=splitter, random_state=seed)
            tree.__dict__.update(shared)
            tree.gains_ = self.gains_[(start - index) // 2 : (stop - index - 1) // 2]
            tree.forest_ = replace(
                forest,
                nodes=forest.nodes[start:stop],
                cover=forest.cover[start:stop],
                tree_start=np.array([0, stop - start]),
                tree_output=forest.tree_output[:1],
            )
            trees.append(tree)
        return trees

    def check_state(self) -> None:
        check_forest(self)
        super().check_state()
        require(len(self.seeds_) == self.forest_.n_trees, "the seeds do not match the trees")
        if self.leaf_draws_ is not None:
            require_array(self.leaf_draws_, "leaf_draws_", np.float64, len(self.forest_.values))
