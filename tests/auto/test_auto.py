import itertools
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.datasets import load_diabetes, load_wine, make_classification
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

import tercet
from tercet import AutoClassifier, AutoRegressor
from tercet.auto import clock
from tercet.auto.plan import make_plan
from tercet.auto.pooling import BIAS_PENALTY, WEIGHT_PENALTY, pool_classes
from tercet.auto.screening import SuspectColumnWarning, find_ids
from tercet.data.dataset import ingest
from tercet.ensemble.jobs import jobs_run_by

QUICK = {"cv": 3, "max_models": 3, "time_limit": 600}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize(
    "kind, load",
    [(AutoClassifier, load_wine), (AutoRegressor, load_diabetes)],
    ids=["wine", "diabetes"],
)
def test_the_whole_portfolio_is_compared_chosen_from_and_saved(kind, load, tmp_path):
    X, y = load(return_X_y=True)
    model = kind(cv=3, time_limit=600).fit(X[::2], y[::2])
    board = pd.DataFrame(model.leaderboard_).set_index("model")
    assert {"blend", "constant", "svm", "linear", "extra trees", "random forest"} < set(board.index)
    assert board["score"].is_monotonic_increasing and board["weight"].sum() == pytest.approx(1)
    assert not model.cut_short_ and model.score_ < 0.85 * model.baseline_score_
    assert model.score(X[1::2], y[1::2]) > (0.92 if kind is AutoClassifier else 0.38)
    tercet.save(model, tmp_path / "m")
    loaded = tercet.load(tmp_path / "m")
    assert (loaded.predict(X) == model.predict(X)).all()
    assert str(loaded.leaderboard_) == str(model.leaderboard_)
    assert not hasattr(loaded, "held_out_predictions_")


def test_on_noise_the_reported_and_the_test_score_are_at_chance():
    reported, tested = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(2200, 8)), rng.integers(2, size=2200)
        model = AutoClassifier(**QUICK).fit(X[:200], y[:200])
        reported.append(model.score_)
        tested.append(log_loss(y[200:], model.predict_proba(X[200:])))
    assert np.mean(reported) == pytest.approx(np.log(2), abs=0.008)
    assert np.mean(tested) == pytest.approx(np.log(2), abs=0.008)


def test_the_score_is_that_of_the_held_out_predictions_and_foretells_the_test():
    X, y = make_classification(6000, 8, flip_y=0.2, random_state=0)
    weights = np.arange(1000) % 10 > 0
    model = AutoClassifier(**QUICK).fit(X[:1000], y[:1000], weights)
    held = model.held_out_predictions_
    assert (np.isnan(held[:, 0]) == ~weights).all()
    assert model.score_ == pytest.approx(log_loss(y[:1000][weights], held[weights]))
    assert (
        abs(log_loss(y[1000:], model.predict_proba(X[1000:])) - model.score_) < 3 * model.std_error_
    )
    for fold_model, rows in model.held_out_models_:
        np.testing.assert_allclose(fold_model.predict_proba(X[rows]), held[rows], atol=0.15)


def test_groups_keep_repeated_rows_from_flattering_the_score():
    groups = np.repeat(np.arange(60), 5)
    X, y = normal(60, 4)[groups], normal(60)[groups]
    assert AutoRegressor(**QUICK).fit(X, y).score_ < 0.6 * y.std()
    assert AutoRegressor(**QUICK).fit(X, y, groups=groups).score_ > 0.9 * y.std()


def test_time_ordered_folds_score_later_rows_only():
    X = normal(120, 2)
    model = AutoRegressor(cv=TimeSeriesSplit(3), max_models=2).fit(X, X.sum(axis=1))
    assert np.isnan(model.held_out_predictions_).tolist() == [True] * 30 + [False] * 90


