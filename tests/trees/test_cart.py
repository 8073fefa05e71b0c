"""CART against brute force, and against scikit-learn where there are no ties."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import tree as peer

from tercet import DecisionTreeClassifier, DecisionTreeRegressor
from tercet.trees.forest import LEAF

pytestmark = pytest.mark.kernels
TASKS = [
    ("gini", 2),
    ("gini", 4),
    ("gini", 40),
    ("entropy", 2),
    ("entropy", 40),
    ("squared_error", 0),
    ("absolute_error", 0),
]
each_task = pytest.mark.parametrize(("criterion", "n_classes"), TASKS)


def cart(criterion, n_classes, library=None, **options):
    if library and criterion == "absolute_error":  # earlier releases give other weighted trees
        pytest.importorskip("sklearn", minversion="1.8")
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    kind = getattr(library, name) if library else globals()[name]
    return kind(criterion=criterion, random_state=0, **options)


def target(rng, signal, n_classes):
    y = signal + rng.standard_t(3, len(signal)) * rng.choice([0.1, 1, 10])
    return y.argsort().argsort() * n_classes // len(y) if n_classes else y


def costs(sides, y, w, criterion):
    """The weighted impurity of each side, a row of a boolean matrix."""
    weights = sides * w
    total = weights.sum(axis=1)
    if criterion == "squared_error":
        return (weights * (y - (weights @ y / total)[:, None]) ** 2).sum(axis=1)
    if criterion == "absolute_error":
        return (weights @ np.abs(y[:, None] - y)).min(axis=1)
    shares = weights @ (y[:, None] == np.unique(y)) / total[:, None]
    surprise = 1 - shares if criterion == "gini" else -np.log2(np.where(shares > 0, shares, 1))
    return total * (shares * surprise).sum(axis=1)


def all_splits(column, is_category):
    gaps = np.isnan(column)
    if is_category:
        levels, codes = np.unique(column, return_inverse=True)
        return np.array(list(itertools.product([False, True], repeat=len(levels))))[:, codes]
    sides = column <= np.unique(column)[:, None]
    return np.vstack([sides, sides | gaps]) if gaps.any() else sides


def assert_optimal(model, X, y, w, categories=(), most_nodes=25):
    """Each node's split is as good as the best allowed one, and a leaf has none left."""
    forest, criterion = model.forest_, model.criterion
    members = model.decision_path(X).toarray().T.astype(bool)
    np.testing.assert_allclose(members @ w, forest.cover)
    for node in np.unique(np.linspace(0, len(members) - 1, most_nodes).astype(int)):
        rows = members[node]
        ys, ws = y[rows], w[rows]
        sides = np.vstack([all_splits(x, j in categories) for j, x in enumerate(X[rows].T)])
        for side in True, False:
            enough = (sides == side).sum(axis=1) >= model.min_samples_leaf
            sides = sides[
                enough & ((sides == side) @ ws >= model.min_weight_fraction_leaf * w.sum())
            ]
        if forest.has(LEAF)[node]:
            assert not len(sides) or len(set(ys)) == 1
            continue
        chosen = members[forest.left[node]][rows]
        assert (sides == chosen).all(axis=1).any() or (sides != chosen).all(axis=1).any()
        sides = np.vstack([chosen, sides])
        cost = costs(sides, ys, ws, criterion) + costs(~sides, ys, ws, criterion)
        assert cost[0] <= cost.min() * (1 + 1e-9) + 1e-9


@each_task
@pytest.mark.parametrize("seed", range(6))
def test_every_split_is_optimal(criterion, n_classes, seed):
    rng = np.random.default_rng(seed)
    n = 260
    X = np.column_stack(
        [
            rng.normal(size=n),
            rng.integers(2, size=n),
            rng.integers(-9, 9, size=n),
            rng.normal(size=n) * (rng.random(n) < 0.3),
            rng.integers(6, size=n),
        ]
    )
    y = target(rng, np.sin(3 * X[:, 0]) + X[:, 1] + X[:, 3] + X[:, 4] % 2, n_classes)
    X[rng.random(X.shape) < (seed > 1) * 0.1] = np.nan
    w = rng.exponential(size=n) if seed else np.ones(n)
    limits = [{}, {"min_samples_leaf": 7}, {"min_weight_fraction_leaf": 0.03}][seed % 3]
    categories = [4] if seed % 2 else []
    model = cart(criterion, n_classes, categorical_features=categories, **limits)
    assert_optimal(model.fit(X, y, w), X, y, w, categories)
    if not categories:
        assert_optimal(model.fit(sparse.csr_array(X), y, w), X, y, w)


