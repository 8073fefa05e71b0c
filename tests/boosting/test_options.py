import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

from tercet import GradientBoostingClassifier, GradientBoostingRegressor
from tercet.boosting.defaults import MOST_ROUNDS
from tercet.trees.forest import LEAF


def sample(seed=0, rows=1500):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, 5))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] * X[:, 0] + rng.normal(size=rows)


def paths(forest):
    """The set of features on the way to each leaf."""
    features, left = {int(root): set() for root in forest.tree_start[:-1]}, forest.left
    for node in np.flatnonzero(left >= 0):
        features[left[node]] = features[left[node] + 1] = features[node] | {forest.feature[node]}
    return [features[leaf] for leaf in np.flatnonzero(left < 0)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reg_alpha": 1},
        {"loss": "quantile"},
        {"method": "gradient"},
        {"random_thresholds": True, "subsample": 0.5},
    ],
)
def test_monotonic_constraints_hold(seed, options):
    X, y = sample(seed)
    X[::9, 0] = np.nan
    model = GradientBoostingRegressor(
        n_estimators=30, monotonic_cst={0: 1, 1: -1}, random_state=0, **options
    ).fit(X, y)
    for column, sign in (0, 1), (1, -1):
        grid = X[:40].repeat(50, axis=0)
        grid[:, column] = np.tile(np.linspace(-2, 2, 50), 40)
        steps = sign * np.diff(model.predict(grid).reshape(40, 50))
        assert steps.min() > -1e-12
        assert steps.max() > 0


def test_a_constraint_on_a_date_covers_its_parts():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    y = days["day"].dt.day_of_week + np.arange(400) / 100
    model = GradientBoostingRegressor(n_estimators=20, monotonic_cst={"day": 1}).fit(days, y)
    assert np.diff(model.predict(days)).min() >= 0
    assert GradientBoostingRegressor(n_estimators=60).fit(days, y).score(days, y) > 0.98


def test_interaction_constraints_hold():
    X, y = sample()

    def used(constraint):
        return paths(
            GradientBoostingRegressor(n_estimators=20, interaction_cst=constraint).fit(X, y).forest_
        )

    found = used([[0, 3], [0, 1]])
    assert all(path <= {0, 3} or path <= {0, 1} or path <= {2, 4} for path in found)
    assert {0, 3} in found
    assert max(map(len, used("pairwise"))) == 2
    assert max(map(len, used("no_interactions"))) == 1


def test_sampling_takes_the_stated_shares():
    X, y = sample()
    forest = (
        GradientBoostingRegressor(
            n_estimators=20, subsample=0.4, colsample_bytree=0.4, random_state=0
        )
        .fit(X, y)
        .forest_
    )
    assert forest.cover[forest.tree_start[:-1]].mean() == pytest.approx(0.4 * len(y), rel=0.03)
    by_tree = np.split(np.where(forest.has(LEAF), -1, forest.feature), forest.tree_start[1:-1])
    assert {len(set(features) - {-1}) for features in by_tree} == {2}
    stumps = GradientBoostingRegressor(
        n_estimators=40, max_depth=1, colsample_bynode=0.2, random_state=0
    )
    assert (stumps.fit(X, 100 * X[:, 0]).feature_importances_ > 0).all()


def test_early_stopping_keeps_the_best_round():
    X, y = sample()
    model = GradientBoostingRegressor(n_estimators=500, learning_rate=0.5, n_iter_no_change=7)
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    assert len(model.validation_score_) == model.n_iter_ + 7
    assert metrics.mean_squared_error(y[1000:], model.predict(X[1000:])) == pytest.approx(
        model.validation_score_.min()
    )


@pytest.mark.parametrize(
    "scoring", ["roc_auc", metrics.get_scorer("roc_auc"), metrics.roc_auc_score]
)
def test_validation_takes_a_scikit_learn_metric(scoring):
    X, signal = sample()
    y = np.where(signal > 0, "up", "down")
    model = GradientBoostingClassifier(scoring=scoring, learning_rate=0.3, random_state=0)
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    achieved = metrics.roc_auc_score(y[1000:], model.decision_function(X[1000:]))
    assert achieved == pytest.approx(model.validation_score_.max())


