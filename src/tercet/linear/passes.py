"""One pass over the rows: scores, loss and gradient, while a tile of rows is still in the cache.

Coefficients are features by outputs, and the last feature is the constant. A pass adds to `sums`
the gradient in the same layout, and returns the sums of the loss and of the curvature. Dense rows
are first packed into tiles[tile, feature, row], so that a vector's lanes are rows.
"""

from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.data.quads import QUAD, read_quad
from tercet.linear.losses import TILE, Loss, scores_to_slopes
from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.structs import Struct

REGISTER_BYTES = 32
GROUP = 4  # sparse rows meet this many outputs at once


class Scaling(Struct):
    """The solver sees feature j as (x - centre[j]) * factor[j]. The constant is factor[-1]."""

    centre: np.ndarray
    factor: np.ndarray


class Scratch(Struct):
    """One task's buffers, in the precision of the pass."""

    scores: np.ndarray  # outputs by TILE
    notes: np.ndarray  # 3 by TILE
    partial: np.ndarray  # dense: the gradient, one register per entry; sparse: one row's outputs


@kernel
def pack(cells: Cells, scaling: Scaling, start: int, stop: int, values: Any, tiles: Any) -> None:
    """Scales rows in float64 and rounds them into `tiles`, whose width is a multiple of TILE."""
    last = len(scaling.centre)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        tile, at = divmod(first - start, tiles.shape[2])
        for j in range(last):
            if j % QUAD == 0:
                read_quad(cells, j, first, count, values)
            centre, factor = scaling.centre[j], scaling.factor[j]
            for i in range(0, TILE, 8):
                scaled = (simd.load(values, (j % QUAD, i), 8) - centre) * factor
                simd.store(tiles, (tile, j, at + i), simd.convert(scaled, tiles.dtype.type))
            for i in range(count, TILE):
                tiles[tile, j, at + i] = 0
        for i in range(TILE):
            tiles[tile, last, at + i] = scaling.factor[last] if i < count else 0.0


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
        for at in range(0, TILE, 2 * lanes):
            simd.prefetch(tiles, (t + 1, j, at))
        for at in range(0, TILE, 8 * lanes):
            x = simd.load(tiles, (t, j, at), long)
            for k in range(len(slopes)):
                products = _fold(x, simd.load(slopes, (k, at), long), tiles)
                simd.store(partial, (j, k, 0), simd.load(partial, (j, k, 0), zero) + products)


@kernel
def dense_pass(
    loss: Loss, tiles: np.ndarray, start: int, coef: np.ndarray, scratch: Scratch, sums: np.ndarray
) -> tuple[float, float]:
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
    return value, curvature


@inline
def row_times(cells: Cells, row: int, coef: np.ndarray) -> float:
    """A sparse row times a vector. Two sums halve the chain of dependent additions."""
    data, indices, stop = cells.data, cells.indices, cells.indptr[row + 1]
    even = odd = 0.0
    for entry in range(cells.indptr[row], stop - 1, 2):
        even += data[entry] * coef[indices[entry]]
        odd += data[entry + 1] * coef[indices[entry + 1]]
    if (stop - cells.indptr[row]) & 1:
        even += data[stop - 1] * coef[indices[stop - 1]]
    return even + odd


@inline
def add_row(cells: Cells, row: int, multiple: float, out: np.ndarray) -> None:
    for entry in range(cells.indptr[row], cells.indptr[row + 1]):
        out[cells.indices[entry]] += multiple * cells.data[entry]


@inline
def _add_groups(scale: float, source: Any, start: int, count: int, out: Any, at: int) -> None:
    for k in range(0, count, GROUP):
        added = simd.load(source, start + k, GROUP)
        simd.store(out, at + k, simd.multiply_add(added, scale, simd.load(out, at + k, GROUP)))


@kernel
def sparse_pass(
    loss: Loss, cells: Cells, start: int, stop: int, coef: Any, scratch: Scratch, sums: Any
) -> tuple[float, float]:
    """On unscaled rows. `coef` and `sums` are flat, and have GROUP spare entries at the end."""
    scores, outputs, count = scratch.scores, scratch.partial, loss.n_outputs
    constant = len(coef) - GROUP - count
    value = curvature = 0.0
    for first in range(start, stop, TILE):
        rows = range(first, min(first + TILE, stop))
        for row in rows:
            if count == 1:
                scores[0, row - first] = row_times(cells, row, coef) + coef[constant]
                continue
            for k in range(0, count, GROUP):
                simd.store(outputs, k, simd.load(coef, constant + k, GROUP))
            for entry in range(cells.indptr[row], cells.indptr[row + 1]):
                _add_groups(
                    cells.data[entry], coef, cells.indices[entry] * count, count, outputs, 0
                )
            for k in range(count):
                scores[k, row - first] = outputs[k]
        added = scores_to_slopes(loss, first, scores, scratch.notes)
        value, curvature = value + added[0], curvature + added[1]
        simd.store(outputs, count, simd.splat(0.0, GROUP))
        for row in rows:
            for k in range(count):
                outputs[k] = scores[k, row - first]
                sums[constant + k] += outputs[k]
            if count > 1:
                for entry in range(cells.indptr[row], cells.indptr[row + 1]):
                    at = cells.indices[entry] * count
                    _add_groups(cells.data[entry], outputs, 0, count, sums, at)
            elif outputs[0]:
                add_row(cells, row, outputs[0], sums)
    return value, curvature


@kernel
def squared_lengths(tiles: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(tiles)):
        total = simd.like(simd.load(tiles, 0, TILE), 0)
        for j in range(tiles.shape[1]):
            x = simd.load(tiles, (t, j, 0), TILE)
            total = simd.multiply_add(x, x, total)
        simd.store(out, t * TILE, simd.convert(total, np.float64))
