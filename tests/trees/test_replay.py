"""Replaying splits must give the sums that walking the trees gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tercet import DecisionTreeClassifier, GradientBoostingClassifier, GradientBoostingRegressor
from tercet.trees.joining import join
from tercet.trees.predict import add_scores
from tercet.trees.script import can_replay
from tercet.trees.walking.walk import add_predictions

pytestmark = pytest.mark.kernels


def assert_replay_equals_walk(forest, table, n_outputs):
    assert can_replay(forest)
    replayed, walked = np.ones((2, table.n_rows, n_outputs))
    add_scores(forest, table, replayed)
    add_predictions(forest, table, walked)
    assert_array_equal(replayed, walked)


def test_categories_of_many_levels_and_gaps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {name: rng.integers(count, size=9001) for name, count in (("few", 200), ("many", 900))}
    )
    y = (X["few"] + X["many"]) % 5
    X = X.astype("category").assign(x=rng.normal(size=9001)).mask(rng.random((9001, 3)) < 0.1)
    model = GradientBoostingClassifier(n_estimators=6).fit(X, y)
    assert_replay_equals_walk(model.forest_, model._table(X), 5)


def test_more_thresholds_than_a_byte_holds_and_wide_leaves():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1000, 1))
    trees = [
        DecisionTreeClassifier(max_leaf_nodes=256).fit(X, rng.integers(3, size=1000))
        for _ in range(3)
    ]
    assert_replay_equals_walk(join([tree.forest_ for tree in trees]), trees[0]._table(X), 3)


def test_sparse_rows():
    X = sparse.random_array((700, 30), density=0.2, rng=np.random.default_rng(2), format="csr")
    model = GradientBoostingRegressor(n_estimators=9).fit(X, X.sum(axis=1))
    assert_replay_equals_walk(model.forest_, model._table(X), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_in_a_batch_is_refused_even_where_no_tree_looks(dtype):
    X = np.c_[np.arange(700), np.zeros(700)].astype(dtype)
    model = GradientBoostingRegressor(n_estimators=2).fit(X, X[:, 0])
    X[-1, 1] = np.inf
    with pytest.raises(ValueError, match=r"'x1'.*infinity"):
        model.predict(X)
