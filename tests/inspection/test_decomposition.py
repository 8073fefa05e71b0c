import numpy as np
import pytest
from pytest import approx
from scipy.stats import binom
from sklearn.dummy import DummyClassifier, DummyRegressor

import tercet
from tercet import bias_variance
from tests.inspection.samples import mixed_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20_000, 3))
NOISE = RNG.normal(size=len(X))


def curved(X):
    """Its best linear fit is x0, which leaves a squared bias of ½."""
    return X[:, 0] + (X[:, 1] ** 2 - 1) / 2


def test_least_squares_has_its_known_terms():
    y = curved(X) + NOISE
    found = bias_variance(tercet.Ridge(1e-9), X, y, truth=curved, train_size=200, n_rounds=200)
    assert (found.bias, found.noise) == approx((0.5, 1), rel=0.1)
    # The sandwich variance: 1.5 for the intercept and two slopes, and 3.5 for that of x1.
    assert found.variance == approx(8 / 200, rel=0.15)
    assert not found.note and found.bagging is None


def test_without_the_truth_noise_stays_in_the_bias_and_the_result_says_so():
    y = 1e9 + 2 * NOISE[:400]
    found = bias_variance(
        DummyRegressor(), X[:100], y[:100], X_test=X[:400], y_test=y, n_rounds=400
    )
    assert found.variance == approx(y[:100].var() / 100, rel=0.2)
    assert found.bias == approx(np.square(y - y[:100].mean()).mean(), rel=0.01)
    assert found.expected_loss == approx(found.bias + found.variance)
    assert found.noise is None and "noise cannot be told from bias" in str(found)


def test_zero_one_terms_of_a_majority_guess():
    best = np.where(X[:, 0] > 0.5244, "rare", "usual")  # 30% and 70%
    y = np.where((NOISE > 1.2816) == (best == "rare"), "usual", "rare")  # 10% are flipped
    found = bias_variance(DummyClassifier(), X, y, truth=best, train_size=5, n_rounds=500)
    departs = binom.sf(2, 5, 0.34)
    assert (found.bias, found.noise) == approx((0.3, 0.1), abs=0.015)
    assert found.variance == approx(departs, abs=0.05)
    assert found.net_variance == approx(found.variance * (1 - 2 * found.bias))
    assert found.expected_loss == approx(0.34 * (1 - departs) + 0.66 * departs, abs=0.02)


def test_bagged_means_have_their_known_correlation():
    # Each tree is one leaf. A bootstrap mean of n adds (n - 1) / n of the plain mean's variance.
    model = tercet.RandomForestRegressor(6, min_samples_split=100)
    found = bias_variance(model, X[:4000], NOISE[:4000], train_size=20, n_rounds=300, n_jobs=1)
    assert found.bagging.member_variance == approx(1.95 / 20, rel=0.15)
    assert found.bagging.correlation == approx(1 / 1.95, abs=0.08)
    assert found.bagging.observed_variance == found.variance


@pytest.mark.parametrize(("n_classes", "loss"), [(0, None), (2, "squared"), (3, "0-1")])
def test_a_forests_fall_in_variance_is_as_predicted(n_classes, loss):
    kind = tercet.RandomForestClassifier if n_classes else tercet.RandomForestRegressor
    found, again = (
        bias_variance(kind(12), *mixed_table(n_classes), loss=loss, n_rounds=20, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    assert found.bagging == again.bagging and found.bias == again.bias
    assert found.bagging.observed_fall == approx(found.bagging.predicted_fall, abs=0.03)
    assert 0.3 < found.bagging.observed_fall < 1 and "correlation" in str(found)
    assert found.expected_loss == approx(found.bias + found.net_variance)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "0-1"}, "needs a classifier"),
        ({"X_test": X}, "pass both or neither"),
        ({"train_size": 75}, "below the 75 rows"),
        ({"truth": NOISE[:7]}, "truth has 7"),
        ({"n_rounds": 1}, "n_rounds must be"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bias_variance(tercet.Ridge(), X[:100], NOISE[:100], **options)
