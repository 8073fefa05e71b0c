"""Reading four features at once, which row-major tables allow by 4 x 4 transposition."""

import numpy as np

from tercet.data.cells import Cells, read_feature
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline

QUAD = 4


@inline
def _transpose(address: int, stride: int, count: int, out: np.ndarray, dtype: type) -> None:
    for i in range(0, count, QUAD):
        at = address + i * stride
        for row in range(QUAD):  # the next call is for the rows that follow
            simd.prefetch(simd.array_at(at + (count + row) * stride, 1, dtype), 0)
        a = simd.load(simd.array_at(at, QUAD, dtype), 0, QUAD)
        b = simd.load(simd.array_at(at + stride, QUAD, dtype), 0, QUAD)
        c = simd.load(simd.array_at(at + 2 * stride, QUAD, dtype), 0, QUAD)
        d = simd.load(simd.array_at(at + 3 * stride, QUAD, dtype), 0, QUAD)
        columns = simd.interleave(simd.interleave(a, c), simd.interleave(b, d))
        wide = simd.convert(columns, np.float64)
        simd.store(out, (0, i), simd.take_lanes(wide, 0, 1, QUAD))
        simd.store(out, (1, i), simd.take_lanes(wide, 4, 1, QUAD))
        simd.store(out, (2, i), simd.take_lanes(wide, 8, 1, QUAD))
        simd.store(out, (3, i), simd.take_lanes(wide, 12, 1, QUAD))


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


@helper
def read_quad(cells: Cells, feature: int, start: int, count: int, out: np.ndarray) -> None:
    """out[j, i] = feature + j in row start + i, for up to QUAD features of a dense table."""
    n_features = min(QUAD, len(cells.address) - feature)
    address, stride, size = cells.address[feature], cells.stride[feature], cells.itemsize[feature]
    adjacent = n_features == QUAD and count % QUAD == 0 and not len(cells.rows)
    for j in range(1, n_features):
        adjacent &= cells.address[feature + j] == address + j * size
        adjacent &= (cells.stride[feature + j] == stride) & (cells.itemsize[feature + j] == size)
    if not adjacent:
        for j in range(n_features):
            _read_column(cells, feature + j, start, count, out[j])
    elif size == 4:
        _transpose(address + start * stride, stride, count, out, np.float32)
    else:
        _transpose(address + start * stride, stride, count, out, np.float64)
