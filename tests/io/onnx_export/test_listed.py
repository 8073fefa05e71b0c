"""ONNX Runtime agrees with every listed estimator."""

import numpy as np
import pytest

from tests.io.onnx_export.running import assert_same
from tests.io.onnx_export.samples import around_thresholds, mixed_frame, new_frame, target
from tests.listed import for_each

pytestmark = pytest.mark.filterwarnings("ignore")


@for_each()
def test_numbers_on_and_beside_thresholds_and_gaps(listed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = target(X[:, 0] + X[:, 1] * X[:, 2], 2 * listed.classifies)
    X[rng.random(200) < 0.1, 1] = np.nan
    model = listed.make(n_jobs=1).fit(X, y)
    rows = around_thresholds(model, X)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    assert_same(model, rows)


@for_each()
def test_every_kind_of_column_with_gaps_and_unseen_categories(listed):
    X, signal = mixed_frame()
    model = listed.make(n_jobs=1, standardize=True).fit(X, target(signal, 3 * listed.classifies))
    assert_same(model, new_frame())


@for_each(lambda listed: listed.splits)
def test_values_that_float32_would_merge(listed):
    X = 20240104.0 + np.arange(80)[:, None] % 2
    model = listed.make(n_jobs=1).fit(X, X[:, 0] % 2)
    assert len(set(model.predict(X))) == 2
    assert_same(model, around_thresholds(model, X, most=5))


@for_each(lambda listed: listed.splits and listed.classifies)
def test_ties(listed):
    """Few distinct rows with clashing labels leave many classes level, but for rounding."""
    rng = np.random.default_rng(1)
    X = rng.integers(0, 3, (60, 3)).astype(float)
    model = listed.make(n_jobs=1).fit(X, np.arange(60) % 3)
    grid = np.stack(np.meshgrid(*[[0, 1, 2, np.nan]] * 3), axis=-1).reshape(-1, 3)
    assert_same(model, grid)
