import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from tercet.data import design as design_module
from tercet.data.dataset import ingest
from tercet.data.design import learn_design
from tercet.data.encoding import encode_table
from tercet.data.moments import feature_moments

pytestmark = pytest.mark.kernels


def dataset(X, weights=None):
    return ingest(X, np.zeros(X.shape[0]), weights, classify=False)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("as_sparse", [False, True])
def test_codes_gaps_and_names(as_sparse):
    frame = pd.DataFrame({"a": [1, np.nan, 4], "b": ["u", "v", None], "c": [2.0, 4, 6]})
    data = dataset(frame, [2, 1, 1])
    design = learn_design(data)
    design.check_state()
    assert design.names == ["a", "b=u", "b=v", "c", "a (missing)", "b (missing)"]
    assert design.column_of_output.tolist() == [0, 1, 1, 2, 0, 1]
    expected = [[1, 1, 0, 2, 0, 0], [2, 0, 1, 4, 1, 0], [4, 0, 0, 6, 0, 1]]
    assert dense(design.transform(data.table, as_sparse=as_sparse)).tolist() == expected
    new = encode_table(design.schema, pd.DataFrame({"a": [0], "b": ["new"], "c": [np.nan]}))
    assert dense(design.transform(new, as_sparse=as_sparse)).tolist() == [[0, 0, 0, 3.5, 0, 1]]


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
def test_standardising_matches_scikit_learn(container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 5)) * [1, 1e-9, 1, 0, 1e4] + [0, 0, 1e9, 0.1, 0]
    X[rng.random(700) < 0.5, 0] = 0
    weights = rng.random(700)
    data = dataset(container(X), weights)
    matrix = learn_design(data, standardize=True).transform(data.table)
    assert sparse.issparse(matrix) == data.table.is_sparse
    scaler = StandardScaler(with_mean=not data.table.is_sparse).fit(X, sample_weight=weights)
    np.testing.assert_allclose(dense(matrix), scaler.transform(X), rtol=1e-6, atol=1e-5)


def test_sparse_gaps_equal_dense_gaps():
    X = np.array([[0, 1, np.nan], [3, 0, 0], [np.nan, 0, 4], [0, 2, 2]])
    tables = [dataset(container(X)) for container in (np.array, sparse.csr_array)]
    first, second = (dense(learn_design(data).transform(data.table)) for data in tables)
    np.testing.assert_allclose(first, second)
    assert first[2].tolist() == [1, 0, 4, 1, 0]


def test_plain_input_is_not_copied_and_late_gaps_get_the_mean():
    X = np.arange(6, dtype=np.float32).reshape(3, 2)
    data = dataset(X)
    design = learn_design(data)
    assert np.shares_memory(design.transform(data.table), X)
    assert design.transform(encode_table(design.schema, [[np.nan, 7]])).tolist() == [[2, 7]]


def test_many_levels_stay_sparse():
    data = dataset(pd.DataFrame({"id": [f"v{i}" for i in range(3000)], "x": 1.0}))
    matrix = learn_design(data).transform(data.table)
    assert matrix.shape == (3000, 3001)
    assert matrix.nnz == 6000


def test_a_centred_design_reads_sparse_rows_in_blocks(monkeypatch):
    monkeypatch.setattr(design_module, "CELLS_PER_BLOCK", 40)
    X = np.random.default_rng(0).poisson(0.5, (25, 4)).astype(float)
    design = learn_design(dataset(X), standardize=True)
    blocks = list(design.blocks(encode_table(design.schema, sparse.csr_array(X))))
    assert [len(block) for block in blocks] == [10, 10, 5]
    np.testing.assert_allclose(np.vstack(blocks), (X - X.mean(0)) / X.std(0))


def test_moments_of_a_view_with_gaps():
    rng = np.random.default_rng(1)
    X = rng.normal(5, 2, (3000, 3))
    X[:400, 1] = np.nan
    rows = np.arange(0, 3000, 2)
    moments = feature_moments(dataset(X).take(rows).table, None)
    mean = np.nanmean(X[rows], axis=0)
    np.testing.assert_allclose(moments.mean, mean)
    np.testing.assert_allclose(moments.variance, np.nan_to_num(X[rows] - mean).var(axis=0))
    assert moments.has_gaps.tolist() == [False, True, False]
