import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble, metrics

from tercet import GradientBoostingClassifier, GradientBoostingRegressor
from tercet.trees.forest import LEAF
from tests.tables import real_table


def few_values(seed, rows=1500, gaps=0.0):
    rng = np.random.default_rng(seed)
    X = rng.integers(60, size=(rows, 5)).astype(float)
    signal = np.sin(X[:, 0] / 9) + X[:, 1] * X[:, 2] / 1500 + rng.normal(size=rows) / 2
    X[rng.random(X.shape) < gaps] = np.nan
    return X, signal, rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize(
    ("l2", "l1", "gamma", "gaps"), [(1, 0, 0, 0), (0, 0, 0, 0.1), (5, 2, 0, 0.1), (1, 0.5, 3, 0)]
)
def test_trees_gains_and_leaves_equal_xgboost(classify, l2, l1, gamma, gaps):
    xgboost = pytest.importorskip("xgboost")
    X, y, weights = few_values(0, gaps=gaps)
    y = (y > 0.7).astype(int) if classify else y
    shared = {
        "n_estimators": 8,
        "learning_rate": 0.3,
        "max_depth": 3,
        "min_child_weight": 5,
        "reg_lambda": l2,
        "reg_alpha": l1,
        "gamma": gamma,
    }
    kind = GradientBoostingClassifier if classify else GradientBoostingRegressor
    ours = kind(**shared, min_samples_leaf=1).fit(X, y, weights)
    peer = xgboost.XGBClassifier if classify else xgboost.XGBRegressor
    theirs = peer(**shared, base_score=np.average(y, weights=weights), n_jobs=1)
    theirs.fit(X, y, sample_weight=weights)
    raw = ours.decision_function(X) if classify else ours.predict(X)
    assert_allclose(raw, theirs.predict(X, output_margin=True), atol=2e-5)
    nodes = theirs.get_booster().trees_to_dataframe()
    is_leaf = nodes["Feature"] == "Leaf"
    assert_allclose(np.sort(ours.forest_.values[:, 0]), np.sort(nodes["Gain"][is_leaf]), atol=1e-5)
    gains = ours.gains_[~ours.forest_.has(LEAF)]
    assert_allclose(np.sort(gains), np.sort(nodes["Gain"][~is_leaf]), rtol=1e-3, atol=1e-3)


def test_the_worked_example_of_classic_boosting():
    x = np.arange(1.0, 11)[:, None]
    y = np.array([5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05])
    model = GradientBoostingRegressor(
        method="gradient", n_estimators=6, learning_rate=1, max_depth=1
    )
    forest = model.fit(x, y).forest_
    assert forest.nodes["threshold"][forest.tree_start[:-1]].tolist() == [
        6.5,
        3.5,
        6.5,
        4.5,
        6.5,
        2.5,
    ]
    errors = [((y - staged) ** 2).sum() for staged in model.staged_predict(x)]
    assert_allclose(errors, [1.930, 0.8007, 0.4780, 0.3056, 0.2289, 0.1722], atol=1e-4)
    assert_allclose(10 * model.train_score_, errors)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classic_boosting_equals_scikit_learn(n_classes):
    X, signal, _ = few_values(1)
    y = np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    shared = {"n_estimators": 6, "max_depth": 2, "min_samples_leaf": 20}
    ours = GradientBoostingClassifier(method="gradient", **shared).fit(X, y, weights)
    theirs = ensemble.GradientBoostingClassifier(**shared).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "objective", "measure"),
    [
        ("squared_error", "l2", metrics.mean_squared_error),
        ("absolute_error", "l1", metrics.mean_absolute_error),
        ("huber", "huber", metrics.mean_absolute_error),
        ("quantile", "quantile", lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9)),
        ("poisson", "poisson", metrics.mean_poisson_deviance),
        ("gamma", "gamma", metrics.mean_gamma_deviance),
        ("tweedie", "tweedie", lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5)),
    ],
)
def test_each_loss_matches_lightgbm_on_test_rows(loss, objective, measure):
    lightgbm = pytest.importorskip("lightgbm")
    X, signal, _ = few_values(2, rows=12_000)
    y = np.exp(signal / 2)
    ours = GradientBoostingRegressor(loss=loss, n_estimators=80, max_leaf_nodes=10).fit(
        X[:6000], y[:6000]
    )
    settings = {
        "objective": objective,
        "num_leaves": 10,
        "lambda_l2": 1,
        "verbose": -1,
        "num_threads": 1,
    }
    theirs = lightgbm.train(settings, lightgbm.Dataset(X[:6000], y[:6000]), 80)
    assert measure(y[6000:], ours.predict(X[6000:])) < 1.02 * measure(
        y[6000:], theirs.predict(X[6000:])
    )


def test_exponential_loss_matches_scikit_learn():
    X, signal, _ = few_values(3, rows=4000)
    y, shared = signal > 0.7, {"loss": "exponential", "n_estimators": 50, "max_depth": 3}
    losses = [
        metrics.log_loss(y[2000:], kind(**shared).fit(X[:2000], y[:2000]).predict_proba(X[2000:]))
        for kind in (GradientBoostingClassifier, ensemble.GradientBoostingClassifier)
    ]
    assert losses[0] < 1.02 * losses[1]


def test_defaults_are_strong_on_a_real_table():
    X, y = real_table("credit")
    cut = round(0.8 * len(y))
    model = GradientBoostingClassifier(random_state=0).fit(X[:cut], y[:cut])
    assert metrics.log_loss(y[cut:], model.predict_proba(X[cut:])) < 1.03 * 0.44807  # CatBoost's
