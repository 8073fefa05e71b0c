import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import tercet
from tercet import plot


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a rather long name of a column", "b"])
    X["colour"] = rng.choice(["red", "green", "blue", "ultramarine violet"], len(X))
    return X, X.iloc[:, 0] + X["b"] + (X["colour"] == "red")


@pytest.mark.parametrize("inches", [None, (9, 7)])
def test_nothing_overlaps_at_depth_five(table, inches):
    ax = plot.tree(tercet.DecisionTreeRegressor(max_depth=5).fit(*table))
    if inches:
        ax.figure.set_size_inches(inches)
    ax.figure.draw_without_rendering()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    assert len(boxes) == 63
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    for text in ax.texts:
        corners = text.get_window_extent().corners()
        assert any(box.count_contains(corners) == 4 for box in boxes), text.get_text()
        assert inches or text.get_fontsize() > 8


def test_a_multiway_split_has_a_box_per_level(table):
    X = table[0][["colour"]]
    ax = plot.tree(tercet.C45Classifier().fit(X, X["colour"].str[0]))
    assert len(ax.patches) == 5
    assert {f"colour = {level}" for level in X["colour"]} <= set(texts(ax))


def test_a_deep_tree_is_cut_where_it_stops_being_readable(table):
    model = tercet.DecisionTreeRegressor().fit(*table)
    ax = plot.tree(model)
    assert len(ax.patches) == 63 and sum(text.endswith("…") for text in texts(ax)) > 16
    assert len(plot.tree(model, max_depth=0).patches) == 1
    with pytest.raises(ValueError, match="lower max_depth"):
        plot.tree(model, max_depth=None)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "BaggingRegressor", "AdaBoostRegressor"])
def test_one_member_of_an_ensemble(table, name):
    model = getattr(tercet, name)(n_estimators=3, random_state=0).fit(*table)
    own = plt.subplots()[1]
    assert plot.tree(model, 2, max_depth=2, ax=own) is own
    assert texts(own) == texts(plot.tree(model.estimators_[2], max_depth=2))
    with pytest.raises(ValueError, match="index must be an integer from 0 to 2"):
        plot.tree(model, 3)


def test_a_boosted_tree_names_its_class(table):
    X = table[0]
    model = tercet.GradientBoostingClassifier(n_estimators=2).fit(X, X["colour"])
    assert plot.tree(model, 5).get_title("left").endswith("score of green")


def test_a_model_without_trees_is_refused(table):
    with pytest.raises(TypeError, match="Ridge is not made of trees"):
        plot.tree(tercet.Ridge().fit(*table))
    with pytest.raises(ValueError, match="not fitted"):
        plot.tree(tercet.DecisionTreeRegressor())
