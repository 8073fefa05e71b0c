"""A kernel compiles once, whatever holds the numbers."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numba.core.dispatcher import Dispatcher
from scipy import sparse

from tests.contract.samples import numeric_sample, outputs
from tests.listed import for_each


def read_only(X):
    return np.broadcast_to(X, X.shape)


def with_long_indices(X):
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


FORMS = [
    np.array,
    np.float32,
    np.asfortranarray,
    read_only,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: np.int32(10 * X),
    pd.DataFrame,
    pl.DataFrame,
    lambda X: sparse.csc_matrix(X, dtype=np.float32),
    with_long_indices,
]


def compiled_twice():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("tercet.")]
    items = [getattr(item, "kernel", item) for module in modules for item in vars(module).values()]
    kernels = {item for item in items if isinstance(item, Dispatcher)}
    return {kernel.__name__: kernel.signatures for kernel in kernels if len(kernel.signatures) > 1}


@for_each()
@pytest.mark.filterwarnings("ignore")
def test_no_dtype_order_or_container_compiles_a_kernel_again(listed):
    X, y = numeric_sample(listed, rows=60)
    before = compiled_twice()  # by tests that call a kernel themselves
    for form in FORMS:
        model = listed.make().fit(form(X), read_only(y), read_only(np.arange(60) % 2 + 1))
        outputs(model, form(np.tile(X, (10, 1))))
        outputs(model, form(X[:1]))
    assert compiled_twice() == before
