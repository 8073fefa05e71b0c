import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from tercet.svm import sizing
from tercet.svm.expansion import TileExpansion
from tercet.svm.function import KernelFunction, Precision

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("name", "precision"),
    [("rbf", Precision.DOUBLE), *((name, Precision.SINGLE) for name in ("rbf", "poly", "sigmoid"))],
)
def test_thin_vectors_are_within_their_error_estimates(name, precision, monkeypatch):
    monkeypatch.setattr(sizing, "CACHED_BYTES", 1)
    rng = np.random.default_rng(0)
    X = rng.poisson(0.15, (550, 21)).astype(float)
    X[:, 3] = rng.normal(size=len(X))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    vectors, new = X[:499], X[499:]
    weights = sparse.csr_array(rng.normal(size=(3, 499)) * (rng.random((3, 499)) < 0.6))
    function = KernelFunction(name, 0.05, 2, 0.5)
    expansion = TileExpansion(function, vectors, weights, np.arange(3.0), precision)
    assert expansion.entries.mean() < 5
    assert len(expansion.passes) == 3
    options = {"gamma": 0.05, "degree": 2, "coef0": 0.5, "filter_params": True}
    expected = weights @ pairwise_kernels(vectors, new, name, **options) + [[0], [1], [2]]
    values, squares = expansion.evaluate(new)
    allowed = 2 * expansion.output_errors[:, None] * expansion.error_sizes(squares) + 1e-13
    assert (np.abs(values - expected) <= allowed).all()
