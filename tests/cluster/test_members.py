"""Ensembles whose members are spread over the workers, and lazy prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor

import tercet
from tercet import cluster
from tercet.cluster.members import SampledWarning
from tests.cluster.samples import N_ROWS, mixed_table, partitioned


def test_a_forest_is_the_one_machine_forest(client):
    X, y = mixed_table(3)
    model = tercet.RandomForestClassifier(
        25, max_depth=5, class_weight="balanced", oob_score=True, random_state=0
    )
    found, expected = cluster.fit(clone(model), *map(partitioned, (X, y)), client), model.fit(X, y)
    assert_array_equal(found.forest_.nodes["threshold"], expected.forest_.nodes["threshold"])
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))
    assert found.oob_score_ == expected.oob_score_


def test_bagging_takes_foreign_members(client):
    X, y = mixed_table(0)
    model = tercet.BaggingRegressor(DummyRegressor(), 4, max_samples=0.1, random_state=0)
    found = cluster.fit(clone(model), partitioned(X), partitioned(y), client)
    assert_array_equal(found.predict(X), model.fit(X, y).predict(X))


def test_samples_are_drawn_across_sorted_partitions(client, tmp_path):
    X, y = mixed_table(3)
    y[0] = "rare"
    model = tercet.BaggingClassifier(n_estimators=12, random_state=0)
    with pytest.warns(SampledWarning, match="300 of the 3,000 rows"):
        cluster.fit(model, partitioned(X), partitioned(y), client, max_rows=300)
    for member in model.estimators_:
        assert member.forest_.cover[0] == 300 and {"low", "mid", "high"} <= set(member.classes_)
    tercet.save(model, tmp_path / "model.tercet")
    assert tercet.load(tmp_path / "model.tercet").score(X, y) > 0.65
    with pytest.raises(ValueError, match="Out-of-bag"):
        cluster.fit(model.set_params(oob_score=True), *map(partitioned, (X, y)), client, max_rows=9)


def test_stacking_is_the_one_machine_stack(client):
    (X, y), groups = mixed_table(0), np.arange(N_ROWS) % 11
    members = [("ridge", tercet.Ridge()), ("tree", tercet.DecisionTreeRegressor(max_depth=4))]
    model = tercet.StackingRegressor(members, cv=3, random_state=0)
    X_parts, y_parts, group_parts = map(partitioned, (X, y, groups))
    with client.as_current(), pytest.MonkeyPatch.context() as patch:
        patch.delattr(tercet.Ridge, "_fit")  # in this process only, so the workers must do it
        found = cluster.fit(clone(model), X_parts, y_parts, groups=group_parts)
    assert_array_equal(found.predict(X), model.fit(X, y, groups=groups).predict(X))


def test_the_automatic_model_on_a_sample(client):
    X, y = mixed_table(2)
    with pytest.warns(SampledWarning, match="AutoClassifier trains on a random sample"):
        model = cluster.fit(
            tercet.AutoClassifier(time_limit=2), *map(partitioned, (X, y)), client, max_rows=600
        )
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_prediction_by_partition(client, method):
    X, y = mixed_table(3)
    X.index = X.index + 5
    model = tercet.GradientBoostingClassifier(n_estimators=3).fit(X, y)
    found = client.compute(cluster.predict(model, partitioned(X), method)).result()
    assert_array_equal(found, getattr(model, method)(X))
    pd.testing.assert_index_equal(found.index, X.index)
    assert found.ndim == 1 or list(found.columns) == ["high", "low", "mid"]
    numbers = X[["size", "count"]].to_numpy()
    lazy = cluster.predict(model.fit(numbers, y), partitioned(numbers).rechunk({1: 1}), method)
    assert_array_equal(client.compute(lazy).result(), getattr(model, method)(numbers))


def test_prediction_computes_nothing_until_asked():
    X, y = mixed_table(0)
    model, seen = tercet.Ridge().fit(X, y), []
    watched = partitioned(X).map_partitions(lambda part: seen.append(1) or part, meta=X[:0])
    lazy = cluster.predict(model, watched)
    assert not seen
    assert_allclose(lazy.compute(scheduler="sync"), model.predict(X))
