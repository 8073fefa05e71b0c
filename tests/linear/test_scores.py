import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tercet import LogisticRegression, Ridge
from tercet.data.containers import open_input
from tercet.linear import scores

pytestmark = pytest.mark.kernels

CONTAINERS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "sparse": sparse.csr_array,
}


def with_gaps(n_classes, rows=333, width=7):
    rng = np.random.default_rng(n_classes)
    X = rng.poisson(0.7, (rows, width)).astype(float)
    X[rng.random(rows) < 0.1, 1] = np.nan
    return X, rng.integers(n_classes, size=rows)


def through_the_design(model, X):
    values = model.design_.transform(model._table(X)) @ model.coef_.T + model.intercept_
    return values.squeeze()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_scores_are_the_design_times_the_coefficients(container, n_classes, monkeypatch):
    monkeypatch.setattr(scores, "TASK_COST", 1000)
    X, y = with_gaps(n_classes)
    model = LogisticRegression().fit(X, y)
    X[5, 6] = np.nan
    expected, given = through_the_design(model, X), CONTAINERS[container](X)
    np.testing.assert_allclose(model.decision_function(given), expected, atol=1e-12)
    best = expected > 0 if n_classes == 2 else expected.argmax(axis=1)
    np.testing.assert_array_equal(model.predict(given), best)


@pytest.mark.parametrize("width", [1, 4, 7, 41])
def test_a_score_does_not_depend_on_the_layout_or_the_other_rows(width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(203, width)).astype(np.float32)
    model = Ridge().fit(X, rng.normal(size=203))
    X[150, 0] = np.nan
    expected = model.predict(X)
    np.testing.assert_allclose(expected, through_the_design(model, X), atol=1e-12)
    for other in X.astype(float), np.asfortranarray(X), CONTAINERS["strided"](X):
        np.testing.assert_array_equal(model.predict(other), expected)
    np.testing.assert_array_equal(model.predict(X[::-1]), expected[::-1])
    np.testing.assert_array_equal(model.predict(model._table(X).take([9, 2])), expected[[9, 2]])
    X[1:] *= rng.random((202, width)) < 0.1
    batch = model.predict(sparse.csr_array(X[:100]))
    assert model.predict(sparse.csr_array(np.repeat(X[:1], 64, axis=0)))[0] == batch[0]


def test_levels_gaps_and_single_rows_of_a_frame():
    X, y = with_gaps(3, width=4)
    frame = pd.DataFrame(X).add_prefix("x").assign(level=np.array(["a", "b", None])[y], last=y)
    model = LogisticRegression().fit(frame, np.roll(y, 1))
    values = model.decision_function(frame)
    np.testing.assert_allclose(values, through_the_design(model, frame), atol=1e-12)
    np.testing.assert_array_equal(model.decision_function(frame[70:71]), values[70:71])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("row", [0, 332])
def test_infinity_is_refused_where_its_coefficient_is_zero(container, row):
    X, y = with_gaps(2)
    X[:, 6] = 0
    model = Ridge().fit(X, y)
    assert model.coef_[6] == 0
    X[row, 6] = -np.inf
    with pytest.raises(ValueError, match=r"x6.*infinity"):
        model.predict(CONTAINERS[container](X))


def test_coefficients_set_by_hand_are_used_if_they_fit():
    model = Ridge().fit(np.eye(3), [1, 2, 3])
    model.predict(np.eye(3))
    model.coef_, model.intercept_ = np.array([5, 6, 7]), 1
    assert model.predict(np.eye(3)).tolist() == [6, 7, 8]
    model.coef_ = np.ones(2)
    with pytest.raises(ValueError, match="3 columns"):
        model.predict(np.eye(3))


def test_sparse_indices_are_sorted_summed_or_refused():
    def opened(indices, indptr):
        X = sparse.csr_array(np.triu(np.ones((3, 3)))[:, ::-1] * [1, 1, 0])
        X.data, X.indices, X.indptr = np.ones(len(indices)), np.int32(indices), np.int32(indptr)
        return open_input(X).numbers

    assert opened([1, 2, 0], [0, 2, 2, 3]).indices.tolist() == [1, 2, 0]
    assert opened([2, 1, 2], [0, 2, 2, 3]).indices.tolist() == [1, 2, 2]
    assert opened([1, 1, 0], [0, 2, 2, 3]).data.tolist() == [2, 1]
    for indices, indptr in (
        ([1, 3, 0], [0, 2, 2, 3]),
        ([-1, 0], [0, 1, 2, 2]),
        ([0, 1], [0, 2, 1, 2]),
    ):
        with pytest.raises(ValueError, match="ind"):
            opened(indices, indptr)
