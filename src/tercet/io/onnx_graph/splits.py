"""A forest's tests in the terms of the TreeEnsemble operator.

The operator cannot share a set of categories between splits. Where large sets are nested, as those
that cut one order of the levels are, an extra column holds each level's rank, and the splits
become thresholds on it.
"""

from dataclasses import dataclass

import numpy as np

from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.values import Value, look_up, require_room, side_by_side
from tercet.trees.forest import BY_SET, Forest

AT_MOST, EQUAL, MEMBER = 0, 4, 6
# ONNX Runtime merges neighbouring tests of codes up to 64 when the subtrees below look alike,
# without comparing their outputs or their ways for gaps.
CODE_SHIFT = 100.0
LEAST_RANKED_SET, MOST_ORDERS = 16, 64


@dataclass(frozen=True)
class Tests:
    """Per node, but for `matrix` (what they read) and `members` (the sets, each ended by NaN)."""

    matrix: Value
    column: np.ndarray
    mode: np.ndarray
    threshold: np.ndarray
    members: np.ndarray


def tests_of(forest: Forest, features: Features) -> Tests:
    column, threshold = forest.feature.astype(np.int64), forest.nodes["threshold"].copy()
    mode, by_set = np.full(len(column), AT_MOST, np.uint8), np.flatnonzero(forest.has(BY_SET))
    if not len(by_set):
        return Tests(features.matrix, column, mode, threshold, np.empty(0))
    first, size = np.zeros((2, len(column)), np.int64)
    sets = threshold[by_set].astype(np.int64)
    first[by_set], size[by_set] = forest.set_start[sets], np.diff(forest.set_start)[sets]
    categories, slot = np.unique(column[by_set], return_inverse=True)
    parts = [features.matrix, features.matrix.columns(categories) + CODE_SHIFT]
    width = features.schema.n_features
    column[by_set], width = width + slot, width + len(categories)
    mode[size == 1], mode[size > 1] = EQUAL, MEMBER
    threshold[by_set] = -np.inf  # which an empty set keeps
    threshold[size == 1] = forest.set_codes[first[size == 1]] + CODE_SHIFT
    for index, feature in enumerate(categories):
        nodes = by_set[(slot == index) & (size[by_set] >= LEAST_RANKED_SET)]
        for ranks, ranked, cuts in _orders(forest, nodes, features.schema.n_levels[feature]):
            parts.append(look_up(np.append(ranks, np.nan), features.codes([feature])))
            column[ranked], mode[ranked], threshold[ranked] = width, AT_MOST, cuts
            width += 1
    members = _listed(forest, first[mode == MEMBER], size[mode == MEMBER])
    return Tests(side_by_side(parts), column, mode, threshold, members)


def _orders(
    forest: Forest, nodes: np.ndarray, n_levels: int
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each order that saves space: the levels' ranks, its nodes, and their thresholds.

    From the largest down, a set joins the first order whose last set holds all of it. A level's
    rank is minus the number of the order's sets that hold it.
    """
    if not len(nodes):
        return []
    sets, set_of_node = np.unique(forest.nodes["threshold"][nodes], return_inverse=True)
    starts, stops = (forest.set_start[sets.astype(np.int64) + k] for k in (0, 1))
    ranks, lowest = np.zeros((n_levels, MOST_ORDERS), np.int32), np.zeros(MOST_ORDERS, np.int32)
    order_of_set, cut_of_set = np.full(len(sets), -1), np.zeros(len(sets))
    for index in np.argsort(starts - stops, kind="stable"):
        codes = forest.set_codes[starts[index] : stops[index]]
        fits = ranks[codes].max(axis=0) == lowest  # an order with no sets yet fits any
        if fits[order := fits.argmax()]:
            ranks[codes, order] -= 1
            lowest[order] -= 1
            order_of_set[index], cut_of_set[index] = order, lowest[order]
    orders, cuts = order_of_set[set_of_node], cut_of_set[set_of_node]
    saved = np.bincount(orders + 1, (stops - starts)[set_of_node], MOST_ORDERS + 1)[1:]
    return [
        (ranks[:, order], nodes[orders == order], cuts[orders == order])
        for order in np.flatnonzero(saved > 2 * n_levels)
    ]


def _listed(forest: Forest, first: np.ndarray, size: np.ndarray) -> np.ndarray:
    require_room(8 * int(size.sum()), "The trees' sets of categories")
    ends = np.cumsum(size)
    codes = forest.set_codes[np.arange(size.sum()) + np.repeat(first - (ends - size), size)]
    return np.insert(codes + CODE_SHIFT, ends, np.nan)
