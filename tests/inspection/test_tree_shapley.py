import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tercet
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.inspection.tree_shapley import TreeShapley
from tercet.trees.forest import FLAG_BITS, LEAF, MISSING_BOTH, MISSING_LEFT, NODE, Forest
from tests.inspection.brute_force import by_background, by_cover, shapley_values
from tests.inspection.samples import mixed_table, output_on

pytestmark = pytest.mark.kernels

MODELS = [
    (tercet.DecisionTreeRegressor(max_depth=6), 0),
    (tercet.DecisionTreeClassifier(), 3),
    (tercet.ID3Classifier(max_depth=4), 3),
    (tercet.C45Classifier(), 3),
    (tercet.C45Classifier(), 2),
    (tercet.ExtraTreesClassifier(3, max_depth=4, random_state=0), 2),
    (tercet.AdaBoostClassifier(n_estimators=8), 3),
    (tercet.GradientBoostingClassifier(n_estimators=2), 3),
    (tercet.GradientBoostingRegressor(n_estimators=4, max_native_levels=0, random_state=0), 0),
]


def telling_rows(X):
    """A whole row, one with each gap, and one with an unseen colour."""
    rows = X.iloc[[X.dropna().index[0], *X.isna().idxmax()[:3], *X.dropna().index[1:8]]].copy()
    rows.iloc[4, 0] = "purple"
    return rows


@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=str)
def test_values_equal_brute_force_by_cover(model, n_classes):
    X, y = mixed_table(n_classes)
    found, forest = tercet.explain(model.fit(X, y), telling_rows(X)), model.forest_
    assert found.exact
    assert_allclose(found.output, output_on(found.scale, model, telling_rows(X)), atol=1e-12)
    divisor = forest.n_trees if found.scale == "probability" else 1
    for values, row in zip(found.values[:5], found.table.matrix(), strict=False):
        expected, _ = shapley_values(by_cover(forest, model.schema_, row, n_classes or 1), 4)
        assert_allclose(
            values, (expected if n_classes > 2 else expected[:, -1]) / divisor, atol=1e-12
        )


@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=str)
def test_values_equal_brute_force_on_a_background(model, n_classes):
    X, y = mixed_table(n_classes)
    rows = telling_rows(X)
    found = tercet.explain(model.fit(X, y), rows, background=X[:20])
    for i in 0, 1, 3:
        worth = by_background(lambda Z: output_on(found.scale, model, Z), rows[i : i + 1], X[:20])
        expected, base = shapley_values(worth, 4)
        assert_allclose(found.values[i], expected, atol=1e-12)
        assert_allclose(found.base_values[i], base, atol=1e-12)


def random_tree(rng, n_splits, n_features):
    """With every rule for gaps, and covers that are often 0."""
    nodes, leaves = np.zeros(2 * n_splits + 1, NODE), [0]
    for left in range(1, len(nodes), 2):
        at, flags = (
            leaves.pop(rng.integers(len(leaves))),
            rng.choice([0, MISSING_LEFT, MISSING_BOTH]),
        )
        nodes[at] = rng.integers(3), left - at, rng.integers(n_features) << FLAG_BITS | flags
        leaves += [left, left + 1]
    nodes[leaves] = [(0, answer, LEAF) for answer in range(len(leaves))]
    cover, values = rng.integers(3, size=len(nodes)) * 1.0, rng.normal(size=(len(leaves), 2))
    return Forest(nodes, cover, values, np.array([0, len(nodes)]), np.zeros(1, np.int64))


def values_of(forest, X):
    schema, width = Schema(X.shape[1]), forest.values.shape[1]
    method = TreeShapley(forest, np.eye(width), schema, None)
    values = np.zeros((*X.shape, width))
    values[:, method.columns], base = method(Table(schema, X), 1)
    return values, base


@pytest.mark.parametrize("n_splits", [0, 1, 5, 12, 25])
def test_random_trees_with_zero_covers_and_values_on_thresholds(n_splits):
    rng = np.random.default_rng(n_splits)
    forest, X = random_tree(rng, n_splits, 5), rng.choice([0, 1, 2, 3, np.nan], (5, 5))
    values, base = values_of(forest, X)
    assert_allclose(values_of(forest, X[:2])[0], values[:2], atol=1e-12)
    for row, found in zip(X, values, strict=True):
        expected, expected_base = shapley_values(by_cover(forest, Schema(5), row, 2), 5)
        assert_allclose(found, expected, atol=1e-12)
        assert_allclose(base, expected_base, atol=1e-12)


def chain(features, share):
    """1 if every feature is above 0, which each is for that share of the rows, and else 0."""
    nodes = np.array([(0, 0, LEAF)] * (2 * len(features) + 1), NODE)
    nodes[:-1:2] = [(0, 1, feature << FLAG_BITS) for feature in features]
    nodes["child"][-1] = 1
    cover = np.r_[1, np.tile([1 - share, share], len(features))]
    values = np.array([[0.0], [1.0]])
    return Forest(nodes, cover, values, np.array([0, len(nodes)]), np.zeros(1, np.int64))


@pytest.mark.parametrize(("n_players", "depth"), [(2, 20_000), (90, 90), (600, 600)])
@pytest.mark.parametrize("share", [1e-3, 0.5, 0.999])
@pytest.mark.parametrize("n_rows", [1, 5])
def test_players_of_a_very_deep_conjunction_get_equal_shares(n_players, depth, share, n_rows):
    forest = chain(np.arange(depth) % n_players, share)
    values, base = values_of(forest, np.ones((n_rows, n_players)))
    assert_allclose(base, share**depth, atol=1e-13)
    assert_allclose(values, (1 - share**depth) / n_players, rtol=1e-9)


def test_threads_batches_and_sparsity_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 12)).clip(0)
    model = tercet.RandomForestRegressor(8, random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    values = tercet.explain(model, X, n_jobs=1).values
    assert (tercet.explain(model, X, n_jobs=2).values == values).all()
    assert (tercet.explain(model, sparse.csr_array(X)).values == values).all()
    assert (tercet.explain(model, X[37:47]).values == values[37:47]).all()


@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=str)
@pytest.mark.parametrize("n_references", [0, 40])
@pytest.mark.filterwarnings("ignore:.*not seen in fit")
def test_a_row_alone_gets_its_values_in_a_batch(model, n_classes, n_references):
    X, y = mixed_table(n_classes)
    rows, background = telling_rows(X).iloc[np.arange(20) % 10], X[:40] if n_references else None
    batch = tercet.explain(model.fit(X, y), rows, background=background)
    for i in range(5):
        alone = tercet.explain(model, rows[i : i + 1], background=background)
        assert_allclose(alone.values[0], batch.values[i], atol=1e-13)
        assert_allclose(alone.base_values[0], batch.base_values[i], atol=1e-13)
