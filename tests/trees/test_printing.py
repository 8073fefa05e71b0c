import numpy as np
import pandas as pd
import pytest

from tercet import ID3Classifier
from tercet.data.schema import DATE_PARTS, Column, Schema
from tercet.trees.conditions import Condition
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, MISSING_LEFT, NODE, Forest
from tercet.trees.joining import join
from tercet.trees.printing import Outline, to_rules, to_text

SCHEMA = Schema(
    5,
    (
        Column("w[kg]", "number"),
        Column("colour", "category", ("blue", "green", "red", "tan, dark", "white")),
        Column("member", "boolean"),
        Column("born", "date", parts=DATE_PARTS[:-1]),
        Column("seen", "date", parts=DATE_PARTS),
    ),
    named=True,
)


def small_forest():
    nodes = [
        (2.5, 1, MISSING_LEFT),
        (0, 0, LEAF),
        (0, 1, 1 << FLAG_BITS | BY_SET),
        (7, 2, 0),
        (0, 1, LEAF),
        (0, 2, LEAF),
        (0, 3, LEAF),
    ]
    cover, values = np.array([10.0, 2, 8, 4, 4, 1, 3]), np.array([[1.0], [2], [4], [8]])
    sets = np.array([0, 2]), np.array([0, 2], np.int32)
    return Forest(np.array(nodes, NODE), cover, values, np.array([0, 7]), np.array([0]), *sets)


def test_text_shows_where_gaps_go_while_there_can_be_any():
    assert to_text(small_forest(), SCHEMA, None).splitlines() == [
        "w[kg] <= 2.5 or missing: 1 (weight 2)",
        "w[kg] > 2.5",
        "|   colour in {blue, red}",
        "|   |   w[kg] <= 7: 4 (weight 1)",
        "|   |   w[kg] > 7: 8 (weight 3)",
        "|   colour not in {blue, red} or missing: 2 (weight 4)",
    ]


def test_rules_merge_the_conditions_on_one_feature():
    assert to_rules(join([small_forest()] * 2), SCHEMA, None, tree=1).splitlines() == [
        "if (w[kg] <= 2.5 or missing) then 1 (weight 2)",
        "if 2.5 < w[kg] <= 7 and colour in {blue, red} then 4 (weight 1)",
        "if w[kg] > 7 and colour in {blue, red} then 8 (weight 3)",
        "if w[kg] > 2.5 and (colour not in {blue, red} or missing) then 2 (weight 4)",
    ]


def test_a_hidden_subtree_shows_its_mean():
    assert to_text(small_forest(), SCHEMA, None, max_depth=1).endswith("> 2.5: 4.5 (weight 8) ...")
    assert to_rules(small_forest(), SCHEMA, None, max_depth=0) == "always 3.8 (weight 10) ..."


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (Condition(0, high=20240104.5), "w[kg] <= 20240104.5"),
        (Condition(0, high=1 + 1.5e-10), "w[kg] <= 1.00000000015"),
        (Condition(0, low=0.1 + 0.2), "w[kg] > 0.3"),
        (Condition(0, high=(float(np.float32(1.9)) + 3) / 2), "w[kg] <= 2.45"),
        (Condition(0), "w[kg] is present"),
        (Condition(0, low=np.inf, missing=True), "w[kg] is missing"),
        (Condition(1, codes=frozenset({0, 3})), "colour in {blue, 'tan, dark'}"),
        (Condition(1, codes=frozenset({0, 1, 2, 3})), "colour != white"),
        (Condition(2, high=0.5), "member = False"),
        (Condition(2, low=0, missing=True), "member = True or missing"),
        (Condition(3, high=86_400 * 31.5), "born <= 1970-02-01"),
        (Condition(4, low=6.5), "born (month) > 6"),
        (Condition(6, high=4.5), "born (weekday) <= Friday"),
        (Condition(7, high=36_000), "seen <= 1970-01-01 10:00:00"),
    ],
)
def test_conditions_read_in_the_columns_own_terms(condition, text):
    assert condition.describe(SCHEMA) == text


def test_names_cannot_break_lines_or_steer_the_terminal():
    X = pd.DataFrame({"a\nb": ["\x1b[2J", ""]})
    assert ID3Classifier().fit(X, ["x\r", "y"]).to_text().splitlines() == [
        "'a\\nb' = '' or missing: y (1 of 1)",
        "'a\\nb' = '\\x1b[2J': 'x\\r' (1 of 1)",
    ]


def test_each_row_meets_the_conditions_of_its_own_leaf_only():
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(300, 3)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = ID3Classifier(categorical_features=[0, 1]).fit(X[:100], rng.integers(3, size=100))

    def meets(condition):
        x = X[:, condition.feature]
        known = (condition.low < x) & (x <= condition.high)
        if condition.codes is not None:
            known &= np.isin(x, list(condition.codes))
        return known | (np.isnan(x) & condition.missing)

    reached = model.apply(X)
    for branch in Outline(model.forest_, model.schema_, model.classes_).branches():
        if branch.is_end:
            met = np.all([meets(condition) for condition in branch.path.values()], axis=0)
            assert np.array_equal(met, reached == branch.node)


def test_a_tree_that_is_not_there_is_an_error():
    with pytest.raises(ValueError, match="tree must be an integer from 0 to 0"):
        to_text(small_forest(), SCHEMA, None, tree=1)
