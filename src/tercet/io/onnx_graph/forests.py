"""The sum of a forest's answers, through the TreeEnsemble operator in float64.

A leaf of the operator adds one number to one output, in an order that depends on the runtime's
threads. Where that will not do, the operator only finds each tree's leaf, and a loop adds them up.
"""

import numpy as np

from tercet.io.onnx_graph.blending import blended_sum
from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.splits import tests_of
from tercet.io.onnx_graph.values import Body, Kind, Value, look_up, op, require_room
from tercet.trees.forest import LEAF, MISSING_BOTH, MISSING_LEFT, Forest

BYTES_PER_NODE = 22  # at most: half of them are splits, of 30 bytes, and half are leaves


def forest_sum(forest: Forest, features: Features, n_outputs: int, may_tie: bool = False) -> Value:
    """Rows by outputs. `may_tie`: the sums are votes, so rounding must break ties as in Tercet."""
    if not forest.n_trees:
        return features.repeated(np.zeros(n_outputs))
    if forest.has(MISSING_BOTH).any():
        return blended_sum(forest, features)
    values, is_leaf = forest.values, forest.has(LEAF)
    answer = forest.nodes["child"][is_leaf].astype(np.int64)
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))[is_leaf]
    needs_order = may_tie and (values != np.rint(values)).any()
    if not needs_order and np.count_nonzero(values, axis=1).max() <= 1:
        output = forest.tree_output[tree] + (values != 0).argmax(axis=1)[answer]
        return _tree_ensemble(forest, features, output, values.sum(axis=1)[answer], n_outputs)
    answers = _tree_ensemble(forest, features, tree, answer * 1.0, forest.n_trees).cast(np.int64)
    if forest.n_trees == 1:
        return look_up(values, answers.reshape(-1))
    sums = Kind(np.float64, (None, n_outputs))
    body = Body(sums, Kind(np.int64, (None,)))
    body.outputs = [(body.inputs[0] + look_up(values, body.inputs[1]), sums)]
    zeros = features.repeated(np.zeros(n_outputs))
    return op("Scan", zeros, op("Transpose", answers), body=body, num_scan_inputs=1)


def _tree_ensemble(
    forest: Forest, features: Features, output: np.ndarray, weight: np.ndarray, n_outputs: int
) -> Value:
    """Leaf i adds weight[i] to output[i]."""
    tests, is_leaf, roots = tests_of(forest, features), forest.has(LEAF), forest.tree_start[:-1]
    require_room(BYTES_PER_NODE * len(is_leaf) + tests.members.nbytes, "The trees")
    position = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    splits, lone = np.flatnonzero(~is_leaf), roots[is_leaf[roots]]
    # A tree that is one leaf becomes a split with a copy of the leaf on its right.
    nodes, left = np.r_[splits, lone], forest.left[splits]
    leaves = np.r_[np.arange(len(weight)), position[lone]]
    always = np.ones(len(lone), np.int64)
    lone_splits = len(splits) + np.cumsum(is_leaf[roots]) - 1
    return op(
        "TreeEnsemble",
        tests.matrix,
        n_targets=n_outputs,
        tree_roots=np.where(is_leaf[roots], lone_splits, position[roots]),
        nodes_featureids=tests.column[nodes],
        nodes_modes=tests.mode[nodes],
        nodes_splits=tests.threshold[nodes],
        nodes_missing_value_tracks_true=forest.has(MISSING_LEFT)[nodes].astype(np.int64),
        nodes_truenodeids=position[np.r_[left, lone]],
        nodes_trueleafs=np.r_[is_leaf[left], always],
        nodes_falsenodeids=np.r_[position[left + 1], np.arange(len(weight), len(leaves))],
        nodes_falseleafs=np.r_[is_leaf[left + 1], always],
        leaf_targetids=output[leaves],
        leaf_weights=weight[leaves],
        **({"membership_values": tests.members} if len(tests.members) else {}),
    )
