"""The products of each pair of features, which BLAS is slow to sum when the features are few."""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel

NARROW = 96
LANES, RUN = 4, 128  # a run of rows stays in the first-level cache
SIDE = 3  # features: two groups of so many have all their sums in registers


@inline
def _group(chunk: np.ndarray, first: int, at: int) -> Any:
    last = len(chunk) - 1
    a = simd.load(chunk, (first, at), LANES)
    b = simd.load(chunk, (min(first + 1, last), at), LANES)
    return a, b, simd.load(chunk, (min(first + 2, last), at), LANES)


@inline
def _add_times(x: Any, group: Any, sums: Any) -> Any:
    return (
        simd.multiply_add(x, group[0], sums[0]),
        simd.multiply_add(x, group[1], sums[1]),
        simd.multiply_add(x, group[2], sums[2]),
    )


@kernel
def _add_products(chunk: np.ndarray, partial: np.ndarray) -> None:
    """partial[i, j] += feature i times feature j, lane by lane, on and below the diagonal."""
    zero = simd.splat(0.0, LANES)
    for start in range(0, chunk.shape[1], RUN):
        for i in range(0, len(chunk), SIDE):
            for j in range(0, i + 1, SIDE):
                first = second = third = zero, zero, zero
                for at in range(start, min(start + RUN, chunk.shape[1]), LANES):
                    left, right = _group(chunk, i, at), _group(chunk, j, at)
                    first = _add_times(left[0], right, first)
                    second = _add_times(left[1], right, second)
                    third = _add_times(left[2], right, third)
                square = first, second, third
                for a in range(SIDE):
                    for b in range(SIDE):
                        place = i + a, j + b, 0
                        simd.store(partial, place, simd.load(partial, place, LANES) + square[a][b])


def self_products(chunk: np.ndarray) -> np.ndarray:
    """chunk @ chunk.T, for float64 features by rows."""
    width, count = chunk.shape
    if width > NARROW:
        return chunk @ chunk.T
    whole, side = count - count % LANES, width + -width % SIDE
    partial = np.zeros((side, side, LANES))
    _add_products(np.ascontiguousarray(chunk[:, :whole]), partial)
    sums = partial[:width, :width] @ np.ones(LANES)
    sums = np.where(np.tri(width, dtype=bool), sums, sums.T)
    return sums if whole == count else sums + chunk[:, whole:] @ chunk[:, whole:].T