def test_a_metric_of_labels_moves_the_decision():
    X, y = make_classification(4000, 5, weights=[0.93], class_sep=0.6, random_state=0)
    plain, moved = (
        AutoClassifier(metric=metric, **QUICK).fit(X[:1000], y[:1000]).predict(X[1000:])
        for metric in (None, "balanced_accuracy")
    )
    gain = balanced_accuracy_score(y[1000:], moved) - balanced_accuracy_score(y[1000:], plain)
    assert gain > 0.05


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "metric, n_classes",
    [("roc_auc", 2), (roc_auc_score, 2), ("roc_auc_ovr", 3), ("neg_log_loss", 3)],
)
def test_a_class_too_rare_for_every_fold_is_still_scored(metric, n_classes):
    X = normal(120, 3)
    y = (X[:, 0] + X[:, 1] > 0) * (n_classes - 2) * 2
    y[:3], X[:3, 2] = 1, 3
    model = AutoClassifier(metric=metric, cv=5, max_models=2).fit(X, y)
    assert model.score_ > model.baseline_score_ + 0.2


def test_a_metric_need_not_take_weights():
    def worst_error(y_true, y_pred):
        return np.abs(y_true - y_pred).max()

    X = normal(100, 2)
    y = X.sum(axis=1)
    model = AutoRegressor(metric=worst_error, max_models=1).fit(X, y)
    assert model.score_ == pytest.approx(worst_error(y, model.held_out_predictions_))


def test_the_absolute_error_aims_at_the_median():
    X = normal(600, 2)
    y = 3 * X[:, 0] + 20 * (np.arange(600) % 5 == 0)
    model = AutoRegressor(metric="mae", **QUICK).fit(X, y)
    assert np.median(np.abs(model.predict(X) - 3 * X[:, 0])) < 1


def test_wide_sparse_input_is_learned():
    X = sparse.random_array((300, 5000), density=2e-3, rng=0, format="lil")
    y = np.arange(300) % 2
    X[y == 1, 7] = 1
    with pytest.warns(SuspectColumnWarning, match="'x7' looks like a copy"):
        assert AutoClassifier(cv=2, max_models=2).fit(X, y).score(X, y) == 1


def test_ids_are_named_left_out_and_not_stored():
    x = normal(200)
    y = np.sort(x) > 0
    frame = pd.DataFrame({"n": np.arange(200), "who": [f"person{k}" for k in range(200)], "x": x})
    with pytest.warns(SuspectColumnWarning, match="row id"):
        model = AutoClassifier(**QUICK).fit(frame, y)
    assert model.id_columns_ == ["n", "who"] and model.score_ > 0.65
    assert b"person1" not in pickle.dumps(model)
    assert (
        model.predict_proba(frame.assign(n=None, who="new")) == model.predict_proba(frame)
    ).all()


def test_distinct_measurements_are_not_ids():
    prices = np.random.default_rng(0).choice(10**6, 200, replace=False)
    frame = pd.DataFrame({"paid": prices, "customerId": prices, "width": normal(200)})
    assert find_ids(ingest(frame, normal(200), classify=False)) == [1]


@pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])
def test_a_copy_of_the_target_is_named(kind):
    frame = pd.DataFrame({"x": normal(200), "z": normal(200, 1)[:, 0]})
    total = frame["x"] + frame["z"]
    y, copy = (
        (total > 0, np.where(total > 0, "a", "b"))
        if kind is AutoClassifier
        else (total, -np.exp(total))
    )
    assert kind(cv=2, max_models=1).fit(frame, y).leak_columns_ == []
    with pytest.warns(SuspectColumnWarning, match="copy of the target"):
        assert kind(cv=2, max_models=1).fit(frame.assign(c=copy), y).leak_columns_ == ["c"]


def interrupting(after):
    calls = itertools.count()

    def runner(jobs, data, n_jobs, done):
        if next(calls) == after:
            raise KeyboardInterrupt
        return [job(data) for job in jobs]

    return jobs_run_by(runner)


def test_ctrl_c_keeps_the_best_so_far_once_there_is_one():
    X, y = load_wine(return_X_y=True)
    with interrupting(after=1):
        model = AutoClassifier(**QUICK).fit(X, y)
    assert model.interrupted_ and model.cut_short_ and model.score(X, y) > 0.9
    with interrupting(after=0), pytest.raises(KeyboardInterrupt):
        AutoClassifier(**QUICK).fit(X, y)
    with interrupting(after=1), pytest.raises(KeyboardInterrupt):
        AutoClassifier(**QUICK).fit_dataset(ingest(X, y, classify=True))


