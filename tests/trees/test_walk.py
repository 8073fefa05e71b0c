"""Prediction on random forests of every kind of node, against a recursive walk."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tercet.data.containers import open_input
from tercet.data.encoding import encode_table, learn_table
from tercet.trees import forest as fmt
from tercet.trees.joining import join
from tercet.trees.paths import ancestry, paths_to
from tercet.trees.walking import walk
from tercet.trees.walking.walk import add_predictions, leaves

pytestmark = pytest.mark.kernels
WIDTH, LEVELS = 6, 200


def random_tree(rng, flags, outputs):
    nodes, open_nodes, sets = [None], [0], []
    for _ in range(rng.integers(25)):
        node = open_nodes.pop(rng.integers(len(open_nodes)))
        feature, flag = rng.integers(WIDTH), rng.choice(flags)
        threshold = len(sets) if flag & fmt.BY_SET else rng.integers(LEVELS)
        if flag & fmt.BY_SET:
            sets.append(np.flatnonzero(rng.random(LEVELS) < rng.choice([0, 0.5, 0.9])))
        nodes[node] = threshold, len(nodes) - node, feature << fmt.FLAG_BITS | flag
        open_nodes += [len(nodes), len(nodes) + 1]
        nodes += [None, None]
    for row, node in enumerate(open_nodes):
        nodes[node] = 0, row, fmt.LEAF
    shape = len(open_nodes), outputs
    return fmt.Forest(
        np.array(nodes, fmt.NODE),
        rng.random(len(nodes)),
        rng.normal(size=shape) * (rng.random(shape) < 0.6),
        np.array([0, len(nodes)]),
        rng.integers(2, size=1),
        np.cumsum([0, *map(len, sets)]),
        np.concatenate([[], *sets]).astype(np.int32),
    )


def naive_walk(forest, node, row):
    """The answer, and the path along the heavier branches."""
    threshold, child, test = forest.nodes[node].tolist()
    if test & fmt.LEAF:
        return forest.values[child], [node]
    value, left = row[test >> fmt.FLAG_BITS], node + child
    if np.isnan(value) and test & fmt.MISSING_BOTH:
        cover = forest.cover[left : left + 2]
        answers, paths = zip(*(naive_walk(forest, left + s, row) for s in (0, 1)), strict=True)
        return cover @ np.array(answers) / cover.sum(), [node, *paths[cover.argmax()]]
    if np.isnan(value):
        goes_left = test & fmt.MISSING_LEFT
    else:
        goes_left = value in forest.codes_in_set(node) if test & fmt.BY_SET else value <= threshold
    answer, path = naive_walk(forest, left + (not goes_left), row)
    return answer, [node, *path]


CONTAINERS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).astype({0: np.float32}),
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("n_rows", "n_trees"), [(1, 300), (7, 50), (800, 2)])
@pytest.mark.parametrize(("flags", "outputs"), [([0, 4], 1), ([0, 2, 4, 6, 8, 10], 3)])
def test_walk_equals_its_naive_twin(container, n_rows, n_trees, flags, outputs):
    rng = np.random.default_rng(n_rows)
    forest = join([random_tree(rng, flags, outputs) for _ in range(n_trees)])
    X = rng.integers(LEVELS, size=(n_rows, WIDTH)) * rng.choice([0, 1, 1, np.nan], (n_rows, WIDTH))
    order = rng.permutation(n_rows)
    table = learn_table(open_input(CONTAINERS[container](X))).take(order)
    out, reached = np.zeros((n_rows, outputs + 1)), leaves(forest, table)
    add_predictions(forest, table, out, last_tree=1)
    add_predictions(forest, table, out, first_tree=1)
    expected, paths = np.zeros_like(out), paths_to(forest, reached)
    for i, row in enumerate(X[order]):
        visited = []
        for tree, first in enumerate(forest.tree_output):
            answer, path = naive_walk(forest, forest.tree_start[tree], row)
            expected[i, first : first + outputs] += answer
            assert reached[i, tree] == path[-1]
            visited += path
        assert paths.indices[paths.indptr[i] : paths.indptr[i + 1]].tolist() == visited
    np.testing.assert_allclose(out, expected, atol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("flags", [[0, 2, 4, 6], [0, 8, 10]])
@pytest.mark.parametrize("seed", range(3))
def test_one_tree_on_a_wide_table_equals_its_naive_twin(container, flags, seed):
    rng = np.random.default_rng(seed)
    forest = join([random_tree(rng, flags, 2) for _ in range(2)])
    X = rng.integers(LEVELS, size=(900, 80)).astype(float)
    X[600:][rng.random((300, 80)) < 0.2] = np.nan
    table = learn_table(open_input(CONTAINERS[container](X))).take(np.arange(100, 900))
    answers, paths = zip(*(naive_walk(forest, 0, row) for row in X[100:]), strict=True)
    out, first = np.zeros((800, 3)), forest.tree_output[0]
    add_predictions(forest, table, out, last_tree=1)
    np.testing.assert_allclose(out[:, first : first + 2], answers, atol=1e-12)
    assert leaves(forest.head(1), table)[:, 0].tolist() == [path[-1] for path in paths]


@pytest.mark.parametrize("cost_of_hopping", [0, np.inf])
@pytest.mark.parametrize("outputs", [1, 3])
def test_rows_of_few_cells_equal_their_naive_twin(cost_of_hopping, outputs, monkeypatch):
    monkeypatch.setattr(walk, "_cost_of_hopping", lambda *arguments: cost_of_hopping)
    monkeypatch.setattr(walk, "STEPS_PER_ESTIMATE", 0)
    rng = np.random.default_rng(outputs)
    forest = join([random_tree(rng, [0, 4], outputs) for _ in range(12)])
    forest.nodes["threshold"] = np.round(forest.nodes["threshold"] / 20 - 5)
    X = rng.integers(-5, 6, size=(150, 40)) * (rng.random((150, 40)) < 0.3)
    table, out = learn_table(open_input(sparse.csr_array(X))), np.zeros((150, outputs + 1))
    add_predictions(forest, table, out, first_tree=2)
    expected, reached = np.zeros_like(out), leaves(forest, table)
    for i, row in enumerate(X):
        for tree, first in enumerate(forest.tree_output):
            answer, path = naive_walk(forest, forest.tree_start[tree], row)
            expected[i, first : first + outputs] += answer * (tree >= 2)
            assert reached[i, tree] == path[-1]
    np.testing.assert_allclose(out, expected, atol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_trees", [1, 40])
def test_the_scan_finds_infinity_in_a_column_that_no_tree_tests(container, n_trees):
    forest, X = stumps(np.zeros(n_trees), np.arange(n_trees) << fmt.FLAG_BITS), np.ones((3000, 50))
    schema = learn_table(open_input(CONTAINERS[container](X))).schema
    X[2900, 49] = -np.inf
    table = encode_table(schema, CONTAINERS[container](X), scan=False)
    with pytest.raises(ValueError, match="'x49' of X contains infinity"):
        leaves(forest, table, scan=True)


def test_joining_keeps_each_tree_and_takes_empty_forests():
    rng = np.random.default_rng(0)
    parts = [random_tree(rng, [0, 2], 2) for _ in range(6)]
    whole = join([parts[0].head(0), *parts, parts[0].head(0)])
    whole.check_state()
    for row in rng.integers(LEVELS, size=(20, WIDTH)):
        for part, root in zip(parts, whole.tree_start, strict=False):
            assert (naive_walk(whole, root, row)[0] == naive_walk(part, 0, row)[0]).all()
    assert join([parts[0].head(0)]).n_trees == 0


def test_a_chain_counts_as_one_split():
    leaf = 0, 0, fmt.LEAF
    nodes = np.array([(0, 1, 0), leaf, (1, 1, fmt.CONTINUES), leaf, leaf], fmt.NODE)
    forest = fmt.Forest(nodes, np.ones(5), np.ones((1, 1)), np.array([0, 5]), np.array([0]))
    parent, depth = ancestry(forest)
    assert parent.tolist() == [-1, 0, 0, 0, 0]
    assert depth.max() == 1


def stumps(thresholds, tests, **sets):
    """One stump for each threshold. Stump t answers 1 in output t where a row goes right."""
    count = len(thresholds)
    nodes = np.tile(np.array([(0, 1, 0), (0, 0, fmt.LEAF), (0, 1, fmt.LEAF)], fmt.NODE), count)
    nodes["threshold"][::3], nodes["test"][::3] = thresholds, tests
    starts, values = 3 * np.arange(count + 1), np.array([[0.0], [1.0]])
    return fmt.Forest(nodes, np.ones(3 * count), values, starts, np.arange(count), **sets)


def goes_right(forest, X):
    out = np.zeros((X.shape[0], forest.n_trees))
    add_predictions(forest, learn_table(open_input(X)), out)
    return out == 1


def test_values_that_float32_cannot_tell_apart_are_compared_exactly():
    sizes = np.array([0, 5e-324, 1e-46, 1e-40, 0.1, 1, 1 + 2.0**-23, 20240104, 3.4e38, 1e39, 1e300])
    centers = np.r_[sizes, -sizes]
    values = np.r_[centers, np.nextafter(centers, np.inf), np.nextafter(centers, -np.inf)]
    thresholds = np.r_[values, np.inf, -np.inf]
    right = goes_right(stumps(thresholds, 0), values[:, None])
    np.testing.assert_array_equal(right, values[:, None] > thresholds)


def test_high_codes_in_one_feature_of_many():
    codes = np.array([3, 700, 4000, 9], np.int32)
    flags = [fmt.BY_SET, fmt.BY_SET | fmt.MISSING_LEFT]
    tests = np.array(flags) | 17 << fmt.FLAG_BITS
    forest = stumps([0, 1], tests, set_start=np.array([0, 3, 4]), set_codes=codes)
    X = np.zeros((5001, 30))
    X[:, 17] = np.r_[:5000, np.nan]
    for rows in X, X[-1:], np.asfortranarray(X):
        left = np.where(goes_right(forest, rows), -1, rows[:, 17:18])
        assert set(left[:, 0]) <= {-1, 3, 700, 4000}
        assert np.isnan(left[-1, 1])
    assert (~goes_right(forest, X)).sum(axis=0).tolist() == [3, 2]


@pytest.mark.parametrize("gap_row", [0, 700, None])
def test_sparse_rows_leave_nothing_behind_for_the_next_tile(gap_row):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 40)) * (rng.random((1300, 40)) < 0.2)
    if gap_row is not None:
        X[gap_row] = np.nan
    features = np.array([0, 3, 3, 39])
    thresholds = np.array([0, -0.1, X[5:9, 3].max(), 0.3])
    forest = stumps(thresholds, features << fmt.FLAG_BITS | fmt.MISSING_LEFT)
    np.testing.assert_array_equal(
        goes_right(forest, sparse.csr_array(X)), X[:, features] > thresholds
    )


def test_a_range_of_trees_leaves_the_other_outputs_alone():
    X = np.random.default_rng(0).normal(size=(50, 200))
    forest, out = stumps(np.zeros(200), np.arange(200) << fmt.FLAG_BITS), np.zeros((50, 200))
    add_predictions(forest, learn_table(open_input(X)), out, first_tree=7, last_tree=8)
    np.testing.assert_array_equal(out, (X > 0) & (np.arange(200) == 7))
