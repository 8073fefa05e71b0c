"""Values as one-byte bins, and tests on many bins at once.

Bin 0 is a gap. An ordered value's bin is 1 plus the number of edges below it. A category's bin
comes from a table. A set of bins is 32 bytes: see `add_to_set`.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct, aligned_zeros

MAX_EDGES = 254
FAN = 16
FEW_EDGES, SOME_EDGES = 8, 80  # up to which comparing with every edge is quickest, in each width
LANES = 32
SET_BYTES = 32
NO_LEVELS = np.zeros(0, np.uint8)


class Coder(Struct):
    """How to compute each of several byte columns from a feature."""

    feature: np.ndarray
    start: np.ndarray  # of the column's part of `edges` and `rough`, or of `level_bins`
    n_edges: np.ndarray  # -1 for a category
    edges: np.ndarray  # per column: padded with infinity to whole fans, then each fan's last edge
    rough: np.ndarray  # `edges` as float32
    level_bins: np.ndarray


def make_coder(features: Sequence[int], rules: Sequence[np.ndarray]) -> Coder:
    """A rule is a float64 array of ascending edges, or a uint8 array with each level's bin."""
    is_table = np.array([rule.itemsize == 1 for rule in rules], bool)
    lengths = np.array(list(map(len, rules)), np.int64)
    counts, table_sizes = lengths * ~is_table, lengths * is_table
    sizes = FAN * (counts // FAN + 2) * ~is_table
    starts, edges = sizes.cumsum() - sizes, np.full(sizes.sum(), np.inf)
    flat = np.concatenate([[], *itertools.compress(rules, (~is_table).tolist())])
    edges[np.arange(len(flat)) + (starts - counts.cumsum() + counts).repeat(counts)] = flat
    for column in (counts > SOME_EDGES).nonzero()[0].tolist():
        ends = rules[column][FAN - 1 :: FAN]
        edges[starts[column] + FAN * (len(ends) + 1) :][: len(ends)] = ends
    rough = aligned_zeros(len(edges), np.float32)
    with np.errstate(over="ignore"):
        rough[:] = edges
    return Coder(
        np.array(features, np.int64),
        starts + (table_sizes.cumsum() - table_sizes - starts) * is_table,
        counts - is_table,
        edges,
        rough,
        np.concatenate([NO_LEVELS, *itertools.compress(rules, is_table.tolist())]),
    )


@inline
def _count_below(xs: Any, edges: np.ndarray, start: int, n_edges: int, zeros: Any) -> Any:
    """The bins of a vector, by comparing it with every edge. `zeros` is integers as wide as it."""
    bins = simd.select(xs == xs, zeros + 1, zeros)
    for edge in range(start, start + n_edges):
        bins -= simd.select(xs > edges[edge], zeros - 1, zeros)
    return simd.convert(bins, np.uint8)


@helper
def code_values(coder: Coder, column: int, values: np.ndarray, count: int, out: np.ndarray) -> None:
    """out[i] = the bin of values[i]. Both arrays need room up to a multiple of 32."""
    start, n_edges = coder.start[column], coder.n_edges[column]
    edges, rough = coder.edges, coder.rough
    if n_edges < 0:
        for i in range(count):
            x = values[i]
            out[i] = coder.level_bins[start + np.int64(x)] if x == x else np.uint8(0)
        return
    if n_edges <= FEW_EDGES:
        for i in range(0, count, LANES):
            xs = simd.load(values, i, LANES)
            simd.store(out, i, _count_below(xs, edges, start, n_edges, simd.splat(0, LANES)))
        return
    if n_edges <= SOME_EDGES:
        for i in range(0, count, LANES):
            singles = simd.convert(simd.load(values, i, LANES), np.float32)
            none = simd.splat(np.int32(0), LANES)
            simd.store(out, i, _count_below(singles, rough, start, n_edges, none))
    else:
        summary = simd.load(rough, start + FAN * (n_edges // FAN + 1), FAN)
        for i in range(count):
            x = values[i]
            below = FAN * simd.count_true(summary < x)
            out[i] = below + simd.count_true(simd.load(rough, start + below, FAN) < x) + (x == x)
    for i in range(count):
        # Edges that float32 cannot tell from the value. A gap is above none.
        while edges[start + simd.maximum(np.int64(out[i]) - 1, 0)] < values[i]:
            out[i] += 1


@helper
def code_value(coder: Coder, column: int, value: float) -> int:
    """The bin of one value of an ordered feature."""
    start, code = coder.start[column], simd.convert(value == value, np.int64)
    for fan in range(start, start + coder.n_edges[column], FAN):
        code += simd.count_true(simd.load(coder.edges, fan, FAN) < value)
    return code


@inline
def add_to_set(bin_set: np.ndarray, code: int) -> None:
    bin_set[(code & 15) + 16 * (code >> 7)] |= 1 << (code >> 4 & 7)


def unpack_sets(bin_sets: np.ndarray) -> np.ndarray:
    """Sets by 256 booleans."""
    bits = np.unpackbits(bin_sets.reshape(-1, 2, 16, 1), axis=3, bitorder="little")
    return bits.transpose(0, 1, 3, 2).reshape(-1, 256).view(bool)


def pack_sets(members: np.ndarray) -> np.ndarray:
    bits = members.reshape(-1, 2, 8, 16).transpose(0, 1, 3, 2)
    return np.packbits(bits, axis=3, bitorder="little").reshape(-1, SET_BYTES)


@inline
def in_set(bin_set: np.ndarray, bins: Any) -> Any:
    """For 16 bins, the mask of those in the set."""
    column, row = bins & 15, bins >> 4
    low = simd.look_up(simd.load(bin_set, 0, 16), column)
    high = simd.look_up(simd.load(bin_set, 16, 16), column)
    bit_of_row = simd.convert(1 << (simd.iota(16) & 7), np.uint8)
    return simd.select(bins < 128, low, high) & simd.look_up(bit_of_row, row) != 0


@inline
def at_most(bins: Any, cut: int, missing_left: int) -> Any:
    """The mask of the bins that go left at a cut. Subtracting 1 wraps a gap round to the top."""
    shift = 129 - missing_left  # the extra 128 makes it a signed comparison, which x86 has
    return simd.reinterpret(bins - shift, np.int8) <= cut - shift
