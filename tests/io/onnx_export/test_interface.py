"""An exported model's inputs, outputs and metadata, and what is refused."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import tercet
from tercet.data.schema import DATE_PARTS, date_part
from tercet.io.onnx_graph import values
from tercet.io.onnx_graph.values import NotExportableError
from tests.io.onnx_export.running import assert_same, fact, run, session_of
from tests.io.onnx_export.samples import mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = np.random.default_rng(0).normal(size=(40, 3))
Y = (ROWS[:, 0] > 0) * 1


def signature(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_an_array_is_one_matrix():
    session = session_of(tercet.to_onnx(tercet.LogisticRegression().fit(ROWS, Y)))
    assert signature(session.get_inputs()) == [("X", "tensor(double)", ["rows", 3])]
    assert signature(session.get_outputs()) == [
        ("label", "tensor(int64)", ["rows"]),
        ("probabilities", "tensor(double)", ["rows", 2]),
    ]
    assert fact(session, "classes") == [0, 1]


def test_a_frame_is_a_vector_for_each_column():
    X, y = mixed_frame()
    session = session_of(tercet.to_onnx(tercet.Ridge().fit(X, y)))
    types = ["tensor(string)"] * 2 + ["tensor(double)"] * 4
    assert signature(session.get_inputs()) == list(zip(X, types, [["rows"]] * 6, strict=True))
    assert signature(session.get_outputs()) == [("value", "tensor(double)", ["rows"])]
    # The empty text is one of the colours, so it cannot stand for their gap.
    assert [entry["gap"] for entry in fact(session, "inputs")] == ["_", ""] + ["NaN"] * 4


def test_any_column_name_works():
    names = ["label", "label_", "probabilities", "", "_", "a\0b", "t_0_0", "t___7_0", "a/b:c \n"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, len(names))), columns=names)
    session = session_of(assert_same(tercet.LogisticRegression().fit(X, Y), X))
    assert fact(session, "outputs") == {"label": "label__", "probabilities": "probabilities_"}
    renamed = {
        e["column"]: e["input"] for e in fact(session, "inputs") if e["column"] != e["input"]
    }
    assert renamed == {"": "__", "a\0b": "a_b"}


@pytest.mark.parametrize(
    "labels",
    [["no", "是"], [False, True], [-1, 1], [0.0, 2.0], np.uint8([3, 200]), [2**60, 2**60 + 1]],
    ids=str,
)
def test_labels_keep_their_type(labels):
    y = np.asarray(labels)[Y]
    got = run(session_of(tercet.to_onnx(tercet.DecisionTreeClassifier().fit(ROWS, y))), ROWS)
    assert got["label"].tolist() == y.tolist()
    assert got["label"].dtype == (object if y.dtype.kind == "U" else y.dtype)


@pytest.mark.parametrize(
    "levels",
    [[1, "one", 2.5], [True, False], [2**60 + 1, 2**60 + 2], [20240104, 20240105], ["a\0", "a"]],
    ids=str,
)
def test_levels_of_any_type(levels):
    X = pd.DataFrame({"level": pd.Series(levels * 10, dtype=object)})
    if isinstance(levels[0], str):
        pytest.importorskip("pandas", minversion="3.1")  # earlier releases end text at a NUL
    else:
        X = X.astype("category")
    model = tercet.DecisionTreeRegressor().fit(X, np.arange(len(X)) % len(levels))
    assert len(set(model.predict(X))) == len(levels)
    assert_same(model, X)


def test_categories_in_an_array():
    codes = np.column_stack([np.arange(40) % 4 * 10, ROWS[:, 0]])
    model = tercet.Ridge(categorical_features=[0]).fit(codes, codes[:, 0] % 20)
    exported = assert_same(model, np.vstack([codes, [-0.0, 1], [5, 1], [np.nan, 1]]))
    assert [value.name for value in exported.graph.input] == ["X"]
    texts = np.array([[f"n{code}", x] for code, x in codes], object)
    exported = assert_same(tercet.Ridge().fit(texts, codes[:, 0] % 20), texts)
    assert [value.name for value in exported.graph.input] == ["x0", "x1"]


def test_another_spelling_is_a_gap():
    model = tercet.Ridge().fit(pl.DataFrame({"c": ["red", "blue", "blue"]}), [1, 5, 6])
    got = run(session_of(tercet.to_onnx(model)), pd.DataFrame({"c": [" RED", None, "red"]}))[
        "value"
    ]
    assert got[0] == got[1] != got[2]


@pytest.mark.parametrize("part", DATE_PARTS)
def test_parts_of_dates_are_exact(part):
    X = pd.DataFrame({"when": pd.to_datetime([0, 5000, 10**9], unit="s")})
    model = tercet.Ridge().fit(X, [0, 1, 2])
    model.coef_, model.intercept_ = 1.0 * (np.array(DATE_PARTS) == part), 0.0
    midnights = np.arange(-26_000, 48_000) * 86_400.0  # past 1900, 2000 and 2100
    seconds = np.r_[midnights, midnights[::11] - 1e-3, -62e9, -70e9, 25e10, -1e-20]
    (got,) = session_of(tercet.to_onnx(model)).run(None, {"when": seconds})
    np.testing.assert_array_equal(got, date_part(seconds, part))


@pytest.mark.parametrize("kind", [tercet.C45Classifier, tercet.RandomForestClassifier, tercet.SVC])
def test_no_rows(kind):
    assert run(session_of(tercet.to_onnx(kind().fit(ROWS, Y))), ROWS[:0])["label"].shape == (0,)


def test_a_loaded_model_gives_the_same_bytes(tmp_path):
    model = tercet.RandomForestRegressor(3).fit(*mixed_frame())
    tercet.save(model, tmp_path / "model.tercet")
    assert tercet.to_onnx(tercet.load(tmp_path / "model.tercet")) == tercet.to_onnx(model)


class Shifted(tercet.Ridge):
    def predict(self, X):
        return super().predict(X) + 1


def majority(**options):
    members = [("a", tercet.LogisticRegression()), ("b", tercet.C45Classifier())]
    return tercet.VotingClassifier(members, voting="majority", **options)


@pytest.mark.parametrize(
    "model, cause",
    [
        (tercet.BaggingClassifier(GaussianNB(), 2), "GaussianNB"),
        (tercet.StackingClassifier([("a", tercet.LinearSVC())], GaussianNB()), "GaussianNB"),
        (make_pipeline(tercet.Ridge()), "Pipeline"),
        (Shifted(), "Shifted"),
        (tercet.SVC(kernel=lambda a, b: a @ b.T), "callable kernel"),
        (tercet.VotingClassifier([("a", majority(abstain_label=-1))]), "may abstain"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(model, cause):
    with pytest.raises(NotExportableError, match=cause):
        tercet.to_onnx(model.fit(ROWS, Y))


@pytest.mark.parametrize("abstain_label", [None, "unsure"])
def test_an_abstention_of_another_type_than_the_labels_is_flagged(abstain_label):
    model = majority(abstain_label=abstain_label).fit(ROWS, Y)
    rows = np.random.default_rng(0).normal(size=(300, ROWS.shape[1]))
    got = run(session_of(tercet.to_onnx(model)), rows)
    assert list(got) == ["label", "abstained"] and 0 < got["abstained"].mean() < 1
    labels = np.where(got["abstained"], abstain_label, got["label"].astype(object))
    assert labels.tolist() == model.predict(rows).tolist()


def test_other_refusals():
    with pytest.raises(NotFittedError):
        tercet.to_onnx(tercet.Ridge())
    with pytest.raises(NotExportableError, match="precomputed kernel"):
        tercet.to_onnx(tercet.SVR(kernel="precomputed").fit(ROWS @ ROWS.T, Y))
    with pytest.raises(NotExportableError, match="'code' holds a number and a text"):
        tercet.to_onnx(tercet.Ridge().fit(pd.DataFrame({"code": [1, "1"]}), [0, 1]))
    with pytest.raises(NotExportableError, match="no type for a label"):
        tercet.to_onnx(tercet.LinearSVC().fit(ROWS, Y.astype("datetime64[D]")))


@pytest.mark.parametrize(
    "kind", [tercet.RandomForestRegressor, tercet.BaggingRegressor, tercet.SVR]
)
def test_the_size_limit(kind, monkeypatch):
    model = kind().fit(ROWS, ROWS[:, 0])
    monkeypatch.setattr(values, "MOST_BYTES", tercet.to_onnx(model).ByteSize() // 4)
    with pytest.raises(NotExportableError, match="2 GB limit"):
        tercet.to_onnx(model)


def test_without_the_onnx_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        tercet.to_onnx(tercet.Ridge().fit(ROWS, Y))
