import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import tercet
from tercet import partial_dependence
from tests.inspection.samples import foreign, mixed_table, output_on

X, y = mixed_table(3)
KINDS = {"colour": "category", "day": "date", "w[kg]": "number", "开": "category"}


@pytest.fixture(scope="module")
def vote():
    members = [
        ("trees", tercet.RandomForestClassifier(5)),
        ("other", foreign(tercet.ID3Classifier())),
    ]
    return tercet.VotingClassifier(members, voting="soft").fit(X, y)


@pytest.mark.parametrize("column", KINDS)
def test_it_equals_predicting_on_edited_frames(vote, column):
    found = partial_dependence(vote, X, column, n_points=5)
    expected = np.stack([vote.predict_proba(X.assign(**{column: v})) for v in found.grid], axis=1)
    assert (found.kind, found.outputs) == (KINDS[column], ("low", "mid", "top"))
    assert_allclose(found.individual, expected)
    assert_allclose(found.average, expected.mean(axis=0))
    assert found.counts.sum() == X[column].notna().sum() and column in str(found)
    assert_allclose(partial_dependence(vote, X, column, grid=found.grid).average, found.average)


def test_many_categories_give_the_commonest(vote):
    found = partial_dependence(vote, X, "colour", n_points=2)
    assert dict(zip(found.grid, found.counts, strict=True)) == dict(X["colour"].value_counts()[:2])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_linear_score_has_the_slope_of_its_coefficient(container):
    Z = np.random.default_rng(0).normal(size=(200, 3)).clip(0)
    model = tercet.LinearSVC().fit(Z, Z[:, 2] > Z[:, 0])
    found = partial_dependence(model, container(Z), 2, grid=[0, 1, 3])
    assert_allclose(np.diff(found.average), model.coef_[0, 2] * np.array([1, 2]))
    assert_allclose(found.individual[:, 0], output_on(found.scale, model, Z * [1, 1, 0]))


def test_weights_count_as_repeated_rows(vote):
    weights = np.arange(len(X)) % 3
    found = partial_dependence(vote, X, "w[kg]", sample_weight=weights, grid=[-1, 1])
    repeated = partial_dependence(vote, X.loc[X.index.repeat(weights)], "w[kg]", grid=[-1, 1])
    assert_allclose(found.average, repeated.average)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("size", {}, "one column of X, not 'size'"),
        (4, {}, "one column of X, not 4"),
        ("colour", {"grid": ["r", "pink"]}, "'pink', which is no category"),
        ("w[kg]", {"grid": []}, "at least one value"),
        ("w[kg]", {"grid": [np.inf]}, "infinity"),
    ],
)
def test_mistakes_are_named(vote, column, options, message):
    with pytest.raises(ValueError, match=message):
        partial_dependence(vote, X, column, **options)


@pytest.mark.parametrize("convert", [np.array, np.float32, sparse.csr_array])
def test_the_rows_stay_as_they_are_even_if_the_model_writes_to_its_input(convert):
    X = np.random.default_rng(0).integers(1, 9, (50, 3)) / 2
    scaler = StandardScaler(with_mean=False, copy=False)
    model = make_pipeline(scaler, tercet.Ridge()).fit(X.copy(), X[:, 1])
    given, grid = convert(X), [0.1, 1, 2]
    curve = partial_dependence(model, given, 0, grid=grid, n_jobs=1)
    expected = [model.predict(np.c_[np.full(50, point), X[:, 1:]]).mean() for point in grid]
    assert_allclose(curve.average, expected)
    assert not (given != convert(X)).sum()


def test_a_zero_in_a_sparse_column_is_not_stored():
    X = sparse.csr_array(np.random.default_rng(0).integers(0, 3, (50, 2)) / 2)
    is_stored = FunctionTransformer(lambda X: np.c_[np.diff(X[:, [0]].indptr)])
    model = make_pipeline(is_stored, tercet.Ridge(0)).fit(X, X.toarray()[:, 0] > 0)
    curve = partial_dependence(model, X, 0, grid=[-1, 0, 1], n_jobs=1)
    assert_allclose(curve.average, [1, 0, 1], atol=1e-9)
