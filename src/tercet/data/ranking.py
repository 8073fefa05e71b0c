"""Dense ranks of the values in each row of a float64 block. NaN ranks last.

Small whole numbers are counted. Other rows are sorted as integers that hold a value's leading bits
and its position, which is several times faster than an indirect sort.
"""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel

LARGEST = 2**63 - 1


def rank_block(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's rank; each row's distinct values, ascending and joined; and how many they are."""
    ranks, sizes = np.empty(block.shape, np.int32), np.empty(len(block), np.int64)
    order, distinct = np.empty(block.shape, np.int64), np.empty(block.shape)
    bits = block.shape[1].bit_length()
    seen = np.empty(min(4 * block.shape[1], 1 << 16) + 256, np.int32)
    order[: _count_or_pack(block, seen, bits, order, ranks, distinct, sizes)].sort()
    while (row := _number_rows(block, order, bits, ranks, distinct, sizes)) >= 0:
        nearly = order[~sizes[row]]
        nearly &= (1 << bits) - 1
        nearly[:] = nearly[block[row, nearly].argsort(kind="stable")]
    joined = np.concatenate(
        [values[:size] for values, size in zip(distinct, sizes.tolist(), strict=True)]
    )
    return ranks, joined, sizes


@helper
def _count(values: np.ndarray, seen: np.ndarray, ranks: np.ndarray, distinct: np.ndarray) -> int:
    """How many distinct values there are, or -1 unless all are small whole numbers."""
    limit, top, strange = np.float64(len(seen) - 1), np.int32(0), False
    for i in range(len(values)):
        whole = np.int32(simd.minimum(simd.maximum(values[i], 0.0), limit))
        ranks[i], top = whole, simd.maximum(top, whole)
        strange |= whole != values[i]
    if strange:
        return -1
    for number in range(top + 1):
        seen[number] = 0
    for i in range(len(values)):
        seen[ranks[i]] = 1
    size = 0
    for number in range(top + 1):
        distinct[size] = number
        size, seen[number] = size + seen[number], size
    if size <= top:
        for i in range(len(values)):
            ranks[i] = seen[ranks[i]]
    return size


@kernel
def _count_or_pack(
    block: np.ndarray,
    seen: np.ndarray,
    bits: int,
    order: np.ndarray,
    ranks: np.ndarray,
    distinct: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Returns how many rows are left to sort. Such a row's size is ~(its row of `order`)."""
    n_packed = 0
    for row in range(len(block)):
        sizes[row] = _count(block[row], seen, ranks[row], distinct[row])
        if sizes[row] < 0:
            for i in range(block.shape[1]):
                value = block[row, i] + 0.0  # -0.0 becomes 0.0
                word = simd.reinterpret(value, np.int64)
                word = simd.select(value == value, word ^ (word >> 63 & LARGEST), LARGEST)
                order[n_packed, i] = word >> bits << bits | i
            sizes[row], n_packed = ~n_packed, n_packed + 1
    return n_packed


@kernel
def _number_rows(
    block: np.ndarray,
    order: np.ndarray,
    bits: int,
    ranks: np.ndarray,
    distinct: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Ranks the sorted rows. Returns the first that its leading bits did not order, or -1."""
    for row in range(len(block)):
        if sizes[row] < 0:
            size = _number(block[row], order[~sizes[row]], bits, ranks[row], distinct[row])
            if size < 0:
                return row
            sizes[row] = size
    return -1


@helper
def _number(
    values: np.ndarray, order: np.ndarray, bits: int, ranks: np.ndarray, distinct: np.ndarray
) -> int:
    """How many distinct values there are, or -1 if they are out of order."""
    size, previous, mask = 0, -np.inf, (1 << bits) - 1
    for i in range(len(order)):
        value = values[order[i] & mask]
        if value < previous:
            return -1
        size += value > previous
        ranks[order[i] & mask] = size - (value == value)
        if value == value:
            distinct[size - 1] = previous = value
    return size
