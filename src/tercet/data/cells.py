"""How kernels read a table in place, whatever its dtypes, memory order or sparsity."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct

INFINITY, GAP = 1, 2
LANES = 16


class Cells(Struct):
    """Dense: where each feature lives in memory. Sparse: CSR arrays. Valid while its table is."""

    n_rows: int
    is_sparse: bool
    address: np.ndarray  # per feature: of its first value
    stride: np.ndarray  # per feature: bytes between rows
    itemsize: np.ndarray  # per feature: 4 or 8
    rows: np.ndarray  # the stored rows that a view shows; empty for all of them
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


@inline
def float_at(address: int, itemsize: int) -> float:
    if itemsize == 4:
        return np.float64(simd.array_at(address, 1, np.float32)[0])
    return simd.array_at(address, 1, np.float64)[0]


@inline
def _copy(cells: Cells, feature: int, start: int, count: int, out: np.ndarray, dtype: type) -> None:
    address, stride, rows = cells.address[feature], cells.stride[feature], cells.rows
    if len(rows):
        for i in range(count):
            out[i] = simd.array_at(address + rows[start + i] * stride, 1, dtype)[0]
    else:
        for i in range(count):
            out[i] = simd.array_at(address + (start + i) * stride, 1, dtype)[0]


@helper
def read_feature(cells: Cells, feature: int, start: int, count: int, out: np.ndarray) -> None:
    """out[i] = the feature in row start + i. For dense tables."""
    if cells.itemsize[feature] == 4:
        _copy(cells, feature, start, count, out, np.float32)
    else:
        _copy(cells, feature, start, count, out, np.float64)


@helper
def read_rows(cells: Cells, start: int, count: int, slots: np.ndarray, tile: np.ndarray) -> None:
    """tile[i, slots[f]] = feature f in row start + i, for each f whose slot is not -1."""
    if cells.is_sparse:
        for i in range(count):
            for slot in range(tile.shape[1]):
                tile[i, slot] = 0
            for entry in range(cells.indptr[start + i], cells.indptr[start + i + 1]):
                slot = slots[cells.indices[entry]]
                if slot >= 0:
                    tile[i, slot] = cells.data[entry]
        return
    for feature in range(len(slots)):
        slot = slots[feature]
        if slot >= 0:
            for i in range(count):
                row = cells.rows[start + i] if len(cells.rows) else start + i
                address = cells.address[feature] + row * cells.stride[feature]
                tile[i, slot] = float_at(address, cells.itemsize[feature])


@inline
def _oddities(values: np.ndarray) -> int:
    largest = spoilt = simd.load_first(values, 0, LANES, 0)
    for i in range(0, len(values), LANES):
        rest = len(values) - i
        some = (
            simd.load(values, i, LANES)
            if rest >= LANES
            else simd.load_first(values, i, LANES, rest)
        )
        # A gap never wins the maximum, and only a finite number times 0 is 0.
        largest = simd.maximum(simd.absolute(some), largest)
        spoilt = simd.multiply_add(some, 0, spoilt)
    if simd.mask_bits(largest == np.inf):
        return INFINITY
    return GAP if simd.mask_bits(spoilt != 0) else 0


@helper
def oddities_at(address: int, count: int, itemsize: int) -> int:
    """Among `count` consecutive floats: INFINITY if there is one, or else GAP or 0."""
    if itemsize == 4:
        return _oddities(simd.array_at(address, count, np.float32))
    return _oddities(simd.array_at(address, count, np.float64))


@kernel
def oddities(address: int, count: int, itemsize: int) -> int:
    return oddities_at(address, count, itemsize)


@kernel
def feature_oddities(cells: Cells, first: int, last: int) -> int:
    """Among these features of a dense table."""
    found = 0
    for feature in range(first, last):
        address, stride = cells.address[feature], cells.stride[feature]
        is_run = stride == cells.itemsize[feature] and len(cells.rows) == 0
        length = cells.n_rows if is_run else 1
        for i in range(1 if is_run else cells.n_rows):
            row = cells.rows[i] if len(cells.rows) else i
            found |= oddities_at(address + row * stride, length, cells.itemsize[feature])
    return found
