"""The decision values of a single dense row, for which a tile would leave most lanes idle.

Here the lanes are support vectors, which are laid in panels once. Every sum runs in the order of
`tiles.py`, so a row gets the same values to the bit, alone or among others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct, aligned_zeros
from tercet.svm.panels import LANES, Rows
from tercet.svm.scaling import Scaling, scale_row
from tercet.svm.tiles import RUN, Formula, add_terms, apply_formula

LONGEST_SQUARE = 1e30  # of a row that float32 can take


class Panels(Struct):
    formula: Formula
    scaling: Scaling
    values: np.ndarray  # panels by features by RUN support vectors
    offsets: np.ndarray
    # The terms of each pass, as CSR matrices of outputs by support vectors, end to end.
    starts: np.ndarray  # passes by outputs, and one more
    picks: np.ndarray
    weights: np.ndarray


def lay_panels(formula: Formula, scaling: Scaling, rows: Rows, passes: Sequence[Any]) -> Panels:
    """Each pass has the `ids` of its rows, and the `starts`, `picks` and `weights` of its terms."""
    ids = np.arange(len(rows.offsets) + -len(rows.offsets) % RUN) % len(rows.offsets)
    values = aligned_zeros((len(ids) // RUN, rows.width, RUN), rows.values.dtype)
    for panel, own in zip(values, ids.reshape(-1, RUN), strict=True):
        panel.T[:] = rows.values[own, : rows.width]
    earlier = np.cumsum([0] + [len(part.picks) for part in passes[:-1]])
    starts = np.array([part.starts for part in passes]) + earlier[:, None]
    picks = np.concatenate([part.ids[part.picks] for part in passes])
    weights = np.concatenate([part.weights for part in passes])
    return Panels(formula, scaling, values, rows.offsets[ids], starts, picks, weights)


@kernel
def add_row_products(
    panels: Panels, address: int, itemsize: int, row: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> bool:
    """out += W K(support vectors, the row at an address). Returns False if anything overflowed."""
    offset, square = scale_row(panels.scaling, address, itemsize, row)
    values, own = panels.values, simd.like(row[0], offset)
    for panel in range(len(values)):
        dots = simd.load(panels.offsets, panel * RUN, RUN) + own
        for cell in range(values.shape[1]):
            dots = simd.multiply_add(simd.load(values, (panel, cell, 0), RUN), row[cell], dots)
        simd.store(tile, panel * RUN, dots)
    apply_formula(panels.formula, tile, 0, len(tile) // LANES)
    is_safe, zero = square < LONGEST_SQUARE, simd.splat(simd.like(own, 0), 1)
    for output in range(len(out)):
        total = simd.load(out, output, 1)
        for part in range(len(panels.starts)):
            first, end = panels.starts[part, output], panels.starts[part, output + 1]
            total = add_terms(tile, 1, panels.picks, panels.weights, first, end, zero, total)
        simd.store(out, output, total)
        is_safe &= simd.lane(total, 0) * 0 == 0
    return is_safe
