"""Joining forests as they arrive, so that a large one is never in memory twice."""

from collections.abc import Sequence

import numpy as np

from tercet.runtime.compiler import kernel
from tercet.trees.buffers import GrowingArray
from tercet.trees.forest import BY_SET, LEAF, Forest


@kernel
def _renumber(nodes: np.ndarray, first_value: int, first_set: int) -> None:
    for i in range(len(nodes)):
        node = nodes[i]
        node.child += (node.test & LEAF) * first_value
        if first_set:
            node.threshold += (node.test & BY_SET != 0) * first_set


class Joiner:
    """Takes forests of equally wide values, with `n_trees` trees in all."""

    def __init__(self, n_trees: int) -> None:
        self._n_trees = n_trees
        self._arrays = {name: GrowingArray() for name in Forest.__dataclass_fields__}

    def add(self, forest: Forest) -> float:
        """Returns the share of the trees that is in."""
        before = {name: array.size for name, array in self._arrays.items()}
        done = max(1, before["tree_output"] + forest.n_trees) / max(1, self._n_trees)
        parts = {name: getattr(forest, name) for name in self._arrays}
        is_first = not before["tree_start"]
        if not is_first:
            parts["tree_start"] = forest.tree_start[1:] + before["nodes"]
            parts["set_start"] = forest.set_start[1:] + before["set_codes"]
        places = {name: self._arrays[name].append(part, done) for name, part in parts.items()}
        if not is_first:
            _renumber(places["nodes"], before["values"], before["set_start"] - 1)
        return done

    def finish(self) -> Forest:
        return Forest(**{name: array.finish() for name, array in self._arrays.items()})


def join(forests: Sequence[Forest]) -> Forest:
    """The trees of several forests, in order. Their values must be equally wide."""
    joiner = Joiner(sum(forest.n_trees for forest in forests))
    for forest in forests:
        joiner.add(forest)
    return joiner.finish()
