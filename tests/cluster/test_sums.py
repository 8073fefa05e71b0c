"""Boosting and the linear models, against the same fit on one machine."""

import concurrent.futures
import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import tercet
from tercet import GradientBoostingClassifier, GradientBoostingRegressor, cluster
from tercet.cluster import summing
from tercet.cluster.exchange import exchange_among, open_inbox
from tercet.cluster.workers import results, workers_of
from tests.cluster.samples import N_ROWS, assert_same_trees, mixed_table, partitioned

WEIGHTS = {
    "none": None,
    "whole": np.r_[np.zeros(40), np.ones(1700), np.arange(N_ROWS - 1740) % 4],
    "fractions": np.r_[np.ones(1700), np.arange(N_ROWS - 1700) % 8 / 4],
}


def both_fits(client, estimator, X, y, weights=None):
    spread = None if weights is None else partitioned(weights)
    model = clone(estimator)
    assert cluster.fit(model, partitioned(X), partitioned(y), client, sample_weight=spread) is model
    assert model.get_params() == estimator.get_params()
    return model, clone(estimator).fit(X, y, weights)


def on_each_worker(client, function):
    name, crew = uuid.uuid4().hex, workers_of(client)
    addresses = [worker.address for worker in crew]

    def work(rank):
        with exchange_among(name, addresses) as reduce:
            return function(rank, reduce)

    client.run(open_inbox, name, len(crew))
    futures = [client.submit(work, k, workers=[at], pure=False) for k, at in enumerate(addresses)]
    return results(client, futures, crew)


def test_float_sums_are_bit_identical_on_all_workers(client):
    terms = np.random.default_rng(0).lognormal(0, 8, (3, 20, 1000))

    def add(rank, reduce):
        own = terms[rank].copy()
        for row in own:
            reduce(row)
        return own

    first, *others = on_each_worker(client, add)
    assert_allclose(first, terms.sum(axis=0), rtol=1e-15)
    for other in others:
        assert_array_equal(other, first)


def test_workers_that_fall_out_of_step_fail(client):
    def add(rank, reduce):
        for _ in range(2 + rank):
            reduce(np.zeros(1))

    with pytest.raises(RuntimeError, match="different steps"):
        on_each_worker(client, add)


@pytest.mark.parametrize(
    ("n_classes", "weights", "options", "n_workers"),
    [
        (0, "none", {}, 1),
        (0, "whole", {"colsample_bynode": 0.5, "random_state": 1}, 2),
        (2, "fractions", {"categorical_features": ["count"]}, 3),
        (3, "none", {"class_weight": "balanced"}, 3),
        (3, "whole", {"class_weight": {"high": 3}}, 2),
    ],
)
def test_boosting_grows_the_one_machine_trees(
    client, monkeypatch, n_classes, weights, options, n_workers
):
    monkeypatch.setattr(summing, "workers_of", lambda client: workers_of(client)[:n_workers])
    kind = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    X, y = mixed_table(n_classes)
    found, expected = both_fits(client, kind(n_estimators=4, **options), X, y, WEIGHTS[weights])
    assert_same_trees(found, expected)
    assert_array_equal(getattr(found, "classes_", []), getattr(expected, "classes_", []))
    assert_allclose(found.train_score_, expected.train_score_, rtol=1e-6)


def test_bins_come_from_the_one_machine_sample(client):
    X = da.random.default_rng(0).normal(size=(230_000, 4), chunks=(70_000, 2))
    y = (X[:, 0] * X[:, 1] > 0).rechunk(100_000)
    found = cluster.fit(GradientBoostingClassifier(n_estimators=2), X, y, client)
    rows = dask.compute(X, y, scheduler="sync")
    assert_same_trees(found, GradientBoostingClassifier(n_estimators=2).fit(*rows))


def test_sparse_partitions(client):
    X = sparse.random_array((N_ROWS, 30), density=0.02, format="csr", rng=0)
    y = X @ np.arange(30)
    assert_same_trees(*both_fits(client, GradientBoostingRegressor(n_estimators=3), X, y))
    found, expected = both_fits(client, tercet.Ridge(), X, y)
    assert_allclose(found.coef_, expected.coef_, rtol=1e-8)


