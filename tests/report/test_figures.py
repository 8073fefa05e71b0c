"""The figures behind the page."""

import numpy as np
import polars as pl
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from tercet.core.metrics import get_metric
from tercet.report import influence, page
from tercet.report.charts import calibration
from tercet.report.comparison import Comparison, compare
from tercet.report.confusion import confusion


@pytest.fixture
def run_of(report, monkeypatch):
    def make(*arguments):
        runs = []
        monkeypatch.setattr(page, "render", lambda run: runs.append(run) or "")
        report(*arguments)
        return runs[0]

    return make


def test_noise_that_a_tree_has_memorised_is_not_important(run_of):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.normal(size=1000) for name in "aby"})
    reliance = influence.measure_reliance(run_of(frame, "--target y --model cart"))
    assert (np.abs(reliance.means) < 0.15).all()  # on its training rows, they would be about 1.4


@pytest.mark.parametrize("model", ["linear", "auto --time-limit 1"])
def test_fold_models_never_saw_their_rows(run_of, table, model):
    table = table.with_columns(w=pl.int_range(240) % 4)
    run = run_of(table, f"--target amount --drop y --weight w --model {model}")
    held = np.concatenate([rows for _, rows in run.held_out.models])
    assert np.array_equal(run.data.source_rows[np.sort(held)], run.held_out.rows)
    for fold_model, rows in run.held_out.models:
        predicted = fold_model.predict(run.data.table.take(rows))
        assert not np.allclose(predicted, run.model.predict(run.data.table.take(rows)))
        np.testing.assert_allclose(predicted, run.held_out.predictions[rows], atol=0.5)
    assert influence.measure_reliance(run).columns == [1, 2, 0]


def test_a_dear_model_is_asked_less(run_of, table, monkeypatch):
    """On a clock that only predictions move."""
    run = run_of(pl.concat([table] * 25), "--target amount --drop y --model linear")
    predict, clock = type(run.model).predict, [0.0]
    monkeypatch.setattr(influence, "perf_counter", lambda: clock[0])
    budget, n_rows = influence.IMPORTANCE_SECONDS + influence.DEPENDENCE_SECONDS, []
    for per_row in 1e-6, 3e-4, 3e-3, 0.05:

        def slowly(model, X, per_row=per_row):
            clock[0] += 1e-4 + per_row * X.n_rows
            return predict(model, X)

        monkeypatch.setattr(type(run.model), "predict", slowly)
        clock[0] = 0.0
        if reliance := influence.measure_reliance(run):
            influence.trace_dependence(run, reliance)
        n_rows.append(reliance.n_rows if reliance else 0)
        assert clock[0] < 1.4 * budget
    assert 1200 == n_rows[0] > n_rows[1] > n_rows[2] > n_rows[3] == 0


def test_confusion_and_calibration_match_scikit_learn(run_of, table):
    run = run_of(table, "--target y --drop amount --model linear")
    y, probabilities = run.held_out.y, run.held_out.predictions
    assert np.array_equal(confusion(run).counts, confusion_matrix(y, probabilities.argmax(axis=1)))
    true, stated = calibration_curve(y, probabilities[:, 1], n_bins=8, strategy="quantile")
    np.testing.assert_allclose(calibration(run.held_out), [stated, true])


def test_the_standard_error_of_accuracy_is_the_binomial_one(run_of, table):
    best = compare(run_of(table, "--target y --drop amount --model linear"), None).entries[0]
    binomial = np.sqrt(best["score"] * (1 - best["score"]) / len(table))
    assert best["model"] == "linear" and best["std_error"] == pytest.approx(binomial, rel=0.4)


@pytest.mark.parametrize(("metric", "gain"), [("rmse", -1), ("r2", 1)])
def test_the_gain_of_a_blend_follows_the_metric(metric, gain):
    entries = [{"model": "blend", "score": 3}, {"model": "svm", "score": 2}]
    assert Comparison(get_metric(metric, None), entries, "blend").gain == gain
