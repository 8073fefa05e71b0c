"""Rows as dense kernels read them: scaled, and packed so that a vector's lanes are rows."""

from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.data.quads import QUAD, read_quad, stored_row
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct

TILE, LANES = 64, 16


class Source(Struct):
    """Feature j is seen as (x - centre[j]) * factor[j], and then comes the constant, factor[-1]."""

    cells: Cells
    centre: np.ndarray
    factor: np.ndarray
    weights: np.ndarray  # each row is multiplied by its weight's root; empty: all 1
    targets: np.ndarray
    has_targets: bool  # as one more feature, after the constant


def whole_tiles(count: int) -> int:
    return -(-count // TILE) * TILE


def new_buffer() -> np.ndarray:
    """For `pack`: the features that are being read, and the root of each row's weight."""
    return np.zeros((QUAD + 1, TILE))


@helper
def _scatter(source: Source, first: int, count: int, roots: Any, tile: np.ndarray, at: int) -> None:
    cells = source.cells
    for i in range(count):
        row = stored_row(cells, first + i)
        for entry in range(cells.indptr[row], cells.indptr[row + 1]):
            j = cells.indices[entry]
            tile[j, at + i] = (cells.data[entry] - source.centre[j]) * source.factor[j] * roots[i]


@helper
def pack_run(source: Source, first: int, count: int, buffer: Any, tile: Any, at: int) -> None:
    """tile[j, at + i] = feature j of row first + i, scaled in float64; 0 from `count` to TILE."""
    constant, roots = len(source.centre), buffer[QUAD]
    for i in range(TILE):
        roots[i] = i < count
    for i in range(count if len(source.weights) else 0):
        roots[i] = simd.sqrt(source.weights[first + i])
    for j in range(constant):
        if j % QUAD == 0 and not source.cells.is_sparse:
            read_quad(source.cells, j, first, count, buffer)
        centre, factor = source.centre[j], source.factor[j]
        for i in range(0, TILE, LANES):
            scale = simd.load(roots, i, LANES) * factor
            scaled = (simd.load(buffer, (j % QUAD, i), LANES) - centre) * scale
            simd.store(tile, (j, at + i), simd.convert(scaled, tile.dtype.type))
    if source.cells.is_sparse:
        _scatter(source, first, count, roots, tile, at)
    for i in range(TILE):
        tile[constant, at + i] = source.factor[constant] * roots[i]
    for i in range(TILE if source.has_targets else 0):
        tile[constant + 1, at + i] = source.targets[first + i] * roots[i] if i < count else 0.0


@kernel
def pack(source: Source, start: int, stop: int, buffer: np.ndarray, tiles: np.ndarray) -> None:
    """Fills tiles[tile, feature, row], whose lines hold TILE rows or a multiple of that."""
    for first in range(start, stop, TILE):
        tile, at = (first - start) // tiles.shape[2], (first - start) % tiles.shape[2]
        pack_run(source, first, simd.minimum(stop - first, TILE), buffer, tiles[tile], at)
