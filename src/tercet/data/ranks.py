"""A table as ranks, which is all that a tree needs to find exact splits.

A cell's *key* is the position of its value among the feature's distinct values. A gap has the key
`n_values[feature]`, one past the last. Categories are ranked by their codes. With `max_bins`,
neighbouring values share a key, which then has a lowest and a highest value.
"""

import numpy as np

from tercet.data.cells import float_at
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct

KEYS, KEY_BYTES, N_VALUES, LOWEST, HIGHEST, VALUE_BYTES = range(6)  # the columns of a layout
SPARE_KEYS = 3  # every key is read as four bytes


class Entries(Struct):
    """The stored cells of a sparse table, as keys: CSR or CSC arrays."""

    start: np.ndarray
    index: np.ndarray
    key: np.ndarray


class Ranks(Struct):
    """What kernels read. It is valid while its `RankedTable` is."""

    n_rows: int
    layout: np.ndarray  # per feature: the addresses and widths of its keys and values
    n_levels: np.ndarray  # per feature: 0 unless it is a category
    is_sparse: bool
    zero_key: np.ndarray  # per feature of a sparse table
    by_row: Entries
    by_feature: Entries


@inline
def key_bytes(ranks: Ranks, feature: int) -> tuple[np.ndarray, int, int]:
    """(bytes, width, mask) of a dense feature: a key is the int32 at row * width, masked."""
    width = ranks.layout[feature, KEY_BYTES]
    size = (ranks.n_rows + SPARE_KEYS) * width
    return simd.array_at(ranks.layout[feature, KEYS], size, np.uint8), width, (1 << 8 * width) - 1


@inline
def key_at(column: tuple[np.ndarray, int, int], row: int) -> int:
    """`column` is from `key_bytes`."""
    keys, width, mask = column
    return simd.load_as(keys, row * width, np.int32) & mask


@helper
def value_of(ranks: Ranks, feature: int, key: int, end: int) -> float:
    """The LOWEST or HIGHEST value that has this key."""
    width = ranks.layout[feature, VALUE_BYTES]
    return float_at(ranks.layout[feature, end] + key * width, width)


@helper
def last_key_up_to(ranks: Ranks, feature: int, low: int, high: int, value: float) -> int:
    """The last key in [low, high) whose LOWEST value is at most this one. `low` must be such."""
    while high - low > 1:
        middle = low + high >> 1
        is_above = value_of(ranks, feature, middle, LOWEST) > value
        low, high = simd.select(is_above, low, middle), simd.select(is_above, middle, high)
    return low


@helper
def threshold_between(below: float, above: float) -> float:
    """Midway, and never as high as `above`."""
    middle = below / 2 + above / 2
    return simd.select((below <= middle) & (middle < above), middle, below)
