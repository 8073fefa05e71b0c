"""Batch prediction for small trees: replaying each tree's splits on 256 binned rows at once.

Every row starts in leaf 0. Split s moves the rows of one leaf that fail its test to leaf s + 1.
"""

from dataclasses import dataclass

import numpy as np

from tercet.data.byte_codes import (
    MAX_EDGES,
    SET_BYTES,
    Coder,
    at_most,
    code_values,
    in_set,
    make_coder,
    pack_sets,
)
from tercet.data.cells import INFINITY, Cells, oddities_at, read_feature
from tercet.data.schema import Schema
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import BY_SET, LEAF, MISSING_BOTH, MISSING_LEFT, Forest

TILE = 256
SPAN = 128  # rows whose leaves stay in registers
MAX_LEAVES = 256
STEP = np.dtype(
    [("column", "i4"), ("bin_set", "i4"), ("leaf", "u1"), ("cut", "u1"), ("missing_left", "u1")],
    align=True,
)


class Script(Struct):
    coder: Coder
    first_column: np.ndarray  # per feature, then the number of columns
    steps: np.ndarray  # STEP; a `bin_set` of -1 means a cut
    bin_sets: np.ndarray
    step_start: np.ndarray  # per tree; its answers start at step_start[tree] + tree
    answers: np.ndarray  # width by leaves
    tree_output: np.ndarray


def can_replay(forest: Forest) -> bool:
    small = np.diff(forest.tree_start).max(initial=0) < 2 * MAX_LEAVES
    return bool(small and not forest.has(MISSING_BOTH).any())


@dataclass
class _Columns:
    """The byte columns that the tests need. A feature gets several if one cannot serve them all."""

    features: list[int]
    rules: list[np.ndarray]
    bin_sets: list[np.ndarray]

    def add_ordered(self, feature: int, thresholds: np.ndarray, steps: np.ndarray) -> None:
        edges, rank = np.unique(thresholds, return_inverse=True)
        steps["column"], steps["cut"] = len(self.rules) + rank // MAX_EDGES, rank % MAX_EDGES + 1
        for start in range(0, len(edges), MAX_EDGES):
            self.features.append(feature)
            self.rules.append(edges[start : start + MAX_EDGES])

    def add_category(
        self, feature: int, members: np.ndarray, which: np.ndarray, steps: np.ndarray
    ) -> None:
        """`members` is sets by levels, and `which` gives each step's set."""
        column_of_set, left_bins = np.empty(len(members), int), np.zeros((len(members), 256), bool)
        for first, last, kinds in _level_kinds(members):
            column_of_set[first:last] = len(self.rules)
            left_bins[first:last, kinds + 1] = members[first:last]
            self.features.append(feature)
            self.rules.append((kinds + 1).astype(np.uint8))
        tested = left_bins[which]
        tested[:, 0] = steps["missing_left"]
        steps["column"] = column_of_set[which]
        steps["bin_set"] = sum(map(len, self.bin_sets)) + np.arange(len(which))
        self.bin_sets.append(pack_sets(tested))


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
    steps, columns = np.zeros(len(splits), STEP), _Columns([], [], [])
    steps["leaf"], steps["bin_set"] = numbers[splits], -1
    steps["missing_left"] = forest.has(MISSING_LEFT)[splits]
    kinds, thresholds = (
        2 * forest.feature[splits] + forest.has(BY_SET)[splits],
        forest.nodes["threshold"][splits],
    )
    order = np.argsort(kinds)
    for chosen in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else ():
        (feature, by_set), part = divmod(int(kinds[chosen[0]]), 2), steps[chosen]
        if by_set:
            sets, which = np.unique(thresholds[chosen].astype(np.int64), return_inverse=True)
            columns.add_category(
                feature, _set_members(forest, sets, schema.n_levels[feature]), which, part
            )
        else:
            columns.add_ordered(feature, thresholds[chosen], part)
        steps[chosen] = part
    return Script(
        make_coder(columns.features, columns.rules),
        np.searchsorted(columns.features, np.arange(schema.n_features + 1)),
        steps,
        np.concatenate([np.zeros((0, SET_BYTES), np.uint8), *columns.bin_sets]),
        step_start,
        answers,
        forest.tree_output,
    )


