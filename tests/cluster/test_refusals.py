"""What cannot work says so, before any work where it can."""

import dask
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import tercet
from tercet import GradientBoostingRegressor, cluster
from tests.cluster.samples import mixed_table, partitioned


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (tercet.SVR(), {}, "SVR cannot be trained on a cluster"),
        (tercet.AdaBoostRegressor(), {}, "cannot be trained on a cluster"),
        (LinearRegression(), {}, "cannot be trained on a cluster"),
        (GradientBoostingRegressor(loss="quantile"), {}, "loss='quantile' needs all rows"),
        (GradientBoostingRegressor(loss=max), {}, "loss=.* needs all rows"),
        (GradientBoostingRegressor(method="gradient"), {}, "method='gradient' needs all rows"),
        (GradientBoostingRegressor(scoring="mae"), {}, "scoring='mae' needs all rows"),
        (tercet.RandomForestRegressor(warm_start=True), {}, "warm_start=True needs all rows"),
        (tercet.AutoRegressor(cv=[([0], [1])]), {}, "cv is a number or a splitter"),
        (tercet.Ridge(alpha=-1), {}, "alpha must be"),
        (tercet.Ridge(), {"max_rows": 5}, "max_rows has no effect"),
        (tercet.Ridge(), {"groups": []}, "groups has no effect"),
        (tercet.Ridge(), {"X_val": []}, "X_val has no effect"),
        (GradientBoostingRegressor(), {"X_val": []}, "both X_val and y_val"),
    ],
)
def test_refused_before_a_cluster_starts(monkeypatch, estimator, options, message):
    monkeypatch.delattr("tercet.cluster.fitting.connected")
    with pytest.raises((TypeError, ValueError), match=message):
        cluster.fit(estimator, None, None, **options)


def parts(*pieces):
    return [dask.delayed(piece) for piece in pieces]


ONES, NUMBERS = np.ones(2), pd.DataFrame({"a": [1.0, 2.0]})


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (NUMBERS, ONES, "X must be a Dask"),
        (parts(NUMBERS, NUMBERS), parts(ONES), "X has 2 partitions, but y has 1"),
        (parts(NUMBERS[:0]), parts(ONES), "X has 0 rows, but y has 2"),
        (parts(NUMBERS[:0]), parts(ONES[:0]), "X has no rows"),
        (parts(NUMBERS), parts(NUMBERS["a"][::-1]), "different orders"),
        (parts(NUMBERS, NUMBERS * np.inf), parts(ONES, ONES), "partition 1: Column 'a'.*infinity"),
        (parts(NUMBERS, NUMBERS.astype(str)), parts(ONES, ONES), "'a' is a category in some"),
        (parts(NUMBERS, NUMBERS.add_prefix("b")), parts(ONES, ONES), "differ in their columns"),
    ],
)
def test_faults_in_the_data(client, X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cluster.fit(tercet.Ridge(), X, y, client)


@pytest.mark.parametrize(
    "kind",
    [tercet.GradientBoostingClassifier, tercet.LogisticRegression, tercet.RandomForestClassifier],
)
def test_a_class_weight_of_zero_is_refused_with_its_cure(client, kind):
    with pytest.raises(ValueError, match=r"no class_weight may be 0.*sample_weight"):
        cluster.fit(kind(class_weight={0: 0}), parts(NUMBERS), parts(np.arange(2)), client)


def test_one_workers_error_ends_the_fit_on_all(client):
    X, y = mixed_table(0)
    y = y.abs().where(y.index > 0, -1)
    model = GradientBoostingRegressor(loss="poisson")
    with pytest.raises(ValueError, match="zero or positive"):
        cluster.fit(model, partitioned(X), partitioned(y), client)
    assert not hasattr(model, "schema_")
