"""The scores of a dense table's rows, read in place. See `scores.py` for the coefficients.

A single score is kept as four partial sums, each of every fourth feature. A vector's lanes can then
be rows or features, whichever lie side by side in memory, and the result is the same to the bit.
"""

from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.data.design import Layout
from tercet.data.quads import QUAD, are_adjacent, read_quad, stored_row
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel

LANES, BLOCK = 8, 64
AHEAD = 2048  # bytes past a group of rows, where fetching the next ones starts


def new_scratch(n_scores: int) -> np.ndarray:
    """A line for each feature of a quad, and then for each sum."""
    return np.zeros((QUAD + max(QUAD, n_scores), BLOCK))


@helper
def _add_levels(
    layout: Layout, coef: np.ndarray, feature: int, values: np.ndarray, count: int, sums: np.ndarray
) -> None:
    """Adds a feature's levels and its gap indicator. A category's values then become 0."""
    for i in range(count):
        output = -1
        if values[i] != values[i]:
            output = layout.indicator[feature]
        elif layout.n_levels[feature]:
            output, values[i] = layout.first[feature] + np.int64(values[i]), 0
        if output >= 0:
            for k in range(coef.shape[1]):
                sums[k, i] += coef[output, k]


@inline
def _filled(values: np.ndarray, line: int, at: int, fill: float) -> Any:
    x = simd.load(values, (line, at), LANES)
    return simd.select(x == x, x, fill)


@inline
def _add_quad(
    layout: Layout, coef: np.ndarray, f0: int, values: np.ndarray, count: int, sums: np.ndarray
) -> None:
    """Past the last feature, `values` must be 0."""
    first, fill, last = layout.first, layout.fill, len(layout.fill) - 1
    f1, f2, f3 = simd.minimum(f0 + 1, last), simd.minimum(f0 + 2, last), simd.minimum(f0 + 3, last)
    o0, o1, o2, o3 = first[f0], first[f1], first[f2], first[f3]
    fill0, fill1, fill2, fill3 = fill[f0], fill[f1], fill[f2], fill[f3]
    for at in range(0, count, LANES):
        a, b = _filled(values, 0, at, fill0), _filled(values, 1, at, fill1)
        c, d = _filled(values, 2, at, fill2), _filled(values, 3, at, fill3)
        for k in range(len(sums)):
            total = simd.multiply_add(a, coef[o0, k], simd.load(sums, (k, at), LANES))
            total = simd.multiply_add(c, coef[o2, k], simd.multiply_add(b, coef[o1, k], total))
            simd.store(sums, (k, at), simd.multiply_add(d, coef[o3, k], total))


@inline
def _add_quad_apart(
    layout: Layout, coef: np.ndarray, f0: int, values: np.ndarray, count: int, sums: np.ndarray
) -> None:
    """For a single score: each feature of the quad adds to its own partial sum."""
    for j in range(simd.minimum(len(layout.fill) - f0, QUAD)):
        fill, slope = layout.fill[f0 + j], coef[layout.first[f0 + j], 0]
        for at in range(0, count, LANES):
            total = simd.load(sums, (j, at), LANES)
            simd.store(sums, (j, at), simd.multiply_add(_filled(values, j, at, fill), slope, total))


@helper
def _sum_by_features(
    cells: Cells, layout: Layout, coef: np.ndarray, first: int, count: int, scratch: np.ndarray
) -> None:
    """Leaves score k of row first + i, less its intercept, in scratch[QUAD + k, i]."""
    values, sums, n_features = scratch[:QUAD], scratch[QUAD:], len(layout.fill)
    for k in range(len(sums)):
        simd.store(sums, (k, 0), simd.splat(0.0, BLOCK))
    for quad in range(0, n_features, QUAD):
        read_quad(cells, quad, first, count, values)
        for j in range(QUAD):
            if quad + j >= n_features:
                simd.store(values, (j, 0), simd.splat(0.0, BLOCK))
            elif layout.n_levels[quad + j] or layout.indicator[quad + j] >= 0:
                _add_levels(layout, coef, quad + j, values[j], count, sums)
        if coef.shape[1] == 1:
            _add_quad_apart(layout, coef, quad, values, count, sums)
        else:
            _add_quad(layout, coef, quad, values, count, sums[: coef.shape[1]])
    for i in range(count if coef.shape[1] == 1 else 0):
        sums[0, i] = (sums[0, i] + sums[2, i]) + (sums[1, i] + sums[3, i])