@pytest.mark.parametrize(("criterion", "n_classes"), [("entropy", 2), ("squared_error", 0)])
def test_sorting_many_levels_finds_the_best_subset(criterion, n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(11, size=(150, 1)).astype(float)
    y, w = target(rng, np.sin(X[:, 0] * 2), n_classes), rng.random(150)
    assert_optimal(cart(criterion, n_classes, categorical_features=[0]).fit(X, y, w), X, y, w, [0])


@each_task
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 19},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 900, "min_weight_fraction_leaf": 0.01},
        {"min_impurity_decrease": 0.004, "min_samples_leaf": 100},
        {"ccp_alpha": 0.004, "min_samples_leaf": 100},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_tree_is_scikit_learn_s(criterion, n_classes, options):
    rng = np.random.default_rng(1)
    X, fresh = np.round(rng.normal(size=(2, 3000, 3)) * 2**14) / 2**14
    y, w = target(rng, np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2], n_classes), rng.random(3000)
    ours = cart(criterion, n_classes, **options).fit(X, y, w)
    theirs = cart(criterion, n_classes, peer, **options).fit(X, y, w)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    method = "predict_proba" if n_classes else "predict"
    np.testing.assert_allclose(getattr(ours, method)(fresh), getattr(theirs, method)(fresh))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@each_task
def test_the_pruning_path_is_scikit_learn_s(criterion, n_classes):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 1)).astype(np.float32)
    y, w = target(rng, np.sin(3 * X[:, 0]), n_classes), rng.random(600)
    model = cart(criterion, n_classes, min_samples_leaf=20)
    ours = model.cost_complexity_pruning_path(X, y, w)
    theirs = cart(criterion, n_classes, peer, min_samples_leaf=20)
    for name, values in theirs.cost_complexity_pruning_path(X, y, w).items():
        np.testing.assert_allclose(ours[name], values, atol=1e-10)
    sizes = [model.set_params(ccp_alpha=a).fit(X, y, w).get_n_leaves() for a in ours.ccp_alphas]
    assert (np.diff(sizes) < 0).all()
    assert sizes[-1] == 1


@each_task
def test_whole_weights_are_repeated_rows(criterion, n_classes):
    rng = np.random.default_rng(3)
    X, fresh = rng.integers(40, size=(2, 300, 6))
    y, repeats = target(rng, X[:, 0] / 9, n_classes), rng.integers(4, size=300)
    for options in {}, {"min_samples_leaf": 5, "max_features": 2}, {"splitter": "random"}:
        weighted = cart(criterion, n_classes, **options).fit(X, y, repeats)
        repeated = cart(criterion, n_classes, **options).fit(
            X.repeat(repeats, 0), y.repeat(repeats)
        )
        np.testing.assert_allclose(weighted.predict(fresh), repeated.predict(fresh))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_thousands_of_levels_part_in_one_split(n_classes):
    rng = np.random.default_rng(4)
    group = rng.integers(2, size=3000)
    codes = rng.integers(3000, size=30_000)
    y = np.where(group[codes], 0, rng.integers(1, n_classes, 30_000) if n_classes else 1)
    X = pd.DataFrame({"id": pd.Categorical(codes)})
    model = cart("gini" if n_classes else "squared_error", n_classes, max_depth=1).fit(X, y)
    np.testing.assert_array_equal(model.predict(X) == 0, y == 0)


def test_what_a_node_never_saw_takes_its_heavier_branch():
    X = pd.DataFrame({"size": [0, 0, 0, 9, 9, 9, 9], "kind": list("abbcccc")})
    for y in [1, 2, 2, 50, 50, 50, 50], [2, 1, 1, 50, 50, 50, 50]:
        model = DecisionTreeRegressor().fit(X[["kind"]][:3], y[:3])
        assert model.predict(pd.DataFrame({"kind": [None]}))[0] == y[1]
        model = DecisionTreeRegressor().fit(-X[["size"]], y)
        assert model.predict(pd.DataFrame({"size": [np.nan]}))[0] == 50


def test_a_very_deep_tree():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 2999
    assert model.score(X, y) == 1
    assert model.cost_complexity_pruning_path(X, y).impurities[-1] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("scale", "offset", "weight"), [(1e-200, 0, 1e200), (1e200, 0, 1e-200), (1, 1e13, 1)]
)
def test_no_scale_matters(scale, offset, weight):
    X = np.random.default_rng(5).random((500, 3))
    y = (X[:, 1] > 0.3) * scale + offset
    model = DecisionTreeRegressor().fit(X, y, np.full(500, weight))
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(X), y)
    np.testing.assert_array_equal(model.feature_importances_, [0, 1, 0])


def test_a_split_without_gain_is_made():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    for categories in None, [0, 1]:
        assert DecisionTreeClassifier(categorical_features=categories).fit(X, y).score(X, y) == 1
