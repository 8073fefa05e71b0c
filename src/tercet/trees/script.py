"""A forest of small trees as a script for `replay`: its splits in order, as tests on bins."""

import itertools

import numpy as np

from tercet.data.byte_codes import MAX_EDGES, SET_BYTES, Coder, make_coder, pack_sets
from tercet.data.schema import Schema
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import BY_SET, LEAF, MISSING_BOTH, MISSING_LEFT, Forest

MAX_LEAVES = 256
STEP = np.dtype(
    [("column", "i4"), ("bin_set", "i4"), ("leaf", "u1"), ("cut", "u1"), ("missing_left", "u1")],
    align=True,
)


class Script(Struct):
    coder: Coder
    by_feature: np.ndarray  # the coder's columns, in the order of their features
    first_column: np.ndarray  # per feature: its place in `by_feature`; then the number of columns
    steps: np.ndarray  # STEP; a `bin_set` of -1 means a cut
    bin_sets: np.ndarray
    step_start: np.ndarray  # per tree; its answers start at step_start[tree] + tree
    answers: np.ndarray  # width by leaves
    tree_output: np.ndarray


def can_replay(forest: Forest) -> bool:
    small = np.diff(forest.tree_start).max(initial=0) < 2 * MAX_LEAVES
    return bool(small and not forest.has(MISSING_BOTH).any())


def _cut_columns(
    features: np.ndarray, thresholds: np.ndarray
) -> tuple[list[int], list[np.ndarray], np.ndarray, np.ndarray]:
    """The byte columns (features and edges) for these cuts, then each cut's column and last bin.

    A feature gets several columns if one cannot hold all its thresholds.
    """
    order = np.lexsort((thresholds, features))
    features, thresholds = features[order], thresholds[order]
    opens_feature, is_new = np.ones((2, len(order)), bool)
    opens_feature[1:] = features[1:] != features[:-1]
    is_new[1:] = opens_feature[1:] | (thresholds[1:] != thresholds[:-1])
    edge = is_new.cumsum() - 1
    rank = (edge - np.maximum.accumulate(edge * opens_feature)) % MAX_EDGES
    opens_column, edges = is_new & (rank == 0), thresholds[is_new]
    bounds = [*edge[opens_column].tolist(), len(edges)]
    column, cut = np.empty((2, len(order)), np.int64)
    column[order], cut[order] = opens_column.cumsum() - 1, rank + 1
    rules = [edges[start:stop] for start, stop in itertools.pairwise(bounds)]
    return features[opens_column].tolist(), rules, column, cut


def _set_columns(members: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """From one feature's sets by levels: its columns' tables, and each set's column and bins."""
    rules: list[np.ndarray] = []
    column, left_bins = np.empty(len(members), int), np.zeros((len(members), 256), bool)
    for first, last, kinds in _level_kinds(members):
        column[first:last] = len(rules)
        left_bins[first:last, kinds + 1] = members[first:last]
        rules.append((kinds + 1).astype(np.uint8))
    return rules, column, left_bins


def _level_kinds(members: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    """Runs of sets, each with a numbering (under 255) of the levels that its sets tell apart."""
    n_sets, n_levels = members.shape
    if n_levels <= MAX_EDGES + 1:
        return [(0, n_sets, np.arange(n_levels))]
    runs, first, kinds = [], 0, np.zeros(n_levels, int)
    for index, inside in enumerate(members):
        finer = 2 * kinds + inside
        numbers = np.cumsum(np.bincount(finer) > 0) - 1
        if numbers[-1] > MAX_EDGES:
            runs.append((first, index, kinds))
            first, kinds = index, inside.astype(int)
        else:
            kinds = numbers[finer]
    return [*runs, (first, n_sets, kinds)]


def _set_members(forest: Forest, sets: np.ndarray, n_levels: int) -> np.ndarray:
    starts, sizes = forest.set_start[sets], np.diff(forest.set_start)[sets]
    owner = np.repeat(np.arange(len(sets)), sizes)
    entries = np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner]
    members = np.zeros((len(sets), n_levels), bool)
    members[owner, forest.set_codes[entries]] = True
    return members


@kernel
def _number_leaves(left: np.ndarray, tree_start: np.ndarray, numbers: np.ndarray) -> None:
    """A left child keeps its parent's number; a right child takes the tree's next."""
    for tree in range(len(tree_start) - 1):
        count = 0
        for node in range(tree_start[tree], tree_start[tree + 1]):
            if left[node] >= 0:
                count += 1
                numbers[left[node]], numbers[left[node] + 1] = numbers[node], count


def write_script(forest: Forest, schema: Schema) -> Script:
    is_leaf, numbers = forest.has(LEAF), np.zeros(len(forest.nodes), np.int64)
    _number_leaves(forest.left, forest.tree_start.copy(), numbers)
    trees = np.arange(forest.n_trees + 1)
    step_start = (forest.tree_start - trees) // 2
    first_answer = np.repeat((step_start + trees)[:-1], np.diff(forest.tree_start))
    answers = np.empty((forest.values.shape[1], is_leaf.sum()))
    answers[:, (first_answer + numbers)[is_leaf]] = forest.values[forest.nodes["child"][is_leaf]].T

    splits = np.flatnonzero(~is_leaf)
    steps = np.zeros(len(splits), STEP)
    steps["leaf"], steps["bin_set"] = numbers[splits], -1
    steps["missing_left"] = forest.has(MISSING_LEFT)[splits]
    coder, bin_sets = _write_tests(forest, schema, splits, steps)
    by_feature = np.argsort(coder.feature, kind="stable")
    first = np.searchsorted(coder.feature[by_feature], np.arange(schema.n_features + 1))
    return Script(
        coder, by_feature, first, steps, bin_sets, step_start, answers, forest.tree_output
    )


def _write_tests(
    forest: Forest, schema: Schema, splits: np.ndarray, steps: np.ndarray
) -> tuple[Coder, np.ndarray]:
    """Fills in each step's column, and its cut or set. Returns the columns' coder and the sets."""
    feature, threshold = forest.feature[splits], forest.nodes["threshold"][splits]
    by_set = forest.has(BY_SET)[splits]
    features, rules, column, cut = _cut_columns(feature[~by_set], threshold[~by_set])
    steps["column"][~by_set], steps["cut"][~by_set] = column, cut
    bin_sets, n_sets = [np.zeros((0, SET_BYTES), np.uint8)], 0
    for category in np.bincount(feature[by_set]).nonzero()[0].tolist():
        chosen = np.flatnonzero(by_set & (feature == category))
        sets, which = np.unique(threshold[chosen].astype(np.int64), return_inverse=True)
        more, column, left_bins = _set_columns(
            _set_members(forest, sets, schema.n_levels[category])
        )
        tested = left_bins[which]
        tested[:, 0] = steps["missing_left"][chosen]
        steps["column"][chosen] = len(rules) + column[which]
        steps["bin_set"][chosen] = n_sets + np.arange(len(chosen))
        bin_sets.append(pack_sets(tested))
        features += [category] * len(more)
        rules += more
        n_sets += len(chosen)
    return make_coder(features, rules), np.concatenate(bin_sets)
