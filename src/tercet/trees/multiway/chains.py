"""From a grown multiway tree to the forest format, whose splits are binary.

A split with m branches becomes a chain of m - 1 links. Link j sends branch j to the left and the
later ones to the right, and the heaviest category comes first, so that walks are short.
"""

import numpy as np

from tercet.trees.forest import (
    BY_SET,
    CONTINUES,
    FLAG_BITS,
    LEAF,
    MISSING_BOTH,
    MISSING_LEFT,
    NODE,
    Forest,
)


def living(nodes: np.ndarray) -> np.ndarray:
    """The grown nodes that pruning left in the tree, ascending, so parents come first."""
    ancestor = nodes["parent"]
    alive = (nodes["weight"] > 0) & (nodes["feature"][ancestor] >= 0)
    alive[0] = True
    while ancestor.any():
        alive, ancestor = alive & alive[ancestor], ancestor[ancestor]
    return alive.nonzero()[0]


def _branches(nodes: np.ndarray, n_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each branch's split and child, in the order of the chains.

    A split that saw only some levels gets a last branch for the others, whose child is -1.
    """
    child = living(nodes)[1:]
    parent = nodes["parent"][child]
    n_children = np.bincount(parent, minlength=len(nodes))
    lacking = ((n_children > 0) & (n_children < n_levels[nodes["feature"]])).nonzero()[0]
    parent = np.concatenate([parent, lacking])
    child = np.concatenate([child, np.full(len(lacking), -1)])
    weight = nodes["weight"][child] * (child >= 0)
    by_set = n_levels[nodes["feature"][parent]] > 0
    order = np.lexsort((nodes["branch"][child], -weight * by_set, parent))
    return parent[order], child[order]


def _suffix_sums(weight: np.ndarray, chain: np.ndarray) -> np.ndarray:
    """For each branch, its weight plus that of the later ones in its chain."""
    sums, step = weight.copy(), 1
    while (same := chain[step:] == chain[:-step]).any():
        sums[:-step] += sums[step:] * same
        step *= 2
    return sums


def to_forest(
    nodes: np.ndarray, class_weights: np.ndarray, n_levels: np.ndarray, shares_gaps: bool
) -> Forest:
    parent, child = _branches(nodes, n_levels)
    weight = np.where(child < 0, 0, nodes["weight"][child])
    borders = np.ones(len(parent) + 1, bool)
    borders[1:-1] = parent[1:] != parent[:-1]
    is_first, is_last = borders[:-1], borders[1:]
    place = 2 * (~is_last).cumsum() - 1 + is_last
    place_of_node = np.zeros(len(nodes) + 1, np.int64)
    place_of_node[child] = place

    links = (~is_last).nonzero()[0]
    out = np.zeros(1 + 2 * len(links), NODE)
    cover = np.full(len(out), nodes["weight"][0])
    at = np.where(is_first, place_of_node[parent], place - 1)[links]
    cover[at], cover[place] = _suffix_sums(weight, parent)[links], weight

    feature = nodes["feature"][parent[links]]
    by_set, code = n_levels[feature] > 0, nodes["branch"][child[links]]
    is_heaviest = is_first[links] & (weight[links] >= weight[links + 1])
    gaps = MISSING_BOTH if shares_gaps else is_heaviest * MISSING_LEFT
    out["test"] = LEAF
    out["test"][at] = feature << FLAG_BITS | by_set * BY_SET | ~is_first[links] * CONTINUES | gaps
    out["threshold"][at] = np.where(by_set, code, nodes["threshold"][parent[links]])
    out["child"][at] = place[links] - at

    # A branch without rows answers as its split would.
    source = np.zeros(len(out), np.int64)
    source[place] = np.where(child < 0, parent, child)
    is_leaf = out["test"] == LEAF
    out["child"][is_leaf] = np.arange(len(links) + 1)
    values = class_weights[source[is_leaf]]
    values /= values.sum(axis=1, keepdims=True)
    set_start = np.arange(code[by_set].max(initial=-1) + 2)  # set s holds the code s alone
    bounds, output = np.array([0, len(out)]), np.zeros(1, np.int64)
    return Forest(out, cover, values, bounds, output, set_start, set_start[:-1].astype(np.int32))
