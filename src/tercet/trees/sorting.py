"""A stable radix sort of items by rank, inside kernels. The label and the weight ride along."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct

ITEM = np.dtype([("weight", "f8"), ("rank", "i4"), ("label", "i4")])
MOST_DIGITS = 1 << 16
FEW_ITEMS = 20  # sorted by insertion


class Sorter(Struct):
    items: np.ndarray  # ITEM
    ordered: np.ndarray  # ITEM
    digits: np.ndarray


def new_sorter(most_items: int) -> Sorter:
    items, ordered = np.empty((2, most_items + 1), ITEM)
    return Sorter(items, ordered, np.empty(MOST_DIGITS, np.int32))


@inline
def set_item(items: np.ndarray, at: int, rank: int, label: int, weight: float) -> None:
    item = items[at]
    item.rank, item.label, item.weight = rank, label, weight


@helper
def _insertion_sort(items: np.ndarray, count: int, out: np.ndarray) -> None:
    for i in range(count):
        at = i
        while at and out[at - 1].rank > items[i].rank:
            out[at] = out[at - 1]
            at -= 1
        out[at] = items[i]


@helper
def sort_items(sorter: Sorter, count: int, n_ranks: int) -> None:
    """Moves the first `count` items to `ordered`, by rank. Ties keep their order."""
    source, target, starts = sorter.items, sorter.ordered, sorter.digits
    if count <= FEW_ITEMS:
        _insertion_sort(source, count, target)
        return
    rank_bits, digit_bits = 1, 1
    while 1 << rank_bits < n_ranks:
        rank_bits += 1
    while 1 << digit_bits < simd.minimum(2 * count, MOST_DIGITS):
        digit_bits += 1
    passes = (rank_bits + digit_bits - 1) // digit_bits
    digit_bits = (rank_bits + passes - 1) // passes
    mask = (1 << digit_bits) - 1
    for step in range(passes):
        shift, total = step * digit_bits, 0
        for digit in range(mask + 1):
            starts[digit] = 0
        for i in range(count):
            starts[source[i].rank >> shift & mask] += 1
        for digit in range(mask + 1):
            starts[digit], total = total, total + starts[digit]
        for i in range(count):
            digit = source[i].rank >> shift & mask
            target[starts[digit]] = source[i]
            starts[digit] += 1
        source, target = target, source
    if passes % 2 == 0:
        for i in range(count):
            target[i] = source[i]
