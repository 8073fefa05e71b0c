import io
import xml.etree.ElementTree as xml

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from scipy import sparse
from sklearn.metrics import log_loss

import tercet
from tercet import plot

FORMULA, LABELS = r"cost $\bad{$", np.array(["_$5 to $9", "$x_1$"])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal([50, -3], [10, 0.5], (200, 2)), columns=[FORMULA, "b"])
    signal = (X[FORMULA] - 50) / 10 + 2 * (X["b"] + 3) + rng.normal(size=200) / 2
    return X, LABELS[(signal > 0).to_numpy(int)]


def curves(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def rings(ax):
    points = np.asarray(ax.collections[-1].get_offsets())
    return points[np.argsort(points[:, 0])]


def test_margin_and_support_vectors_of_the_textbook_example():
    X, y = np.array([[3, 3], [4, 3], [1, 1.0]]), [1, 1, -1]
    ax = plot.decision_boundary(tercet.SVC(kernel="linear", C=np.inf).fit(X, y), X, y)
    lines = [c.get_paths()[0].vertices for c in ax.collections if isinstance(c, ContourSet)]
    for line, total in zip(lines, [4, 2, 6], strict=True):
        np.testing.assert_allclose(line.sum(axis=1), total, atol=1e-2)
    np.testing.assert_allclose(rings(ax), [[1, 1], [3, 3]])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_scaling_and_calibration_move_neither_margins_nor_vectors(table, container):
    X, y = table[0].to_numpy(), table[1]
    model = tercet.SVC(standardize=True, probability=True, random_state=0).fit(container(X), y)
    ax = plot.decision_boundary(model, container(X[::2]), y[::2], resolution=150)
    vectors = X[model.support_]
    np.testing.assert_allclose(rings(ax), vectors[np.argsort(vectors[:, 0])])
    margin = [c for c in ax.collections if isinstance(c, ContourSet)][-1].get_paths()[0].vertices
    plain = tercet.SVC(standardize=True).fit(container(X), y)
    np.testing.assert_allclose(plain.decision_function(margin), 1, atol=0.02)


def test_a_boundary_needs_two_numeric_columns(table):
    X, y = table[0].assign(kind=["u", "v"] * 100), table[1]
    model = tercet.DecisionTreeClassifier(max_depth=2).fit(X, y)
    with pytest.raises(ValueError, match="columns="):
        plot.decision_boundary(model, X)
    with pytest.raises(ValueError, match="'kind' holds no numbers"):
        plot.decision_boundary(model, X, columns=["b", "kind"])
    assert plot.decision_boundary(model, X, columns=["b", 0], resolution=20).get_xlabel() == "b"


def test_a_regression_surface_spans_the_predictions(table):
    X = table[0]
    ax = plot.decision_boundary(tercet.Ridge(alpha=1e-9).fit(X, X["b"]), X, X["b"], resolution=20)
    surface = ax.collections[0]
    np.testing.assert_allclose([surface.zmin, surface.zmax], ax.get_ylim(), atol=1e-6)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingClassifier"])
def test_the_out_of_bag_curve_ends_at_the_out_of_bag_score(table, name):
    X, y = table
    model = getattr(tercet, name)(n_estimators=30, oob_score=True, random_state=0).fit(X, y)
    drawn = curves(plot.learning_curve(model, X, y, X_val=X[:50], y_val=y[50:100]))
    assert len(drawn["out of bag"]) == 30
    assert drawn["out of bag"][-1] == pytest.approx(1 - model.oob_score_)
    assert drawn["validation"][-1] == pytest.approx(1 - model.score(X[:50], y[50:100]))
    with pytest.raises(ValueError, match="pass other rows as X_val"):
        plot.learning_curve(model, X[::-1], y[::-1])
    with pytest.raises(ValueError, match="needs rows"):
        plot.learning_curve(model)


def test_boosting_curves_from_rows_agree_with_its_history(table):
    X, y = table
    rows, held = (X[:150], y[:150]), {"X_val": X[150:], "y_val": y[150:]}
    model = tercet.GradientBoostingClassifier(n_estimators=8).fit(*rows, **held)
    kept, made = (
        curves(plot.learning_curve(model)),
        curves(plot.learning_curve(model, *rows, **held)),
    )
    for name in "training", "validation":
        np.testing.assert_allclose(kept[name], made[name], rtol=1e-3)
    assert made["validation"][-1] == pytest.approx(log_loss(y[150:], model.predict_proba(X[150:])))


def test_adaboost_stays_under_its_bound(table):
    model = tercet.AdaBoostClassifier(n_estimators=20).fit(*table)
    drawn = curves(plot.learning_curve(model, *table))
    assert (drawn["training"] <= drawn["bound on the training error"]).all()
    assert drawn["training"][-1] == pytest.approx(1 - model.score(*table))


def test_importances_come_largest_first(table):
    model = tercet.LogisticRegression().fit(*table)
    result = tercet.importances(model, *table)
    ax = plot.importances(result)
    assert [bar.get_width() for bar in ax.patches] == sorted(result.mean, reverse=True)
    assert ax.get_yticklabels()[0].get_text() == result.columns[result.order[0]]
    with pytest.raises(ValueError, match="pass held-out X and y"):
        plot.importances(model)


def test_the_steps_of_an_explanation_reach_the_output():
    X = np.random.default_rng(0).normal(size=(100, 8))
    model = tercet.Ridge().fit(X, X @ np.arange(8))
    for ax in (
        plot.explanation(model, X, row=3, top=4),
        plot.explanation(tercet.explain(model, X), row=3, top=4),
    ):
        last = ax.patches[-1]
        assert ax.get_yticklabels()[-2].get_text() == "4 other columns"
        assert last.get_x() + last.get_width() == pytest.approx(model.predict(X)[3])


def test_partial_dependence_on_numbers_categories_and_dates():
    X = pd.DataFrame({"x": np.arange(60.0) % 5, "kind": ["u", "v", "w"] * 20})
    X["day"] = pd.date_range("2020-01-01", periods=60)
    model = tercet.DecisionTreeRegressor().fit(X, 2 * X["x"] + 10 * (X["kind"] == "v"))
    line = plot.partial_dependence(model, X, "x").lines[-1]
    np.testing.assert_allclose(line.get_ydata(), 2 * line.get_xdata() + 10 / 3)
    ax = plot.partial_dependence(model, X, "kind", individual=3)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["u", "v", "w"]
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), [4, 14, 4])
    ax = plot.partial_dependence(model, X, "day")
    ax.figure.draw_without_rendering()
    assert "Feb" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda model, X, y: plot.tree(model), [FORMULA, *LABELS]),
        (lambda *given: plot.decision_boundary(*given, resolution=20), [FORMULA, *LABELS]),
        (plot.importances, [FORMULA]),
        (lambda model, X, y: plot.explanation(model, X), [FORMULA, LABELS[0]]),
        (lambda model, X, y: plot.partial_dependence(model, X, 0), [FORMULA, LABELS[0]]),
    ],
)
def test_names_are_drawn_as_they_are_written(table, draw, expected):
    ax, file = draw(tercet.DecisionTreeClassifier(max_depth=2).fit(*table), *table), io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    drawn = "".join(xml.fromstring(file.getvalue()).itertext())
    assert all(text in drawn for text in expected)
