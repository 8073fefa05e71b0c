import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn import ensemble as peer
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tercet import ID3Classifier, LogisticRegression, Ridge, StackingClassifier, StackingRegressor
from tercet.data.dataset import ingest
from tercet.ensemble.jobs import jobs_run_by
from tercet.ensemble.simplex import simplex_weights
from tercet.ensemble.splits import make_folds

X, Y = load_iris(return_X_y=True)
CLASSIFIERS = [
    ("bayes", GaussianNB()),
    ("margin", linear_model.RidgeClassifier()),
    ("linear", LogisticRegression()),
]
REGRESSORS = [("nearest", KNeighborsRegressor(1)), ("ridge", Ridge())]


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("y", [Y, Y == 1], ids=["three", "two"])
def test_with_refit_it_equals_scikit_learns(y, passthrough):
    options = {"cv": StratifiedKFold(3), "passthrough": passthrough}
    ours = StackingClassifier(CLASSIFIERS, GaussianNB(), refit=True, **options).fit(X, y)
    theirs = peer.StackingClassifier(CLASSIFIERS, GaussianNB(), **options).fit(X, y)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert (ours.get_feature_names_out() == theirs.get_feature_names_out()).all()


def test_by_default_a_member_is_the_mean_of_its_fold_models():
    X, y = load_diabetes(return_X_y=True)
    model = StackingRegressor(REGRESSORS, cv=KFold(3)).fit(X, y)
    folds = [linear_model.Ridge().fit(X[rows], y[rows]).predict(X) for rows, _ in KFold(3).split(X)]
    np.testing.assert_allclose(model.transform(X)[:, 1], np.mean(folds, axis=0))
    np.testing.assert_allclose(model.predict(X), model.transform(X) @ model.final_estimator_.coef_)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_simplex_weights_equal_a_general_solvers(scale):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=200), rng.random(200)
    columns = y[:, None] + rng.normal(size=(200, 4)) * [1, 2, 0.7, 1]
    columns[:, 3] = 2 * columns[:, 0] - y
    expected = minimize(
        lambda w: weights @ (columns @ w - y) ** 2 / 200,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    wild = np.column_stack([columns, 1e12 * rng.normal(size=200)])
    found = simplex_weights(columns * scale, y * scale, weights)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert simplex_weights(wild, y, weights)[:4] == pytest.approx(expected, abs=0.02)


def test_groups_keep_a_memoriser_from_looking_good_even_in_an_inner_stack():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    stack = StackingRegressor([("inner", StackingRegressor(REGRESSORS))], refit=True)

    def trust(**options):
        return stack.fit(X, y, **options).estimators_[0].final_estimator_.coef_[0]

    assert trust() > 0.9 and trust(groups=groups.astype(str)) < 0.4
    with pytest.raises(ValueError, match="splits a group"):
        StackingRegressor(REGRESSORS, cv=ShuffleSplit()).fit(X, y, groups=groups)


def test_grouped_folds_are_even_and_stratified():
    groups = np.repeat(np.arange(40), np.arange(40) % 4 + 1)
    data = ingest(groups[:, None], groups < 8, classify=True)
    for train, test in make_folds(data, 4, groups, 0):
        assert not set(groups[train]) & set(groups[test])
        assert abs(len(test) - 25) <= 2 and data.y[test].sum() == 5


def test_time_ordered_folds_train_the_final_estimator_on_later_rows_only():
    t = np.arange(40.0)
    model = StackingRegressor(REGRESSORS[:1], KNeighborsRegressor(1), cv=TimeSeriesSplit(3))
    final = model.fit(t[:, None], t).final_estimator_
    assert final._fit_X.ravel().tolist() == [9] * 10 + [19] * 10 + [29] * 10
    assert final._y.tolist() == t[10:].tolist()


def test_listed_splits_index_the_callers_rows_when_some_have_no_weight():
    weights = np.arange(150) % 3 > 0
    splits = list(KFold(3, shuffle=True, random_state=0).split(X))
    kept = [[(np.cumsum(weights) - 1)[rows[weights[rows]]] for rows in split] for split in splits]
    weighted = StackingClassifier(CLASSIFIERS, cv=splits).fit(X, Y, weights)
    dropped = StackingClassifier(CLASSIFIERS, cv=kept).fit(X[weights], Y[weights])
    np.testing.assert_allclose(weighted.predict_proba(X), dropped.predict_proba(X))


@pytest.mark.parametrize("rows", [np.r_[0, 50:150], np.r_[0, 1, 50:150], np.r_[0, 50:100]])
@pytest.mark.parametrize("method", ["auto", "predict"])
def test_a_class_of_one_or_two_rows_works(rows, method):
    members = [*CLASSIFIERS[1:], ("tree", ID3Classifier())]
    model = StackingClassifier(members, stack_method=method).fit(X[rows], Y[rows])
    assert model.predict_proba(X).shape == (150, len(set(Y[rows])))
    assert model.score(X[rows], Y[rows]) > 0.9


def test_passthrough_keeps_categories_for_our_and_for_foreign_final_estimators():
    frame = pd.DataFrame({"noise": X[:, 1] % 0.3, "kind": np.array(list("bac"))[Y]})
    blind = make_pipeline(make_column_transformer(("passthrough", ["noise"])), GaussianNB())
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]))
    for final in None, ID3Classifier(), make_pipeline(encoder, linear_model.LogisticRegression()):
        model = StackingClassifier([("blind", blind)], final, passthrough=True).fit(frame, Y)
        assert model.score(frame, Y) == 1


def test_passthrough_keeps_sparse_input_sparse():
    model = StackingRegressor(REGRESSORS[1:], passthrough=True).fit(sparse.csr_array(X), Y)
    assert sparse.issparse(model.transform(sparse.csr_array(X)))
    np.testing.assert_allclose(model.predict(sparse.csr_array(X)), model.predict(X), atol=1e-9)


def test_fitted_members_equal_scikit_learns():
    members = [("bayes", GaussianNB().fit(X[::2], Y[::2]))]
    expected = peer.StackingClassifier(members, GaussianNB(), cv="prefit").fit(X[1::2], Y[1::2])
    for options in {"prefit": True}, {"cv": "prefit"}:
        model = StackingClassifier(members, GaussianNB(), **options).fit(X[1::2], Y[1::2])
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_jobs_can_be_run_elsewhere():
    counts = []

    def through_pickle(jobs, data, n_jobs, done):
        counts.append(len(jobs))
        sent = pickle.loads(pickle.dumps((jobs, data)))
        return pickle.loads(pickle.dumps([job(sent[1]) for job in sent[0]]))

    with jobs_run_by(through_pickle):
        model = StackingClassifier(CLASSIFIERS).fit(X, Y)
    assert counts == [15]
    assert (
        model.predict_proba(X) == StackingClassifier(CLASSIFIERS).fit(X, Y).predict_proba(X)
    ).all()


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"cv": 200}, "200 folds need as many rows"),
        ({"cv": [(np.arange(100), np.arange(99, 150))]}, "both sides"),
        ({"cv": [(np.arange(100), [150])]}, "does not have"),
        ({"stack_method": "predict_proba"}, "'margin' does not have"),
        ({"prefit": True, "refit": True}, "no effect"),
        ({"final_estimator": Ridge()}, "should be a classifier"),
    ],
)
def test_mistakes_are_named(options, reason):
    with pytest.raises(ValueError, match=reason):
        StackingClassifier(CLASSIFIERS, **options).fit(X, Y)