@helper
def _bin_tile(
    script: Script, cells: Cells, start: int, count: int, values: np.ndarray, tile: np.ndarray
) -> None:
    coder = script.coder
    for column in range(len(coder.feature)):
        if cells.is_sparse:
            values[0] = 0
            code_values(coder, column, values, 1, tile[column])
            simd.store(tile, (column, 0), simd.splat(tile[column, 0], TILE))
        else:
            read_feature(cells, coder.feature[column], start, count, values)
            code_values(coder, column, values, count, tile[column])
    for i in range(count if cells.is_sparse else 0):
        for entry in range(cells.indptr[start + i], cells.indptr[start + i + 1]):
            feature, values[0] = cells.indices[entry], cells.data[entry]
            for column in range(script.first_column[feature], script.first_column[feature + 1]):
                code_values(coder, column, values, 1, tile[-1])
                tile[column, i] = tile[-1][0]


@helper
def _find_leaves(script: Script, tree: int, tile: np.ndarray, row: int, out: np.ndarray) -> None:
    """For `SPAN` rows of the tile, from `row` on."""
    leaves, first = simd.splat(np.uint8(0), SPAN), script.step_start[tree]
    for index in range(first, script.step_start[tree + 1]):
        step = script.steps[index]
        if step.bin_set < 0:
            stays = at_most(simd.load(tile, (step.column, row), SPAN), step.cut, step.missing_left)
            leaves = simd.select(stays | (leaves != step.leaf), leaves, index + 1 - first)
            continue
        simd.store(out, row, leaves)
        for at in range(row, row + SPAN, 16):
            inside = in_set(script.bin_sets[step.bin_set], simd.load(tile, (step.column, at), 16))
            some = simd.load(out, at, 16)
            simd.store(out, at, simd.select(inside | (some != step.leaf), some, index + 1 - first))
        leaves = simd.load(out, row, SPAN)
    simd.store(out, row, leaves)


@kernel
def replay(
    script: Script,
    cells: Cells,
    rows: tuple[int, int],
    trees: tuple[int, int],
    tile: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    scans: bool,
) -> bool:
    """Adds the trees to these rows of `out`. `tile` and `sums` each have one spare row.

    `scans` is for C-ordered cells: it looks for infinity, in the pass that brings each tile into
    the cache. Returns whether there was any.
    """
    leaves, values, is_infinite = tile[-1], sums[-1], False
    for start in range(rows[0], rows[1], TILE):
        count = min(TILE, rows[1] - start)
        if scans:
            address, size = cells.address[0] + start * cells.stride[0], count * len(cells.address)
            is_infinite |= oddities_at(address, size, cells.itemsize[0]) & INFINITY != 0
        _bin_tile(script, cells, start, count, values, tile)
        for output in range(out.shape[1]):
            for i in range(count):
                sums[output, i] = out[start + i, output]
        for tree in range(trees[0], trees[1]):
            for row in range(0, count, SPAN):
                _find_leaves(script, tree, tile, row, leaves)
            for part in range(len(script.answers)):
                answers = script.answers[part][script.step_start[tree] + tree :]
                total = sums[script.tree_output[tree] + part]
                for at in range(0, count, 4):
                    found = simd.splat(0.0, 4)
                    for i in range(4):
                        found = simd.with_lane(found, i, answers[leaves[at + i]])
                    simd.store(total, at, simd.load(total, at, 4) + found)
        for output in range(out.shape[1]):
            for i in range(count):
                out[start + i, output] = sums[output, i]
    return is_infinite
