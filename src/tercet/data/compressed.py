"""One pass that confirms a CSR matrix is safe for kernels, where SciPy would make four."""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct

LANES = 32


class _Indices(Struct):
    indptr: np.ndarray
    indices: np.ndarray
    width: int


@kernel
def _ascend_in_range(matrix: _Indices) -> bool:
    indptr, indices = matrix.indptr, matrix.indices
    # Every fall of the indices must be at the start of a row.
    falls = 0
    whole = max(0, len(indices) - 1) // LANES * LANES
    for entry in range(0, whole, LANES):
        falls += simd.count_true(
            simd.load(indices, entry + 1, LANES) <= simd.load(indices, entry, LANES)
        )
    for entry in range(whole + 1, len(indices)):
        falls += indices[entry] <= indices[entry - 1]
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        if not 0 <= start <= stop <= len(indices):
            return False
        if start < stop:
            if indices[start] < 0 or indices[stop - 1] >= matrix.width:
                return False
            falls -= start > 0 and indices[start] <= indices[start - 1]
    return falls == 0


def is_canonical(rows: Any) -> bool:
    """Whether each row's indices ascend and are in range. False also for 64-bit indices."""
    if rows.indices.dtype != np.int32 or not rows.indices.flags.c_contiguous:
        return False
    indptr = np.ascontiguousarray(rows.indptr, np.int64)
    covers = len(indptr) == rows.shape[0] + 1 and indptr[0] == 0
    if not (covers and indptr[-1] == len(rows.indices) == len(rows.data)):
        return False
    return _ascend_in_range(_Indices(indptr, rows.indices, rows.shape[1]))
