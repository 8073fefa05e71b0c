"""CART: binary trees with exact splits, for classes and for numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from tercet.core.rules import one_of
from tercet.data.dataset import Dataset
from tercet.data.stored import require_array
from tercet.trees.base import Tree, TreeClassifier, TreeRegressor
from tercet.trees.exact.parameters import (
    CLASS_CRITERIA,
    GROWTH_RULES,
    NUMBER_CRITERIA,
    GrowthParameters,
)
from tercet.trees.exact.planting import Grown, Planter
from tercet.trees.exact.pruning import weakest_links
from tercet.trees.forest import LEAF, Forest


class GrownByGain(GrowthParameters):
    """What a CART tree and a forest of them have in common."""

    forest_: Forest
    # Per split, in the order of the nodes: the fall in impurity, in a unit that is the tree's own.
    gains_: np.ndarray

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity, averaged over the trees."""
        self._require_fitted()
        forest, schema = self.forest_, self.schema_
        tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start) // 2)
        totals = np.bincount(tree, self.gains_, forest.n_trees)
        shares = self.gains_ / np.where(totals > 0, totals, 1)[tree]
        features = forest.feature[~forest.has(LEAF)]
        summed = schema.sum_by_column(np.bincount(features, shares, schema.n_features))
        return summed / (summed.sum() or 1)

    def check_state(self) -> None:
        super().check_state()
        require_array(self.gains_, "gains_", np.float64, int((~self.forest_.has(LEAF)).sum()))


@dataclass(kw_only=True, eq=False, repr=False)
class _Cart(GrownByGain, Tree):
    splitter: str = "best"

    _rules = {**GROWTH_RULES, "splitter": one_of("best", "random")}

    def _grow(self, data: Dataset) -> tuple[Grown, float]:
        is_random = self.splitter == "random"
        planter = Planter(self, data, random_cuts=is_random, doubts_categories=is_random)
        seeds = np.array([self._seed() % 2**63])
        return planter.grow(data.row_weights()[None], seeds), planter.unit

    def _fit(self, data: Dataset) -> None:
        grown, _ = self._grow(data)
        self.forest_ = Forest(*[array.copy() for array in vars(grown.forest).values()])
        self.gains_ = grown.gains.copy()

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """`ccp_alphas` at which the full tree loses a branch, and the leaves' `impurities` then."""
        full = clone(self).set_params(ccp_alpha=0.0)
        grown, unit = full._grow(full._prepare(full._ingest(X, y, sample_weight)))
        alphas, losses = weakest_links(grown.forest.left, grown.gains)
        least = max(0.0, grown.impurity[0] - losses.sum())
        impurities = np.cumsum(np.append(least, losses))
        return Bunch(ccp_alphas=np.append(0, alphas) * unit, impurities=impurities * unit)


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(_Cart, TreeClassifier):
    """A CART tree for classes. It takes scikit-learn's parameters; see docs/trees.md."""

    class_weight: Any = None

    _rules = {**_Cart._rules, "criterion": CLASS_CRITERIA}


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(_Cart, TreeRegressor):
    """A CART tree for numbers. It takes scikit-learn's parameters; see docs/trees.md."""

    criterion: str = "squared_error"

    _rules = {**_Cart._rules, "criterion": NUMBER_CRITERIA}
