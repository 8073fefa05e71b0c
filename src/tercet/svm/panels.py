"""Rows as the tiles read them, and panels: LANES rows laid side by side, a line for each cell."""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct

LANES = 16
GROUP = 6  # left rows whose sums fit in the registers together
QUAD = 4  # the side of a transposed square; dense rows are padded to a multiple of it
SPARE = 8  # rows past a tile's end, which its last group of rows may write
NO_OFFSETS, NO_INDICES = np.empty(0, np.int64), np.empty(0, np.int32)


class Rows(Struct):
    """Dense: `values` is rows by padded width. Sparse: it is one line, the data of a CSR matrix."""

    width: int  # cells of a row that are in use
    values: np.ndarray
    offsets: np.ndarray
    squares: np.ndarray  # float64: each row's squared length
    units: np.ndarray  # what 1 stands for in each packed row; empty if they are not packed
    indptr: np.ndarray  # empty when dense
    indices: np.ndarray


class Scratch(Struct):
    """One thread's buffers."""

    panel: np.ndarray  # features by LANES; when sparse, line 0 is zero and stands for absent ones
    slots: np.ndarray  # when sparse: each feature's line in the panel; all 0 between tiles
    offsets: np.ndarray  # of the panel's rows
    units: np.ndarray
    tile: np.ndarray  # left rows, and SPARE more, by LANES


@inline
def transpose(source: np.ndarray, rows: Any, column: int, out: np.ndarray, to: Any) -> None:
    """Copies QUAD columns of QUAD rows to the square of `out` whose corner is `to`, transposed."""
    even = simd.interleave(
        simd.load(source, (rows[0], column), QUAD), simd.load(source, (rows[2], column), QUAD)
    )
    odd = simd.interleave(
        simd.load(source, (rows[1], column), QUAD), simd.load(source, (rows[3], column), QUAD)
    )
    low = simd.interleave(simd.take_lanes(even, 0, 1, QUAD), simd.take_lanes(odd, 0, 1, QUAD))
    high = simd.interleave(simd.take_lanes(even, 4, 1, QUAD), simd.take_lanes(odd, 4, 1, QUAD))
    simd.store(out, to, simd.take_lanes(low, 0, 1, QUAD))
    simd.store(out, (to[0] + 1, to[1]), simd.take_lanes(low, 4, 1, QUAD))
    simd.store(out, (to[0] + 2, to[1]), simd.take_lanes(high, 0, 1, QUAD))
    simd.store(out, (to[0] + 3, to[1]), simd.take_lanes(high, 4, 1, QUAD))


@inline
def id_at(ids: np.ndarray, position: int) -> int:
    """A ragged end repeats its last row."""
    return ids[simd.minimum(position, len(ids) - 1)]


@inline
def store_group(tile: np.ndarray, t: int, sums: Any) -> None:
    for member in range(GROUP):
        simd.store(tile, (t + member) * LANES, sums[member])


@helper
def lay_dense(rows: Rows, ids: np.ndarray, start: int, panel: np.ndarray) -> None:
    for lane in range(0, LANES, QUAD):
        t = start + lane
        four = id_at(ids, t), id_at(ids, t + 1), id_at(ids, t + 2), id_at(ids, t + 3)
        for feature in range(0, rows.width, QUAD):
            transpose(rows.values, four, feature, panel, (feature, lane))


@helper
def lay_sparse(rows: Rows, ids: np.ndarray, start: int, scratch: Scratch) -> None:
    slots, panel, used = scratch.slots, scratch.panel, 0
    zero = simd.load(panel, 0, LANES)
    for lane in range(LANES):
        row = id_at(ids, start + lane)
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            # The next free line is cleared whether or not it is needed, to save a branch.
            simd.store(panel, (used + 1) * LANES, zero)
            slot = np.int64(slots[rows.indices[entry]])
            used += slot == 0
            slots[rows.indices[entry]] = slot = simd.select(slot == 0, used, slot)
            panel[slot, lane] = rows.values[0, entry]


@helper
def clear_slots(rows: Rows, ids: np.ndarray, start: int, slots: np.ndarray) -> None:
    for lane in range(LANES):
        row = id_at(ids, start + lane)
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            slots[rows.indices[entry]] = 0
