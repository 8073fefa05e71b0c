"""The kernels that sum over rows, each against plain NumPy."""

import numpy as np
import pytest
from scipy import sparse

from tercet.data.dataset import ingest
from tercet.linear.losses import SQUARED
from tercet.linear.memory import Memory
from tercet.linear.objective import loss_on
from tercet.linear.problem import pose
from tercet.linear.products import gram_matrix
from tercet.linear.sweeps import Sweeper

pytestmark = pytest.mark.kernels


def posed(X, container, view=None):
    """The solver's rows, and the same as a matrix."""
    data = ingest(container(X), np.zeros(len(X)), classify=False)
    if view is not None:
        data, X = data.take(view), X[view]
    rows = pose(data, fit_intercept=True, standardize=False).rows
    return rows, np.c_[(X - rows.centre) * rows.factor[:-1], np.ones(len(X))]


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(2, 1), (128, 4), (131, 7), (1001, 29), (700, 100)], ids=str)
def test_gram_matrices_of_views_and_samples(container, shape):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.6, shape) * rng.normal(3, size=shape)
    rows, scaled = posed(X, container, rng.permutation(len(X)))
    np.testing.assert_allclose(gram_matrix(rows, rows.source()), scaled.T @ scaled, atol=1e-9)
    for count in 0, len(X) // 2:
        chosen, (weights, targets) = rng.permutation(len(X))[:count], rng.random((2, count))
        lines = np.c_[scaled[chosen], targets] * np.sqrt(weights)[:, None]
        got = gram_matrix(rows, rows.source(chosen, weights, targets))
        np.testing.assert_allclose(got, lines.T @ lines, atol=1e-9)


def test_a_sparse_pass_over_empty_short_and_long_rows():
    rng = np.random.default_rng(0)
    density = np.r_[np.full(200, 0.02), np.full(100, 0.5), np.zeros(70), np.full(9, 0.1)]
    density[[5, 63, 378]] = 1
    X = rng.normal(size=(379, 90)) * (rng.random((379, 90)) < density[:, None])
    rows, scaled = posed(X, sparse.csr_array)
    y, theta = rng.normal(size=379), rng.normal(size=(91, 1))
    value, gradient, curvature = Sweeper(rows, 1)(loss_on(rows, SQUARED, y), theta)
    errors = scaled @ theta[:, 0] - y
    assert (value, curvature) == pytest.approx((errors @ errors / 2, 379))
    np.testing.assert_allclose(gradient[:, 0], errors @ scaled, atol=1e-9)


@pytest.mark.parametrize("n_pairs", [0, 2, 7])
def test_the_memory_is_bfgs_on_its_last_pairs(n_pairs):
    rng = np.random.default_rng(0)
    steps, gradient = rng.normal(size=(n_pairs, 21)), rng.normal(size=21)
    changes = steps * rng.uniform(1, 9, 21)
    memory, inverse = Memory(3, 21), np.eye(21) / 2
    for step, change in zip(steps, changes, strict=True):
        memory.add(step, change)
    for step, change in zip(steps[-3:], changes[-3:], strict=True):
        shear = np.eye(21) - np.outer(step, change) / (step @ change)
        inverse = shear @ inverse @ shear.T + np.outer(step, step) / (step @ change)
    np.testing.assert_allclose(memory.solve(gradient, lambda g: g / 2, False), inverse @ gradient)
