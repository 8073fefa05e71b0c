"""Products of sparse rows with coefficients, inside kernels.

Coefficients are flat: features by outputs, the constant's last, and then SPARE more entries. The
CPU cannot foresee the end of a short row, so a tile of short rows is taken as one run of entries.
A row's result is the same to the bit either way.
"""

from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.linear.packing import TILE
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct

SPARE, GROUP = 8, 4  # outputs that a row meets at once: for its scores, and for the gradient
SHORT_ROW = 10
MARKS = 32  # entries that one store assigns to their row


class SparseTile(Struct):
    """One task's buffers."""

    scores: np.ndarray  # outputs by TILE
    outputs: np.ndarray  # of one row, and then zeros
    halves: np.ndarray  # each row's sums over its even and its odd entries
    owners: np.ndarray  # uint8: each entry's place in `halves`


def new_tile(n_outputs: int) -> SparseTile:
    owners = np.empty(TILE * SHORT_ROW + MARKS, np.uint8)
    scores, outputs = np.zeros((n_outputs, TILE)), np.zeros(n_outputs + GROUP)
    return SparseTile(scores, outputs, np.empty(2 * TILE), owners)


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
def _is_one_run(cells: Cells, first: int, last: int, tile: SparseTile) -> bool:
    return len(tile.scores) == 1 and cells.indptr[last] - cells.indptr[first] <= TILE * SHORT_ROW


@helper
def _score_run(cells: Cells, first: int, last: int, coef: np.ndarray, tile: SparseTile) -> None:
    halves, owners, base = tile.halves, tile.owners, cells.indptr[first]
    parities = simd.convert(simd.iota(MARKS) & 1, np.uint8)
    for row in range(first, last):  # each row marks too much, and the next one writes over that
        marks, at = parities + 2 * (row - first), cells.indptr[row] - base
        simd.store(owners, at, marks)
        for further in range(at + MARKS, cells.indptr[row + 1] - base, MARKS):
            simd.store(owners, further, marks)
    for i in range(2 * (last - first)):
        halves[i] = 0
    for entry in range(base, cells.indptr[last]):
        halves[owners[entry - base]] += cells.data[entry] * coef[cells.indices[entry]]
    for i in range(last - first):
        tile.scores[0, i] = halves[2 * i] + halves[2 * i + 1] + coef[len(coef) - SPARE - 1]


@helper
def score_tile(cells: Cells, first: int, last: int, coef: np.ndarray, tile: SparseTile) -> None:
    """tile.scores[k, i] = output k of row first + i, for at most TILE rows."""
    scores, count = tile.scores, len(tile.scores)
    constant = len(coef) - SPARE - count
    if _is_one_run(cells, first, last, tile):
        _score_run(cells, first, last, coef, tile)
        return
    for row in range(first, last):
        if count == 1:
            scores[0, row - first] = row_times(cells, row, coef) + coef[constant]
            continue
        for k in range(0, count, SPARE):
            total = simd.load(coef, constant + k, SPARE)
            for entry in range(cells.indptr[row], cells.indptr[row + 1]):
                line = simd.load(coef, cells.indices[entry] * count + k, SPARE)
                total = simd.multiply_add(line, cells.data[entry], total)
            for lane in range(simd.minimum(count - k, SPARE)):
                scores[k + lane, row - first] = simd.lane(total, lane)


@helper
def _add_to_outputs(cells: Cells, row: int, slopes: np.ndarray, count: int, sums: Any) -> None:
    """`slopes` must be 0 from `count` to the end of its last group."""
    for entry in range(cells.indptr[row], cells.indptr[row + 1]):
        value, at = cells.data[entry], cells.indices[entry] * count
        for k in range(0, count, GROUP):
            before = simd.load(sums, at + k, GROUP)
            simd.store(sums, at + k, simd.multiply_add(simd.load(slopes, k, GROUP), value, before))


@helper
def add_tile(cells: Cells, first: int, last: int, tile: SparseTile, sums: np.ndarray) -> None:
    """Adds the rows that were last scored, times `tile.scores`, to sums shaped as coefficients."""
    slopes, count, base = tile.scores, len(tile.scores), cells.indptr[first]
    for k in range(count):
        sums[len(sums) - SPARE - count + k] += simd.sum_lanes(simd.load(slopes, (k, 0), TILE))
    if _is_one_run(cells, first, last, tile):
        for entry in range(base, cells.indptr[last]):
            slope = slopes[0, tile.owners[entry - base] >> 1]
            sums[cells.indices[entry]] += slope * cells.data[entry]
        return
    for row in range(first, last):
        if count > 1:
            for k in range(count):
                tile.outputs[k] = slopes[k, row - first]
            _add_to_outputs(cells, row, tile.outputs, count, sums)
        elif slopes[0, row - first]:
            add_row(cells, row, slopes[0, row - first], sums)
