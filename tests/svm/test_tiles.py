"""The compiled kernel values, against scikit-learn's, and their error estimates."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from tercet.runtime.team import Team
from tercet.svm import sizing
from tercet.svm.crew import Crew
from tercet.svm.expansion import TileExpansion
from tercet.svm.function import KernelFunction, Precision
from tercet.svm.gram import TileGram
from tests.svm.reference import KERNELS

pytestmark = pytest.mark.kernels

FORMS = [(np.asarray, precision) for precision in Precision]
FORMS += [(sparse.csr_array, Precision.SINGLE), (sparse.csr_array, Precision.DOUBLE)]


def rows_and_kernel(name, count, width):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(count, width)) * (rng.random((count, width)) < 0.6)
    X[3] = 0
    options = {"gamma": 1 / width, "degree": 3, "coef0": 0.4}
    return (
        X,
        KernelFunction(name, **options),
        pairwise_kernels(X, X, name, filter_params=True, **options),
    )


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("form", "precision"), FORMS)
@pytest.mark.parametrize("width", [1, 7, 37])
def test_blocks_and_products_are_within_their_error_estimates(name, form, precision, width):
    X, function, K = rows_and_kernel(name, 131, width)
    gram, crew = TileGram(function, form(X), np.zeros(width), precision), Crew(Team([]), None)
    rng = np.random.default_rng(0)
    ids, block = rng.permutation(131)[:112], np.zeros((112, 128), precision.dtype)
    gram.fill_block(ids, block, crew)
    allowed = 4 * np.outer(gram.sizes[ids], gram.sizes[ids]) + 1e-14
    assert (np.abs(block[:, :112] - K[np.ix_(ids, ids)]) <= allowed).all()

    ids, weights, out = ids[:101], rng.normal(size=101), np.ones(101)
    gram.add_products(ids, weights, ids, out, crew)
    errors = np.abs(out - 1 - weights @ K[np.ix_(ids, ids)])
    assert (errors <= 2 * gram.noise(ids, weights) + 1e-13).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_expansion_with_several_outputs_and_passes(form):
    X, function, K = rows_and_kernel("rbf", 2100, 5)
    coefficients = sparse.random_array((4, 2100), density=0.3, format="csr", rng=0)
    expansion = TileExpansion(function, form(X), coefficients, np.arange(4.0), Precision.DOUBLE)
    assert len(expansion.passes) > 1
    expected = coefficients @ K[:, :19] + np.arange(4)[:, None]
    np.testing.assert_allclose(expansion(X[:19]), expected, rtol=1e-12)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("precision", [Precision.SINGLE, Precision.DOUBLE])
@pytest.mark.parametrize("density", [0.2, 1])
def test_a_row_gets_the_same_values_alone(name, precision, density, monkeypatch):
    monkeypatch.setattr(sizing, "CACHED_BYTES", 1)
    rng = np.random.default_rng(0)
    X = 1 + rng.normal(size=(421, 13)) * (rng.random((421, 13)) < density)
    coefficients = sparse.random_array((3, 421), density=0.5, format="csr", rng=0)
    function = KernelFunction(name, 0.05, 2, 0.5)
    expansion = TileExpansion(function, X, coefficients, np.arange(3.0), precision)
    assert len(expansion.passes) == 3
    for new in X[:5] + 0.3, X[:5].astype(np.float32):
        alone = np.hstack([expansion(row[None]) for row in new])
        np.testing.assert_array_equal(alone, expansion(new))


def test_rows_that_overflow_float32_are_redone():
    X, function, _ = rows_and_kernel("poly", 50, 4)
    model = function, X, sparse.eye_array(50, format="csr"), np.zeros(50)
    queries = X[:2] * [[1], [1e20]]
    single, double = (
        TileExpansion(*model, p)(queries) for p in (Precision.SINGLE, Precision.DOUBLE)
    )
    np.testing.assert_allclose(single, double, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(
        TileExpansion(*model, Precision.SINGLE)(queries[1:]), single[:, 1:]
    )
