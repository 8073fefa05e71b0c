import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import tercet
from tercet import importances
from tests.inspection.samples import mixed_table
from tests.listed import for_each

X = np.random.default_rng(0).normal(size=(3000, 4))
y = X @ [3, 1, 0, 0]


@pytest.mark.parametrize("model", [tercet.Ridge(1e-9), LinearRegression()])
def test_shuffling_adds_twice_a_linear_terms_variance(model):
    found = importances(model.fit(X, y), X, y, metric="mse")
    assert_allclose(found.mean, [18, 2, 0, 0], rtol=0.08, atol=1e-9)
    assert found.order[:2].tolist() == [0, 1] and 0 < found.std[0] < 1
    assert str(found).splitlines()[1].split()[0] == "x0"


def test_it_agrees_with_scikit_learn_on_a_frame():
    frame, labels = mixed_table(3, rows=600)
    model = tercet.RandomForestClassifier(10, random_state=0).fit(frame, labels)
    found = importances(model, frame, labels, metric="accuracy", n_repeats=10)
    assert found.columns == tuple(frame.columns) and found.score == model.score(frame, labels)
    expected = permutation_importance(model, frame, labels, n_repeats=10, random_state=0)
    assert_allclose(found.mean, expected.importances_mean, atol=0.02)


@for_each()
def test_every_estimator_needs_the_column_that_decides(listed):
    target = X[:150, 1] > 0 if listed.classifies else X[:150, 1]
    found = importances(listed.make().fit(X[:150], target), X[:150], target, n_repeats=1)
    assert found.order[0] == 1 and found.mean[1] > 0.2


def test_threads_sparsity_and_rows_of_weight_zero_change_nothing():
    Z = X.clip(0)
    model = tercet.DecisionTreeRegressor(max_depth=3).fit(Z, y)
    expected = importances(model, Z[:500], y[:500], n_jobs=1).repeats
    weights = np.arange(len(y)) < 500
    assert_allclose(
        importances(model, sparse.csr_array(Z), y, sample_weight=weights).repeats, expected
    )
    assert importances(model, Z, y, max_rows=100).n_rows == 100


def test_a_few_columns_may_be_chosen():
    model = tercet.Ridge().fit(X, y)
    found = importances(model, X, y, columns=[2, 0])
    assert found.columns == ("x2", "x0")
    assert_allclose(found.repeats, importances(model, X, y).repeats[[2, 0]])


def test_classifiers_without_probabilities():
    model = tercet.LinearSVC().fit(X[:, 1:], y > 0)
    found = importances(model, X[:, 1:], y > 0, metric="roc_auc")
    assert found.score == pytest.approx(roc_auc_score(y > 0, model.decision_function(X[:, 1:])))
    with pytest.raises(ValueError, match="needs probabilities"):
        importances(model, X[:, 1:], y > 0, metric="log_loss")
    members = [("linear", model), ("stump", tercet.DecisionTreeClassifier(max_depth=1))]
    vote = tercet.VotingClassifier(members, voting="majority").fit(X, y > 0)
    assert importances(vote, X, y > 0).score == vote.score(X, y > 0)


def test_classes_that_the_model_lacks():
    model = tercet.LogisticRegression().fit(X, (y > 0) * 1)
    with pytest.warns(UserWarning, match="left out: 10"):
        assert importances(model, X, np.r_[[7] * 10, y[10:] > 0]).n_rows == len(y) - 10
    with pytest.raises(ValueError, match="none of the model's classes"):
        importances(model, X, np.where(y > 0, "a", "b"))