@inline
def _row_address(cells: Cells, row: int, last: int) -> int:
    return cells.address[0] + stored_row(cells, simd.minimum(row, last)) * cells.stride[0]


@inline
def _up_to_quad(address: int, at: int, count: int, dtype: type) -> Any:
    row = simd.array_at(address, at + count, dtype)
    cells = simd.load(row, at, QUAD) if count == QUAD else simd.load_first(row, at, QUAD, count)
    return simd.convert(cells, np.float64)


@inline
def _add_to_rows(rows: Any, at: int, count: int, slopes: Any, sums: Any, dtype: type) -> Any:
    return (
        simd.multiply_add(_up_to_quad(rows[0], at, count, dtype), slopes, sums[0]),
        simd.multiply_add(_up_to_quad(rows[1], at, count, dtype), slopes, sums[1]),
        simd.multiply_add(_up_to_quad(rows[2], at, count, dtype), slopes, sums[2]),
        simd.multiply_add(_up_to_quad(rows[3], at, count, dtype), slopes, sums[3]),
    )


@inline
def _sum_by_rows(
    cells: Cells, coef: np.ndarray, first: int, count: int, out: np.ndarray, dtype: type
) -> bool:
    """A single score of row-major numbers. Returns whether none of them was a gap or infinite."""
    width, last, zero = len(cells.address), first + count - 1, simd.splat(0.0, QUAD)
    rest, probe = width % QUAD, 0.0
    last_slopes = simd.load_first(coef, width - rest, QUAD, rest)
    for i in range(0, count, QUAD):
        a, b = _row_address(cells, first + i, last), _row_address(cells, first + i + 1, last)
        c, d = _row_address(cells, first + i + 2, last), _row_address(cells, first + i + 3, last)
        rows, sums = (a, b, c, d), (zero, zero, zero, zero)
        following = simd.array_at(d + AHEAD, 1, dtype)
        for at in range(0, width - rest, QUAD):
            simd.prefetch(following, QUAD * at)
            sums = _add_to_rows(rows, at, QUAD, simd.load(coef, at, QUAD), sums, dtype)
        if rest:
            sums = _add_to_rows(rows, width - rest, rest, last_slopes, sums, dtype)
        out[i], out[i + 1] = simd.sum_lanes(sums[0]), simd.sum_lanes(sums[1])
        out[i + 2], out[i + 3] = simd.sum_lanes(sums[2]), simd.sum_lanes(sums[3])
        probe += ((out[i] + out[i + 1]) + (out[i + 2] + out[i + 3])) * 0
    return probe == 0


@kernel
def score_dense(
    cells: Cells, layout: Layout, coef: np.ndarray, start: int, scratch: np.ndarray, out: np.ndarray
) -> bool:
    """out[k, i] is the score of row start + i. Returns whether all are finite."""
    width, sums, probe = len(layout.fill), scratch[QUAD:], simd.splat(0.0, LANES)
    by_rows = len(out) == 1 and layout.is_plain and are_adjacent(cells, 0, width)
    for done in range(0, out.shape[1], BLOCK):
        first, count = start + done, simd.minimum(out.shape[1] - done, BLOCK)
        if by_rows and cells.itemsize[0] == 4:
            by_rows = _sum_by_rows(cells, coef, first, count, sums[0], np.float32)
        elif by_rows:
            by_rows = _sum_by_rows(cells, coef, first, count, sums[0], np.float64)
        if not by_rows:
            _sum_by_features(cells, layout, coef, first, count, scratch)
        for k in range(len(out)):
            for at in range(0, count, LANES):
                total = simd.load(sums, (k, at), LANES) + coef[len(coef) - 1, k]
                simd.store_first(out, (k, done + at), total, count - at)
                probe += total * 0
    return simd.sum_lanes(probe) == 0
