import pickle

import numpy as np
import pytest

from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct, aligned_zeros, data_address

pytestmark = pytest.mark.kernels


class Inner(Struct):
    scale: float
    grid: np.ndarray


class Outer(Struct):
    row: int
    inner: Inner
    negates: bool


@kernel
def read_last(outer):
    value = outer.inner.scale * outer.inner.grid[outer.row, outer.inner.grid.shape[1] - 1]
    return -value if outer.negates else value


def test_a_kernel_reads_every_kind_of_field():
    for dtype in np.float32, np.int64:
        outer = Outer(1, Inner(0.5, np.arange(6, dtype=dtype).reshape(2, 3)), True)
        assert read_last(outer) == read_last(pickle.loads(pickle.dumps(outer))) == -2.5


def test_a_strided_field_is_refused():
    with pytest.raises(ValueError, match=r"Inner\.grid must be C-contiguous"):
        Inner(1.0, np.ones((4, 4))[:, ::2])


def test_the_data_address_is_the_one_that_numpy_reports():
    whole = np.arange(24.0).reshape(4, 6)
    for array in whole, whole[2:, ::-1], np.frombuffer(b"12345678"), np.ma.array(whole), whole[:0]:
        assert data_address(array) == array.ctypes.data
    assert data_address(aligned_zeros((3, 5), np.uint8)) % 64 == 0
