"""Forests against their own single trees, scikit-learn's scores, and known distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble as peer
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import r2_score

import tercet
from tercet import (
    BaggingRegressor,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tercet.data.dataset import ingest
from tercet.trees.exact import source

pytestmark = pytest.mark.kernels
X, y = make_friedman1(600, 7, noise=1, random_state=0)
FRESH, FRESH_Y = make_friedman1(3000, 7, noise=1, random_state=1)
KINDS = [RandomForestRegressor, BaggingRegressor]


def test_each_tree_is_cart_on_its_bootstrap():
    forest = RandomForestRegressor(4, random_state=0).fit(X, y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert len(rows) == len(X)
        assert 0.58 < len(set(rows)) / len(X) < 0.68
        alone = DecisionTreeRegressor(random_state=tree.random_state).fit(X[rows], y[rows])
        np.testing.assert_allclose(tree.predict(FRESH), alone.predict(FRESH))
        np.testing.assert_allclose(tree.feature_importances_, alone.feature_importances_)
    for name, combine in ("predict", np.mean), ("apply", np.stack):
        members = [getattr(tree, name)(FRESH) for tree in forest.estimators_]
        np.testing.assert_allclose(getattr(forest, name)(FRESH), combine(members, axis=0).T)
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[1] : starts[2]] != forest.estimators_[1].decision_path(X)).nnz == 0


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_it_scores_and_grows_as_scikit_learn_s(family, container, n_classes):
    rows, target = make_friedman1(2500, 12, random_state=0)
    if n_classes:
        rows, target = make_classification(
            2500, 12, n_informative=5, n_classes=n_classes, random_state=0
        )
    rows = container(np.where(rows > 0.4, rows, 0))
    name, results = family + ("Classifier" if n_classes else "Regressor"), []
    for library in tercet, peer:
        model = getattr(library, name)(30, max_features=3, random_state=0).fit(
            rows[:500], target[:500]
        )
        size = np.mean([tree.get_n_leaves() for tree in model.estimators_])
        results.append((model.score(rows[500:], target[500:]), size))
    assert results[0][0] > results[1][0] - 0.03
    assert results[0][1] == pytest.approx(results[1][1], rel=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_steps_and_parts_give_the_model_of_one_fit(kind):
    frame = pd.DataFrame({"kind": (X[:, 0] * 20).astype(int).astype(str), "size": X[:, 3]})
    options = {"min_samples_leaf": 3} if kind is RandomForestRegressor else {"max_features": 1}
    model = kind(n_estimators=24, oob_score=True, random_state=0, **options)
    whole, stepped = clone(model).fit(frame, y), clone(model)
    stepped.set_params(n_estimators=5, oob_score=False, warm_start=True).fit(frame, y)
    stepped.set_params(n_estimators=24, oob_score=True).fit(frame, y)
    data = ingest(frame, y, classify=False)
    parts = [clone(model).fit_dataset(data, members=r) for r in (range(9), range(9, 24))]
    for other in stepped, kind.from_parts(parts, data):
        other.check_state()
        np.testing.assert_array_equal(other.predict(frame), whole.predict(frame))
        np.testing.assert_array_equal(other.oob_prediction_, whole.oob_prediction_)
        if kind is RandomForestRegressor:
            assert (other.predict_quantiles(frame) == whole.predict_quantiles(frame)).all()
    with pytest.raises(ValueError, match="below the 24 members"):
        stepped.set_params(n_estimators=3).fit(frame, y)
    with pytest.raises(ValueError, match="samples are unknown"):
        stepped.set_params(n_estimators=30).fit(frame[::-1], y[::-1])


@pytest.mark.parametrize("kind", KINDS)
def test_out_of_bag_uses_only_the_members_that_missed_the_row(kind):
    weights = np.arange(len(X)) % 3
    with pytest.warns(UserWarning, match="never out of bag"):
        model = kind(n_estimators=3, oob_score=True, random_state=0).fit(X, y, weights)
    answers = np.ma.array([member.predict(X) for member in model.estimators_])
    for index, rows in enumerate(model.estimators_samples_):
        answers[index, rows] = answers[index, weights == 0] = np.ma.masked
    expected = answers.mean(axis=0).filled(np.nan)
    np.testing.assert_allclose(model.oob_prediction_, expected)
    known = ~np.isnan(expected)
    assert model.oob_score_ == pytest.approx(r2_score(y[known], expected[known]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_out_of_bag_importance_is_twice_the_variance_that_a_column_explains(container):
    model = RandomForestRegressor(30, oob_importance=True, random_state=0)
    model.fit(container(X), 2 * (X[:, 1] > 0.5) + (X[:, 4] > 0.5))
    np.testing.assert_allclose(model.oob_importances_, [0, 2, 0, 0, 0.5, 0, 0], atol=0.1)


def test_weights_are_the_odds_of_being_drawn():
    weights = np.array([0.01, 5, 0, 1, 1, 0.3, 2.69])
    model = RandomForestRegressor(1, max_samples=100_000, random_state=0).fit(X[:7], y[:7], weights)
    np.testing.assert_allclose(np.bincount(model.estimators_samples_[0]) / 1e4, weights, atol=0.05)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {"rare": 9}])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_class_weights_even_out_the_classes(class_weight, bootstrap):
    labels = np.where(np.arange(600) < 60, "rare", "usual")
    model = RandomForestClassifier(
        20, class_weight=class_weight, bootstrap=bootstrap, random_state=0
    )
    shares = model.fit(np.zeros((600, 1)), labels).predict_proba([[0]])
    np.testing.assert_allclose(shares, [[0.5, 0.5]], atol=0.02)


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 30}, {"ccp_alpha": 0.5}])
def test_quantiles_cover_their_share(options):
    rng = np.random.default_rng(0)
    rows = rng.random((6000, 4))
    target = 10 * (rows[:, 0] > 0.5) + rng.normal(size=6000) * (1 + 2 * (rows[:, 0] > 0.5))
    model = RandomForestRegressor(60, max_features=2, random_state=0, **options)
    found = model.fit(rows[:2000], target[:2000]).predict_quantiles(rows[2000:], [0.1, 0.5, 0.9])
    covered = (target[2000:, None] <= found).mean(axis=0)
    np.testing.assert_allclose(covered, [0.1, 0.5, 0.9], atol=0.07)
    assert (model.leaf_draws_ is None) == (not options)
    assert model.predict_quantiles(rows[:5], 0.5).shape == (5,)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_bins_keep_the_score_and_agree_with_prediction(kind):
    exact = kind(20, random_state=0).fit(X, y).score(FRESH, FRESH_Y)
    assert kind(20, max_bins=32, random_state=0).fit(X, y).score(FRESH, FRESH_Y) > exact - 0.02
    model = kind(3, max_bins=4, bootstrap=False, random_state=0).fit(X[:, :2], y)
    assert [tree.get_n_leaves() for tree in model.estimators_] == [16] * 3
    np.testing.assert_array_equal(model.decision_path(X[:, :2])[0].sum(0).A1, model.forest_.cover)


def test_random_splits_of_gaps_and_categories_agree_with_prediction():
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, np.floor(X * 40))
    model = ExtraTreesRegressor(5, categorical_features=[0, 3], random_state=0).fit(rows, y)
    np.testing.assert_array_equal(model.decision_path(rows)[0].sum(0).A1, model.forest_.cover)
    assert model.score(rows, y) == pytest.approx(1)


@pytest.mark.parametrize("most_rows", [20, 10_000])
@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_features": 5},
        {"min_samples_leaf": 4, "bootstrap": True},
        {"max_leaf_nodes": 30, "min_weight_fraction_leaf": 0.02},
        {"ccp_alpha": 0.01},
        {"categorical_features": [1]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_random_splits_on_values_are_those_on_ranks(most_rows, criterion, options, monkeypatch):
    frame = pd.DataFrame(X).astype({0: np.float32}).round({1: 1, 2: 0}).add_prefix("x")
    if "categorical_features" in options:
        frame.loc[::9, "x3"] = np.nan
    regresses = criterion == "squared_error"
    kind = ExtraTreesRegressor if regresses else tercet.ExtraTreesClassifier
    model, forests = kind(2, criterion=criterion, random_state=0, **options), []
    for limit in most_rows, 0:
        monkeypatch.setattr(source, "_most_rows_together", lambda table, limit=limit: limit)
        model.fit(frame, y if regresses else y.astype(int) // 6, np.arange(600) % 4)
        forests.append(model.forest_)
    np.testing.assert_array_equal(forests[0].nodes, forests[1].nodes)
    np.testing.assert_array_equal(forests[0].values, forests[1].values)


def with_category(n_levels, effect, n_classes, n_rows=6000):
    """Training and test halves of numbers and a category, whose levels add `effect` to y."""
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(n_levels, size=n_rows), rng.normal(size=(n_rows, 3))]
    target = effect * rng.normal(size=n_levels)[rows[:, 0].astype(int)] + rng.normal(size=n_rows)
    target += rows[:, 1] * rows[:, 2] + np.sin(3 * rows[:, 3])
    target = target.argsort().argsort() * n_classes // n_rows if n_classes else target
    return (rows[::2], target[::2]), (rows[1::2], target[1::2])


EACH_CRITERION = pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("gini", 2), ("entropy", 3), ("squared_error", 0), ("absolute_error", 0)],
)


def scores_as_category_and_codes(family, criterion, n_classes, n_levels, effect):
    train, test = with_category(n_levels, effect, n_classes)
    kind = getattr(tercet, family + ("Classifier" if n_classes else "Regressor"))
    models = [
        kind(20, criterion=criterion, max_features=2, categorical_features=marks, random_state=0)
        for marks in ([0], None)
    ]
    return [model.fit(*train).score(*test) for model in models]


@EACH_CRITERION
@pytest.mark.filterwarnings("ignore:Column 'x0'")
@pytest.mark.parametrize("n_levels", [100, 100_000])
def test_a_meaningless_category_does_no_more_harm_than_a_number(criterion, n_classes, n_levels):
    scores = scores_as_category_and_codes("RandomForest", criterion, n_classes, n_levels, 0)
    assert scores[0] > scores[1] - 0.02


@EACH_CRITERION
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_a_telling_category_does_better_than_its_codes(family, criterion, n_classes):
    scores = scores_as_category_and_codes(family, criterion, n_classes, 100, 2)
    assert scores[0] > scores[1] + 0.02


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_whole_weights_are_repeated_rows_in_judging_a_category(kind):
    (rows, target), (fresh, _) = with_category(12, 0.5, 0, 600)
    repeats = np.arange(300) % 3 + 1
    model = kind(3, bootstrap=False, categorical_features=[0], random_state=0)
    weighted = model.fit(rows, target, repeats).predict(fresh)
    model.fit(rows.repeat(repeats, 0), target.repeat(repeats))
    np.testing.assert_allclose(model.predict(fresh), weighted)


def test_a_part_needs_a_member():
    with pytest.raises(ValueError, match="at least one position"):
        RandomForestRegressor().fit_dataset(ingest(X, y, classify=False), members=range(0))


@pytest.mark.parametrize("option", ["oob_score", "oob_importance", "max_samples"])
def test_options_that_need_a_bootstrap_raise_without_it(option):
    with pytest.raises(ValueError, match=f"{option} has no effect without bootstrap"):
        ExtraTreesRegressor(**{option: 9 if option == "max_samples" else True}).fit(X, y)
