"""Kernel values, a tile at a time: any number of left rows against LANES right rows.

The right rows are transposed into a panel, so that a dot product is one multiply-add per feature
for all of them, and the left rows are read in place. Rows arrive scaled (see `scaling.py`), so with
p = a . b + offset[a] + offset[b] the kernels are p, p^degree, 2^p and tanh(p).

The arrays' dtype, float32 or float64, is the precision of the work. Packed rows hold two 16-bit
integers in place of each float32, and are multiplied at twice the speed.
"""

import math
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.svm.panels import (
    GROUP,
    LANES,
    QUAD,
    Rows,
    Scratch,
    clear_slots,
    id_at,
    lay_dense,
    lay_sparse,
    store_group,
    transpose,
)
from tercet.svm.thin import thin_dots

RUN = 2 * LANES  # values whose long chains of dependent steps can overlap
STRIP = 96  # left rows whose values stay in the first-level cache between two passes
LINEAR, POLY, RBF, SIGMOID = range(4)
TANH_RATE = -2 / math.log(2)


class Formula(Struct):
    kind: int
    degree: int


@inline
def _group(ids: np.ndarray, t: int) -> Any:
    return (
        ids[t],
        id_at(ids, t + 1),
        id_at(ids, t + 2),
        id_at(ids, t + 3),
        id_at(ids, t + 4),
        id_at(ids, t + 5),
    )


@helper
def _dense_dots(rows: Rows, ids: np.ndarray, start: int, stop: int, scratch: Scratch) -> None:
    values, offsets, tile = rows.values, rows.offsets, scratch.tile
    for t in range(start, stop, GROUP):
        r0, r1, r2, r3, r4, r5 = _group(ids, t)
        base = simd.load(scratch.offsets, 0, LANES)
        s0, s1, s2 = base + offsets[r0], base + offsets[r1], base + offsets[r2]
        s3, s4, s5 = base + offsets[r3], base + offsets[r4], base + offsets[r5]
        for cell in range(rows.width):
            line = simd.load(scratch.panel, cell * LANES, LANES)
            s0 = simd.multiply_add(values[r0, cell], line, s0)
            s1 = simd.multiply_add(values[r1, cell], line, s1)
            s2 = simd.multiply_add(values[r2, cell], line, s2)
            s3 = simd.multiply_add(values[r3, cell], line, s3)
            s4 = simd.multiply_add(values[r4, cell], line, s4)
            s5 = simd.multiply_add(values[r5, cell], line, s5)
        store_group(tile, t, (s0, s1, s2, s3, s4, s5))


@inline
def _pair_products(values: np.ndarray, row: int, cell: int, line: Any) -> Any:
    own = simd.splat(simd.load_as(values, (row, cell), np.int32), LANES)
    return simd.multiply_pairs(own, line)


@inline
def _unpack(rows: Rows, row: int, sums: Any, scratch: Scratch, t: int) -> None:
    units = simd.load(scratch.units, 0, LANES) * rows.units[row]
    offsets = simd.load(scratch.offsets, 0, LANES) + rows.offsets[row]
    products = simd.convert(sums, scratch.tile.dtype.type)
    simd.store(scratch.tile, t * LANES, simd.multiply_add(products, units, offsets))


@helper
def _packed_dots(rows: Rows, ids: np.ndarray, start: int, stop: int, scratch: Scratch) -> None:
    values = rows.values
    for t in range(start, stop, GROUP):
        r0, r1, r2, r3, r4, r5 = _group(ids, t)
        s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(np.int32(0), LANES)
        for cell in range(rows.width):
            line = simd.reinterpret(simd.load(scratch.panel, cell * LANES, LANES), np.int32)
            line = simd.take_lanes(line, 0, 1, LANES)
            s0 += _pair_products(values, r0, cell, line)
            s1 += _pair_products(values, r1, cell, line)
            s2 += _pair_products(values, r2, cell, line)
            s3 += _pair_products(values, r3, cell, line)
            s4 += _pair_products(values, r4, cell, line)
            s5 += _pair_products(values, r5, cell, line)
        _unpack(rows, r0, s0, scratch, t)
        _unpack(rows, r1, s1, scratch, t + 1)
        _unpack(rows, r2, s2, scratch, t + 2)
        _unpack(rows, r3, s3, scratch, t + 3)
        _unpack(rows, r4, s4, scratch, t + 4)
        _unpack(rows, r5, s5, scratch, t + 5)


@inline
def _add_entry(rows: Rows, entry: int, scratch: Scratch, total: Any) -> Any:
    line = simd.load(scratch.panel, scratch.slots[rows.indices[entry]] * LANES, LANES)
    return simd.multiply_add(rows.values[0, entry], line, total)


@helper
def _sparse_dots(rows: Rows, ids: np.ndarray, start: int, stop: int, scratch: Scratch) -> None:
    for t in range(start, stop):
        first, end = rows.indptr[ids[t]], rows.indptr[ids[t] + 1]
        a = simd.load(scratch.offsets, 0, LANES) + rows.offsets[ids[t]]
        b = c = d = simd.like(a, 0)
        rest = end - ((end - first) & 3)
        for entry in range(first, rest, 4):
            a, b = _add_entry(rows, entry, scratch, a), _add_entry(rows, entry + 1, scratch, b)
            c, d = _add_entry(rows, entry + 2, scratch, c), _add_entry(rows, entry + 3, scratch, d)
        for entry in range(rest, end):
            a = _add_entry(rows, entry, scratch, a)
        simd.store(scratch.tile, t * LANES, (a + b) + (c + d))


