"""How large the tiles' buffers are, what their values cost, and so how their work is cut up."""

import math

import numpy as np

from tercet.runtime.structs import aligned_zeros
from tercet.svm.panels import LANES, NO_INDICES, SPARE, Rows, Scratch

CACHED_BYTES = 300_000
LARGEST_BLOCK = 2048  # the most rows of a working set, and of a pass over a tile


def terms_per_row(rows: Rows) -> float:
    return rows.values.size / len(rows.squares) * (2 if len(rows.units) else 1)


def new_scratch(right: Rows, left_rows: int) -> Scratch:
    """Buffers for tiles of up to `left_rows` rows against any of these right rows."""
    dtype, lines, slots = right.values.dtype, right.values.shape[1], NO_INDICES
    if len(right.indptr):
        lines = 2 + min(right.width, LANES * int((right.indptr[1:] - right.indptr[:-1]).max()))
        slots = np.zeros(right.width, np.int32)
    lanes = aligned_zeros((lines + 2 + left_rows + SPARE, LANES), dtype)
    return Scratch(lanes[:lines], slots, lanes[lines], lanes[lines + 1], lanes[lines + 2 :])


def value_cost(rows: Rows, share: float = 1.0) -> float:
    """Roughly, the nanoseconds that one kernel value takes. It only guides how work is cut up.

    `share` is that of the dense work which is left for thin rows, here and below.
    """
    cells = 3 * terms_per_row(rows) if len(rows.indptr) else share * rows.width
    return (cells + 12) * rows.values.itemsize / 180


def sources_per_pass(rows: Rows, count: int, share: float = 1.0) -> int:
    """Cuts `count` left rows into equal runs that, with their tile, stay in the second cache."""
    row_bytes = share * rows.values.nbytes / len(rows.squares) + LANES * rows.values.itemsize
    least = LARGEST_BLOCK if len(rows.indptr) else 192  # each run packs the right rows again
    most = min(LARGEST_BLOCK, max(least, int(CACHED_BYTES / row_bytes)))
    return max(1, math.ceil(count / max(1, math.ceil(count / most))))
