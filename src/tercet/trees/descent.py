"""The kernel that sends rows down trees.

A lane is one row in one tree. All unfinished lanes of a batch take a few steps without a branch,
and then the finished ones drop out. Lanes are independent, so the CPU overlaps their loads.
"""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import BY_SET, CONTINUES, FLAG_BITS, LEAF, MISSING_BOTH, MISSING_LEFT

LANES = 256
STEPS_PER_SWEEP = 4
MASK_WORDS = 2  # category codes below 64 times this are looked up without a search
CHILD, TEST = 2, 3  # where these fields are in a node read as four int32
NODE, OFFSET, LANE, END = range(4)  # the rows of `lanes`


class Trees(Struct):
    """A forest as the kernel reads it."""

    floats: np.ndarray  # the nodes as float64
    integers: np.ndarray  # the nodes as int32
    cover: np.ndarray
    values: np.ndarray
    only_column: np.ndarray  # per row of values: its one column that is not zero, or -1
    tree_start: np.ndarray
    tree_output: np.ndarray
    set_start: np.ndarray
    set_codes: np.ndarray
    set_masks: np.ndarray  # per set: its low codes as bits
    has_sets: bool
    most_forks: int  # a bound on the branches that a blended row has pending


@helper
def _search_set(trees: Trees, index: int, code: int) -> bool:
    low, count = trees.set_start[index], trees.set_start[index + 1] - trees.set_start[index]
    if count == 0:
        return False
    while count > 1:
        half = count >> 1
        low += simd.select(trees.set_codes[low + half] <= code, half, 0)
        count -= half
    return trees.set_codes[low] == code


@inline
def _step(trees: Trees, node: int, value: float, has_sets: bool) -> int:
    """The next node. A leaf stays, and so does a missing value that must go both ways."""
    test, child = trees.integers[4 * node + TEST], trees.integers[4 * node + CHILD]
    threshold = trees.floats[2 * node]
    if value != value:
        return node if test & (LEAF | MISSING_BOTH) else node + child + (test & MISSING_LEFT == 0)
    right = value > threshold
    if has_sets:
        by_set = test & BY_SET != 0
        index = simd.select(by_set, np.int64(threshold), 0)
        code = simd.select(by_set, np.int64(value), 0)
        if np.uint64(code) < np.uint64(64 * MASK_WORDS):
            inside = trees.set_masks[index * MASK_WORDS + (code >> 6)] >> (code & 63) & 1 != 0
        else:
            inside = _search_set(trees, index, code)
        right = simd.select(by_set, not inside, right)
    return node + simd.select(test & LEAF != 0, 0, child + right)


@inline
def _descend(trees: Trees, cells: np.ndarray, lanes: np.ndarray, count: int, sets: bool) -> None:
    """Moves each lane to where it stops, and notes that node in lanes[END]."""
    while count:
        for _ in range(STEPS_PER_SWEEP - 1):
            for i in range(count):
                node = lanes[NODE, i]
                feature = trees.integers[4 * node + TEST] >> FLAG_BITS
                lanes[NODE, i] = _step(trees, node, cells[lanes[OFFSET, i] + feature], sets)
        kept = 0
        for i in range(count):
            node, offset, lane = lanes[NODE, i], lanes[OFFSET, i], lanes[LANE, i]
            feature = trees.integers[4 * node + TEST] >> FLAG_BITS
            reached = _step(trees, node, cells[offset + feature], sets)
            lanes[NODE, kept], lanes[OFFSET, kept], lanes[LANE, kept] = reached, offset, lane
            lanes[END, lane] = reached
            kept += reached != node
        count = kept


@helper
def _descend_any(trees: Trees, cells: np.ndarray, lanes: np.ndarray, count: int) -> None:
    if trees.has_sets:
        _descend(trees, cells, lanes, count, np.bool_(True))
    else:
        _descend(trees, cells, lanes, count, np.bool_(False))


