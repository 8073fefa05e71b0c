"""A forest in 8 bytes a node, for walking. It is derived on first use, and never stored.

Values and thresholds become 32-bit *grades* that keep their order. Equal grades mean that 32 bits
cannot decide, and then the walk takes one exact step. A row of grades has these *slots*:

    0 | a code for each feature with sets | a grade for each column | (with gaps) the grades again

A gap has the highest grade in the first copy and the lowest in the second, so the slot that a node
reads decides where gaps go. A node is (grade, link), where link = child << slot_bits | slot:

- a leaf has link 0, and as its grade 1 + its row of values, which slot 0 never exceeds;
- a set has as its grade a position in `set_bits`, from which a bit per code says "go left";
- a node that fits none of this has slot 0 and grade 0, which is always undecided.
"""

import weakref
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.demand import on_demand
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_BOTH, MISSING_LEFT, Forest
from tercet.trees.forest_arrays import ForestArrays, arrays_of

VECTOR = 8
MOST_CODES = 510  # sets with higher codes are searched instead
FIRST_BIT = 1024  # above every code, so that comparing a set's grade with a code decides nothing
SPARSE_USE = 4  # a forest that uses fewer than 1 in this many features gets only those


class Compact(ForestArrays):
    words: np.ndarray
    slot_bits: int
    mean_depth: float  # of the first tree's training rows
    first_steps: int  # that lanes take together
    has_sets: bool
    n_tests: np.ndarray  # per feature
    features: np.ndarray  # 0, 1, 2...
    columns: np.ndarray  # the features that a copy of the rows must hold, in order
    column_of: np.ndarray  # per feature: its place in `columns`, or -1
    set_columns: np.ndarray  # per code slot
    set_limits: np.ndarray  # per code slot: the code for levels in no set. A gap has the next.
    set_bits: np.ndarray
    only_column: np.ndarray  # per row of values: its one column that is not zero, or -1
    most_forks: int  # a bound on the branches that a blended row has pending; 0 if none blend


_compacts: weakref.WeakKeyDictionary[Forest, Compact] = weakref.WeakKeyDictionary()


@inline
def grade(values: Any, exact_bit: int) -> Any:
    """Rounds down to a float32 less its last two bits, which then tell if anything was lost.

    They are 2 if so. Else they are `exact_bit`: 0 for values and 1 for thresholds.
    """
    single = simd.convert(values, np.float32)
    bits, rounded = simd.reinterpret(single, np.int32), simd.convert(single, np.float64)
    order = simd.select(bits < 0, -(bits & 0x7FFFFFFF), bits)
    order -= simd.convert(values < rounded, np.int32)
    is_exact = (values == rounded) & (order & 3 == 0)
    last_bits = simd.select(is_exact, simd.like(order, exact_bit), 2)
    return simd.reinterpret((order & -4 | last_bits) ^ -(2**31), np.uint32)


def compact(forest: Forest, n_features: int) -> Compact:
    known = _compacts.get(forest)
    if known is None or len(known.column_of) != n_features:
        known = _compacts[forest] = _derive(forest, n_features)
    return known


