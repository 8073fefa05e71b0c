"""One stump after another on the same rows, under changing weights."""

import math
from typing import NamedTuple

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.ranked import ranked
from tercet.runtime.threads import check_cancelled, parallel_map, thread_count
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_LEFT, NODE, Forest
from tercet.trees.sorting import new_sorter
from tercet.trees.stumps.groups import Block, sort_block
from tercet.trees.stumps.search import (
    AMOUNT,
    MASS,
    UNIT,
    Round,
    Scratch,
    best_feature,
    search_block,
    set_weights,
)
from tercet.trees.stumps.sides import Sides, split_rows

CELLS_PER_BLOCK = 1 << 21
# With less to do, waking a thread takes longer than it saves.
CELLS_PER_THREAD, STEPS_PER_THREAD = 100_000, 500_000
STEPS_PER_GROUP = 4


class Stump(NamedTuple):
    """Without a split, `test` is `LEAF` and there is one side."""

    weights: np.ndarray  # by side and class
    values: np.ndarray  # by side: class shares, or the mean target
    test: int = LEAF
    threshold: float = 0
    left_codes: np.ndarray | None = None


class Stumps:
    def __init__(self, data: Dataset, n_jobs: int | None) -> None:
        n_rows, n_features, n_classes = data.n_rows, data.table.n_features, data.n_classes or 1
        self.fitted: list[Stump] = []
        if data.n_classes:
            self._centre, self._spread, kinds = 0.0, 1.0, 1
            order = np.argsort(data.y.astype(np.min_scalar_type(n_classes)), kind="stable")
            labels, targets, table = data.y[order], np.empty(0), data.table.take(order)
        else:
            self._centre, self._spread, kinds = data.y.mean(), np.ptp(data.y) or 1, 2
            order, labels, table = np.arange(n_rows), np.zeros(n_rows, np.int32), data.table
            targets = (data.y - self._centre) / self._spread
        self._ranked = ranked(Dataset(table, labels), None, n_jobs)
        self._round = Round(
            self._ranked.ranks,
            order.astype(np.int32),
            np.append(0, np.bincount(labels).cumsum()),
            targets,
            np.empty((kinds, n_rows), np.int64),
            np.empty((kinds, n_classes), np.int64),
            np.empty(n_features),
            np.empty((n_features, 2), np.int64),
        )
        self._sides = Sides(
            np.empty(n_rows, np.int32),
            np.zeros(self._ranked.n_values.max() + 1, np.int8),
            np.empty((kinds, 2, n_classes), np.int64),
            *np.empty((2, 2, n_classes)),
        )
        n_cells = table.values.nnz if table.is_sparse else n_rows * n_features
        threads = min(thread_count(n_jobs), n_features, 1 + n_cells // CELLS_PER_THREAD)
        self._scratch = [_new_scratch(n_rows + n_classes, n_classes, kinds) for _ in range(threads)]
        self._width = -(-n_features // (threads * (1 + n_cells // (threads * CELLS_PER_BLOCK))))
        self._blocks = self._sort(labels)
        steps = sum(kinds * len(b.rows) + STEPS_PER_GROUP * len(b.groups) for b in self._blocks)
        del self._scratch[1 + steps // STEPS_PER_THREAD :]

    def _sort(self, labels: np.ndarray) -> list[Block]:
        round_, width, threads = self._round, self._width, len(self._scratch)
        features, sizes, blocks = range(len(round_.scores)), np.diff(round_.class_start), {}

        def sort_share(thread: int) -> None:
            for first in features[thread * width :: threads * width]:
                check_cancelled()
                part, sorter = features[first : first + width], self._scratch[thread].sorter
                blocks[first] = sort_block(round_.ranks, labels, sizes, part, sorter)

        parallel_map(sort_share, range(threads), threads)
        return [blocks[first] for first in features[::width]]

    def _search_share(self, thread: int) -> None:
        for block in self._blocks[thread :: len(self._scratch)]:
            check_cancelled()
            search_block(self._round, block, self._scratch[thread])

    def fit(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One more stump. Returns its values, its weights, and (until the next) each row's side."""
        round_, threads = self._round, len(self._scratch)
        scale = math.ldexp(UNIT, -math.frexp(weights.sum())[1])  # a power of two loses nothing
        set_weights(round_, weights, scale)
        if threads == 1:  # even an unused pool costs as much as a small table's search
            self._search_share(0)
        else:
            parallel_map(self._search_share, range(threads), threads)
        feature = best_feature(round_.scores)
        self.fitted.append(
            stump := self._leaf(scale) if feature < 0 else self._split(feature, scale)
        )
        return stump.values, stump.weights, self._sides.of_row

    def _values(self, means: np.ndarray) -> np.ndarray:
        return self._centre + self._spread * means

    def _leaf(self, scale: float) -> Stump:
        self._sides.of_row[:] = 0
        masses, amounts = self._round.of_class[[MASS, AMOUNT], None]
        return Stump(masses / scale, self._values(amounts / masses.sum()))

    def _split(self, feature: int, scale: float) -> Stump:
        round_, sides, gap = self._round, self._sides, self._ranked.n_values[feature]
        block, codes = self._blocks[feature // self._width], None
        threshold = split_rows(round_, block, feature, scale, self._scratch[0], sides)
        test = feature << FLAG_BITS | (0 if sides.of_key[gap] else MISSING_LEFT)
        if n_levels := round_.ranks.n_levels[feature]:
            side_of_code = np.full(n_levels, sides.of_key[gap])
            side_of_code[self._ranked.values[feature].astype(np.int64)] = sides.of_key[:gap]
            test, codes = test | BY_SET, np.flatnonzero(side_of_code == 0)
        return Stump(sides.weights.copy(), self._values(sides.means), test, threshold, codes)

    def forest(self, count: int) -> Forest:
        """The first `count` stumps."""
        nodes, cover, starts, n_values = [], [], [0], 0
        sets: list[np.ndarray] = []
        for stump in self.fitted[:count]:
            weights = list(map(sum, stump.weights.tolist()))
            if stump.left_codes is not None:
                sets.append(stump.left_codes)
                stump = stump._replace(threshold=len(sets) - 1)
            if stump.test != LEAF:
                nodes.append((stump.threshold, 1, stump.test))
                cover.append(sum(weights))
            nodes += [(0, n_values + side, LEAF) for side in range(len(weights))]
            cover += weights
            n_values += len(weights)
            starts.append(len(nodes))
        return Forest(
            np.array(nodes, NODE),
            np.array(cover),
            np.concatenate([stump.values for stump in self.fitted[:count]]),
            np.array(starts),
            np.zeros(count, np.int64),
            np.cumsum([0, *map(len, sets)]),
            np.concatenate([[], *sets]).astype(np.int32),
        )


def one_stump(stumps: Forest, tree: int) -> Forest:
    """One tree of `Stumps.forest`, as a forest of its own."""
    span = slice(*stumps.tree_start[tree : tree + 2])
    nodes = stumps.nodes[span].copy()
    leaves = np.flatnonzero(nodes["test"] & LEAF)
    sets: tuple[np.ndarray, ...] = ()
    values = stumps.values[nodes["child"][leaves]]
    nodes["child"][leaves] = np.arange(len(leaves))
    if nodes["test"][0] & BY_SET:
        codes, nodes["threshold"][0] = stumps.codes_in_set(span.start), 0
        sets = np.array([0, len(codes)]), codes
    bounds = np.array([0, len(nodes)])
    return Forest(nodes, stumps.cover[span], values, bounds, np.zeros(1, np.int64), *sets)


def _new_scratch(most_groups: int, n_classes: int, kinds: int) -> Scratch:
    return Scratch(
        new_sorter(most_groups),
        np.zeros(most_groups, np.int64),
        np.empty((kinds, most_groups), np.int64),
        np.empty(n_classes, np.int64),
        np.empty(most_groups, np.int32),
        np.empty(most_groups),
    )
