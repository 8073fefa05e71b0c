import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import entropy

from tercet import C45Classifier, ID3Classifier
from tercet.data.dataset import ingest
from tercet.trees.multiway import growth
from tests.tables import real_table, shared_file
from tests.trees.naive_multiway import NaiveTree
from tests.trees.weka_text import differences, weka_leaves

pytestmark = pytest.mark.kernels
BOTH = pytest.mark.parametrize("kind", [ID3Classifier, C45Classifier])
J48_TABLES = "contact-lenses credit-g labor soybean vote weather-nominal weather-numeric"


def weather():
    days = """sunny hot high 0 no, sunny hot high 1 no, overcast hot high 0 yes,
        rainy mild high 0 yes, rainy cool normal 0 yes, rainy cool normal 1 no,
        overcast cool normal 1 yes, sunny mild high 0 no, sunny cool normal 0 yes,
        rainy mild normal 0 yes, sunny mild normal 1 yes, overcast mild high 1 yes,
        overcast hot normal 0 yes, rainy mild high 1 no"""
    names = ["outlook", "temperature", "humidity", "windy", "play"]
    X = pd.DataFrame([day.split() for day in days.split(",")], columns=names)
    return X.assign(windy=X.windy == "1").drop(columns="play"), X.play


def random_table(seed, n=160, gaps=0.0):
    """Two categories and three numbers; noisy labels, so that pruning has work to do."""
    rng = np.random.default_rng(seed)
    levels = rng.integers([3, 6, 8, 25], size=(n, 4))
    X = np.column_stack([levels, rng.normal(size=n).round(1)])
    signal = (X[:, 0] == 1) + (X[:, 1] % 2) * (X[:, 2] > 3) + (X[:, 4] > 0) * (X[:, 3] > 9) * 1.0
    y = np.where(rng.random(n) < 0.3, rng.integers(3, size=n), signal % 3).astype(int)
    X[rng.random(X.shape) < gaps] = np.nan
    return X, y


def same_tree(first, second):
    assert np.array_equal(first.forest_.nodes, second.forest_.nodes)
    assert np.allclose(first.forest_.values, second.forest_.values)
    assert np.allclose(first.forest_.cover, second.forest_.cover)


@pytest.mark.parametrize("name", J48_TABLES.split())
def test_c45_grows_wekas_tree(name):
    X, y = real_table(name)
    text = shared_file(f"reference/{name}.j48.txt").read_text()
    model = C45Classifier(categorical_features=X.dtypes == "bool").fit(X, y)
    assert differences(model, text) == []
    assert model.get_n_leaves() == len(weka_leaves(text))
    assert (model.predict(X) == y).sum() == int(text.split()[-1])


@pytest.mark.parametrize("name", ["contact-lenses", "weather-nominal"])
def test_id3_grows_wekas_tree(name):
    X, y = real_table(name)
    text = shared_file(f"reference/{name}.id3.txt").read_text()
    assert differences(ID3Classifier().fit(X, y), text) == []


def test_weather_tree_reads_as_in_the_textbook():
    model = C45Classifier().fit(*weather())
    assert model.to_text().splitlines()[:7] == [
        "outlook = overcast: yes (4 of 4)",
        "outlook = rainy",
        "|   windy = False: yes (3 of 3)",
        "|   windy = True: no (2 of 2)",
        "outlook = sunny",
        "|   humidity = high: no (3 of 3)",
        "|   humidity = normal: yes (2 of 2)",
    ]
    assert (model.get_depth(), model.get_n_leaves()) == (2, 5)
    lower_split = 5 / 14 * 0.9710
    expected = np.array([0.2467, 0, lower_split, lower_split]) / 0.9403
    assert model.feature_importances_ == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("column", "gain"),
    [("outlook", 0.2467), ("temperature", 0.0292), ("humidity", 0.1518), ("windy", 0.0481)],
)
def test_leaf_penalty_stops_exactly_at_the_gain(column, gain):
    X, y = weather()
    n_branches = X[column].nunique()
    for slack, n_leaves in (-1e-4, n_branches), (1e-4, 1):
        model = ID3Classifier(leaf_penalty=14 * (gain + slack) / (n_branches - 1))
        assert model.fit(X[[column]], y).get_n_leaves() == n_leaves


@BOTH
def test_leaf_penalty_never_raises_the_cost(kind):
    X, y = random_table(0, 600, gaps=0.1)
    options = {"confidence": None} if kind is C45Classifier else {}
    sizes = []
    for penalty in 0, 3, 12, 1000:
        model = kind(leaf_penalty=penalty, categorical_features=[0, 1], **options).fit(X, y)
        forest = model.forest_
        weights = forest.cover[forest.left < 0]
        cost = weights @ entropy(forest.values, base=2, axis=1) + penalty * model.get_n_leaves()
        assert cost <= len(y) * entropy(np.bincount(y), base=2) + penalty + 1e-9
        sizes.append(model.get_n_leaves())
    assert sizes[0] > sizes[1] > sizes[2] > sizes[3] == 1


@pytest.mark.parametrize("seed", range(6))
def test_c45_equals_its_definition(seed):
    X, y = random_table(seed, gaps=0.08 * (seed % 2))
    weights = np.random.default_rng(seed).uniform(0.3, 2.5, len(y)) ** (seed % 3 == 0)
    confidence, raising = (None if seed == 4 else 0.25), seed != 5
    naive = NaiveTree(X, y, weights, [0, 1], True, 2, confidence, raising)
    model = C45Classifier(
        confidence=confidence, subtree_raising=raising, categorical_features=[0, 1]
    ).fit(X, y, weights)
    fresh = random_table(99, gaps=0.15)[0]
    assert np.allclose(model.predict_proba(fresh), [naive.predict(x) for x in fresh])
    model.forest_.check_state()