def _derive(forest: Forest, n_features: int) -> Compact:
    arrays, census = arrays_of(forest), np.zeros((3, n_features), np.int64)
    flags, depth = _survey(ForestArrays(**arrays), census)
    (n_tests, n_sets, limits), (n_values, width) = census, forest.values.shape
    features = columns = column_of = np.arange(n_features)
    if SPARSE_USE * np.count_nonzero(n_tests) < n_features:
        columns = (n_tests + (features == 0)).nonzero()[0]  # a leaf reads feature 0
        column_of = np.full(n_features, -1)
        column_of[columns] = features[: len(columns)]
    code_slot, with_sets, n_bits = np.zeros(n_features, np.int64), features[:0], FIRST_BIT
    if flags & BY_SET:
        with_sets = (n_sets * (limits <= MOST_CODES)).nonzero()[0]
        code_slot[with_sets] = 1 + features[: len(with_sets)]
        n_bits += int(n_sets[with_sets] @ (limits[with_sets] + 2))
    n_first = int(forest.tree_start[1])
    depth = min(depth, n_first) if depth > 1 else 1.0
    trees = Compact(
        **arrays,
        words=np.empty(2 * len(forest.nodes), np.uint32),
        slot_bits=(len(with_sets) + len(columns)).bit_length() + 1,
        mean_depth=depth,
        first_steps=min(round(depth), 2 * n_first.bit_length()),
        has_sets=flags & BY_SET != 0,
        n_tests=n_tests,
        features=features,
        columns=columns,
        column_of=column_of,
        set_columns=column_of[with_sets],
        set_limits=limits[with_sets],
        set_bits=np.zeros(min(n_bits, 2**32) // 8 + 1, np.uint8),
        only_column=np.empty(n_values if width > 1 else 0, np.int32),
        most_forks=np.diff(forest.tree_start).max() // 2 + 2 if flags & MISSING_BOTH else 0,
    )
    _encode(trees, code_slot)
    return trees


@kernel
def _survey(forest: ForestArrays, census: np.ndarray) -> tuple[int, float]:
    """Counts per feature its tests, its sets, and their highest code plus 1.

    Returns the flags that occur, and the first tree's mean depth.
    """
    flags, covered = 0, 0.0
    for i in range(len(forest.nodes)):
        node = forest.nodes[i]
        feature, flags = node.test >> FLAG_BITS, flags | node.test
        census[0, feature] += ~node.test & LEAF
        if node.test & BY_SET:
            census[1, feature] += 1
            stop = forest.set_start[np.int64(node.threshold) + 1]
            if stop > forest.set_start[np.int64(node.threshold)]:
                top = forest.set_codes[stop - 1] + 1
                census[2, feature] = simd.maximum(census[2, feature], top)
    for i in range(1, forest.tree_start[1]):
        covered += forest.cover[i]
    return flags, covered / forest.cover[0]


@kernel
def _encode(trees: Compact, code_slot: np.ndarray) -> None:
    shift, next_bit = trees.slot_bits, FIRST_BIT
    for i in range(len(trees.nodes)):
        node = trees.nodes[i]
        feature, gaps_left = node.test >> FLAG_BITS, node.test & MISSING_LEFT != 0
        slot = 1 + len(trees.set_columns) + trees.column_of[feature] | gaps_left << shift - 1
        mark: Any = np.int64(simd.lane(grade(simd.splat(node.threshold, VECTOR), 1), 0))
        if node.test & BY_SET:
            slot, mark = code_slot[feature], next_bit
            if slot and next_bit + MOST_CODES + 2 < 2**32:
                next_bit = _write_bits(trees, node, next_bit, trees.set_limits[slot - 1])
            else:
                slot = 0
        link, is_leaf = node.child << shift | slot, node.test & LEAF != 0
        fits = (slot != 0) & (link < 2**32)
        trees.words[2 * i] = simd.select(is_leaf, node.child + 1, simd.select(fits, mark, 0))
        trees.words[2 * i + 1] = simd.select(is_leaf, 0, simd.select(fits, link, 1 << shift))
    for row in range(len(trees.only_column)):
        count = found = 0
        for column in range(trees.values.shape[1]):
            if trees.values[row, column] != 0:
                count, found = count + 1, column
        trees.only_column[row] = found if count == 1 else -1


@on_demand
def _write_bits(trees: Compact, node: Any, first: int, limit: int) -> int:
    """Sets the bits of the codes that go left, then of a gap. Returns the next free position."""
    for at in range(
        trees.set_start[np.int64(node.threshold)],
        trees.set_start[np.int64(node.threshold) + 1],
    ):
        bit = first + trees.set_codes[at]
        trees.set_bits[bit >> 3] |= 1 << (bit & 7)
    bit = first + limit + 1
    trees.set_bits[bit >> 3] |= (node.test & MISSING_LEFT != 0) << (bit & 7)
    return bit + 1
