import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn import linear_model, svm
from sklearn.base import clone

from tercet import LinearSVC, LogisticRegression, Ridge
from tercet.linear import ascent, curvature, linear_svc, ridge

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("error::UserWarning")]


def table(n_rows, width, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(0.3, 1, (n_rows, width)) * (rng.random((n_rows, width)) < density)
    X /= np.sqrt(width * density)
    y = X @ rng.normal(size=width) + rng.normal(size=n_rows) / 2
    return sparse.csr_matrix(X) if density < 1 else X, y, rng.random(n_rows) + 0.5


@pytest.mark.parametrize("shape", [(300, 6), (40, 700), (300, 9, 0.5), (900, 1500, 0.01)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_matches_scikit_learn(shape, fit_intercept):
    X, y, weights = table(*shape)
    ours = Ridge(2.0, fit_intercept=fit_intercept, tol=1e-9).fit(X, y, weights)
    theirs = linear_model.Ridge(2.0, fit_intercept=fit_intercept, tol=1e-12).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


@pytest.mark.parametrize(("apart", "refined"), [(1, True), (0.03, True), (1e-3, False), (0, False)])
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_wide_ridge_is_exact_however_close_its_columns_are(apart, refined, unit):
    X, y, weights = table(900, 410)
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    X[:, 2] = 1e9 + 1e3 * X[:, 2]
    with mock.patch.object(ridge, "solve_exactly", wraps=ridge.solve_exactly) as in_float64:
        model = Ridge(1e-6).fit(X, y * unit, weights)
    assert in_float64.called != refined
    X[:, 2] -= 1e9
    expected = linear_model.Ridge(1e-6, solver="svd").fit(X, y, weights).coef_
    np.testing.assert_allclose(model.coef_ / unit, expected, atol=1e-10 if refined else 1e-6)


@pytest.mark.parametrize(("scale", "alpha"), [(1e-9, 1), (1e-40, 1), (1, 1e19), (1, 1e100)])
def test_wide_ridge_takes_a_penalty_beyond_float32(scale, alpha):
    X, y, _ = table(900, 410)
    X[:, 3] *= scale
    expected = linear_model.Ridge(alpha, solver="cholesky").fit(X, y).coef_
    np.testing.assert_allclose(Ridge(alpha).fit(X, y).coef_, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "digits", "error"),
    [
        ((40, 300), (5, 6), 1e-8),
        ((40, 300), (0, 9), 1e-7),
        ((100, 450), (7, 8), 1e-8),
        ((100, 900), (0, 4), 1e-2),
        ((100, 900, 0.1), (0, 4), 1e-2),
    ],
    ids=str,
)
def test_the_penalty_decides_where_large_features_outnumber_the_rows(shape, digits, error):
    X, y, _ = table(*shape)
    X = X @ sparse.diags(np.logspace(*digits, shape[1]))
    dense = X.toarray() if sparse.issparse(X) else X
    contrasts = linalg.helmert(len(y))  # they centre the rows, and leave no singular value of 0
    left, sizes, right = np.linalg.svd(contrasts @ dense, full_matrices=False)
    expected = right.T @ (sizes / (sizes**2 + 1) * (left.T @ contrasts @ y))
    assert linalg.norm(Ridge().fit(X, y).coef_ - expected) < error * linalg.norm(expected)


def test_least_squares_shares_a_coefficient_between_copies():
    x = np.arange(20.0)
    model = Ridge(0).fit(np.c_[x, x, 0 * x], 4 * x + 1)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [2, 2, 0, 1], atol=1e-9)


@pytest.mark.parametrize("shape", [(400, 6), (60, 300), (400, 600, 0.02)], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"intercept_scaling": 5}, {"fit_intercept": False}],
    ids=str,
)
def test_linear_svc_reaches_liblinears_objective(shape, options):
    X, y, weights = table(*shape)

    def objective(model):
        w = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
        shortfall = np.maximum(1 - np.sign(y) * model.decision_function(X), 0)
        loss = 2 * weights @ shortfall ** (1 if model.loss == "hinge" else 2)
        return loss + (np.abs(w).sum() if model.penalty == "l1" else w @ w / 2)

    ours = LinearSVC(C=2, **options).fit(X, y > 0, weights)
    theirs = svm.LinearSVC(C=2, tol=1e-6, max_iter=10**6, random_state=0, **options)
    assert objective(ours) == pytest.approx(objective(theirs.fit(X, y > 0, weights)), rel=5e-5)


