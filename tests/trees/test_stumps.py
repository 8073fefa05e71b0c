import itertools

import numpy as np
import pytest
from scipy import sparse

from tercet.data.dataset import ingest
from tercet.trees.stumps import fitting
from tercet.trees.walking.walk import add_predictions

pytestmark = pytest.mark.kernels


def random_table(seed, n_classes, n=70):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers([5, 3], size=(n, 2)), rng.normal(size=(n, 3))])
    X[:, 4] *= rng.random(n) < 0.4
    X[rng.random(X.shape) < 0.15 * (seed % 2)] = np.nan
    return X, rng.integers(n_classes, size=n) if n_classes else rng.normal(5, 1, n)


def impurity(y, weights, left):
    """Weighted Gini impurity is the squared error of the classes' indicators."""
    targets = y[:, None] if y.dtype.kind == "f" else np.eye(y.max() + 1)[y]
    sides = [weights * side for side in (left, ~left) if (weights * side).any()]
    return sum(w @ ((targets - w @ targets / w.sum()) ** 2).sum(axis=1) for w in sides)


def all_splits(X, categories):
    for j, x in enumerate(X.T):
        values = np.unique(x[~np.isnan(x)])
        lefts = [x <= value for value in values]
        if j in categories:
            masks = itertools.product([False, True], repeat=len(values))
            lefts = [np.isin(x, values[list(mask)]) for mask in masks]
        yield from lefts
        yield from (left | np.isnan(x) for left in lefts)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("n_classes", "categories", "convert"),
    [
        (2, [0, 1], np.asarray),
        (0, [0, 1], np.asarray),
        (4, [], np.asarray),
        (3, [], sparse.csr_array),
        (0, [], sparse.csr_array),
    ],
)
def test_every_stump_is_the_best_one(seed, n_classes, categories, convert):
    X, y = random_table(seed, n_classes)
    data = ingest(convert(X), y, classify=n_classes > 0, categorical_features=categories)
    learner, rng = fitting.Stumps(data, 1), np.random.default_rng(seed)
    for turn in range(6):
        weights = (
            rng.exponential(size=len(y)) ** turn if n_classes else rng.poisson(1, len(y)) * 1.0
        )
        values, _, sides = learner.fit(weights)
        least = min(impurity(y, weights, left) for left in all_splits(X, categories))
        assert impurity(y, weights, sides == 0) == pytest.approx(least)
        forest, answers = learner.forest(turn + 1), np.zeros((len(y), n_classes or 1))
        forest.check_state()
        add_predictions(forest, data.table, answers, first_tree=turn)
        assert np.array_equal(answers, values[sides])
        targets = np.eye(n_classes)[y] if n_classes else y[:, None]
        assert values[0] == pytest.approx(np.average(targets, 0, weights * (sides == 0)))


def test_a_category_is_split_for_the_class_that_it_tells():
    levels = np.arange(60) % 6
    y = np.where(levels % 3 == 1, 2, np.arange(60) // 6 % 2)
    data = ingest(levels[:, None], y, classify=True, categorical_features=[0])
    *_, sides = fitting.Stumps(data, 1).fit(np.ones(60))
    assert np.array_equal(sides == sides[1], y == 2)


def test_constant_columns_give_a_leaf():
    X = np.column_stack([np.ones(4), np.full(4, np.nan)])
    learner = fitting.Stumps(ingest(X, [0, 1, 1, 1], classify=True), 1)
    assert learner.fit(np.ones(4))[0].tolist() == [[0.25, 0.75]]
    assert len(learner.forest(1).nodes) == 1


def test_blocks_and_threads_change_nothing(monkeypatch):
    data = ingest(*random_table(1, 3), classify=True, categorical_features=[0])

    def grown(n_jobs):
        learner, rng = fitting.Stumps(data, n_jobs), np.random.default_rng(0)
        for _ in range(20):
            learner.fit(rng.exponential(size=data.n_rows) ** 3)
        return learner.forest(20).nodes

    whole = grown(1)
    monkeypatch.setattr(fitting, "CELLS_PER_BLOCK", 60)
    monkeypatch.setattr(fitting, "CELLS_PER_THREAD", 1)
    monkeypatch.setattr(fitting, "STEPS_PER_THREAD", 1)
    assert np.array_equal(whole, grown(2))