def test_validation_rows_stop_at_the_same_round(client):
    (X, y), (X_val, y_val) = mixed_table(3), mixed_table(3, seed=1)
    model = GradientBoostingClassifier(
        n_estimators=60, learning_rate=0.8, early_stopping=True, n_iter_no_change=2
    )
    expected = clone(model).fit(X, y, X_val=X_val, y_val=y_val)
    X, y, X_val, y_val = map(partitioned, (X, y, X_val, y_val))
    cluster.fit(model, X, y, client, X_val=X_val, y_val=y_val)
    assert model.n_iter_ < 20
    assert_same_trees(model, expected)


def test_sampling_and_target_statistics_cost_under_one_percent(client):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=60_000), "shop": random.integers(300, size=60_000)})
    y = X["x"] + random.normal(size=300)[X["shop"]] + random.logistic(size=60_000) > 0
    order, cuts = np.argsort(y[:30_000]), [0, 9000, 30_000]
    model = GradientBoostingClassifier(
        learning_rate=0.4, max_leaf_nodes=4, categorical_features=["shop"], random_state=0
    )
    train = X.iloc[order], y.iloc[order]
    found = cluster.fit(clone(model), *(partitioned(part, cuts) for part in train), client)
    ours, single = (
        log_loss(y[30_000:], fitted.predict_proba(X[30_000:]))
        for fitted in (found, model.fit(*train))
    )
    assert ours < 1.01 * single


def test_a_worker_may_hold_out_no_row(client):
    X, y = (part[:301] for part in mixed_table(0))
    model = GradientBoostingRegressor(n_estimators=3, early_stopping=True, random_state=0)
    model.set_params(validation_fraction=0.00497)  # one row of 101, and none of 100
    cluster.fit(model, partitioned(X, [0, 301]), partitioned(y, [0, 301]), client)
    assert len(model.validation_score_) == 3 and np.isfinite(model.validation_score_).all()


@pytest.mark.parametrize(
    ("estimator", "weights"),
    [
        (tercet.Ridge(standardize=True), "fractions"),
        (tercet.LogisticRegression(tol=1e-9, class_weight="balanced", standardize=True), "whole"),
        (tercet.LinearSVC(tol=1e-9, standardize=True), "none"),
    ],
)
def test_linear_models_reach_the_same_optimum(client, estimator, weights):
    X, y = mixed_table(3 * is_classifier(estimator))
    found, expected = both_fits(client, estimator, X, y, WEIGHTS[weights])
    method = "decision_function" if is_classifier(estimator) else "predict"
    assert_allclose(getattr(found, method)(X), getattr(expected, method)(X), atol=1e-3)


def test_progress_and_warnings_reach_the_client(client, capsys):
    X, y = map(partitioned, mixed_table(2))
    cluster.fit(GradientBoostingClassifier(n_estimators=7, verbose=True), X, y, client)
    assert "7/7" in capsys.readouterr().err
    with pytest.warns(ConvergenceWarning):
        cluster.fit(tercet.LogisticRegression(max_iter=1), X, y, client)


def test_columns_of_a_shuffled_frame_stay_together(client):
    frame = pd.DataFrame({"key": np.arange(N_ROWS) % 97, "x": np.arange(N_ROWS) / 7})
    frame = dd.from_pandas(frame.assign(y=3 * frame["x"]), 6)
    with client.as_current():
        frame = frame.shuffle("key", ignore_index=True, shuffle_method="p2p")
        model = cluster.fit(tercet.Ridge(alpha=0), frame[["x"]], frame["y"])
    assert model.coef_ == pytest.approx([3])


def test_two_fits_at_once(client):
    X, y = mixed_table(0)
    model = GradientBoostingRegressor(n_estimators=3)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for found, expected in pool.map(lambda _: both_fits(client, model, X, y), range(2)):
            assert_same_trees(found, expected)
