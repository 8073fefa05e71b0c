"""The kernels against a naive twin, and against themselves under every division of the work."""

import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tercet import GradientBoostingClassifier, GradientBoostingRegressor
from tercet.boosting import crews, engine
from tercet.data.bins import learn_bins
from tercet.data.dataset import Dataset, ingest
from tercet.runtime import threads
from tercet.trees.forest import LEAF

pytestmark = pytest.mark.kernels


def naive_tree(X, gradient, max_leaves, min_rows, l2):
    """Each row's value in a best-first tree, by trying every cut and both ways for gaps."""

    def score(rows):
        return gradient[rows].sum() ** 2 / (rows.sum() + l2)

    def best_split(rows):
        best = 0, None
        for x in X.T:
            for cut, gaps_left in itertools.product(
                np.unique(x[rows & ~np.isnan(x)]), (False, True)
            ):
                left = rows & ((x <= cut) | (gaps_left & np.isnan(x)))
                if min_rows <= left.sum() <= rows.sum() - min_rows:
                    gain = score(left) + score(rows & ~left) - score(rows)
                    best = max(best, (gain, left), key=lambda found: found[0])
        return (*best, rows)

    leaves = [best_split(np.ones(len(X), bool))]
    while len(leaves) < max_leaves:
        leaves.sort(key=lambda leaf: leaf[0])
        if leaves[-1][1] is None:
            break
        _, left, rows = leaves.pop()
        leaves += [best_split(left), best_split(rows & ~left)]
    return sum(rows * -gradient[rows].sum() / (rows.sum() + l2) for _, _, rows in leaves)


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_equals_its_naive_twin(seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(70, 400), rng.integers(1, 11) + (seed > 8) * 6 * (seed - 7)
    X = rng.integers(rng.choice([2, 9, 200], width), size=(rows, width)).astype(float)
    y = rng.normal(size=rows) + seed % 3 * np.sin(X[:, 0] / 20)
    X[rng.random(X.shape) < seed % 2 * 0.15] = np.nan
    min_rows, l2 = int(rng.integers(1, 25)), rng.choice([0, 1, 20])
    model = GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, max_leaf_nodes=7, min_samples_leaf=min_rows, reg_lambda=l2
    ).fit(X, y)
    assert_allclose(
        model.predict(X) - y.mean(), naive_tree(X, y.mean() - y, 7, min_rows, l2), atol=1e-6
    )
    leaves, counts = np.unique(model.apply(X), return_counts=True)
    assert_array_equal(model.forest_.cover[leaves], counts)
    assert counts.min() >= min_rows


