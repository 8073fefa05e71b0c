"""Exact steps of one row down a tree. `row` is the address of its values in a `Matrix`."""

from typing import Any

import numpy as np

from tercet.data.cells import float_at
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.trees.forest import BY_SET, CONTINUES, FLAG_BITS, LEAF, MISSING_BOTH, MISSING_LEFT
from tercet.trees.walking.compact import Compact

# C-ordered rows: their address, itemsize and width. They hold all features, or `Compact.columns`.
Matrix = tuple[int, int, int]
ALL_STEPS = -1


@inline
def holds_all(trees: Compact, matrix: Matrix) -> bool:
    return matrix[2] == len(trees.features)


@inline
def read_value(row: int, column: int, itemsize: int) -> float:
    return float_at(row + itemsize * column, itemsize)


@helper
def _exact_step(trees: Compact, at: int, row: int, matrix: Matrix) -> int:
    node = trees.nodes[at]
    if node.test & LEAF:
        return at
    feature = node.test >> FLAG_BITS
    column = feature if holds_all(trees, matrix) else trees.column_of[feature]
    value = read_value(row, column, matrix[1])
    if value != value:
        return at if node.test & MISSING_BOTH else at + node.child + (node.test & MISSING_LEFT == 0)
    if not node.test & BY_SET:
        return at + node.child + (value > node.threshold)
    low = trees.set_start[np.int64(node.threshold)]
    count = trees.set_start[np.int64(node.threshold) + 1] - low
    while count > 1:
        half = count >> 1
        low += simd.select(trees.set_codes[low + half] <= value, half, 0)
        count -= half
    return at + node.child + (count == 0 or trees.set_codes[low] != value)


@on_demand
def follow(trees: Compact, at: int, row: int, matrix: Matrix, most_steps: int) -> int:
    """Steps on as far as a leaf, or a gap that must go both ways."""
    before = -1
    while at != before and most_steps:
        before, at, most_steps = at, _exact_step(trees, at, row, matrix), most_steps - 1
    return at


@inline
def add_answer(trees: Compact, answer: Any, share: float, out: np.ndarray, first: int) -> None:
    column = trees.only_column[answer] if trees.values.shape[1] > 1 else 0
    if column >= 0:
        out[first + column] += share * trees.values[answer, column]
    else:
        _add_all(trees, answer, share, out, first)


@helper
def _add_all(trees: Compact, answer: int, share: float, out: np.ndarray, first: int) -> None:
    width = trees.values.shape[1]
    for column in range(0, width - 1, 2):
        part = share * simd.load(trees.values, (answer, column), 2)
        simd.store(out, first + column, simd.load(out, first + column, 2) + part)
    if width & 1:
        out[first + width - 1] += share * trees.values[answer, width - 1]


@on_demand
def blend(
    trees: Compact,
    at: int,
    row: int,
    matrix: Matrix,
    forks: np.ndarray,
    out: np.ndarray,
    first: int,
) -> None:
    """Adds every leaf that a row reaches from this node, each by its share of the cover."""
    forks[0, 0], forks[0, 1] = at, 1.0
    pending = 1
    while pending:
        pending -= 1
        at, share = (
            follow(trees, int(forks[pending, 0]), row, matrix, ALL_STEPS),
            forks[pending, 1],
        )
        node = trees.nodes[at]
        if node.test & LEAF:
            add_answer(trees, np.int64(node.child), share, out, first)
            continue
        left = at + node.child
        total = trees.cover[left] + trees.cover[left + 1]
        for child in range(left, left + 2):
            part = trees.cover[child] / total if total > 0 else 0.5
            forks[pending, 0], forks[pending, 1] = child, share * part
            pending += part > 0


@on_demand
def heaviest_leaf(trees: Compact, at: int, row: int, matrix: Matrix) -> int:
    while True:
        at = follow(trees, at, row, matrix, ALL_STEPS)
        if trees.nodes[at].test & LEAF:
            return at
        left = at + trees.nodes[at].child
        # A multiway chain starts with its heaviest branch, and its right child holds all the rest.
        is_chain = trees.nodes[left + 1].test & CONTINUES != 0
        at = left + (trees.cover[left + 1] > trees.cover[left] and not is_chain)
