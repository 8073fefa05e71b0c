"""One pass over dense rows: scores, loss and gradient, while a tile of rows is in the cache.

Coefficients are features by outputs, and the last feature is the constant. A pass adds to `sums`
the gradient in the same layout, and to its last two entries the loss and the curvature. The rows
come packed into tiles[tile, feature, row].
"""

from typing import Any

import numpy as np

from tercet.linear.losses import Loss, scores_to_slopes
from tercet.linear.packing import TILE
from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.structs import Struct, aligned_zeros

REGISTER_BYTES = 32
FETCHED_WIDTH = 128  # fetching a wider tile early would push the current one out of the cache


class DenseScratch(Struct):
    """One task's buffers, in the precision of the pass."""

    scores: np.ndarray  # outputs by TILE
    notes: np.ndarray  # 3 by TILE
    partial: np.ndarray  # the gradient, one register per entry


def dense_scratch(width: int, n_outputs: int, dtype: Any) -> DenseScratch:
    lines = aligned_zeros((n_outputs + 3, TILE), dtype)
    partial = aligned_zeros((width, n_outputs, REGISTER_BYTES // lines.itemsize), dtype)
    return DenseScratch(lines[:n_outputs], lines[n_outputs:], partial)


@inline
def _as_floats(array: np.ndarray, bits: Any) -> Any:
    """The same bits in the array's dtype, so that float32 and float64 fill the same registers."""
    return simd.reinterpret(bits, array.dtype.type)


@inline
def _score_one(tile: np.ndarray, coef: np.ndarray, k: int, scores: np.ndarray) -> None:
    zero = _as_floats(tile, simd.splat(np.int8(0), 256))
    for at in range(0, TILE, 256 // tile.itemsize):
        total = zero
        for j in range(len(tile)):
            total = simd.multiply_add(simd.load(tile, (j, at), zero), coef[j, k], total)
        simd.store(scores, (k, at), total)


@inline
def _score_three(tile: np.ndarray, coef: np.ndarray, k: int, scores: np.ndarray) -> None:
    zero = _as_floats(tile, simd.splat(np.int8(0), 128))
    for at in range(0, TILE, 128 // tile.itemsize):
        a = b = c = zero
        for j in range(len(tile)):
            x = simd.load(tile, (j, at), zero)
            a = simd.multiply_add(x, coef[j, k], a)
            b = simd.multiply_add(x, coef[j, k + 1], b)
            c = simd.multiply_add(x, coef[j, k + 2], c)
        simd.store(scores, (k, at), a)
        simd.store(scores, (k + 1, at), b)
        simd.store(scores, (k + 2, at), c)


@inline
def _quarters(vector: Any, array: np.ndarray) -> tuple[Any, Any, Any, Any]:
    """The four quarters of a vector of eight registers."""
    words = simd.reinterpret(vector, np.int64)
    return (
        _as_floats(array, simd.take_lanes(words, 0, 1, 8)),
        _as_floats(array, simd.take_lanes(words, 8, 1, 8)),
        _as_floats(array, simd.take_lanes(words, 16, 1, 8)),
        _as_floats(array, simd.take_lanes(words, 24, 1, 8)),
    )


@inline
def _fold(first: Any, second: Any, array: np.ndarray) -> Any:
    """The products of two vectors of eight registers, added up into one register."""
    x, y = _quarters(first, array), _quarters(second, array)
    total = simd.multiply_add(x[1], y[1], x[0] * y[0])
    total = simd.multiply_add(x[3], y[3], simd.multiply_add(x[2], y[2], total))
    words = simd.reinterpret(total, np.int64)
    low, high = simd.take_lanes(words, 0, 1, 4), simd.take_lanes(words, 4, 1, 4)
    return _as_floats(array, low) + _as_floats(array, high)


@inline
def _add_gradient(tiles: np.ndarray, t: int, slopes: np.ndarray, partial: np.ndarray) -> None:
    """partial[j, k] += feature j times slope k, lane by lane. Also fetches the next tile."""
    zero = _as_floats(tiles, simd.splat(np.int8(0), REGISTER_BYTES))
    long = _as_floats(tiles, simd.splat(np.int8(0), 256))
    lanes = REGISTER_BYTES // tiles.itemsize
    for j in range(tiles.shape[1]):
        for at in range(0, TILE if tiles.shape[1] <= FETCHED_WIDTH else 0, 2 * lanes):
            simd.prefetch(tiles, (t + 1, j, at))
        for at in range(0, TILE, 8 * lanes):
            x = simd.load(tiles, (t, j, at), long)
            for k in range(len(slopes)):
                products = _fold(x, simd.load(slopes, (k, at), long), tiles)
                simd.store(partial, (j, k, 0), simd.load(partial, (j, k, 0), zero) + products)


@kernel
def dense_pass(
    loss: Loss,
    tiles: np.ndarray,
    start: int,
    coef: np.ndarray,
    scratch: DenseScratch,
    sums: np.ndarray,
) -> None:
    scores, partial = scratch.scores, scratch.partial
    threes = len(scores) - len(scores) % 3
    value = curvature = 0.0
    for t in range(len(tiles)):
        for k in range(0, threes, 3):
            _score_three(tiles[t], coef, k, scores)
        for k in range(threes, len(scores)):
            _score_one(tiles[t], coef, k, scores)
        added = scores_to_slopes(loss, start + t * TILE, scores, scratch.notes)
        value, curvature = value + added[0], curvature + added[1]
        _add_gradient(tiles, t, scores, partial)
    zero = _as_floats(tiles, simd.splat(np.int8(0), REGISTER_BYTES))
    for j in range(len(coef)):
        for k in range(len(scores)):
            sums[j * len(scores) + k] += simd.sum_lanes(simd.load(partial, (j, k, 0), zero))
            simd.store(partial, (j, k, 0), zero)
    sums[-2], sums[-1] = sums[-2] + value, sums[-1] + curvature


@kernel
def squared_lengths(tiles: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(tiles)):
        total = simd.like(simd.load(tiles, 0, TILE), 0)
        for j in range(tiles.shape[1]):
            x = simd.load(tiles, (t, j, 0), TILE)
            total = simd.multiply_add(x, x, total)
        simd.store(out, t * TILE, simd.convert(total, np.float64))
