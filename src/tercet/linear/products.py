"""The sums over the rows of the products of each pair of features: the Gram matrix.

BLAS is slow to sum them when the features are few. There a kernel takes each tile as it is packed.
"""

from typing import Any

import numpy as np

from tercet.linear.packing import TILE, Source, new_buffer, pack_run, whole_tiles
from tercet.linear.rows import Rows
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import aligned_zeros

NARROW = 96
PRODUCTS_PER_RUN = 1 << 25
LANES = 4
SIDE = 3  # features: two groups of so many have all their sums in registers


@inline
def _group(tile: np.ndarray, first: int, at: int) -> Any:
    a, b = (
        simd.load(tile, first * TILE + at, LANES),
        simd.load(tile, (first + 1) * TILE + at, LANES),
    )
    return a, b, simd.load(tile, (first + 2) * TILE + at, LANES)


@inline
def _add_times(x: Any, group: Any, sums: Any) -> Any:
    return (
        simd.multiply_add(x, group[0], sums[0]),
        simd.multiply_add(x, group[1], sums[1]),
        simd.multiply_add(x, group[2], sums[2]),
    )


@inline
def _add_line(partial: np.ndarray, i: int, j: int, sums: Any) -> None:
    line = simd.concatenate(sums[0], sums[1])
    simd.store(partial, (i, j, 0), simd.load(partial, (i, j, 0), line) + line)
    simd.store(partial, (i, j + 2, 0), simd.load(partial, (i, j + 2, 0), LANES) + sums[2])


@helper
def _add_tile(tile: np.ndarray, partial: np.ndarray) -> None:
    """partial[i, j] += feature i times feature j, lane by lane, on and below the diagonal."""
    zero = simd.splat(0.0, LANES)
    for i in range(0, len(tile), SIDE):
        for j in range(0, i + 1, SIDE):
            first = second = third = zero, zero, zero
            for at in range(0, tile.shape[1], LANES):
                left, right = _group(tile, i, at), _group(tile, j, at)
                first = _add_times(left[0], right, first)
                second = _add_times(left[1], right, second)
                third = _add_times(left[2], right, third)
            _add_line(partial, i, j, first)
            _add_line(partial, i + 1, j, second)
            _add_line(partial, i + 2, j, third)


@kernel
def _sum_products(
    source: Source, start: int, stop: int, buffer: Any, tile: Any, partial: Any, out: np.ndarray
) -> None:
    """`tile` and `partial` start as zeros, and have room for whole groups of features."""
    for first in range(start, stop, TILE):
        pack_run(source, first, simd.minimum(stop - first, TILE), buffer, tile, 0)
        _add_tile(tile, partial)
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = simd.sum_lanes(simd.load(partial, (i, j, 0), LANES))


def wide_gram_matrix(rows: Rows, source: Source, dtype: Any) -> np.ndarray:
    return rows.sum_over_chunks(lambda chunk, _: chunk @ chunk.T, source, dtype)


def gram_matrix(rows: Rows, source: Source) -> np.ndarray:
    """Of a source that `rows.source` made, over all workers."""
    width = rows.width + source.has_targets
    if width > NARROW:
        return wide_gram_matrix(rows, source, np.float64)
    side = width + -width % SIDE

    def products(start: int, stop: int) -> np.ndarray:
        tile, partial = (
            aligned_zeros((side, TILE), float),
            aligned_zeros((side, side, LANES), float),
        )
        out = np.empty((width, width))
        _sum_products(source, start, stop, new_buffer(), tile, partial, out)
        return out

    step = whole_tiles(PRODUCTS_PER_RUN // (side * (side + 20)))
    return rows.sum_over_runs(products, source.cells.n_rows, step)