@helper
def _follow(trees: Trees, node: int, row: int, itemsize: int) -> int:
    """Where the one row at this address stops, from a node on."""
    while True:
        address = row + (trees.integers[4 * node + TEST] >> FLAG_BITS) * itemsize
        if itemsize == 4:
            value = np.float64(simd.array_at(address, 1, np.float32)[0])
        else:
            value = simd.array_at(address, 1, np.float64)[0]
        reached = _step(trees, node, value, trees.has_sets)
        if reached == node:
            return node
        node = reached


@inline
def _add_leaf(trees: Trees, node: int, share: float, out: np.ndarray, at: int) -> None:
    answer = trees.integers[4 * node + CHILD]
    column = trees.only_column[answer] if trees.values.shape[1] > 1 else 0
    if column >= 0:
        out[at + column] += share * trees.values[answer, column]
    else:
        for column in range(trees.values.shape[1]):
            out[at + column] += share * trees.values[answer, column]


@helper
def _blend(
    trees: Trees, node: int, row: int, itemsize: int, forks: np.ndarray, out: np.ndarray, at: int
) -> None:
    """Adds every leaf that a row reaches from this node, each by its share of the cover."""
    forks[0, 0], forks[0, 1] = node, 1.0
    pending = 1
    while pending:
        pending -= 1
        node, share = _follow(trees, np.int64(forks[pending, 0]), row, itemsize), forks[pending, 1]
        if trees.integers[4 * node + TEST] & LEAF:
            _add_leaf(trees, node, share, out, at)
            continue
        left = node + trees.integers[4 * node + CHILD]
        total = trees.cover[left] + trees.cover[left + 1]
        for child in range(left, left + 2):
            part = trees.cover[child] / total if total > 0 else 0.5
            if part > 0:
                forks[pending, 0], forks[pending, 1] = child, share * part
                pending += 1


@helper
def _heaviest_leaf(trees: Trees, node: int, row: int, itemsize: int) -> int:
    while not trees.integers[4 * node + TEST] & LEAF:
        left = node + trees.integers[4 * node + CHILD]
        # A multiway chain starts with its heaviest branch, and its right child holds all the rest.
        is_chain = trees.integers[4 * (left + 1) + TEST] & CONTINUES != 0
        right = trees.cover[left + 1] > trees.cover[left] and not is_chain
        node = _follow(trees, left + right, row, itemsize)
    return node


@kernel
def walk_rows(
    trees: Trees,
    address: int,
    n_rows: int,
    width: int,
    itemsize: int,
    first_tree: int,
    last_tree: int,
    work: np.ndarray,
    forks: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    """Walks a C-ordered matrix. Adds to `sums`, or if that is empty notes leaves in `reached`."""
    out = simd.array_at(np.int64(sums.ctypes.data), sums.size, np.float64)
    group = max(1, LANES // n_rows)  # few rows fill a batch with several trees
    for first in range(first_tree, last_tree, group):
        last = min(first + group, last_tree)
        for start in range(0, n_rows, LANES):
            stop, count = min(start + LANES, n_rows), 0
            for tree in range(first, last):
                for row in range(start, stop):
                    work[NODE, count], work[OFFSET, count] = trees.tree_start[tree], row * width
                    work[LANE, count] = count
                    count += 1
            if itemsize == 4:
                _descend_any(trees, simd.array_at(address, n_rows * width, np.float32), work, count)
            else:
                _descend_any(trees, simd.array_at(address, n_rows * width, np.float64), work, count)
            count = 0
            for tree in range(first, last):
                for row in range(start, stop):
                    node, cells = work[END, count], address + row * width * itemsize
                    at = row * sums.shape[1] + trees.tree_output[tree]
                    count += 1
                    if len(reached):
                        reached[row, tree] = _heaviest_leaf(trees, node, cells, itemsize)
                    elif trees.integers[4 * node + TEST] & LEAF:
                        _add_leaf(trees, node, 1.0, out, at)
                    else:
                        _blend(trees, node, cells, itemsize, forks, out, at)
