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
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_BOTH, MISSING_LEFT, Forest

MOST_CODES = 510  # sets with higher codes are searched instead
FIRST_BIT = 1024  # above every code, so that comparing a set's grade with a code decides nothing
SPARSE_USE = 4  # a forest that uses fewer than 1 in this many features gets only those


class Compact(Struct):
    words: np.ndarray
    slot_bits: int
    usual_depth: int
    columns: np.ndarray  # the features that a matrix must hold, in order
    column_of: np.ndarray  # per feature: its place in `columns`, or -1
    set_columns: np.ndarray  # per code slot
    set_limits: np.ndarray  # per code slot: the code for levels in no set. A gap has the next.
    set_bits: np.ndarray
    only_column: np.ndarray  # per row of values: its one column that is not zero, or -1
    most_forks: int  # a bound on the branches that a blended row has pending; 0 if none blend
    nodes: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    tree_start: np.ndarray
    tree_output: np.ndarray
    set_start: np.ndarray
    set_codes: np.ndarray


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
    census = np.zeros((3, n_features), np.int64)
    n_values, width = forest.values.shape
    blends = _survey(_Tests(forest.nodes, forest.set_start, forest.set_codes), census)
    is_used, n_sets, limits = census
    is_used[0] |= not is_used.any()  # a matrix has at least one column
    is_narrow = SPARSE_USE * np.count_nonzero(is_used) < n_features
    columns = np.flatnonzero(is_used) if is_narrow else np.arange(n_features)
    column_of = np.full(n_features, -1)
    column_of[columns] = np.arange(len(columns))
    with_sets = np.flatnonzero(n_sets * (limits <= MOST_CODES))
    code_slot = np.zeros(n_features, np.int64)
    code_slot[with_sets] = np.arange(1, len(with_sets) + 1)
    n_bits = FIRST_BIT + int(n_sets[with_sets] @ (limits[with_sets] + 2))
    trees = Compact(
        words=np.empty(2 * len(forest.nodes), np.uint32),
        slot_bits=(len(with_sets) + len(columns)).bit_length() + 1,
        usual_depth=_usual_depth(forest),
        columns=columns,
        column_of=column_of,
        set_columns=column_of[with_sets],
        set_limits=limits[with_sets],
        set_bits=np.zeros(min(n_bits, 2**32) // 8 + 1, np.uint8),
        only_column=np.empty(n_values if width > 1 else 0, np.int32),
        most_forks=np.diff(forest.tree_start).max() // 2 + 2 if blends else 0,
        **{name: getattr(forest, name) for name in Forest.__dataclass_fields__},
    )
    _encode(trees, code_slot)
    return trees


def _usual_depth(forest: Forest) -> int:
    """The first tree's mean over its training rows, within twice that of a balanced tree."""
    cover = forest.cover[: forest.tree_start[1]]
    with np.errstate(all="ignore"):
        mean = np.nan_to_num(cover.sum() / cover[0] - 1)
    return round(max(1, min(mean, 2 * len(cover).bit_length())))


class _Tests(Struct):
    nodes: np.ndarray
    set_start: np.ndarray
    set_codes: np.ndarray


@kernel
def _survey(forest: _Tests, census: np.ndarray) -> int:
    """Per feature: whether it is tested, by how many sets, and their highest code plus 1."""
    flags = 0
    for i in range(len(forest.nodes)):
        node = forest.nodes[i]
        feature, flags = node.test >> FLAG_BITS, flags | node.test
        if ~node.test & LEAF > census[0, feature]:
            census[0, feature] = 1
        if node.test & BY_SET:
            census[1, feature] += 1
            stop = forest.set_start[int(node.threshold) + 1]
            if stop > forest.set_start[int(node.threshold)]:
                census[2, feature] = max(census[2, feature], forest.set_codes[stop - 1] + 1)
    return flags & MISSING_BOTH


@kernel
def _encode(trees: Compact, code_slot: np.ndarray) -> None:
    shift, next_bit = trees.slot_bits, FIRST_BIT
    for i in range(len(trees.nodes)):
        node = trees.nodes[i]
        feature, gaps_left = node.test >> FLAG_BITS, node.test & MISSING_LEFT != 0
        slot = 1 + len(trees.set_columns) + trees.column_of[feature] | gaps_left << shift - 1
        mark: Any = np.int64(simd.lane(grade(simd.splat(node.threshold, 1), 1), 0))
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


@helper
def _write_bits(trees: Compact, node: Any, first: int, limit: int) -> int:
    """Sets the bits of the codes that go left, then of a gap. Returns the next free position."""
    for at in range(trees.set_start[int(node.threshold)], trees.set_start[int(node.threshold) + 1]):
        bit = first + trees.set_codes[at]
        trees.set_bits[bit >> 3] |= 1 << (bit & 7)
    bit = first + limit + 1
    trees.set_bits[bit >> 3] |= (node.test & MISSING_LEFT != 0) << (bit & 7)
    return bit + 1