@pytest.mark.parametrize("density", [0.01, 0.1])
def test_sparse_features_equal_the_naive_twin(density):
    rng = np.random.default_rng(0)
    X = rng.integers(-2, 4, size=(700, 40)) * (rng.random((700, 40)) < density) * 1.0
    X[0, 0], X[:, 1] = np.nan, 1 - X[:, 1]
    y = X[:, 1:9].sum(axis=1) + rng.normal(size=700) / 4
    expected = y.mean() + naive_tree(X, y.mean() - y, 6, 2, 1)
    for given in X, sparse.csr_array(X):
        model = GradientBoostingRegressor(
            n_estimators=1, learning_rate=1, max_leaf_nodes=6, min_samples_leaf=2
        )
        assert_allclose(model.fit(given, y).predict(given), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_category_split_is_the_best_subset(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, 7, 300)
    y = rng.normal(size=8)[codes] + rng.normal(size=300)
    X = pd.DataFrame({"level": pd.Categorical.from_codes(codes, list("abcdefg"))})
    model = GradientBoostingRegressor(
        n_estimators=1,
        learning_rate=1,
        max_depth=1,
        min_samples_leaf=1,
        reg_lambda=0,
        category_smoothing=0,
    ).fit(X, y)
    sides = [(subset >> codes + 1 & 1).astype(bool) for subset in range(1, 255)]
    best = min(side.sum() * y[side].var() + (~side).sum() * y[~side].var() for side in sides)
    assert ((y - model.predict(X)) ** 2).sum() == pytest.approx(best)


def awkward_table(rows=5000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.c_[rng.normal(size=(rows, 11)), rng.random((rows, 20)) < 0.05]).add_prefix(
        "x"
    )
    X["level"] = pd.Categorical(rng.integers(200, size=rows))
    signal = X["x0"] * X["x1"] + X["x12"] + X["level"].cat.codes % 2 + rng.normal(size=rows)
    X.loc[::7, "x0"] = np.nan
    return X, signal.to_numpy()


def forest_arrays(model):
    forest = model.forest_
    return [forest.nodes, forest.values, forest.cover, forest.set_codes]


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "gradient", "subsample": 0.8, "monotonic_cst": {"x1": 1}},
        {
            "subsample": 0.6,
            "colsample_bytree": 0.5,
            "colsample_bynode": 0.7,
            "random_thresholds": 0.5,
            "max_native_levels": 16,
            "early_stopping": True,
        },
    ],
)
def test_no_division_of_the_work_changes_the_model(monkeypatch, n_classes, options):
    X, y = awkward_table()
    y = np.digitize(y, [0, 1]) if n_classes else y
    kind = GradientBoostingClassifier if n_classes else GradientBoostingRegressor

    def fit(n_jobs):
        model = kind(n_estimators=4, random_state=0, n_jobs=n_jobs, **options).fit(X, y)
        return [*forest_arrays(model), model.train_score_]

    expected = fit(1)
    monkeypatch.setattr(crews, "POOL_BYTES", 1)  # histograms must now be evicted and built again
    monkeypatch.setattr(threads, "usable_cores", lambda: 3)
    for division in crews.BY_OUTPUT, crews.BY_ROWS, crews.BY_FEATURES:
        monkeypatch.setattr(engine, "choose_division", lambda *_, division=division: division)
        for found, wanted in zip(fit(3), expected, strict=True):
            assert_array_equal(found, wanted)


def test_workers_that_reduce_grow_the_one_machine_trees():
    X, y = awkward_table()
    data = ingest(X, y, classify=False)
    bins, shards = learn_bins(data.table, None, 255), np.split(np.argsort(y), [700, 3000])
    meeting, offered, models = threading.Barrier(3, timeout=60), [None] * 3, [None] * 3

    def work(rank):
        def reduce(array):
            offered[rank] = array.copy()
            meeting.wait()
            array[...] = sum(offered)
            meeting.wait()

        shard = Dataset(data.table.take(shards[rank]), y[shards[rank]])
        models[rank] = GradientBoostingRegressor(n_estimators=5).fit_dataset(
            shard, bins=bins, reduce=reduce
        )

    expected = GradientBoostingRegressor(n_estimators=5).fit(X, y)
    workers = [threading.Thread(target=work, args=(rank,)) for rank in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    for model in models:
        for found, wanted in zip(forest_arrays(model), forest_arrays(expected), strict=True):
            assert_array_equal(found, wanted)


def test_the_training_scores_are_the_models_predictions():
    X, y = awkward_table()
    model = GradientBoostingRegressor(
        n_estimators=5, max_leaf_nodes=None, subsample=0.7, min_samples_leaf=3
    )
    model.fit(X[:4000], y[:4000], X_val=X[4000:], y_val=y[4000:])
    assert model.forest_.has(LEAF).sum() > 5 * 256
    squares = (model.predict(X) - y) ** 2
    assert model.train_score_[-1] == pytest.approx(squares[:4000].mean())
    assert model.validation_score_[-1] == pytest.approx(squares[4000:].mean())


def test_precision_holds_with_heavy_tails():
    x = np.arange(40_000) % 4
    y, weights = np.array([0, 1e-3, 2e-3, 0.0])[x], np.where(x == 3, 1e6 + 0.5, 1.0)
    x[0], y[0] = 4, 1e9
    model = GradientBoostingRegressor(
        n_estimators=6, learning_rate=1, min_samples_leaf=1, reg_lambda=0
    )
    assert_allclose(model.fit(x[:, None], y, weights).predict(x[:, None]), y, rtol=1e-6, atol=1e-6)
