import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

from tercet import LogisticRegression
from tercet.linear.inference import SeparationWarning

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("error::UserWarning")]


def table(n_rows=300, width=5, n_classes=2, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < density)
    scores = X @ rng.normal(size=(width, n_classes)) / np.sqrt(width * density)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def objective(model, X, y, l1_ratio=0):
    w = model.coef_.astype(float)
    z = X @ w.T + model.intercept_
    z = np.c_[0 * z, z] if len(w) == 1 else z
    loss = (logsumexp(z, axis=1) - z[np.arange(len(y)), y]).sum()
    return loss + (1 - l1_ratio) * (w**2).sum() / 2 + l1_ratio * np.abs(w).sum()


def exact(**options):
    return peer.LogisticRegression(**{"solver": "newton-cg", "tol": 1e-11, **options})


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"class_weight": "balanced"}])
def test_coefficients_match_scikit_learn(container, n_classes, options):
    X, y = table(n_classes=n_classes)
    X, weights = X + 1, np.random.default_rng(1).random(len(y)) * 3
    ours = LogisticRegression(C=0.5, tol=1e-9, **options).fit(container(X), y, weights)
    theirs = exact(alpha=2, **options).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "shape", [(60_000, 20, 2), (3000, 30, 5), (400, 300, 8), (300, 2500, 2, 0.01)], ids=str
)
def test_the_default_is_as_close_as_scikit_learns(shape):
    X, y = table(*shape)
    X = sparse.csr_array(X) if len(shape) == 4 else X
    ours = LogisticRegression().fit(X, y)
    theirs = peer.LogisticRegression(max_iter=1000).fit(X, y)
    assert objective(ours, X, y) <= objective(theirs, X, y) * (1 + 1e-9)
    np.testing.assert_array_equal(ours.coef_, LogisticRegression(n_jobs=1).fit(X, y).coef_)


@pytest.mark.parametrize("shape", [(300, 8, 2), (300, 8, 3), (200, 1200, 2, 0.02)], ids=str)
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_lasso_meets_its_optimality_conditions(shape, l1_ratio):
    X, y = table(*shape)
    model = LogisticRegression(l1_ratio=l1_ratio, C=0.7, tol=1e-8).fit(X, y)
    w = model.coef_
    residuals = (model.predict_proba(X) - np.eye(shape[2])[y])[:, -len(w) :]
    pull = -0.7 * residuals.T @ X - (1 - l1_ratio) * w
    np.testing.assert_allclose(pull[w != 0], l1_ratio * np.sign(w[w != 0]), atol=1e-4)
    assert (np.abs(pull) <= l1_ratio + 1e-4).all()


def test_both_spellings_of_the_penalty():
    X, y = table()
    for old, new in [({"penalty": "l1"}, {"l1_ratio": 1}), ({"penalty": None}, {"C": np.inf})]:
        first, second = (LogisticRegression(**options).fit(X, y) for options in (old, new))
        np.testing.assert_array_equal(first.coef_, second.coef_)
    for options in {"penalty": "l2", "l1_ratio": 0.5}, {"penalty": None, "C": 3}:
        with pytest.raises(ValueError, match="no effect"):
            LogisticRegression(**options).fit(X, y)


def test_alpha_is_the_inverse_of_c():
    X, y = table()
    for alpha, C in (4, 0.25), (0, np.inf):
        by_alpha, by_c = LogisticRegression(alpha=alpha), LogisticRegression(C=C)
        np.testing.assert_array_equal(by_alpha.fit(X, y).coef_, by_c.fit(X, y).coef_)
    for options in {"C": 3}, {"penalty": None}, {"alpha": 0, "l1_ratio": 1}:
        with pytest.raises(ValueError, match="no effect"):
            LogisticRegression(**{"alpha": 2} | options).fit(X, y)
    with pytest.raises(ValueError, match="alpha"):
        LogisticRegression(alpha=np.inf).fit(X, y)


def test_one_versus_rest_and_standardize():
    X, y = table(n_classes=3)
    X = X * [1, 100, 0.01, 1, 1] + 5
    Z = (X - X.mean(0)) / X.std(0)
    ours = LogisticRegression(multi_class="ovr", standardize=True, tol=1e-9).fit(X, y)
    theirs = OneVsRestClassifier(exact()).fit(Z, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(Z), atol=1e-6)


def test_a_signal_in_the_difference_of_two_timestamps():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + rng.random(20_000) * 3e6, rng.random(20_000) * 100
    y = (length + rng.logistic(size=20_000) * 5 > 50).astype(int)
    model = LogisticRegression().fit(np.c_[start, start + length], y)
    np.testing.assert_allclose(model.coef_, [[-0.2, 0.2]], rtol=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_summary_matches_statsmodels(n_classes):
    X, y = table(width=3, n_classes=n_classes)
    frame = pd.DataFrame(X * [1, 50, 1] + 7).add_prefix("x")
    frame["g"] = np.random.default_rng(2).choice(list("abc"), len(y))
    summary = LogisticRegression(penalty=None).fit(frame, y).summary(level=0.9)
    coded = sm.add_constant(pd.get_dummies(frame, drop_first=True)).to_numpy(float)
    theirs = sm.MNLogit(y, coded).fit(disp=0)
    np.testing.assert_allclose(summary["coefficient"], theirs.params.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(summary["standard_error"], theirs.bse.T.ravel(), rtol=1e-5)
    np.testing.assert_allclose(summary["lower"], theirs.conf_int(0.1)[..., 0].ravel(), atol=1e-4)
    assert summary.log_likelihood == pytest.approx(theirs.llf)
    assert summary.left_out == ["g=a"]
    assert "g=b" in str(summary)


def test_weights_count_as_frequencies_in_the_summary():
    X, y = table()
    once, twice = (LogisticRegression(C=np.inf).fit(X, y, w).summary() for w in (1, 4))
    np.testing.assert_allclose(once["standard_error"], 2 * twice["standard_error"])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("complete", [True, False])
def test_separation_is_reported(n_classes, complete):
    X, y = table(n_classes=n_classes)
    X[:, 0] = y if complete else (y == 1) & (np.arange(len(y)) < 20)
    with pytest.warns(SeparationWarning):
        summary = LogisticRegression(penalty=None).fit(X, y).summary()
    assert summary.separated
    assert np.isnan(summary["standard_error"]).all()


def test_limits_and_warm_starts():
    X, y = table()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(max_iter=1).fit(X, y)
    model = LogisticRegression(warm_start=True)
    model.fit_dataset(model._ingest(X, y, None), deadline=time.monotonic())
    assert model.n_iter_ == [0]
    assert model.fit(X, y).n_iter_ > 0
    assert model.fit(X, y).n_iter_ == [0]
    with pytest.raises(ValueError, match="without a penalty"):
        model.summary()
