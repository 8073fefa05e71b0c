"""Depths of nodes, and the paths that lead to them. A multiway split counts as one node."""

import numpy as np
from scipy import sparse

from tercet.runtime.compiler import kernel
from tercet.trees.forest import CONTINUES, LEAF, Forest


@kernel
def _trace(left: np.ndarray, hidden: np.ndarray, parent: np.ndarray, depth: np.ndarray) -> None:
    for node in range(len(left)):
        if left[node] >= 0:
            above = parent[node] if hidden[node] else node
            for child in range(left[node], left[node] + 2):
                parent[child], depth[child] = above, depth[above] + 1


def ancestry(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Per node: its parent (-1 for a root) and its depth. `CONTINUES` nodes are nobody's parent."""
    parent, depth = np.full(len(forest.nodes), -1), np.zeros(len(forest.nodes), np.int64)
    hidden = forest.has(CONTINUES) & ~forest.has(LEAF)
    hidden[forest.tree_start[:-1]] = False
    _trace(forest.left, hidden, parent, depth)
    return parent, depth


@kernel
def _climb(ends: np.ndarray, parent: np.ndarray, stops: np.ndarray, nodes: np.ndarray) -> None:
    for path in range(len(ends)):
        node, at = ends[path], stops[path]
        while node >= 0:
            at -= 1
            nodes[at] = node
            node = parent[node]


def paths_to(forest: Forest, leaves: np.ndarray) -> sparse.csr_matrix:
    """Rows by nodes: 1 for each node on the way to the row's leaves (rows by trees)."""
    parent, depth = ancestry(forest)
    stops = np.cumsum(depth[leaves] + 1)
    nodes = np.empty(stops[-1], np.int64)
    _climb(leaves.ravel(), parent, stops, nodes)
    row_start = np.append(0, stops[forest.n_trees - 1 :: forest.n_trees])
    shape = len(leaves), len(forest.nodes)
    return sparse.csr_matrix((np.ones(len(nodes), np.int64), nodes, row_start), shape)
