"""The one format of every tree model: prediction, explanation, printing and export all read it.

The nodes of all trees lie in one array, each tree's root first. A node has three fields:

- `child`: in a split, how far ahead the left child is; the right child follows the left one.
  In a leaf, the row of `values` that it answers with. Leaves may share a row.
- `test`: the feature, shifted left by `FLAG_BITS`, plus the flags below.
- `threshold`: a row goes left when its value is at most this. With `BY_SET` it numbers a set
  instead, and a row goes left when its category's code is in that set.

A missing value goes right, unless a flag says otherwise. Tree t adds its leaf's row of `values` to
the outputs from `tree_output[t]` on. What the sum means (scores, votes) is up to the estimator.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tercet.data.schema import Schema
from tercet.data.stored import Stored, require, require_array, require_indices

NODE = np.dtype([("threshold", "<f8"), ("child", "<i4"), ("test", "<i4")])
LEAF = 1
BY_SET = 2
MISSING_LEFT = 4
MISSING_BOTH = 8  # down both children, in proportion to their cover
CONTINUES = 16  # a right child that only carries on its parent's multiway split
FLAG_BITS = 5


@dataclass(frozen=True, eq=False)
class Forest(Stored):
    nodes: np.ndarray  # NODE
    cover: np.ndarray  # float64 per node: the weight of the training rows that reached it
    values: np.ndarray  # float64, answers by width
    tree_start: np.ndarray  # int64: each tree's root, then the number of nodes
    tree_output: np.ndarray  # int64 per tree
    # Set s is set_codes[set_start[s]:set_start[s + 1]], ascending. Splits may share a set.
    set_start: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    set_codes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def feature(self) -> np.ndarray:
        return self.nodes["test"] >> FLAG_BITS

    @property
    def left(self) -> np.ndarray:
        """Per node: its left child's index in `nodes`, or -1 in a leaf."""
        return np.where(self.has(LEAF), -1, np.arange(len(self.nodes)) + self.nodes["child"])

    @cached_property
    def used_features(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.feature[~self.has(LEAF)]))

    def has(self, flag: int) -> np.ndarray:
        return self.nodes["test"] & flag != 0

    def codes_in_set(self, node: int) -> np.ndarray:
        index = int(self.nodes["threshold"][node])
        return self.set_codes[self.set_start[index] : self.set_start[index + 1]]

    def head(self, n_trees: int) -> Forest:
        """The first trees, with only the values and sets that they use."""
        size = self.tree_start[n_trees]
        nodes, is_leaf = self.nodes[:size].copy(), self.has(LEAF)[:size]
        by_set = self.has(BY_SET)[:size]
        answers, nodes["child"][is_leaf] = np.unique(nodes["child"][is_leaf], return_inverse=True)
        sets, nodes["threshold"][by_set] = np.unique(
            nodes["threshold"][by_set], return_inverse=True
        )
        sizes = np.diff(self.set_start)
        kept = np.isin(np.arange(len(sizes)), sets)
        return Forest(
            nodes,
            self.cover[:size].copy(),
            self.values[answers],
            self.tree_start[: n_trees + 1].copy(),
            self.tree_output[:n_trees].copy(),
            np.cumsum(np.r_[0, sizes[kept]]),
            self.set_codes[np.repeat(kept, sizes)],
        )

    def check_state(self) -> None:
        require_array(self.nodes, "nodes", NODE, None)
        require_array(self.cover, "cover", np.float64, len(self.nodes))
        require_array(self.values, "values", np.float64, None, None)
        require_array(self.tree_output, "tree_output", np.int64, None)
        require_array(self.tree_start, "tree_start", np.int64, self.n_trees + 1)
        require_array(self.set_start, "set_start", np.int64, None)
        require_array(self.set_codes, "set_codes", np.int32, None)
        require(np.isfinite(self.values).all() and self.values.shape[1], "a leaf has no value")
        require((self.cover >= 0).all() and np.isfinite(self.cover).all(), "a cover is invalid")
        _require_offsets(self.tree_start, "tree_start", len(self.nodes), 1)
        _require_offsets(self.set_start, "set_start", len(self.set_codes), 0)
        self._check_links()
        self._check_sets()

    def _check_links(self) -> None:
        is_leaf, child = self.has(LEAF), self.nodes["child"]
        require_indices(child[is_leaf], "a leaf's row of values", len(self.values))
        require((self.nodes["test"][is_leaf] == LEAF).all(), "a leaf has a test")
        require(not np.isnan(self.nodes["threshold"]).any(), "a threshold is NaN")
        # Children come later in the same tree and have one parent, so every walk ends.
        left = self.left[~is_leaf]
        tree_end = np.repeat(self.tree_start[1:], np.diff(self.tree_start))[~is_leaf]
        require((child[~is_leaf] > 0).all() and (left + 1 < tree_end).all(), "a child is misplaced")
        reached = np.bincount(np.r_[self.tree_start[:-1], left, left + 1], minlength=len(child))
        require((reached == 1).all(), "the nodes do not form trees")

    def _check_sets(self) -> None:
        sets = self.nodes["threshold"][self.has(BY_SET)]
        require_indices(sets, "a category set", len(self.set_start) - 1)
        falls = np.flatnonzero(self.set_codes[1:] <= self.set_codes[:-1]) + 1
        require(np.isin(falls, self.set_start).all(), "a category set is not ascending")
        require((self.set_codes >= 0).all(), "a category code is negative")

    def check_against(self, schema: Schema, n_outputs: int) -> None:
        """The part of `check_state` that needs the estimator's schema and number of outputs."""
        require_indices(self.feature, "a split's feature", schema.n_features)
        require_indices(self.tree_output, "a tree's output", n_outputs - self.values.shape[1] + 1)
        by_set = self.has(BY_SET)
        n_levels = schema.n_levels[self.feature[by_set]]
        sets = self.nodes["threshold"][by_set].astype(np.int64)
        start, stop = self.set_start[sets], self.set_start[sets + 1]
        highest = np.where(stop > start, np.append(self.set_codes, 0)[stop - 1], 0)
        require_indices(highest, "a category code", n_levels)


def _require_offsets(offsets: np.ndarray, name: str, total: int, least_step: int) -> None:
    require_indices(offsets, name, total + 1)
    ends_fit = len(offsets) and offsets[0] == 0 and offsets[-1] == total
    require(ends_fit and (np.diff(offsets) >= least_step).all(), f"{name} is out of order")
