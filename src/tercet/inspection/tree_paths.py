"""A depth-first tour of a tree, without recursion, that knows the players on the current path.

A player is one of the user's columns. Position d of a path is the edge into its node at depth d.
Position 0, the root, has no edge, and so also stands for "no such edge".
"""

import numpy as np

from tercet.runtime.compiler import inline, kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import FLAG_BITS, LEAF


class Trees(Struct):
    """A forest's arrays, and where its features are to be found."""

    nodes: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    tree_start: np.ndarray
    tree_output: np.ndarray
    set_start: np.ndarray
    set_codes: np.ndarray
    slot_of: np.ndarray  # per feature: its position among those that are tested, or -1
    player_of: np.ndarray  # per feature


class Path(Struct):
    node: np.ndarray
    is_right: np.ndarray
    player: np.ndarray
    earlier: np.ndarray  # the nearest edge above that has the same player
    n_met: np.ndarray  # the players down to here: they are met[:n_met]
    met: np.ndarray
    latest: np.ndarray  # per player: its deepest edge


def new_path(depth: int, n_players: int) -> Path:
    node, is_right, player, earlier, n_met, met = np.zeros((6, depth + 1), np.int64)
    return Path(node, is_right, player, earlier, n_met, met, np.zeros(n_players, np.int64))


@inline
def go_left(trees: Trees, path: Path, depth: int) -> int:
    """From a split to its left child. Returns the new depth."""
    at, n_met = path.node[depth], path.n_met[depth]
    player = trees.player_of[trees.nodes[at].test >> FLAG_BITS]
    depth += 1
    path.node[depth], path.is_right[depth] = at + trees.nodes[at].child, False
    path.player[depth], path.earlier[depth] = player, path.latest[player]
    path.met[n_met], path.n_met[depth] = player, n_met + (path.latest[player] == 0)
    path.latest[player] = depth
    return depth


@inline
def go_on(path: Path, depth: int) -> int:
    """To the next node that is not below this one. Returns its depth, or 0 if there is none."""
    while path.is_right[depth]:
        path.latest[path.player[depth]] = path.earlier[depth]
        depth -= 1
    path.node[depth] += 1
    path.is_right[depth] = depth > 0
    return depth


@kernel
def survey(trees: Trees, path: Path, most_met: np.ndarray) -> int:
    """Notes each tree's most players on one path. Returns the greatest depth."""
    deepest = 0
    for tree in range(len(most_met)):
        path.node[0], depth = trees.tree_start[tree], 0
        while True:
            if not trees.nodes[path.node[depth]].test & LEAF:
                depth = go_left(trees, path, depth)
                continue
            deepest, most_met[tree] = max(deepest, depth), max(most_met[tree], path.n_met[depth])
            depth = go_on(path, depth)
            if depth == 0:
                break
    return deepest
