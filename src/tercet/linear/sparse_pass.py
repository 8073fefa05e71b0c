"""The pass of `dense_pass.py` for sparse rows, which are read in place and are not scaled."""

from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.linear.losses import Loss, scores_to_slopes
from tercet.linear.packing import TILE
from tercet.linear.sparse_rows import SparseTile, add_tile, new_tile, score_tile
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct


class SparseScratch(Struct):
    """One task's buffers."""

    tile: SparseTile
    notes: np.ndarray  # 3 by TILE


def sparse_scratch(n_outputs: int) -> SparseScratch:
    return SparseScratch(new_tile(n_outputs), np.zeros((3, TILE)))


@kernel
def sparse_pass(
    loss: Loss, cells: Cells, start: int, stop: int, coef: Any, scratch: SparseScratch, sums: Any
) -> None:
    """`coef` and `sums` are flat, and have SPARE more entries at the end."""
    value = curvature = 0.0
    for first in range(start, stop, TILE):
        last = simd.minimum(first + TILE, stop)
        score_tile(cells, first, last, coef, scratch.tile)
        added = scores_to_slopes(loss, first, scratch.tile.scores, scratch.notes)
        value, curvature = value + added[0], curvature + added[1]
        add_tile(cells, first, last, scratch.tile, sums)
    sums[-2], sums[-1] = sums[-2] + value, sums[-1] + curvature


@kernel
def sparse_squared_lengths(cells: Cells, factor: np.ndarray, out: np.ndarray) -> None:
    for row in range(cells.n_rows):
        total = 1.0
        for entry in range(cells.indptr[row], cells.indptr[row + 1]):
            x = cells.data[entry] * factor[cells.indices[entry]]
            total += x * x
        out[row] = total
