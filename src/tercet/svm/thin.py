"""Dense rows that are mostly one usual value per column, such as one-hot codes and counts.

With those values as the centre, most cells are 0, and a dot product with a dense panel needs only
the others. Thin rows are listed GROUP at a time, their entries dealt in turn and padded with zeros
to the group's longest. `indptr` says where each group starts, and `indices` are places in a panel.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.svm.panels import GROUP, LANES, Rows, Scratch, store_group

SAMPLE = 64
LEAST_USUAL, MOST_UNUSUAL = 0.4, 0.45  # shares: of a column, and of all cells
ENTRY_COST = 1.4  # in dense cells


def thinning_centre(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray | None:
    """`centre`, with each column's usual value where it has one. None if few cells would be 0."""
    sample = vectors[:: 1 + len(vectors) // SAMPLE]
    middle = np.sort(sample, axis=0)[len(sample) // 2]
    shares = (sample == middle).mean(axis=0)
    has_usual = shares > LEAST_USUAL
    is_thin = 1 - (shares * has_usual).mean() < MOST_UNUSUAL
    return np.where(has_usual, middle, centre) if is_thin else None


@kernel
def _deal(values: np.ndarray, ids: np.ndarray, thin: Rows) -> None:
    for t in range(len(ids)):
        entry = thin.indptr[t // GROUP] + t % GROUP
        for cell in range(thin.width):
            if values[ids[t], cell]:
                thin.indices[entry], thin.values[0, entry] = cell * LANES, values[ids[t], cell]
                entry += GROUP


def thin_rows(rows: Rows, ids: np.ndarray, counts: np.ndarray) -> Rows:
    """The dense rows `ids`, whose `counts` of entries are in descending order."""
    indptr = np.append(0, np.cumsum(GROUP * counts[::GROUP]))
    thin = replace(
        rows,
        values=np.zeros((1, indptr[-1]), rows.values.dtype),
        offsets=np.append(rows.offsets[ids], np.zeros(GROUP, rows.offsets.dtype)),
        squares=rows.squares[ids],
        indptr=indptr,
        indices=np.zeros(indptr[-1], np.int32),
    )
    _deal(rows.values, ids, thin)
    return thin


@inline
def _add_entry(rows: Rows, entry: int, panel: np.ndarray, total: Any) -> Any:
    line = simd.load(panel, rows.indices[entry], LANES)
    return simd.multiply_add(rows.values[0, entry], line, total)


@helper
def thin_dots(rows: Rows, start: int, stop: int, scratch: Scratch) -> None:
    offsets, panel, tile = rows.offsets, scratch.panel, scratch.tile
    for t in range(start, stop, GROUP):
        base = simd.load(scratch.offsets, 0, LANES)
        s0, s1, s2 = base + offsets[t], base + offsets[t + 1], base + offsets[t + 2]
        s3, s4, s5 = base + offsets[t + 3], base + offsets[t + 4], base + offsets[t + 5]
        for entry in range(rows.indptr[t // GROUP], rows.indptr[t // GROUP + 1], GROUP):
            s0 = _add_entry(rows, entry, panel, s0)
            s1 = _add_entry(rows, entry + 1, panel, s1)
            s2 = _add_entry(rows, entry + 2, panel, s2)
            s3 = _add_entry(rows, entry + 3, panel, s3)
            s4 = _add_entry(rows, entry + 4, panel, s4)
            s5 = _add_entry(rows, entry + 5, panel, s5)
        store_group(tile, t, (s0, s1, s2, s3, s4, s5))