def test_raised_subtrees_equal_their_definition():
    X, y = random_table(3, 200, gaps=0.05)
    naive = NaiveTree(X, y, np.ones(len(y)), [0, 1], True)
    assert naive.n_raised
    model = C45Classifier(categorical_features=[0, 1]).fit(X, y)
    assert np.allclose(model.predict_proba(X), [naive.predict(x) for x in X])


@pytest.mark.parametrize("seed", range(3))
def test_id3_equals_its_definition(seed):
    X, y = random_table(seed, 120, gaps=0.05 * seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2.5, len(y))
    naive = NaiveTree(X, y, weights, [0, 1], False)
    model = ID3Classifier(categorical_features=[0, 1]).fit(X, y, weights)
    fresh = random_table(99, gaps=0.15)[0]
    assert np.allclose(model.predict_proba(fresh), [naive.predict(x) for x in fresh])


def test_id3_splits_on_without_gain_until_pure():
    X, y = pd.DataFrame({"a": list("ppqq"), "b": [0, 1, 0, 1]}), [0, 1, 1, 0]
    assert ID3Classifier().fit(X, y).predict(X).tolist() == y


@BOTH
def test_sparse_input_grows_the_same_tree(kind):
    X, y = random_table(1, 500, gaps=0.03)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = 0
    X = np.column_stack([X, np.zeros(len(y)), np.arange(len(y)) % 7 + 1])
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    same_tree(kind().fit(X, y, weights), kind().fit(sparse.csr_array(X), y, weights))


@BOTH
def test_whole_weights_are_repeated_rows(kind):
    X, y = random_table(2, gaps=0.1)
    repeats = np.random.default_rng(0).integers(4, size=len(y))
    weighted = kind(categorical_features=[0, 1]).fit(X, y, repeats)
    same_tree(
        weighted, kind(categorical_features=[0, 1]).fit(X.repeat(repeats, 0), y.repeat(repeats))
    )


@BOTH
def test_a_view_learns_nothing_from_the_other_rows(kind):
    X, y = random_table(7, 400, gaps=0.05)
    X[:, 4] += np.arange(400) / 1e4
    rows = np.arange(0, 400, 2)
    viewed = kind().fit_dataset(ingest(X, y, classify=True).take(rows))
    same_tree(viewed, kind().fit(X[rows], y[rows]))


def test_weights_that_sum_to_one_do_not_prune_the_tree_away():
    X, y = random_table(4)
    same_tree(C45Classifier().fit(X, y), C45Classifier().fit(X, y, np.full(len(y), 1 / len(y))))


def test_gaps_and_strangers_go_down_every_branch():
    X, y = weather()
    model = C45Classifier().fit(X, y)
    day = X.iloc[[0, 0]].assign(outlook=[None, "foggy"])  # humid and calm: only "sunny" says no
    with pytest.warns(UserWarning, match="not seen"):
        assert np.allclose(model.predict_proba(day), [5 / 14, 9 / 14])


def test_a_level_that_a_split_never_saw_gets_the_splits_shares():
    X = pd.DataFrame({"a": list("pppppqqqqqq"), "b": list("xxxyyxxxyyz")})
    model = ID3Classifier().fit(X, [0, 0, 0, 1, 1, 2, 2, 2, 2, 2, 2])
    new = pd.DataFrame({"a": ["p"], "b": ["z"]})
    assert np.allclose(model.predict_proba(new), [0.6, 0.4, 0])
    assert "|   b = z: 0 (no rows)" in model.to_text()


def test_an_identifier_column_is_not_a_c45_split():
    X, y = random_table(5, 300)
    frame = pd.DataFrame(X).add_prefix("x")
    model = C45Classifier().fit(frame.assign(id=[f"r{i}" for i in range(len(y))]), y)
    assert model.feature_importances_[-1] == 0 < model.feature_importances_.sum()


def test_depth_is_limited_only_by_max_depth():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = ID3Classifier().fit(X, y)
    assert model.get_depth() == 1499
    assert model.score(X, y) == 1
    assert len(model.to_rules().splitlines()) == 1500
    assert ID3Classifier(max_depth=7).fit(X, y).get_depth() == 7


def test_pausing_the_walk_changes_nothing(monkeypatch):
    X, y = random_table(6, 500, gaps=0.1)
    whole = C45Classifier(categorical_features=[0, 1]).fit(X, y)
    monkeypatch.setattr(growth, "CELLS_PER_CALL", 1)
    same_tree(whole, C45Classifier(categorical_features=[0, 1]).fit(X, y))


@pytest.mark.parametrize(
    "options", [{"confidence": 0.7}, {"confidence": None, "subtree_raising": False}]
)
def test_options_that_cannot_act_are_refused(options):
    with pytest.raises(ValueError, match="confidence"):
        C45Classifier(**options).fit(*weather())


@pytest.mark.parametrize("gap_share", [0, 0.3])
def test_a_batch_gets_the_likeliest_classes(gap_share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = np.array(["low", "middle", "high"])[np.digitize(X.sum(axis=1), [-1, 1])]
    model = C45Classifier().fit(X[:500], y[:500])
    X[rng.random(X.shape) < gap_share] = np.nan
    expected = model.classes_[model.predict_proba(X).argmax(axis=1)]
    np.testing.assert_array_equal(model.predict(X), expected)