def test_with_no_time_at_all_there_is_still_a_model():
    X, y = load_wine(return_X_y=True)
    model = AutoClassifier(time_limit=1e-6).fit(X, y)
    assert model.cut_short_ and len(model.leaderboard_) == 2 and model.score(X, y) > 0.6


def test_a_step_that_had_to_compile_is_run_again_at_no_charge(monkeypatch):
    now, compiled = [0.0], [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(clock, "compile_seconds", lambda: compiled[0])

    def step():
        now[0] += 2 if compiled[0] else 9
        compiled[0] = 7.0

    budget = clock.Clock(10)
    budget.undisturbed(step)
    assert (budget.left, budget.compiling) == (8, 9)


def test_a_large_table_gets_fewer_folds_and_then_fewer_rows():
    data = ingest(np.zeros((400_000, 30), np.float32), np.arange(400_000) % 2, classify=True)
    ample, short, shortest = (make_plan(data, None, None, limit, 2, 0) for limit in (3600, 10, 0.2))
    assert len(ample.scored) == short.data.n_rows == 400_000
    assert len(short.folds) == 1 and shortest.data.n_rows < 200_000


def test_only_one_thread_that_is_short_of_time_gets_another_plan():
    data = ingest(np.zeros((30_000, 30), np.float32), np.arange(30_000) % 2, classify=True)
    ample = [make_plan(data, None, None, 600, threads, 0) for threads in (1, 2, 6)]
    assert {(plan.budget, len(plan.folds), plan.is_usual) for plan in ample} == {(1200, 6, True)}
    short = [make_plan(data, None, None, 10, threads, 0) for threads in (1, 2, 6, 64)]
    assert [plan.budget for plan in short] == [10, 20, 20, 20]
    assert [len(plan.folds) for plan in short] == [2, 4, 4, 4]
    assert [plan.is_usual for plan in short] == [False, True, True, True]


def test_a_plan_for_one_thread_counts_as_cut_short(monkeypatch):
    X, y = load_wine(return_X_y=True)
    assert not AutoClassifier(n_jobs=1, **QUICK).fit(X, y).cut_short_
    monkeypatch.setattr("tercet.auto.plan._is_cheap", lambda *_: False)
    assert AutoClassifier(n_jobs=1, **QUICK).fit(X, y).cut_short_


def test_a_small_table_compares_boosters_quickly_and_refits_them_slowly():
    X = normal(700, 3)
    model = AutoRegressor(cv=3, max_models=1).fit(X, X[:, 0] * X[:, 1])
    compared, kept = (m.members_[0].parts[0].model for m in (model.held_out_models_[0][0], model))
    assert kept.learning_rate < 0.6 * compared.learning_rate
    assert kept.learning_rate * kept.n_iter_ > compared.learning_rate * compared.n_iter_


def test_pooling_equals_a_general_solver():
    rng = np.random.default_rng(0)
    y, weights, prior = rng.integers(3, size=300), rng.random(300), np.log([0.2, 0.3, 0.5])
    signal = np.array([1, 0.5, -0.5])[:, None, None] * np.eye(3)[y]
    scores = log_softmax(signal + rng.normal(size=(3, 300, 3)), axis=2)

    def output(point):
        return log_softmax(np.tensordot(point[:3], scores - prior, 1) + prior + point[3:], axis=1)

    def loss(point):
        penalty = np.repeat([WEIGHT_PENALTY, BIAS_PENALTY], 3) @ point**2 / 2
        return penalty - weights @ output(point)[np.arange(300), y]

    expected = minimize(loss, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3).x
    pool = pool_classes(scores, y, weights, prior, None)
    assert pool.weights[2] == 0
    np.testing.assert_allclose(pool.predict(scores), np.exp(output(expected)), atol=2e-3)
