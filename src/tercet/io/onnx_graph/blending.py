"""A tree that sends a gap down every branch, as C4.5 does. No ONNX tree operator can.

A loop moves all paths one node further at a time. A path is a place (its row times the number of
nodes, plus its node) and a share of that row. It forks at a gap, and is set aside at a leaf.
"""

import numpy as np

from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.values import (
    Body,
    Kind,
    NotExportableError,
    Value,
    look_up,
    op,
    ops,
    where,
)
from tercet.trees.forest import BY_SET, LEAF, MISSING_BOTH, MISSING_LEFT, Forest

COUNT, FLAG = Kind(np.int64, ()), Kind(bool, ())
PATHS = Kind(np.int64, (None,)), Kind(np.float64, (None,))
ENDED = tuple(Kind(kind.dtype, kind.shape, is_sequence=True) for kind in PATHS)


def blended_sum(forest: Forest, features: Features) -> Value:
    """Rows by the width of the leaves' values."""
    n_nodes, width = len(forest.nodes), forest.values.shape[1]
    places, shares = _walk(forest, features)
    # Leaves are added in the order in which Tercet meets them, so that ties fall the same way.
    turns = look_up(_turns(forest), op("Mod", places, n_nodes))
    order = ops("TopK", 2, turns, op("Shape", turns), largest=0)[1]
    places, shares = look_up(places, order), look_up(shares, order)
    answers = look_up(forest.nodes["child"], op("Mod", places, n_nodes))
    parts = look_up(forest.values, answers) * shares.reshape(-1, 1)
    rows = op("Expand", (places / n_nodes).reshape(-1, 1), [1, width])
    return op("ScatterElements", features.repeated(np.zeros(width)), rows, parts, reduction="add")


def _walk(forest: Forest, features: Features) -> list[Value]:
    """The places and shares of all paths that reach a leaf."""
    body = Body(COUNT, FLAG, *PATHS, *ENDED)
    paths, ended = body.inputs[2:4], body.inputs[4:]
    node = op("Mod", paths[0], len(forest.nodes))
    at_leaf = look_up(forest.has(LEAF), node)
    ended = [
        op("SequenceInsert", earlier, op("Compress", part, at_leaf))
        for earlier, part in zip(ended, paths, strict=True)
    ]
    paths = _step(forest, features, paths[0], paths[1], node)
    goes_on = op("Size", paths[0]) > 0
    body.outputs = list(zip([goes_on, *paths, *ended], [FLAG, *PATHS, *ENDED], strict=True))
    shares = features.repeated([1.0]).reshape(-1)
    roots = op("Range", 0, op("Size", shares), 1) * len(forest.nodes)
    empty = [op("SequenceEmpty", dtype=np.dtype(kind.dtype)) for kind in PATHS]
    results = ops("Loop", 4, None, True, roots, shares, *empty, body=body)
    return [op("ConcatFromSequence", parts, axis=0) for parts in results[2:]]


def _step(
    forest: Forest, features: Features, places: Value, shares: Value, node: Value
) -> list[Value]:
    """Each path's two children, less those that get no share of it."""
    first_cells = places / len(forest.nodes) * features.schema.n_features
    cells = first_cells + look_up(forest.feature.astype(np.int64), node)
    value = look_up(features.matrix.reshape(-1), cells)
    low, high = (look_up(bound, node) for bound in _intervals(forest))
    is_left, is_gap = (value >= low) & (value <= high), op("IsNaN", value)
    is_split = look_up(~forest.has(LEAF) * 1.0, node)
    left_part = is_left.cast(np.float64) * is_split
    sides = zip(_gap_parts(forest), [left_part, is_split - left_part], strict=True)
    parts = [where(is_gap, look_up(of_gap, node), of_value) for of_gap, of_value in sides]
    left = places + look_up(forest.nodes["child"].astype(np.int64), node)
    is_taken = op("Concat", *parts, axis=0) > 0.0
    children = [left, left + 1], [shares * part for part in parts]
    return [op("Compress", op("Concat", *pair, axis=0), is_taken) for pair in children]


def _intervals(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Per node: the least and the greatest value that goes left."""
    by_set, high = forest.has(BY_SET), forest.nodes["threshold"].copy()
    sets = high[by_set].astype(np.int64)
    if forest.n_trees > 1 or (np.diff(forest.set_start)[sets] != 1).any():
        raise NotExportableError("Blended gaps need a single tree, with one category a branch")
    high[by_set] = forest.set_codes[forest.set_start[sets]]
    return np.where(by_set, high, -np.inf), high


def _gap_parts(forest: Forest) -> np.ndarray:
    """For the left and the right child of each node: its part of a path that has a gap there."""
    covers = forest.cover[[forest.left, forest.left + 1]]
    both = covers.sum(axis=0)
    blended = np.divide(covers, both, out=np.full(covers.shape, 0.5), where=both > 0)
    whole = [forest.has(MISSING_LEFT), ~forest.has(MISSING_LEFT)]
    return np.where(forest.has(MISSING_BOTH), blended, whole) * ~forest.has(LEAF)


def _turns(forest: Forest) -> np.ndarray:
    """Each node's position in a depth-first walk that goes right before left."""
    left, turns, pending = forest.left.tolist(), np.empty(len(forest.nodes), np.int64), [0]
    for turn in range(len(left)):
        turns[node := pending.pop()] = turn
        if left[node] >= 0:
            pending += [left[node], left[node] + 1]
    return turns
