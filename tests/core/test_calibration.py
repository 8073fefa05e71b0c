import numpy as np
import pytest
from scipy import optimize, special

from tercet.core.calibration import couple, fit_sigmoid

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_sigmoid_minimises_platts_loss(scale):
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=201), rng.uniform(0.5, 2, 201)
    positive = rng.random(201) < special.expit(3 * scores - 1)
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss(line):
        raw = line[0] * scores + line[1]
        return weights @ (np.logaddexp(0, raw) - targets * raw)

    slope, offset = fit_sigmoid(scores * scale, positive, weights)
    np.testing.assert_allclose(
        [slope * scale, offset], optimize.minimize(loss, [1, 0]).x, rtol=1e-4
    )


def test_scores_that_mislead_give_the_prior():
    slope, offset = fit_sigmoid(np.arange(100.0), np.arange(100) < 25, np.ones(100))
    assert 0 < slope < 1e-6
    assert special.expit(offset) == pytest.approx(0.25, abs=0.01)


def test_pairs_that_agree_are_coupled_exactly():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 7)
    first, second = np.triu_indices(5, 1)
    log_odds = np.log(truth[:, first] / truth[:, second]).T.copy()
    np.testing.assert_allclose(np.exp(couple(log_odds, 5)), truth)
    assert np.isfinite(couple(log_odds * 1e9, 5)).all()
