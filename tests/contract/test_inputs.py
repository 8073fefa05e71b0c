"""Inputs that are easy to get silently wrong, tried on every estimator."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import tercet
from tercet.core.estimator import UnseenCategoryWarning
from tests.contract.samples import mixed_sample, numeric_sample, outputs, score, target_for
from tests.listed import for_each


def classifiers(listed):
    return listed.classifies


@for_each(lambda listed: listed.splits)
@pytest.mark.parametrize(
    ("low", "high"),
    [(20240104, 20240105), (1e-10, 2e-10), (1.0, np.nextafter(1, 2)), (-1e308, 1e308)],
)
def test_values_that_differ_in_float64_stay_apart(listed, low, high, tmp_path):
    is_high = np.arange(600) % 2 == 1
    X, y = np.where(is_high, high, low)[:, None], target_for(listed, is_high - 0.5)
    tercet.save(listed.make().fit(X, y), tmp_path / "model.tercet")
    model = tercet.load(tmp_path / "model.tercet")
    for rows in 2, 600:  # few rows and many take different paths
        assert score(listed, model, X[:rows], y[:rows]) > 0.999


@for_each(lambda listed: listed.splits and not listed.classifies)
@pytest.mark.parametrize(("base", "height"), [(0, 1e-9), (1e9, 1), (0, 1e15)])
def test_a_step_of_any_height_is_learned(listed, base, height):
    X = np.repeat(np.arange(20.0), 10)[:, None]
    y = base + height * (X[:, 0] > 7)
    assert score(listed, listed.make().fit(X, y), X, y) > 0.99


@for_each()
def test_rows_of_weight_zero_leave_no_trace(listed):
    X, y = numeric_sample(listed)
    far = np.r_[np.full((20, 4), 1e6), X]
    padded = listed.make().fit(far, np.r_[np.full(20, 7), y], np.r_[np.zeros(20), np.ones(len(y))])
    plain = listed.make().fit(X, y)
    assert_allclose(outputs(padded, X), outputs(plain, X), atol=1e-9)
    assert_array_equal(getattr(padded, "classes_", 0), getattr(plain, "classes_", 0))


@for_each(lambda listed: not listed.samples)
def test_whole_weights_equal_repeated_rows(listed):
    X, y = numeric_sample(listed)
    weights = np.random.default_rng(1).integers(1, 4, len(y))
    weighted = listed.make().fit(X, y, weights)
    repeated = listed.make().fit(X.repeat(weights, axis=0), y.repeat(weights))
    # Iterative solvers agree to their tolerance.
    assert_allclose(
        outputs(weighted, X), outputs(repeated, X), atol=1e-6 if listed.splits else 2e-2
    )


@for_each()
def test_bad_numbers_are_refused_by_name(listed):
    X, y = mixed_sample(listed)

    def spoiled(values, bad):
        return np.r_[values[:-1], bad]

    for bad in -1, np.nan, np.inf:
        with pytest.raises(ValueError, match="sample_weight"):
            listed.make().fit(X, y, spoiled(np.ones(len(y)), bad))
    with pytest.raises(ValueError, match="y contains NaN"):
        listed.make().fit(X, spoiled(y, np.nan))
    infinite = X.assign(**{"w[kg]": spoiled(X["w[kg]"], -np.inf)})
    with pytest.raises(ValueError, match=r"'w\[kg\]'.*infinity"):
        listed.make().fit(infinite, y)
    with pytest.raises(ValueError, match=r"'w\[kg\]'.*infinity"):
        listed.make().fit(X, y).predict(infinite)


@for_each()
def test_frames_are_taken_as_they_are_from_any_library(listed):
    X, y = mixed_sample(listed)
    model = listed.make().fit(X, y)
    assert score(listed, model, X, y) > 0.75
    for other in pl.from_pandas(X), pa.Table.from_pandas(X), X.astype({"colour": "category"}):
        assert_array_equal(outputs(model, other), outputs(model, X))
    assert_array_equal(outputs(listed.make().fit(pl.from_pandas(X), y), X), outputs(model, X))
    assert_array_equal(outputs(model, X.assign(colour=X["colour"].str.upper())), outputs(model, X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])


@for_each()
def test_an_unseen_category_is_a_gap(listed):
    X, y = mixed_sample(listed)
    model = listed.make().fit(X, y)
    for name in "aaa", "h", "zzz":
        with pytest.warns(UnseenCategoryWarning, match="colour"):
            assert_array_equal(
                outputs(model, X.assign(colour=name)), outputs(model, X.assign(colour=None))
            )
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnseenCategoryWarning)
        model.predict(X.assign(colour=["blue", *X["colour"][1:]]))


@for_each()
def test_categories_are_looked_up_by_value(listed):
    codes = np.resize([10, 20, 30], 240)
    y = target_for(listed, (codes == 20) - 0.5)
    X = pd.DataFrame({"code": pd.Categorical(codes)})
    model = listed.make().fit(X, y)
    assert score(listed, model, X, y) > 0.9
    for other in [
        pd.DataFrame({"code": pd.Categorical(codes, categories=[30, 99, 10, 20])}),
        pd.DataFrame({"code": codes.astype(float)}),
        pl.DataFrame({"code": codes.astype(str)}),
    ]:
        assert_array_equal(outputs(model, other), outputs(model, X))


@for_each()
def test_absent_means_zero(listed):
    X, y = numeric_sample(listed, rows=600)
    X[np.abs(X) < 0.7] = 0
    from_sparse, from_dense = listed.make().fit(sparse.csr_array(X), y), listed.make().fit(X, y)
    for model in from_sparse, from_dense:
        assert_allclose(outputs(model, sparse.csc_matrix(X)), outputs(model, X), atol=1e-4)
    assert score(listed, from_sparse, X, y) > score(listed, from_dense, X, y) - 0.05


@for_each(classifiers)
def test_labels_come_back_as_they_went_in(listed):
    X, y = numeric_sample(listed)
    expected = listed.make().fit(X, y).predict(X)
    for labels in (
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-1, 1]),
        np.array([2.0, 5.0]),
    ):
        predicted = listed.make().fit(X, labels[y]).predict(X)
        assert predicted.dtype == labels.dtype
        assert_array_equal(predicted, labels[expected])


@for_each(classifiers)
def test_classes_of_one_and_two_rows(listed):
    X, y = numeric_sample(listed)
    y = np.r_[0, 2, 2, 2 * y[3:] + 1]
    model = listed.make().fit(X, y)
    assert_array_equal(model.classes_, [0, 1, 2, 3])
    assert outputs(model, X).shape == (len(y), 4)
    assert score(listed, model, X, y) > 0.75


@for_each()
def test_a_gap_first_met_at_prediction_gets_an_answer(listed):
    X, y = numeric_sample(listed)
    model = listed.make().fit(X, y)
    X[:, 3] = np.nan
    assert np.isfinite(outputs(model, X)).all()
    assert score(listed, model, X, y) > 0.7


@for_each()
def test_the_callers_arrays_are_never_written(listed):
    X, y = numeric_sample(listed)
    given = np.asfortranarray(X), y, np.linspace(1, 2, len(y))
    copies = [array.copy() for array in given]
    listed.make().fit(*given).predict(given[0])
    for array, copy in zip(given, copies, strict=True):
        assert_array_equal(array, copy)


@for_each()
def test_options_act_or_raise(listed):
    with pytest.raises(ValueError, match="Invalid parameter 'n_job'"):
        listed.make().set_params(n_job=2)
    X, y = numeric_sample(listed)
    for name in listed.make().get_params(deep=False).keys() - {"abstain_label"}:
        with pytest.raises((ValueError, TypeError), match=name.removesuffix("s")):
            listed.make().set_params(**{name: 3j}).fit(X, y)


@for_each()
def test_a_saved_model_gives_the_same_answers(listed, tmp_path):
    X, y = mixed_sample(listed)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(y)) % 40, "D")
    model = listed.make().fit(X, y)
    tercet.save(model, tmp_path / "model.tercet")
    loaded = tercet.load(tmp_path / "model.tercet")
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    assert repr(loaded) == repr(model)
