import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as peer
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tercet import ID3Classifier, LogisticRegression, Ridge, VotingClassifier, VotingRegressor

X, CODES = load_iris(return_X_y=True)
Y = np.array(["se", "ve", "vi"])[CODES]


def always(*labels):
    return [
        (f"m{k}", DummyClassifier(strategy="constant", constant=v)) for k, v in enumerate(labels)
    ]


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("weights", [None, [1, 2, 5, 1]])
def test_votes_equal_scikit_learns(voting, weights):
    members = [
        ("bayes", GaussianNB()),
        ("near", KNeighborsClassifier()),
        ("gone", "drop"),
        ("linear", LogisticRegression(C=0.01)),
    ]
    ours = VotingClassifier(members, voting=voting, weights=weights).fit(X, Y)
    theirs = peer.VotingClassifier(members, voting=voting, weights=weights).fit(X, Y)
    assert (ours.predict(X + 0.4) == theirs.predict(X + 0.4)).all()
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert (ours.get_feature_names_out() == theirs.get_feature_names_out()).all()
    assert hasattr(ours, "predict_proba") == (voting == "soft")
    if voting == "soft":
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_averages_equal_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    members = [("a", LinearRegression()), ("b", KNeighborsRegressor()), ("c", Ridge())]
    expected = peer.VotingRegressor(members, weights=[3, 1, 2]).fit(X, y).predict(X)
    found = VotingRegressor(members, weights=[3, 1, 2]).fit(X, y).predict(X)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    "weights, expected",
    [
        ([1, 1, 1], "unsure"),
        ([2, 1, 1], "unsure"),
        ([0.1, 0.3, 0.2], "unsure"),
        ([1, 1, 2.1], "vi"),
    ],
)
def test_a_majority_needs_more_than_half(weights, expected):
    options = {"voting": "majority", "weights": weights, "abstain_label": "unsure"}
    model = VotingClassifier(always("se", "ve", "vi"), **options).fit(X, Y)
    assert model.predict(X[:1]).tolist() == [expected]
    assert model.score(X, Y) == pytest.approx(np.mean(expected == Y))


@pytest.mark.parametrize("label", [None, -1, "none"])
def test_abstaining_does_not_change_the_other_labels(label):
    members = [("tree", ID3Classifier()), *always(0)]
    model = VotingClassifier(members, voting="majority", abstain_label=label).fit(X, CODES)
    assert model.predict(X[[0, -1]]).tolist() == [0, label]


def test_members_see_the_original_labels():
    y = np.where(CODES == 2, 2, 1)
    member = LogisticRegression(class_weight={1: 20})
    model = VotingClassifier([("m", member)], voting="soft").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), member.fit(X, y).predict_proba(X))


def test_fitted_members_are_used_as_they_are():
    frame = pd.DataFrame({"kind": Y})
    tree = ID3Classifier().fit(frame, CODES)
    model = VotingClassifier([("tree", tree)], prefit=True)
    for fitted in model.fit(frame[:2], CODES[:2]), clone(model).fit(frame[:2], CODES[:2]):
        assert fitted.named_estimators_.tree is tree
        assert (fitted.predict(frame) == CODES).all()
    with pytest.raises(NotFittedError, match="'bayes' is not fitted"):
        VotingClassifier([("bayes", GaussianNB())], prefit=True).fit(X, Y)


def test_members_and_their_parameters_are_set_by_name():
    members = [("a", LogisticRegression()), ("b", GaussianNB())]
    model = VotingClassifier(members).set_params(a__C=3, b="drop").fit(X, Y)
    assert [member.C for member in model.estimators_] == [3]
    assert isinstance(members[1][1], GaussianNB)


@pytest.mark.parametrize(
    "members, options, reason",
    [
        ([], {}, "non-empty list"),
        ([GaussianNB()], {}, "pairs"),
        (always("se") * 2, {}, "unique"),
        ([("r", Ridge())], {}, "should be a classifier"),
        (always("se"), {"weights": [1, 2]}, "2 weights for 1"),
        (always("se"), {"weights": [-1]}, "Negative values in weights"),
        (always("se"), {"abstain_label": "?"}, "no effect"),
        ([("v", VotingClassifier(always("se")))], {"voting": "soft"}, "needs predict_proba"),
    ],
)
def test_mistakes_are_named(members, options, reason):
    with pytest.raises(ValueError, match=reason):
        VotingClassifier(members, **options).fit(X, Y)