@inline
def _power(base: Any, degree: int) -> Any:
    result = simd.like(base, 1)
    while degree > 0:
        if degree & 1:
            result *= base
        base *= base
        degree >>= 1
    return result


@inline
def _tanh(x: Any) -> Any:
    small = simd.decay(simd.absolute(x) * TANH_RATE)
    size = (1 - small) / (1 + small)
    return simd.select(x < 0, -size, size)


@helper
def apply_formula(formula: Formula, tile: np.ndarray, start: int, stop: int) -> None:
    """Turns p into kernel values."""
    if formula.kind == RBF:
        for at in range(start * LANES, stop * LANES, RUN):
            simd.store(tile, at, simd.decay(simd.load(tile, at, RUN)))
    elif formula.kind == SIGMOID:
        for at in range(start * LANES, stop * LANES, LANES):
            simd.store(tile, at, _tanh(simd.load(tile, at, LANES)))
    elif formula.kind == POLY:
        for at in range(start * LANES, stop * LANES, RUN):
            simd.store(tile, at, _power(simd.load(tile, at, RUN), formula.degree))


@helper
def _fill_tile(
    formula: Formula,
    left: Rows,
    left_ids: np.ndarray,
    first: int,
    right: Rows,
    right_ids: np.ndarray,
    start: int,
    scratch: Scratch,
) -> None:
    """tile[t, lane] = K(left_ids[t], right_ids[start + lane]), for each t from `first` on."""
    is_sparse, is_packed = len(right.indptr) > 0, left.values.itemsize == 4 and len(left.units) > 0
    for lane in range(LANES):
        row = id_at(right_ids, start + lane)
        scratch.offsets[lane] = right.offsets[row]
        scratch.units[lane] = right.units[row] if is_packed else 1
    if is_sparse:
        lay_sparse(right, right_ids, start, scratch)
    else:
        lay_dense(right, right_ids, start, scratch.panel)
    for strip in range(first, len(left_ids), STRIP):
        stop = simd.minimum(strip + STRIP, len(left_ids))
        if is_sparse:
            _sparse_dots(left, left_ids, strip, stop, scratch)
        elif len(left.indptr):
            thin_dots(left, strip, stop, scratch)
        elif is_packed:
            _packed_dots(left, left_ids, strip, stop, scratch)
        else:
            _dense_dots(left, left_ids, strip, stop, scratch)
        apply_formula(formula, scratch.tile, strip, stop)
    if is_sparse:
        clear_slots(right, right_ids, start, scratch.slots)


@kernel
def fill_block(
    formula: Formula,
    rows: Rows,
    ids: np.ndarray,
    first: int,
    step: int,
    scratch: Scratch,
    block: np.ndarray,
) -> None:
    """Panels first, first + step... of the symmetric block K(ids, ids), of whole panels."""
    tile = scratch.tile
    for start in range(first * LANES, len(ids), step * LANES):
        _fill_tile(formula, rows, ids, start, rows, ids, start, scratch)
        for t in range(start, len(ids)):
            simd.store(block, (t, start), simd.load(tile, t * LANES, LANES))
        for lane in range(0, LANES, QUAD):
            for t in range(start + LANES, len(ids), QUAD):
                transpose(tile, (t, t + 1, t + 2, t + 3), lane, block, (start + lane, t))


@inline
def add_terms(
    tile: Any, stride: int, picks: Any, weights: Any, first: int, end: int, zero: Any, total: Any
) -> Any:
    """`total`, plus these terms: each is a weight times the tile's values from pick * stride on.

    Terms are added in fours, and the fours in float64, because long sums cancel heavily.
    """
    rest = end - ((end - first) & 3)
    for four in range(first, rest, 4):
        part = zero
        for t in range(4):
            values = simd.load(tile, picks[four + t] * stride, zero)
            part = simd.multiply_add(weights[four + t], values, part)
        total += simd.convert(part, np.float64)
    part = zero
    for t in range(rest, end):
        part = simd.multiply_add(weights[t], simd.load(tile, picks[t] * stride, zero), part)
    return total + simd.convert(part, np.float64)


@kernel
def add_products(
    formula: Formula,
    left: Rows,
    left_ids: np.ndarray,
    starts: np.ndarray,
    picks: np.ndarray,
    weights: np.ndarray,
    right: Rows,
    right_ids: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """out += W K(left_ids, right_ids), for the CSR matrix W = (weights, picks, starts)."""
    tile = scratch.tile
    zero = simd.like(simd.load(tile, 0, LANES), 0)
    for start in range(0, len(right_ids), LANES):
        _fill_tile(formula, left, left_ids, 0, right, right_ids, start, scratch)
        count = len(right_ids) - start
        for output in range(len(out)):
            first, end = starts[output], starts[output + 1]
            total = simd.load_first(out, (output, start), LANES, count)
            total = add_terms(tile, LANES, picks, weights, first, end, zero, total)
            simd.store_first(out, (output, start), total, count)
