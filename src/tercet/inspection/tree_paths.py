"""A depth-first tour of a tree, without recursion, that knows the players on the current path.

A player is one of the user's columns. Position d of a path is the edge into its node at depth d.
Position 0, the root, has no edge, and so also stands for "no such edge".
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_BOTH, MISSING_LEFT
from tercet.trees.forest_arrays import ForestArrays


class Trees(ForestArrays):
    """With where the forest's features are to be found."""

    slot_of: np.ndarray  # per feature: its position among those that are tested, or -1
    player_of: np.ndarray  # per feature
    earlier: np.ndarray  # per split: the node, from the root, below its player's last edge; or 0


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


@helper
def is_in_set(trees: Trees, index: int, code: float) -> bool:
    low = trees.set_start[index]
    count = trees.set_start[index + 1] - low
    while count > 1:
        half = count >> 1
        low += simd.select(trees.set_codes[low + half] <= code, half, 0)
        count -= half
    return count > 0 and trees.set_codes[low] == code


@inline
def left_cover(trees: Trees, left: int) -> float:
    """The share of a split's training weight that went to `left`, its left child."""
    total = trees.cover[left] + trees.cover[left + 1]
    return trees.cover[left] / total if total > 0 else 0.5


@inline
def left_share(trees: Trees, node: Any, value: float, by_cover: float) -> float:
    """The share of a row with this value that the split sends left."""
    if value != value:
        return by_cover if node.test & MISSING_BOTH else 1.0 * (node.test & MISSING_LEFT != 0)
    if node.test & BY_SET:
        return 1.0 * is_in_set(trees, int(node.threshold), value)
    return 1.0 * (value <= node.threshold)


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
    """Fills `earlier`, and each tree's most players on one path. Returns the greatest depth."""
    deepest = 0
    for tree in range(len(most_met)):
        path.node[0], depth = trees.tree_start[tree], 0
        while True:
            if not trees.nodes[path.node[depth]].test & LEAF:
                depth = go_left(trees, path, depth)
                trees.earlier[path.node[depth - 1]] = path.node[path.earlier[depth]] - path.node[0]
                continue
            deepest, most_met[tree] = max(deepest, depth), max(most_met[tree], path.n_met[depth])
            depth = go_on(path, depth)
            if depth == 0:
                break
    return deepest
