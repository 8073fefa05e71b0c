import numpy as np
import pytest
from scipy import sparse

from tercet.data.cells import GAP, INFINITY, oddities
from tercet.data.compressed import is_canonical

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_oddity_is_found_at_every_position_and_not_past_the_end(dtype):
    for length in 1, 16, 37:
        for position in range(length + 1):
            for odd, expected in (np.nan, GAP), (np.inf, INFINITY), (-np.inf, INFINITY):
                values = np.full(length + 1, np.finfo(dtype).max, dtype)
                values[position] = odd
                found = oddities(values.ctypes.data, length, values.itemsize)
                assert found == (expected if position < length else 0)
    values = np.array([np.inf, *[np.nan] * 40], dtype)
    assert oddities(values.ctypes.data, len(values), values.itemsize) == INFINITY


def test_a_misplaced_index_is_found_at_every_position():
    clean = sparse.csr_array(np.random.default_rng(0).random((9, 20)).round())
    assert is_canonical(clean)
    for entry in range(clean.nnz):
        for index in -1, clean.indices[entry - 1], 20:
            rows = clean.copy()
            rows.indices[entry] = index
            parts = np.split(rows.indices, rows.indptr[1:-1])
            expected = all((np.diff([-1, *part, 20]) > 0).all() for part in parts)
            assert is_canonical(rows) == expected
