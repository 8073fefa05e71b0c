"""The options and corners of each family that the listed estimators leave out."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tercet
from tercet.trees.forest import BY_SET, MISSING_BOTH
from tests.io.onnx_export.running import assert_same, run, session_of
from tests.io.onnx_export.samples import mixed_frame, new_frame, target

pytestmark = pytest.mark.filterwarnings("ignore")
X, SIGNAL = mixed_frame()
NEW = new_frame()


@pytest.mark.parametrize(
    "loss, link",
    [("poisson", "log"), ("absolute_error", "identity"), ("exponential", "half_logit")],
)
def test_boosting_links(loss, link):
    if link == "half_logit":
        model = tercet.GradientBoostingClassifier(n_estimators=10, loss=loss).fit(X, SIGNAL > 2)
    else:
        model = tercet.GradientBoostingRegressor(n_estimators=10, loss=loss).fit(X, np.exp(SIGNAL))
    assert model.link_ == link
    assert_same(model, NEW)


def test_boosting_without_rounds():
    model = tercet.GradientBoostingClassifier(n_estimators=2).fit(X, target(SIGNAL, 3))
    assert_same(model.keep_rounds(0), NEW)


def test_trees_that_are_one_leaf():
    rows, y = np.arange(6.0)[:, None], [0, 0, 0, 0, 0, 1]
    forest = tercet.RandomForestClassifier(20, random_state=0).fit(rows, y)
    assert {1, 3} <= set(np.diff(forest.forest_.tree_start))
    assert_same(forest, rows)
    assert_same(tercet.DecisionTreeClassifier().fit(rows, ["only"] * 6), rows)
    assert_same(tercet.DecisionTreeRegressor().fit(rows, np.zeros(6)), rows)


def test_neighbouring_category_tests_keep_their_own_classes():
    frame = pd.DataFrame({"letter": list("abcdef") * 5})
    assert_same(tercet.ID3Classifier().fit(frame, frame["letter"]), frame)


def test_votes_of_many_trees_are_added_in_order_even_for_one_row():
    rows = np.random.default_rng(0).integers(0, 2, (30, 2)).astype(float)
    model = tercet.RandomForestClassifier(200, random_state=0).fit(rows, np.arange(30) % 3)
    got = run(session_of(tercet.to_onnx(model)), rows[:1])["probabilities"]
    np.testing.assert_array_equal(got, model.predict_proba(rows[:1]))


def test_blended_gaps_are_equal_to_the_last_bit():
    model = tercet.C45Classifier(confidence=None).fit(X, target(SIGNAL, 4))
    assert model.forest_.has(MISSING_BOTH).sum() > 20
    got = run(session_of(tercet.to_onnx(model)), NEW)["probabilities"]
    np.testing.assert_array_equal(got, model.predict_proba(NEW))


def many_levels(n_levels=2000, rows=8000):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=rows)
    frame = pd.DataFrame({"item": codes.astype(str), "size": rng.normal(size=rows)})
    y = rng.normal(size=n_levels)[codes] + 0.3 * frame["size"]
    frame.loc[::50, "item"] = None
    return frame, y


def test_nested_sets_of_thousands_of_levels_are_stored_once():
    frame, y = many_levels()
    model = tercet.GradientBoostingRegressor(n_estimators=30).fit(frame, y)
    forest = model.forest_
    listed = sum(len(forest.codes_in_set(node)) for node in np.flatnonzero(forest.has(BY_SET)))
    assert assert_same(model, frame).ByteSize() < 8 * listed / 10


@pytest.mark.parametrize(
    "model",
    [
        tercet.RandomForestClassifier(3, random_state=0),
        tercet.GradientBoostingClassifier(n_estimators=5, max_native_levels=255),
        tercet.ID3Classifier(),
        tercet.C45Classifier(confidence=None),
        tercet.LogisticRegression(),
        tercet.SVC(),
    ],
    ids=repr,
)
def test_hundreds_of_levels(model):
    frame, y = many_levels(200, 1000)
    exported = assert_same(model.fit(frame, target(y, 3)), many_levels(250, 500)[0])
    assert exported.ByteSize() < 150_000


@pytest.mark.parametrize(
    "model", [tercet.Ridge(), tercet.SVR(), tercet.SVR(kernel="poly")], ids=repr
)
def test_one_wide_category_alone(model):
    frame = pd.DataFrame({"item": [f"item {k % 40}" for k in range(120)]})
    assert_same(
        model.fit(frame, np.arange(120) % 40), pd.DataFrame({"item": ["item 3", "new", None]})
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_kernels(kernel, n_classes):
    shape = {"coef0": 0.5} if kernel in ("poly", "sigmoid") else {}
    kind = tercet.SVC if n_classes else tercet.SVR
    extra = {"probability": n_classes == 2} if n_classes else {"scale_target": True}
    model = kind(kernel=kernel, standardize=True, **shape, **extra)
    assert_same(model.fit(X, target(SIGNAL, n_classes)), NEW)


def test_tied_votes_of_pairs():
    rng = np.random.default_rng(0)
    rows, y, new = rng.normal(size=(80, 2)), np.arange(80) % 4, rng.normal(size=(500, 2))
    first, broken = (tercet.SVC(break_ties=flag).fit(rows, y) for flag in (False, True))
    assert (first.predict(new) != broken.predict(new)).any()
    assert_same(first, new)
    assert_same(broken, new)


def test_distances_far_from_the_origin():
    rows = 1.7e9 + np.random.default_rng(0).normal(size=(100, 2))
    assert_same(tercet.SVR(gamma=1.0).fit(rows, rows[:, 0] - 1.7e9), rows + 0.25)


def test_no_support_vectors():
    model = tercet.SVR(epsilon=100).fit(X, SIGNAL)
    assert not len(model.support_)
    assert_same(model, NEW)


def test_sparse_support_vectors_stay_small():
    rows = sparse.random_array((200, 3000), density=0.005, rng=0, format="csr")
    model = tercet.SVC(probability=True, standardize=True).fit(rows, np.arange(200) % 2)
    assert assert_same(model, rows.toarray()).ByteSize() < 200_000


def test_extreme_scores_keep_small_probabilities():
    rows = np.linspace(-1, 1, 30)[:, None]
    far = np.array([[-5e4], [-30.0], [30.0], [5e4]])
    for y, options in (rows[:, 0] > 0, {}), (np.arange(30) // 10, {"multi_class": "ovr"}):
        model = tercet.LogisticRegression(**options).fit(rows, y)
        got = run(session_of(tercet.to_onnx(model)), far)["probabilities"]
        np.testing.assert_allclose(got, model.predict_proba(far), rtol=1e-9, atol=1e-300)
