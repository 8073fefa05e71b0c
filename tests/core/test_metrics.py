import threading
import warnings
from typing import TYPE_CHECKING

import numpy as np
import pytest
from sklearn import metrics as peer

from tercet.core.metrics import get_metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RNG = np.random.default_rng(0)
WEIGHTS = RNG.random(200)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("k", [2, 4])
def test_classification_metrics_equal_scikit_learns(k, weights):
    y, p = RNG.integers(k, size=200), RNG.dirichlet(np.ones(k), 200)
    guess, score, w = p.argmax(axis=1), p[:, 1] if k == 2 else p, {"sample_weight": weights}
    expected = {
        None: peer.log_loss(y, p, **w),
        "accuracy": peer.accuracy_score(y, guess, **w),
        "balanced_accuracy": peer.balanced_accuracy_score(y, guess, **w),
        "f1": peer.f1_score(y, guess, average="binary" if k == 2 else "macro", **w),
        "roc_auc": peer.roc_auc_score(y, score, multi_class="ovr", **w),
        "average_precision": peer.average_precision_score(y, score, **w),
        "brier": peer.brier_score_loss(y, score, **w),
        "neg_log_loss": -peer.log_loss(y, p, **w),
    }
    for name, value in expected.items():
        assert get_metric(name, np.array(list("abcd")[:k]))(y, p, weights) == pytest.approx(value)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_regression_metrics_equal_scikit_learns(weights):
    y, values = RNG.normal(size=(2, 200))
    for name, function in {
        None: peer.root_mean_squared_error,
        "mse": peer.mean_squared_error,
        "mae": peer.mean_absolute_error,
        "r2": peer.r2_score,
        "explained_variance": peer.explained_variance_score,
    }.items():
        expected = function(y, values, sample_weight=weights)
        assert get_metric(name, None)(y, values, weights) == pytest.approx(expected)


def test_a_scorer_sees_the_original_labels_and_its_loss_is_negated():
    metric = get_metric(
        peer.make_scorer(peer.recall_score, pos_label="no"), np.array(["no", "yes"])
    )
    y, p = np.array([0, 0, 1]), np.array([[0.9, 0.1], [0.2, 0.8], [0.3, 0.7]])
    assert (metric(y, p), metric.loss(y, p)) == (0.5, -0.5)


@pytest.mark.parametrize("name", ["accuracy", "rsme"])
def test_a_wrong_name_lists_the_choices(name):
    with pytest.raises(ValueError, match="not a metric for regression: choose rmse"):
        get_metric(name, None)


@pytest.mark.parametrize(
    "function, name",
    [
        (peer.roc_auc_score, "roc_auc"),
        (peer.log_loss, "log_loss"),
        (peer.brier_score_loss, "brier"),
        (peer.f1_score, "f1"),
        (peer.mean_absolute_error, "mae"),
        (peer.r2_score, "r2"),
    ],
)
def test_a_plain_function_gets_its_direction_and_the_predictions_it_needs(function, name):
    y, p = RNG.integers(2, size=200), RNG.dirichlet(np.ones(2), 200)
    classes, predictions = (None, p[:, 1]) if name in ("mae", "r2") else (np.arange(2), p)
    expected = get_metric(name, classes).loss(y, predictions, WEIGHTS)
    assert get_metric(function, classes).loss(y, predictions, WEIGHTS) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", ["roc_auc", peer.roc_auc_score, "neg_log_loss"])
def test_a_metric_that_needs_both_classes_is_undefined_on_one(metric):
    measure, y = get_metric(metric, np.array(["a", "b"])), np.array([0, 0, 1])
    assert np.isnan(measure(y[:2], np.full((2, 2), 0.5)))
    assert measure.is_defined_on(y, 2) and not measure.is_defined_on(y[:2], 2)


def test_a_function_of_unknown_direction_is_refused():
    with pytest.raises(ValueError, match="whether higher is better"):
        get_metric(lambda truth, guess: 0.0, None)


def test_annotations_may_name_what_only_a_type_checker_imports():
    def miss_error(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike = None):
        return np.average(y_true != y_pred, weights=sample_weight)

    def scorer(model, X: ArrayLike, y: ArrayLike):
        return np.mean(model.predict(X) == y)

    classes, y, p = np.array(["a", "b"]), np.array([0, 1]), np.array([[0.9, 0.1], [0.8, 0.2]])
    assert get_metric(miss_error, classes).loss(y, p, np.array([3.0, 1.0])) == 0.25
    assert get_metric(scorer, classes).loss(y, p) == -0.5


def test_folds_that_lack_a_class_are_scored_on_threads_without_silencing_the_process():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def score(entered, awaited):
        def scorer(model, X, y):
            entered.set()
            return awaited.wait(0.2)

        get_metric(scorer, np.arange(2))(np.zeros(1, int), np.eye(1, 2))

    def second():
        first_in.wait()
        score(second_in, first_out)

    before, thread = list(warnings.filters), threading.Thread(target=second)
    thread.start()
    score(first_in, second_in)
    first_out.set()
    thread.join()
    assert warnings.filters == before
