"""SVC and SVR as users meet them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

from tercet import SVC, SVR, check_kernel
from tests.svm.reference import classes, numbers

pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("count", [2, 4])
def test_fitted_attributes_are_scikit_learns(kernel, count):
    X, y = classes(200, count=count)
    options = {"kernel": kernel, "tol": 1e-7, "class_weight": "balanced"}
    ours, theirs = (kind(**options).fit(X + 3, y) for kind in (SVC, svm.SVC))
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ class_weight_ shape_fit_"
    for name in names.split() + ["coef_"] * (kernel == "linear"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    for options in (
        {},
        {"break_ties": True},
        {"break_ties": False, "decision_function_shape": "ovo"},
    ):
        got, expected = (model.set_params(**options) for model in (ours, theirs))
        np.testing.assert_array_equal(got.predict(X + 3.25), expected.predict(X + 3.25))
        np.testing.assert_allclose(
            got.decision_function(X + 3.25), expected.decision_function(X + 3.25), atol=2e-3
        )


@pytest.mark.parametrize("count", [2, 4])
def test_quick_predictions_follow_the_exact_values_right_up_to_the_boundary(count):
    X, y = classes(600, 200, count)
    model = SVC(C=10).fit(X, y)
    exact = SVC(C=10, decision_function_shape="ovo").fit(X, y)
    near, far = X[y == 0][:100], X[y == 1][:100]
    for _ in range(14):
        middle = (near + far) / 2
        values = exact.decision_function(middle)
        is_first = values < 0 if count == 2 else values[:, 0] > 0
        near[is_first], far[~is_first] = middle[is_first], middle[~is_first]
    scores = model.decision_function(middle)
    expected = scores > 0 if count == 2 else np.rint(scores).argmax(axis=1)
    np.testing.assert_array_equal(model.predict(middle), expected)


@pytest.mark.parametrize(("kind", "table"), [(SVC, classes(300, count=3)), (SVR, numbers(300))])
def test_precomputed_and_callable_kernels(kind, table):
    (X, y), weights = table, np.arange(300) % 5 / 2
    method = "decision_function" if kind is SVC else "predict"
    expected = getattr(kind(gamma=0.1, tol=1e-7).fit(X, y, weights), method)(X[:50] + 0.1)
    model = kind(kernel="precomputed", tol=1e-7).fit(rbf_kernel(X, gamma=0.1), y, weights)
    got = getattr(model, method)(rbf_kernel(X[:50] + 0.1, X, gamma=0.1))
    np.testing.assert_allclose(got, expected, atol=1e-5)
    for room in 200, 0.05:
        model = kind(kernel=lambda A, B: rbf_kernel(A, B, 0.1), cache_size=room, tol=1e-7)
        got = getattr(model.fit(X, y, weights), method)(X[:50] + 0.1)
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_cross_validation_cuts_a_precomputed_kernel_both_ways():
    X, y = classes(200)
    got = cross_val_score(SVC(kernel="precomputed"), rbf_kernel(X, gamma=0.1), y)
    np.testing.assert_allclose(got, cross_val_score(SVC(gamma=0.1), X, y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "precomputed", "standardize": True}, "standardize"),
        ({"kernel": lambda A, B: A @ B[0]}, "shape"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, "NaN"),
        ({"kernel": "poly", "degree": 500, "gamma": 10}, "overflows"),
        ({"kernel": "rfb"}, "kernel must be"),
        ({"C": 0}, "C must be"),
        ({"break_ties": True, "decision_function_shape": "ovo"}, "break_ties"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SVC(**options).fit(*classes(200))


@pytest.mark.parametrize("count", [2, 10])
def test_probabilities_are_as_good_as_libsvms(count):
    X, y = load_digits(return_X_y=True)
    y = y % count
    ours, theirs = (
        kind(probability=True, random_state=0).fit(X[:700], y[:700]) for kind in (SVC, svm.SVC)
    )
    got, expected = (log_loss(y[700:], m.predict_proba(X[700:])) for m in (ours, theirs))
    assert got < 1.03 * expected


@pytest.mark.parametrize("count", [2, 3])
def test_predict_is_the_likeliest_class(count):
    X, y = classes(600, count=count)
    kept = (y > 0) | (np.arange(600) < 80)
    model = SVC(probability=True, class_weight="balanced", random_state=0).fit(X[kept], y[kept])
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert np.mean(model.predict(X[y == 0]) == 0) > 0.6


def test_probabilities_with_a_class_of_one_row():
    X, y = [[0], [0.1], [0.2], [5], [5.1], [10]], list("aaabbc")
    assert SVC(probability=True, C=10).fit(X, y).predict(X).tolist() == y


def test_rows_and_classes_of_weight_zero_leave_no_trace():
    X, y = classes(200, count=3)
    kept = np.flatnonzero(y != 1)
    expected = SVC().fit(X[kept], y[kept])
    X[y == 1] += 1e6
    for model in SVC().fit(X, y, y != 1), SVC(class_weight={1: 0}).fit(X, y):
        np.testing.assert_array_equal(model.support_, kept[expected.support_])
        np.testing.assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-9)
        assert model.classes_.tolist() == [0, 2]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_large_values_that_differ_stay_apart(kernel):
    y = np.arange(300) % 2
    X = (20240104.0 + y)[:, None]
    assert SVC(kernel=kernel).fit(X, y).score(X, y) == 1


def test_standardize_is_a_scaler_in_front():
    X, y = classes()
    X *= np.logspace(-4, 4, 8)
    scaled = StandardScaler().fit_transform(X)
    got = SVC(standardize=True, tol=1e-7).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        got, SVC(tol=1e-7).fit(scaled, y).decision_function(scaled), atol=1e-5
    )


def test_categories_and_gaps():
    X, y = classes()
    frame = pd.DataFrame({"noise": X[:, 0], "colour": np.where(y, "red", "blue")})
    frame.loc[::7, "noise"] = np.nan
    assert SVC(standardize=True).fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_scale_target_ignores_the_unit_of_y(scale):
    X, y = numbers()
    got, expected = (SVR(scale_target=True).fit(X, y * unit).predict(X) for unit in (scale, 1))
    np.testing.assert_allclose(got / scale, expected, atol=5e-3)


def test_a_tube_that_holds_every_row_needs_no_vector():
    X, y = numbers()
    model = SVR(epsilon=100).fit(X, y)
    assert len(model.support_) == 0
    np.testing.assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


def test_check_kernel():
    X, _ = classes(120)
    for kernel in "linear", "poly", "rbf":
        assert check_kernel(kernel, X)
    result = check_kernel("sigmoid", X, gamma=0.5, coef0=-1)
    assert result.symmetric and not result.positive_semidefinite
    assert result.min_eigenvalue == pytest.approx(np.linalg.eigvalsh(np.tanh(X @ X.T / 2 - 1))[0])
    assert not check_kernel(lambda A, B: A @ B.T + A[:, :1], X).symmetric
    assert check_kernel("precomputed", (X @ X.T).astype(np.float32))
    assert check_kernel("precomputed", [[1, 2], [2, 1]]).min_eigenvalue == pytest.approx(-1)
    assert check_kernel("rbf", X, max_rows=50).n_rows == 50
