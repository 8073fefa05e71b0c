"""Reading four features at once, which row-major tables allow by 4 x 4 transposition."""

from typing import Any

import numpy as np

from tercet.data.cells import Cells, read_feature
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.runtime.structs import CACHE_LINE

QUAD = 4


@inline
def stored_row(cells: Cells, row: int) -> int:
    return cells.rows[row] if len(cells.rows) else row


@helper
def are_adjacent(cells: Cells, first: int, count: int) -> bool:
    """Whether these features of a dense table lie side by side in each row."""
    address, stride, size = cells.address[first], cells.stride[first], cells.itemsize[first]
    adjacent = True
    for j in range(1, count):
        adjacent &= cells.address[first + j] == address + j * size
        adjacent &= (cells.stride[first + j] == stride) & (cells.itemsize[first + j] == size)
    return adjacent


@inline
def _cells_at(address: int, dtype: type) -> Any:
    return simd.load(simd.array_at(address, QUAD, dtype), 0, QUAD)


@inline
def _store_square(addresses: Any, out: np.ndarray, at: int, dtype: type) -> None:
    a, b = _cells_at(addresses[0], dtype), _cells_at(addresses[1], dtype)
    c, d = _cells_at(addresses[2], dtype), _cells_at(addresses[3], dtype)
    wide = simd.convert(simd.interleave(simd.interleave(a, c), simd.interleave(b, d)), np.float64)
    simd.store(out, (0, at), simd.take_lanes(wide, 0, 1, QUAD))
    simd.store(out, (1, at), simd.take_lanes(wide, 4, 1, QUAD))
    simd.store(out, (2, at), simd.take_lanes(wide, 8, 1, QUAD))
    simd.store(out, (3, at), simd.take_lanes(wide, 12, 1, QUAD))


@inline
def _transpose(
    cells: Cells, feature: int, start: int, count: int, out: np.ndarray, dtype: type
) -> None:
    address, stride, rows = cells.address[feature], cells.stride[feature], cells.rows
    if len(rows):
        for i in range(0, count, QUAD):
            a, b = address + rows[start + i] * stride, address + rows[start + i + 1] * stride
            c, d = address + rows[start + i + 2] * stride, address + rows[start + i + 3] * stride
            _store_square((a, b, c, d), out, i, dtype)
        return
    # The next rows follow in memory. Each quad fetches as much of them as it reads of these.
    ahead = simd.array_at(cells.address[0] + (start + count) * stride, 1, dtype)
    for i in range(0, count, QUAD):
        for cell in range(0, QUAD * QUAD, CACHE_LINE // ahead.itemsize):
            simd.prefetch(ahead, feature * count + QUAD * i + cell)
        at = address + (start + i) * stride
        _store_square((at, at + stride, at + 2 * stride, at + 3 * stride), out, i, dtype)


@inline
def _copy_run(address: int, count: int, out: np.ndarray, dtype: type) -> None:
    run = simd.array_at(address, count, dtype)
    for i in range(0, count, QUAD):
        simd.prefetch(run, count + i)  # a wide table has more columns than the CPU can follow
        simd.store(out, i, simd.convert(simd.load(run, i, QUAD), np.float64))


@helper
def _read_column(cells: Cells, feature: int, start: int, count: int, out: np.ndarray) -> None:
    size = cells.itemsize[feature]
    if cells.stride[feature] != size or count % QUAD or len(cells.rows):
        read_feature(cells, feature, start, count, out)
    elif size == 4:
        _copy_run(cells.address[feature] + start * size, count, out, np.float32)
    else:
        _copy_run(cells.address[feature] + start * size, count, out, np.float64)


@on_demand
def read_quad(cells: Cells, feature: int, start: int, count: int, out: np.ndarray) -> None:
    """out[j, i] = feature + j in row start + i, for up to QUAD features of a dense table."""
    n_features = simd.minimum(len(cells.address) - feature, QUAD)
    if n_features < QUAD or count % QUAD or not are_adjacent(cells, feature, QUAD):
        for j in range(n_features):
            _read_column(cells, feature + j, start, count, out[j])
    elif cells.itemsize[feature] == 4:
        _transpose(cells, feature, start, count, out, np.float32)
    else:
        _transpose(cells, feature, start, count, out, np.float64)
