"""The optimum: against LIBSVM, a general solver, and the KKT conditions in float64."""

import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from tercet import SVC, SVR
from tercet.data.dataset import ingest
from tercet.svm import training
from tests.svm import reference
from tests.svm.reference import KERNELS, classes, dual_objective, full_beta, gram, numbers

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("error")]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("width", [8, 40])
def test_the_classifiers_objective_is_libsvms(kernel, width):
    X, y = classes(600, width)
    options = {"kernel": kernel, "coef0": 0.3, "gamma": 0.5 / width, "class_weight": {1: 2}}
    weights = np.random.default_rng(0).uniform(0.2, 2, 600)
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (SVC, svm.SVC))
    K = gram(ours, X, X)
    got, expected = (dual_objective(full_beta(m, 600), K, 2 * y - 1) for m in (ours, theirs))
    assert got == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.02)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_regressors_objective_is_libsvms(kernel):
    X, y = numbers(600)
    ours, theirs = (kind(kernel=kernel, C=2).fit(X, y + 50) for kind in (SVR, svm.SVR))
    K = gram(ours, X, X)
    got, expected = (dual_objective(full_beta(m, 600), K, y, 0.1) for m in (ours, theirs))
    assert got == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.02)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("width", [8, 40])
@pytest.mark.parametrize("C", [0.01, 1, 100, 10_000])
def test_the_classifiers_gap_meets_tol_in_float64(kernel, width, C):
    X, y = classes(500, width)
    model = SVC(kernel=kernel, C=C).fit(X, y)
    assert reference.classifier_gap(model, X, y) <= model.tol
    assert abs(model.dual_coef_.sum()) < 1e-10 * C
    assert np.abs(model.dual_coef_).max() <= C


@pytest.mark.parametrize(("C", "tol"), [(0.01, 1e-3), (10, 1e-8), (10_000, 1e-3)])
@pytest.mark.parametrize("epsilon", [0, 0.2])
def test_the_regressors_gap_meets_tol_in_float64(C, tol, epsilon):
    X, y = numbers()
    model = SVR(C=C, tol=tol, epsilon=epsilon).fit(X, y)
    assert reference.kkt_gap(full_beta(model, 400), gram(model, X, X), y, -C, C, epsilon) <= tol


