"""Bagging against members that are fitted by hand on the same samples."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tercet import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)

X, y = make_friedman1(200, 6, random_state=0)
NAMED = dict(zip("abcdef", X.T, strict=True))
CONTAINERS = [
    X,
    X.tolist(),
    sparse.csc_array(X),
    pd.DataFrame(NAMED),
    pl.DataFrame(NAMED),
    pa.table(NAMED),
]


@pytest.mark.parametrize("table", CONTAINERS, ids=lambda table: type(table).__module__)
@pytest.mark.parametrize(
    "member", [KNeighborsRegressor(1), DecisionTreeRegressor(max_depth=2)], ids=str
)
def test_it_is_the_mean_of_members_on_their_rows_and_columns(table, member):
    options = {"max_features": 4, "max_samples": 0.5, "oob_importance": True, "random_state": 0}
    model = BaggingRegressor(member, 5, **options).fit(table, y)
    samples = zip(model.estimators_samples_, model.estimators_features_, strict=True)
    answers = [
        clone(member).fit(X[rows][:, columns], y[rows]).predict(X[:, columns])
        for rows, columns in samples
    ]
    np.testing.assert_allclose(model.predict(table), np.mean(answers, axis=0))
    on_array = clone(model).fit(X, y)
    np.testing.assert_allclose(model.oob_importances_, on_array.oob_importances_)
    assert model.oob_importances_.argmax() in (0, 1, 3)


def test_without_replacement_rows_are_distinct_and_keep_their_weights():
    weights = np.linspace(0.1, 3, len(X))
    stump = DecisionTreeRegressor(max_depth=1)
    model = BaggingRegressor(stump, 1, bootstrap=False, max_samples=50, random_state=0)
    (rows,) = model.fit(X, y, weights).estimators_samples_
    assert len(set(rows)) == len(rows) == 50
    np.testing.assert_allclose(
        model.predict(X), stump.fit(X[rows], y[rows], weights[rows]).predict(X)
    )
    with pytest.raises(ValueError, match="too many for the 200 rows"):
        model.set_params(max_samples=201).fit(X, y)


@pytest.mark.parametrize(
    "member", [None, LogisticRegression(), KNeighborsClassifier(1), Perceptron()], ids=str
)
def test_samples_may_lack_classes(member):
    labels = np.array(["lone", "pair", "pair"] + ["usual"] * 17)
    model = BaggingClassifier(member, 40, max_samples=8, oob_score=True, random_state=0)
    shares = model.fit(X[:20], labels).predict_proba(X)
    assert {len(fitted.classes_) for fitted in model.estimators_} == {1, 2, 3}
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert shares.mean(axis=0).argmax() == 2
    assert model.oob_decision_function_[0, 0] == 0


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, LogisticRegression])
def test_members_see_the_original_labels(kind):
    model = BaggingClassifier(kind(class_weight={1: 20}), random_state=0)
    assert model.fit(np.zeros((100, 1)), [1, 2] * 50).predict_proba([[0]])[0, 0] > 0.9


def test_members_keep_categories_and_dates_among_their_columns():
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"noise": X[:, 0], "day": days, "kind": days.day_name()})
    model = BaggingClassifier(max_features=2, oob_score=True, n_estimators=30, random_state=0)
    assert model.fit(frame, days.day_of_week > 4).oob_score_ == 1
    assert all(m.n_features_in_ == 2 for m in model.estimators_)


def test_scores_are_averaged_where_members_have_them():
    model = BaggingClassifier(LogisticRegression(), random_state=0).fit(X, y > 14)
    scores = [member.decision_function(X) for member in model.estimators_]
    np.testing.assert_allclose(model.decision_function(X), np.mean(scores, axis=0))
    assert not hasattr(BaggingClassifier(), "decision_function")
