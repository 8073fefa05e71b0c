"""From trees over bins to a forest over the schema's features."""

import numpy as np

from tercet.boosting.engine import Trees
from tercet.boosting.inputs import Inputs
from tercet.boosting.state import FINISHED_NODE, SPLIT
from tercet.data.byte_codes import pack_sets, unpack_sets
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_LEFT, NODE, Forest


def _joined(parts: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """`np.concatenate`, less its slow matching and copying of one field after another."""
    return np.frombuffer(b"".join(part.tobytes() for part in parts), dtype)


def first_trees(batches: list[Trees], count: int) -> Trees:
    sizes = _joined([batch.sizes for batch in batches], np.dtype(np.int64))[:count]
    nodes = _joined([batch.nodes for batch in batches], FINISHED_NODE)
    splits = _joined([batch.splits for batch in batches], SPLIT)
    return Trees(sizes, nodes[: sizes.sum()], splits[: sizes.sum()])


def _level_sets(inputs: Inputs, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For splits on categories: each one's set, and the sets' offsets and codes."""
    set_of_split, n_sets = np.zeros(len(splits)), 0
    sizes, codes = [np.zeros(1, np.int64)], [np.zeros(0, np.int32)]
    for feature in np.bincount(splits["feature"]).nonzero()[0]:
        chosen = np.flatnonzero(splits["feature"] == feature)
        if inputs.is_category[feature]:
            left_bins = splits["left_bins"][chosen]
        else:
            left_bins = pack_sets(np.arange(256) <= splits["cut"][chosen, None])
        distinct, which = np.unique(
            left_bins.view(f"V{left_bins.shape[1]}")[:, 0], return_inverse=True
        )
        members = unpack_sets(distinct.view(np.uint8))[:, inputs.bins.rules[feature]]
        set_of_split[chosen], n_sets = n_sets + which, n_sets + len(members)
        sizes.append(members.sum(axis=1))
        codes.append(np.nonzero(members)[1].astype(np.int32))
    return set_of_split, np.concatenate(sizes).cumsum(), np.concatenate(codes)


def to_forest(trees: Trees, inputs: Inputs, n_outputs: int) -> tuple[Forest, np.ndarray]:
    """The forest, and each node's gain."""
    tree_start, is_leaf = np.concatenate([[0], trees.sizes]).cumsum(), trees.nodes["left"] < 0
    position = np.arange(len(is_leaf)) - tree_start[:-1].repeat(trees.sizes)
    feature = np.where(is_leaf, 0, trees.splits["feature"])
    by_set = inputs.bins.is_category[feature] & ~is_leaf
    by_cut = ~is_leaf & ~by_set
    flags = BY_SET * by_set + MISSING_LEFT * trees.splits["missing_left"]
    nodes, coder = np.zeros(len(is_leaf), NODE), inputs.bins.coder
    nodes["test"] = np.where(is_leaf, LEAF, inputs.source[feature] << FLAG_BITS | flags)
    nodes["child"] = np.where(is_leaf, is_leaf.cumsum() - 1, trees.nodes["left"] - position)
    # A cut past the last edge parts the gaps from all values, and finds the padding: infinity.
    cuts = np.minimum(trees.splits["cut"][by_cut] - 1, coder.n_edges[feature[by_cut]])
    nodes["threshold"][by_cut] = coder.edges[coder.start[feature[by_cut]] + cuts]
    nodes["threshold"][by_set], set_start, set_codes = _level_sets(inputs, trees.splits[by_set])
    values = trees.nodes["value"][is_leaf].reshape(-1, 1)
    tree_output = np.arange(len(trees.sizes)) % n_outputs
    forest = Forest(
        nodes, trees.nodes["rows"].copy(), values, tree_start, tree_output, set_start, set_codes
    )
    return forest, np.where(is_leaf, 0, trees.splits["gain"])
