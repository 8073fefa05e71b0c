"""Ensembles of every kind of member, and the automatic model."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import tercet
from tercet.auto.member import Member, Part
from tercet.auto.warp import learn_warp
from tercet.data.dataset import ingest
from tercet.ensemble.members import ConstantClassifier
from tests.io.onnx_export.running import assert_same
from tests.io.onnx_export.samples import mixed_frame, new_frame, target

pytestmark = pytest.mark.filterwarnings("ignore")
X, SIGNAL = mixed_frame()
NEW = new_frame()
LOGISTIC, MARGIN = tercet.LogisticRegression(standardize=True), tercet.LinearSVC(standardize=True)
C45, STUMPS = tercet.C45Classifier(confidence=None), tercet.AdaBoostClassifier(n_estimators=5)
TREE, RIDGE = tercet.DecisionTreeRegressor(max_depth=3), tercet.Ridge(standardize=True)
PAIRS = tercet.SVC(standardize=True, decision_function_shape="ovo")


def named(*members):
    return [(f"m{k}", member) for k, member in enumerate(members)]


CLASSIFIERS = {
    "bagged columns": tercet.BaggingClassifier(C45, 3, max_features=0.5),
    "bagged votes": tercet.BaggingClassifier(MARGIN, 4),
    "boosted c45": tercet.AdaBoostClassifier(C45, n_estimators=3),
    "boosted real": tercet.AdaBoostClassifier(LOGISTIC, n_estimators=3, algorithm="real"),
    "hard": tercet.VotingClassifier(named(C45, MARGIN, STUMPS), weights=[0.1, 0.2, 0.3]),
    "majority": tercet.VotingClassifier(named(C45, MARGIN), voting="majority", abstain_label="?"),
    "scores": tercet.StackingClassifier(
        named(MARGIN, PAIRS, STUMPS, tercet.BaggingClassifier(LOGISTIC, 2)),
        cv=2,
        stack_method="decision_function",
    ),
    "ballots": tercet.StackingClassifier(named(C45, STUMPS), MARGIN, cv=2, stack_method="predict"),
    "passthrough": tercet.StackingClassifier(named(LOGISTIC), C45, cv=2, passthrough=True),
    "nested": tercet.StackingClassifier(
        named(tercet.StackingClassifier(named(C45), MARGIN, cv=2)), cv=2, refit=True
    ),
}
REGRESSORS = {
    "bagged columns": tercet.BaggingRegressor(RIDGE, 3, max_features=2),
    "median": tercet.AdaBoostRegressor(RIDGE, n_estimators=5),
    "weights": tercet.VotingRegressor(named(TREE, RIDGE, "drop", TREE), weights=[1, 2, 5, 0]),
    "passthrough": tercet.StackingRegressor(named(TREE, RIDGE), cv=2, passthrough=True),
}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name, n_classes):
    model = CLASSIFIERS[name].set_params(random_state=0, n_jobs=1)
    assert_same(model.fit(X, target(SIGNAL, n_classes)), NEW)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name):
    assert_same(REGRESSORS[name].set_params(random_state=0, n_jobs=1).fit(X, SIGNAL), NEW)


@pytest.mark.parametrize("counts", [(29, 1), (15, 1, 14)])
def test_members_that_lack_a_class(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    rows = y[:, None] + np.random.default_rng(0).normal(size=(30, 2))
    bagging = tercet.BaggingClassifier(LOGISTIC, 8, random_state=0).fit(rows, y)
    assert any(len(member.classes_) < len(counts) for member in bagging.estimators_)
    assert_same(bagging, rows)
    folds = [(np.arange(k, 30, 2), np.arange(1 - k, 30, 2)) for k in (0, 1)]
    assert_same(tercet.StackingClassifier(named(MARGIN, C45), cv=folds).fit(rows, y), rows)


def test_members_that_know_other_categories():
    y = target(SIGNAL, 2)
    few = X["town"].str.len() == 6
    members = tercet.ID3Classifier().fit(X, y), tercet.ID3Classifier().fit(X[few], y[few])
    assert members[0].schema_ != members[1].schema_
    assert_same(tercet.VotingClassifier(named(*members), voting="soft", prefit=True).fit(X, y), NEW)


def test_a_member_that_marks_categories_of_its_own():
    rows = np.random.default_rng(0).integers(0, 5, (100, 2)) * 10.0
    members = named(tercet.Ridge(categorical_features=[0]), tercet.Ridge())
    model = tercet.VotingRegressor(members).fit(rows, rows[:, 0] % 20 + rows[:, 1])
    assert_same(model, np.vstack([rows, [15, 15], [np.nan, 0]]))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_automatic_model_with_an_id_column(n_classes):
    def with_ids(frame):
        return frame.assign(id=[f"row {k}" for k in range(len(frame))])

    kind = tercet.AutoClassifier if n_classes else tercet.AutoRegressor
    model = kind(time_limit=0.5, cv=2).fit(with_ids(X), target(SIGNAL, n_classes))
    assert model.id_columns_ == ["id"]
    assert_same(model, with_ids(NEW))


def blend_of(kind, y, parts):
    """An automatic model of these parts, whichever a search would have chosen."""
    model = kind()
    model._describe(ingest(X, y, None, classify=is_classifier(model)))
    model.members_, model.weights_ = [Member("member", parts, 1e-3)], np.array([0.9])
    model.bias_, model.trials_ = np.linspace(0.1, 0.5, len(getattr(model, "classes_", [0]))), []
    return model


def test_automatic_parts_that_are_warped_or_lack_a_class():
    y = target(SIGNAL, 4)
    warp = learn_warp(data := ingest(X, y, None, classify=True), None, 2.0)
    warped = warp.apply(data.table).matrix()
    parts = [
        Part(tercet.SVC(decision_function_shape="ovo").fit(warped[kept], y[kept]), warp)
        for kept in (y != "", y != "mid", np.isin(y, ["low", "top"]))
    ]
    parts.append(Part(ConstantClassifier().fit(X, ["top"] * len(X))))
    assert_same(blend_of(tercet.AutoClassifier, y, parts), NEW)


def test_automatic_parts_that_predict_logarithms():
    part = Part(tercet.Ridge(standardize=True).fit(X, SIGNAL), log_ceiling=3.0)
    assert_same(blend_of(tercet.AutoRegressor, np.exp(SIGNAL), [part]), NEW)