@pytest.mark.parametrize("density", [1, 0.1])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_linear_svc_is_the_same_by_ascent_and_descent(density, fit_intercept, monkeypatch):
    X, y, weights = table(50, 400, density)
    X = X @ sparse.diags_array(np.r_[0, np.linspace(1, 9, 399)])
    model = LinearSVC(standardize=density == 1, fit_intercept=fit_intercept, C=0.05, tol=1e-10)
    with mock.patch.object(linear_svc, "minimise", wraps=linear_svc.minimise) as descent:
        ascended = clone(model).fit(X, y > 0, weights).decision_function(X)
    assert not descent.called
    monkeypatch.setattr(ascent, "WIDE", 1000)
    np.testing.assert_allclose(
        model.fit(X, y > 0, weights).decision_function(X), ascended, atol=1e-4
    )


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_linear_svc_does_not_mind_a_huge_column(loss):
    X, y, _ = table(60, 4)
    plain = LinearSVC(loss=loss).fit(X, y > 0).score(X, y > 0)
    X[:, 0] *= 1e6
    assert LinearSVC(loss=loss).fit(X, y > 0).score(X, y > 0) >= plain - 0.05


@pytest.mark.parametrize("scale", [1e-9, 1e-12, 1e-40])
@pytest.mark.parametrize(
    "model",
    [Ridge(), LinearSVC(), LogisticRegression(), LogisticRegression(l1_ratio=0.5)],
    ids=repr,
)
def test_columns_too_tiny_to_matter_leave_the_others_alone(model, scale):
    X, y, _ = table(300, 8)
    y = X[:, 0] + y / 4 > 0.3
    alone = clone(model).fit(X[:, :1], y)
    X[:, 1:] *= scale
    beside = clone(model).fit(X, y)
    np.testing.assert_allclose(beside.coef_[..., :1], alone.coef_, rtol=1e-4)
    np.testing.assert_allclose(beside.intercept_, alone.intercept_, rtol=1e-4)


def test_an_overwhelming_penalty_leaves_the_log_odds_in_the_intercept():
    X, _, _ = table(300, 8)
    model = LogisticRegression(C=1e-30).fit(X, np.arange(300) < 60)
    np.testing.assert_allclose(model.intercept_, np.log(60 / 240), rtol=1e-4)


def fit_on_shards(model, data, shards):
    """Each shard's model, from threads that add their arrays up at a barrier."""
    barrier, posted = threading.Barrier(len(shards), timeout=60), {}

    def work(index):
        def reduce(array):
            posted[index] = array.copy()
            barrier.wait()
            array[...] = sum(posted[other] for other in range(len(shards)))
            barrier.wait()

        rows = shards[index]
        try:
            shard = replace(data, table=data.table.take(rows), y=data.y[rows])
            return clone(model).fit_dataset(shard, reduce)
        except Exception:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(shards)) as pool:
        return list(pool.map(work, range(len(shards))))


@pytest.mark.parametrize(
    "model",
    [
        Ridge(standardize=True),
        LogisticRegression(class_weight="balanced", tol=1e-9),
        LogisticRegression(multi_class="ovr", l1_ratio=0.5, tol=1e-9),
        LogisticRegression(penalty=None),
        LinearSVC(tol=1e-9),
    ],
    ids=str,
)
def test_sorted_uneven_and_empty_shards_give_the_same_model(model):
    X, y, _ = table(3000, 12)
    X[:40, 2] = np.nan
    data = model._ingest(X, np.digitize(y, [-0.5, 0.5]), None)
    fitted = fit_on_shards(model, data, np.split(np.argsort(y), [500, 500]))
    np.testing.assert_allclose(fitted[0].coef_, clone(model).fit_dataset(data).coef_, atol=1e-6)
    for other in fitted[1:]:
        np.testing.assert_array_equal(other.coef_, fitted[0].coef_)


def test_shards_refine_a_wide_ridge_together():
    X, y, _ = table(900, 410)
    data = Ridge()._ingest(X, y, None)
    first, *others = fit_on_shards(Ridge(), data, np.split(np.arange(900), [200, 200]))
    np.testing.assert_allclose(first.coef_, linear_model.Ridge().fit(X, y).coef_, atol=1e-11)
    np.testing.assert_array_equal(first.coef_, others[1].coef_)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_blocks_by_contrast_reach_the_optimum_on_any_threads_or_shards(container, monkeypatch):
    X, y, _ = table(900, 12)
    model = LogisticRegression(tol=1e-9, class_weight={0: 3})
    data = model._ingest(container(X), np.digitize(y, [-1, 0, 1]), None)
    expected = clone(model).fit_dataset(data).coef_
    monkeypatch.setattr(curvature, "LARGEST_MATRIX", 20)
    with mock.patch.object(curvature, "class_contrasts", wraps=curvature.class_contrasts) as spy:
        one, two = (clone(model).set_params(n_jobs=n).fit_dataset(data).coef_ for n in (1, 2))
    assert spy.called
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one, expected, atol=1e-6)
    sharded = fit_on_shards(model, data, np.split(np.arange(900), [300, 300]))
    np.testing.assert_allclose(sharded[0].coef_, expected, atol=1e-6)
