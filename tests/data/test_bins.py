import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tercet.data.binned import apply_bins
from tercet.data.bins import learn_bins
from tercet.data.byte_codes import pack_sets, unpack_sets
from tercet.data.containers import open_input
from tercet.data.edges import edges_of
from tercet.data.encoding import learn_table

pytestmark = pytest.mark.kernels


def awkward_values(rows=3000):
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(size=rows),
        20240000 + rng.integers(200, size=rows) * 1e-6,  # one value, to float32
        rng.normal(size=rows) * 10.0 ** rng.integers(-300, 300, rows),
        np.where(rng.random(rows) < 0.7, np.nan, rng.integers(5, size=rows)),
        np.where(rng.random(rows) < 0.99, 0, rng.normal(size=rows)),
        np.full(rows, np.nan),
        np.where(rng.random(rows) < 0.1, np.nan, 20240000 + rng.integers(40, size=rows) * 1e-6),
        *(rng.random((30, rows)) < np.linspace(0, 1, 30)[:, None]),
    ]
    return np.column_stack(columns)


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
def test_bins_equal_a_naive_search(container):
    X = awkward_values()
    table = learn_table(open_input(container(X)))
    bins = learn_bins(table, None, 255)
    binned = apply_bins(table, bins)
    for feature, (x, edges) in enumerate(zip(X.T, bins.rules, strict=True)):
        expected = np.where(np.isnan(x), 0, np.searchsorted(edges, x) + 1)
        if binned.column_of[feature] < 0:
            found = binned.listed[:, [feature]].toarray()[:, 0] ^ bins.default[feature]
        else:
            found = binned.columns[binned.column_of[feature], : len(x)]
        assert_array_equal(found, expected)
        assert len(np.unique(expected)) == min(255, len(np.unique(x)))
        assert bins.density[feature] == pytest.approx(1 - np.bincount(expected).max() / len(x))


def test_a_heavy_value_leaves_the_others_their_bins():
    values = np.r_[np.arange(1000.0), np.full(9000, 2000.0)]
    edges = edges_of(values, np.ones(len(values)), 101)
    assert_array_equal(np.bincount(np.searchsorted(edges, values)), [10] * 100 + [9000])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_whole_weights_give_the_edges_of_repeated_rows(container):
    X, weights = awkward_values(500)[:, :8], np.random.default_rng(1).integers(1, 40, 500)
    weighted = learn_bins(learn_table(open_input(container(X))), 1.0 * weights, 64)
    repeated = learn_bins(learn_table(open_input(X.repeat(weights, axis=0))), None, 64)
    for found, expected in zip(weighted.rules, repeated.rules, strict=True):
        assert_array_equal(found, expected)
    assert_array_equal(weighted.default, repeated.default)
    assert weighted.density == pytest.approx(repeated.density)


def test_sets_of_bins_pack_and_unpack():
    members = np.random.default_rng(2).random((5, 256)) < 0.5
    assert_array_equal(unpack_sets(pack_sets(members)), members)
