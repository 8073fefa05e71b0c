"""ID3 and C4.5: trees with one branch per category, chosen by information gain."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from tercet.core.rules import FLAG, NONE, NOT_NEGATIVE, integer, number
from tercet.data.dataset import Dataset
from tercet.data.ranked import ranked
from tercet.trees.base import TreeClassifier
from tercet.trees.forest import LEAF
from tercet.trees.multiway.chains import living, to_forest
from tercet.trees.multiway.growth import grow
from tercet.trees.multiway.search import ENTRY, new_search


@dataclass(kw_only=True, eq=False, repr=False)
class MultiwayTree(TreeClassifier):
    max_depth: int | None = None
    leaf_penalty: float = 0.0
    class_weight: Any = None
    categorical_features: Any = None
    n_jobs: int | None = None

    _rules = {"max_depth": NONE | integer(1), "leaf_penalty": NOT_NEGATIVE}
    _instead = {
        "criterion": "ID3 uses the information gain, and C4.5 the gain ratio",
        "ccp_alpha": "use leaf_penalty, or C4.5's confidence",
        "random_state": "nothing in this tree is random",
    }

    def _grow(
        self,
        data: Dataset,
        is_c45: bool,
        least_weight: float = 0,
        confidence: float | None = None,
        raises_subtrees: bool = False,
    ) -> None:
        entries = np.zeros(data.n_rows, ENTRY)
        entries["row"] = np.arange(data.n_rows) if data.rows is None else data.rows
        entries["weight"] = _as_counts(data)
        table = ranked(data, None, self.n_jobs)
        search = new_search(table, data, entries["weight"].sum(), is_c45, least_weight)
        limits = self.max_depth, self.leaf_penalty, confidence, raises_subtrees
        nodes, class_weights = grow(search, entries, data.n_classes, *limits)
        if is_c45 and data.rows is not None:
            _lower_to_own_values(nodes, data)
        self.forest_ = to_forest(nodes, class_weights, self.schema_.n_levels, shares_gaps=is_c45)
        gains = self.schema_.sum_by_column(_gains(nodes, class_weights, self.schema_.n_features))
        self.feature_importances_ = gains / (gains.sum() or 1)

    def get_n_leaves(self) -> int:
        """The leaves that training rows reach."""
        self._require_fitted()
        return int(np.count_nonzero(self.forest_.cover[self.forest_.has(LEAF)]))


def _as_counts(data: Dataset) -> np.ndarray:
    """Weights count as rows, so those of a mean under 1 would silently prune the tree away."""
    weights = data.row_weights()
    n_rows = data.n_rows if data.repeats is None else data.repeats.sum()
    return weights * max(1, n_rows / weights.sum())


def _lower_to_own_values(nodes: np.ndarray, data: Dataset) -> None:
    """A view shares its ranks with other rows, whose values must not serve as its thresholds."""
    for feature in np.unique(nodes["feature"][nodes["feature"] >= 0]):
        if not data.table.schema.n_levels[feature]:
            values, chosen = np.sort(data.table.feature(feature)), nodes["feature"] == feature
            nodes["threshold"][chosen] = values[
                np.searchsorted(values, nodes["threshold"][chosen], "right") - 1
            ]


def _gains(nodes: np.ndarray, class_weights: np.ndarray, n_features: int) -> np.ndarray:
    """Per feature: by how much its splits lower Σ N·H."""
    kept = living(nodes)
    weight, by_class = nodes["weight"][kept], class_weights[kept]
    cost = xlogy(weight, weight) - xlogy(by_class, by_class).sum(axis=1)
    own, parents = nodes["feature"][kept], nodes["feature"][nodes["parent"][kept[1:]]]
    before = np.bincount(own[own >= 0], cost[own >= 0], n_features)
    return np.maximum(before - np.bincount(parents, cost[1:], n_features), 0)


class ID3Classifier(MultiwayTree):
    """Splits by the greatest information gain until a node is pure or no feature divides it.

    Numbers are cut midway between two values. A missing value takes the heaviest branch.

    Parameters
    ----------
    max_depth : the most splits on the way to a leaf.
    leaf_penalty : λ in the cost Σ N·H + λ·leaves, in bits. No split that raises it is made.
    """

    _instead = {**MultiwayTree._instead, "min_samples_leaf": "use leaf_penalty, or C45Classifier"}

    def _fit(self, data: Dataset) -> None:
        self._grow(data, is_c45=False)


@dataclass(kw_only=True, eq=False, repr=False)
class C45Classifier(MultiwayTree):
    """C4.5 release 8, as Weka's J48 has it: gain ratio, fractional rows, pessimistic pruning.

    Parameters
    ----------
    confidence : of the error estimates; lower prunes more. None leaves the tree unpruned.
    min_samples_leaf : the weight that at least two branches of a split must have.
    subtree_raising : whether pruning may replace a split with its heaviest branch.
    max_depth : the most splits on the way to a leaf.
    leaf_penalty : λ in the cost Σ N·H + λ·leaves, in bits. No split that raises it is made.
    """

    confidence: float | None = 0.25
    min_samples_leaf: int = 2
    subtree_raising: bool = True

    _shares_gaps = True
    _rules = {
        **MultiwayTree._rules,
        "confidence": NONE | number(0, 0.5, "(]"),
        "min_samples_leaf": integer(1),
        "subtree_raising": FLAG,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.confidence is None and not self.subtree_raising:
            raise ValueError(
                "subtree_raising has no effect with confidence=None, which never prunes"
            )

    def _fit(self, data: Dataset) -> None:
        self._grow(data, True, self.min_samples_leaf, self.confidence, self.subtree_raising)