@pytest.mark.parametrize("options", [{}, {"shrinking": False}, {"cache_size": 0.01}, {"C": 100}])
def test_many_repeated_rows(options):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(2500, 4)).astype(float)
    y = (X.sum(axis=1) + rng.normal(size=2500) > 4).astype(int)
    assert reference.classifier_gap(SVC(**options).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_general_solver_agrees(kernel):
    X, y = classes(30)
    model, signs = SVC(kernel=kernel, C=2, tol=1e-9).fit(X, y), 2.0 * y - 1
    K = gram(model, X, X)
    best = optimize.minimize(
        lambda beta: -dual_objective(beta, K, signs),
        np.zeros(30),
        jac=lambda beta: K @ beta - signs,
        bounds=np.sort([2 * signs, 0 * signs], axis=0).T,
        constraints={"type": "eq", "fun": np.sum, "jac": np.ones_like},
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    np.testing.assert_allclose(full_beta(model, 30), best.x, atol=1e-5)


def test_the_worked_example():
    model = SVC(kernel="linear", C=np.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    np.testing.assert_allclose(model.coef_, [[0.5, 0.5]])
    np.testing.assert_allclose(model.intercept_, [-2])
    np.testing.assert_allclose(np.abs(full_beta(model, 3)), [0.25, 0, 0.25])
    assert model.margin_ == pytest.approx(2 * np.sqrt(2))
    assert model.duality_gap_ == pytest.approx(0, abs=1e-12)
    assert model.margin_status_.tolist() == ["on", "outside", "on"]


def test_with_no_free_vector_the_intercept_is_the_midpoint():
    X, y = classes(60)
    rows = np.r_[np.flatnonzero(y)[:20], np.flatnonzero(1 - y)[:20]]
    ours, theirs = (kind(C=0.01).fit(X[rows], y[rows]) for kind in (SVC, svm.SVC))
    assert (ours.margin_status_ == "inside").all()
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_hard_margin_separates(kernel):
    X = np.random.default_rng(0).normal(size=(800, 5))
    y = (X.sum(axis=1) > 0).astype(int)
    model = SVC(kernel=kernel, C=np.inf).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() > 1 - 1e-3
    assert "inside" not in model.margin_status_


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_hard_margin_says_when_there_is_none(kernel):
    X, y = classes(300)
    X[0], y[0] = X[1], 1 - y[1]
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_a_hard_tube():
    X, y = numbers(100)
    assert np.abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() < 0.101
    with pytest.raises(ValueError, match="within epsilon"):
        SVR(C=np.inf, kernel="linear").fit(X, y)


def test_the_duality_gap_is_primal_less_dual():
    X, y = classes()
    model, signs = SVC(C=3, tol=0.1).fit(X, y), 2.0 * y - 1
    beta, K = full_beta(model, 400), gram(model, X, X)
    margins = signs * (K @ beta + model.intercept_)
    primal = beta @ K @ beta / 2 + 3 * np.maximum(1 - margins, 0).sum()
    assert model.duality_gap_ == pytest.approx(primal - dual_objective(beta, K, signs), rel=1e-3)
    assert model.margin_ == pytest.approx(2 / np.sqrt(beta @ K @ beta), rel=1e-5)
    assert margins[model.margin_status_ == "outside"].min() > 0.9
    assert np.abs(margins[model.margin_status_ == "on"] - 1).max() < 0.1
    assert margins[model.margin_status_ == "inside"].max() < 1.1


def test_one_huge_column_does_not_stop_convergence():
    X, y = classes(60)
    plain = SVC(kernel="linear").fit(X, y).score(X, y)
    X[:, 2] *= 1e6
    assert SVC(kernel="linear").fit(X, y).score(X, y) >= plain - 0.04


def test_running_out_of_steps_warns_and_names_a_lopsided_column():
    X, y = classes()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = SVC(max_iter=5).fit(X, y)
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [5])
    frame = pd.DataFrame(X * np.r_[1e6, np.ones(7)], columns=list("abcdefgh"))
    with pytest.warns(ConvergenceWarning, match="Column 'a'.*standardize"):
        SVC(kernel="linear", max_iter=50).fit(frame, y)


def test_a_deadline():
    data = ingest(*classes(), classify=True)
    with pytest.raises(TimeoutError):
        SVC().fit_dataset(data, deadline=time.monotonic() - 1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_reach_the_same_optimum(kernel):
    X, y = classes(600, 30)
    X[X < 0.5] = 0
    model = SVC(kernel=kernel).fit(sparse.csr_array(X), y)
    assert sparse.issparse(model.support_vectors_)
    assert reference.classifier_gap(model, X, y) <= 1e-3
    np.testing.assert_array_equal(
        model.decision_function(X), model.decision_function(sparse.csr_array(X))
    )


@pytest.mark.parametrize("is_noise", [False, True])
def test_a_wide_matrix_is_stored_if_most_rows_are_support_vectors(is_noise):
    X, y = classes(800, 200)
    X += 0 if is_noise else y[:, None]
    with mock.patch.object(training, "StoredGram", wraps=training.StoredGram) as stored:
        model = SVC().fit(X, y)
    assert stored.called == is_noise
    assert reference.classifier_gap(model, X, y) <= model.tol


@pytest.mark.parametrize(("count", "width"), [(2, 40), (4, 200)])
def test_threads_change_nothing(count, width):
    X, y = classes(2000, width, count)
    one, two = (SVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
    np.testing.assert_array_equal(one.decision_function(X), two.decision_function(X))