def test_a_warm_start_continues_the_same_model():
    X, y = sample()
    options = {"subsample": 0.7, "colsample_bynode": 0.6, "random_state": 1}
    whole = GradientBoostingClassifier(n_estimators=12, **options).fit(X, np.digitize(y, [-1, 1]))
    warm = GradientBoostingClassifier(n_estimators=5, warm_start=True, **options).fit(
        X, np.digitize(y, [-1, 1])
    )
    assert_array_equal(warm.predict_proba(X), list(whole.staged_predict_proba(X))[4])
    warm.set_params(n_estimators=12).fit(X, np.digitize(y, [-1, 1]))
    assert_array_equal(warm.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(warm.train_score_, whole.train_score_)
    with pytest.raises(ValueError, match="at least the 12"):
        warm.set_params(n_estimators=3).fit(X, np.digitize(y, [-1, 1]))
    assert_array_equal(warm.keep_rounds(5).predict(X), list(whole.staged_predict(X))[4])


def test_an_offset_carries_exposure():
    rng = np.random.default_rng(0)
    x, exposure = rng.integers(2, size=(4000, 1)), rng.uniform(1, 20, 4000)
    counts, weights = rng.poisson(exposure * np.where(x[:, 0], 3, 0.5)), np.arange(4000) % 5 > 0
    model = GradientBoostingRegressor(loss="poisson", random_state=0).fit(
        x, counts, weights, offset=np.log(exposure)
    )
    assert_allclose(model.predict([[0], [1]]), [0.5, 3], rtol=0.04)
    assert_allclose(model.predict([[1]], offset=np.log([10])), 10 * model.predict([[1]]))


def test_class_weights_act_as_row_weights():
    X, y = sample()
    weighted = GradientBoostingClassifier(n_estimators=9, class_weight={True: 2.5}).fit(X, y > 1)
    by_rows = GradientBoostingClassifier(n_estimators=9).fit(X, y > 1, np.where(y > 1, 2.5, 1))
    assert_array_equal(weighted.predict_proba(X), by_rows.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_thousands_of_levels_are_learned_and_row_ids_are_not(n_classes):
    rng = np.random.default_rng(0)
    shop = rng.integers(2000, size=30_000)
    y = np.where(rng.random(30_000) < 0.8, shop % n_classes, rng.integers(n_classes, size=30_000))
    X = pd.DataFrame({"shop": shop.astype(str), "id": np.arange(30_000).astype(str)})
    X.loc[20_000:, "id"] = None
    model = GradientBoostingClassifier(n_estimators=30).fit(X[:20_000], y[:20_000])
    assert model.score(X[20_000:], shop[20_000:] % n_classes) > 0.95
    assert model.feature_importances_[1] == 0


def test_a_statistic_does_not_leak_the_rows_own_label():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"pair": (np.arange(6000) // 2).astype(str)}), rng.integers(2, size=6000)
    assert GradientBoostingClassifier(n_estimators=50).fit(X, y).train_score_[-1] > 0.68


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [10, 30, 60])
def test_defaults_learn_a_few_separable_rows(seed, rows):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    y = X[:, 0] > np.median(X[:, 0])
    assert GradientBoostingClassifier(random_state=seed).fit(X, y).score(X, y) == 1


def test_a_new_gap_follows_the_heavier_branch():
    x = np.arange(100.0)[:, None]
    for cut in 20, 80:
        model = GradientBoostingClassifier(n_estimators=30, max_depth=1).fit(x, x[:, 0] >= cut)
        assert model.predict([[np.nan]]) == (cut == 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantile": 0.5}, "no effect without loss"),
        ({"early_stopping": False, "n_iter_no_change": 3}, "early_stopping=True"),
        ({"n_estimators": 9, "scoring": "r2"}, "scoring has no effect"),
        ({"warm_start": True}, "number for n_estimators"),
        ({"monotonic_cst": [1]}, "1 values, but X has 5"),
        ({"interaction_cst": [[0, 9]]}, "not a column"),
    ],
)
def test_options_that_cannot_act_raise(options, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(**options).fit(*sample())


def test_another_librarys_parameter_names_ours():
    with pytest.raises(TypeError, match="use max_leaf_nodes"):
        GradientBoostingClassifier(num_leaves=31)


@pytest.mark.parametrize(
    ("training", "held"), [(np.array, sparse.csr_array), (sparse.csr_array, np.array)]
)
def test_validation_rows_may_come_in_another_container(training, held):
    X, y = sample()
    X = X * (X > [1.9, 1.9, 1.9, 0, 0])
    model = GradientBoostingRegressor(n_estimators=5, min_samples_leaf=3).fit(
        training(X), y, X_val=held(X), y_val=y
    )
    assert_allclose(model.validation_score_, model.train_score_)


def test_validation_rows_may_lack_a_weighted_class():
    X, _ = sample()
    y, model = (
        np.arange(len(X)) % 3,
        GradientBoostingClassifier(n_estimators=2, class_weight={0: 4, 2: 3}),
    )
    model.fit(X, y, X_val=X[y < 2], y_val=y[y < 2])
    weights, shares = np.where(y[y < 2], 1, 4), model.predict_proba(X[y < 2])
    assert model.validation_score_[-1] == pytest.approx(
        metrics.log_loss(y[y < 2], shares, sample_weight=weights, labels=[0, 1, 2])
    )


@pytest.mark.parametrize("cuts", [[3], [0, 3]])
def test_a_constant_offset_changes_no_probability(cuts):
    X, signal = sample()
    y = np.digitize(signal, cuts)
    offset = np.full(len(y), 2.0) if len(cuts) == 1 else np.tile([1.0, 0, -2], (len(y), 1))
    shifted = GradientBoostingClassifier(n_estimators=1, max_depth=2).fit(X, y, offset=offset)
    plain = GradientBoostingClassifier(n_estimators=1, max_depth=2).fit(X, y)
    assert_allclose(shifted.predict_proba(X, offset), plain.predict_proba(X), atol=1e-4)


def test_the_scale_of_weights_and_counts_does_not_stop_learning():
    X, _ = sample()
    y, model = np.exp(X[:, 0]), GradientBoostingRegressor(n_estimators=60)
    assert model.fit(X, y, np.full(len(y), 1e-9)).score(X, y) > 0.99
    assert model.set_params(loss="poisson").fit(X, y * 1e-6).score(X, y * 1e-6) > 0.99
    with pytest.raises(ValueError, match="scale it"):
        model.fit(X, y * 1e-50)
    settings = [
        GradientBoostingRegressor().fit(X[:200], y[:200], np.full(200, w)).settings_
        for w in (1, 9000)
    ]
    assert settings[0]["max_leaf_nodes"] == settings[1]["max_leaf_nodes"]


def test_a_warm_start_takes_new_rows_with_other_levels():
    X, y = pd.DataFrame({"level": list("abc") * 50}), np.arange(150) % 3
    model = GradientBoostingRegressor(n_estimators=5, warm_start=True).fit(X, y)
    before = model.score(X[y > 0], y[y > 0])
    assert (
        model.set_params(n_estimators=20).fit(X[y > 0], y[y > 0]).score(X[y > 0], y[y > 0]) > before
    )


def test_the_search_for_rounds_ends_on_separable_classes():
    x = np.arange(60.0)[:, None] % 2
    assert GradientBoostingClassifier(random_state=0).fit(x, x[:, 0]).n_iter_ < MOST_ROUNDS / 4


def test_the_search_for_rounds_skips_folds_that_lack_a_class():
    X, y = np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) < 3
    X[y] += 3
    model = GradientBoostingClassifier(scoring="roc_auc", random_state=0).fit(X, y)
    assert metrics.roc_auc_score(y, model.decision_function(X)) > 0.9
