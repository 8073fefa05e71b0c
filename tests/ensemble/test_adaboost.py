import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import ensemble, tree
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from tercet import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)
from tercet.ensemble.adaboost.steps import draw_rows, weighted_medians
from tercet.runtime.random import new_stream

ALGORITHMS = pytest.mark.parametrize("algorithm", ["discrete", "real"])


def blobs(n_classes=2, n=400):
    X, y = make_classification(n, 8, n_informative=5, n_classes=n_classes, random_state=0)
    return X.astype(np.float32), y


@pytest.mark.kernels
def test_textbook_example():
    X, y = np.arange(10)[:, None], [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert model.estimator_errors_ == pytest.approx([0.3, 0.2143, 0.1818], abs=1e-4)
    assert model.estimator_weights_ == pytest.approx([0.4236, 0.6496, 0.7520], abs=1e-4)
    errors = model.estimator_errors_
    assert model.normalizers_ == pytest.approx(2 * np.sqrt(errors * (1 - errors)))
    assert model.predict(X).tolist() == y
    score = model.estimator_weights_ @ [member.predict(X) for member in model.estimators_]
    assert model.decision_function(X) == pytest.approx(score)
    assert model.predict_proba(X)[:, 1] == pytest.approx(expit(2 * score))


@pytest.mark.parametrize(("n_classes", "depth", "rate"), [(2, 1, 1), (4, 1, 0.5), (3, 2, 1)])
def test_discrete_predicts_as_scikit_learn(n_classes, depth, rate):
    X, y = blobs(n_classes, 900)
    options = {"n_estimators": 25, "learning_rate": rate}
    ours = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), **options)
    theirs = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=depth), **options)
    for model in ours, theirs:
        model.set_params(random_state=0).fit(X[:600], y[:600])
    assert 2 * ours.estimator_weights_ == pytest.approx(theirs.estimator_weights_)
    assert ours.estimator_errors_ == pytest.approx(theirs.estimator_errors_)
    tied_splits = 0.002 * (depth > 1)
    assert np.allclose(ours.feature_importances_, theirs.feature_importances_, atol=tied_splits)
    assert np.array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))


def test_real_follows_its_definition():
    X, y = blobs()
    weights, score = np.ones(len(y)), np.zeros(len(y))
    for _ in range(15):
        stump = tree.DecisionTreeClassifier(max_depth=1).fit(X, y, weights)
        p = stump.predict_proba(X).clip(0.5 / len(y))
        score += (step := np.log(p[:, 1] / p[:, 0]) / 2)
        weights *= np.exp(-(2 * y - 1) * step)
    model = AdaBoostClassifier(n_estimators=15, algorithm="real").fit(X, y)
    assert model.decision_function(X) == pytest.approx(score)
    assert model.error_bound_[-1] == pytest.approx(weights.mean())


@pytest.mark.parametrize(
    ("algorithm", "n_classes"), [("discrete", 2), ("real", 2), ("discrete", 3)]
)
def test_training_error_stays_under_the_bound(algorithm, n_classes):
    X, y = blobs(n_classes)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    member = DecisionTreeClassifier(max_depth=3)
    model = AdaBoostClassifier(member, n_estimators=20, algorithm=algorithm).fit(X, y, weights)
    errors = 1 - np.array(list(model.staged_score(X, y, weights)))
    assert (errors <= model.error_bound_).all()
    assert model.error_bound_[-1] < 0.5


@ALGORITHMS
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("member", [None, ID3Classifier(max_depth=2)], ids=["stump", "id3"])
def test_the_joined_forest_scores_as_its_members(algorithm, n_classes, member):
    X, y = blobs(n_classes, 600)
    frame = pd.DataFrame(X).add_prefix("x").assign(x0=pd.cut(X[:, 0], 5).astype(str))
    frame = frame.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model = AdaBoostClassifier(member, n_estimators=12, algorithm=algorithm).fit(frame, y)
    joined = list(model.staged_predict_proba(frame))
    assert model.forest_.n_trees == len(joined) == 12
    assert np.allclose(joined[-1], model.predict_proba(frame))
    model.members_, model.forest_ = model.estimators_, None
    assert np.allclose(joined, list(model.staged_predict_proba(frame)))


def test_c45_members_vote_once_on_a_row_with_gaps():
    X, y = blobs()
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    model = AdaBoostClassifier(C45Classifier(max_depth=3), n_estimators=5).fit(X, y)
    votes = [2 * member.predict(X) - 1 for member in model.estimators_]
    assert model.decision_function(X) == pytest.approx(model.estimator_weights_ @ votes)


def test_members_get_weights_of_mean_one():
    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            self.mean_weight_ = 1 if sample_weight is None else sample_weight.mean()
            return super().fit(X, y, sample_weight)

    X, y = blobs()
    model = AdaBoostClassifier(Spy(), n_estimators=3).fit(X, y, np.full(len(y), 1e-4))
    assert [member.mean_weight_ for member in model.estimators_] == pytest.approx([1, 1, 1])


def test_a_member_without_weights_is_fitted_on_seeded_draws():
    X, y = blobs()
    model = AdaBoostClassifier(KNeighborsClassifier(25), n_estimators=6, random_state=0)
    first, again = (model.fit(X, y).decision_function(X) for _ in range(2))
    assert np.array_equal(first, again)
    uniform, drawn = model.estimators_[:2]
    missed = uniform.predict(X) != y
    assert drawn.score(X[missed], y[missed]) > 0.4


@ALGORITHMS
def test_a_late_perfect_member_leaves_no_training_error(algorithm):
    class Late(tree.DecisionTreeClassifier):
        rounds = 0

        def fit(self, X, y, sample_weight=None):
            Late.rounds += 1
            self.max_depth = 3 if Late.rounds < 8 else None
            return super().fit(X, y, sample_weight)

    X, y = blobs(3)
    model = AdaBoostClassifier(Late(), algorithm=algorithm, random_state=0).fit(X, y)
    assert len(model.estimators_) == 8
    assert model.estimator_errors_[-1] == 0
    assert model.score(X, y) == 1


@ALGORITHMS
def test_stumps_on_xor_give_the_priors_and_say_why(algorithm):
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1)), np.tile([0, 1, 1, 0], 5)
    with pytest.warns(UserWarning, match="no better than chance.*XOR"):
        model = AdaBoostClassifier(algorithm=algorithm).fit(X, y)
    assert model.estimators_ == []
    assert np.allclose(model.predict_proba(X), 0.5)
    assert not model.feature_importances_.any()
    model.check_state()


@ALGORITHMS
def test_probabilities_of_ten_classes_mean_something(algorithm):
    X, y = load_digits(return_X_y=True)
    model = AdaBoostClassifier(algorithm=algorithm).fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.6 * np.log(10)


@ALGORITHMS
def test_a_huge_learning_rate_stays_finite(algorithm):
    X, y = blobs(3)
    model = AdaBoostClassifier(learning_rate=500, algorithm=algorithm).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    model.check_state()


@pytest.mark.kernels
def test_r2_ends_on_a_perfect_member():
    X = np.arange(40)[:, None] % 2
    model = AdaBoostRegressor(DecisionTreeRegressor(max_depth=1), random_state=0)
    model.fit(X, y := 0.1 + 0.7 * X[:, 0])
    assert model.estimator_errors_.tolist() == [0]
    assert model.predict(X) == pytest.approx(y)


def test_real_needs_probabilities():
    with pytest.raises(ValueError, match="needs predict_proba"):
        AdaBoostClassifier(SVC(), algorithm="real").fit(*blobs())


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(
    "member", [None, DecisionTreeRegressor(max_depth=1), KNeighborsRegressor(15)], ids=str
)
def test_r2_follows_its_definition(loss, member):
    X, y = make_friedman1(300, noise=0.5, random_state=0)
    model = AdaBoostRegressor(member, n_estimators=8, learning_rate=0.7, loss=loss, random_state=0)
    answers = np.array([member.predict(X) for member in model.fit(X, y).estimators_])
    weights = np.full(len(y), 1 / len(y))
    for answer, alpha in zip(answers, model.estimator_weights_, strict=True):
        miss = np.abs(answer - y) / np.abs(answer - y).max()
        losses = {"linear": miss, "square": miss**2, "exponential": 1 - np.exp(-miss)}[loss]
        beta = (weights @ losses) / (1 - weights @ losses)
        assert alpha == pytest.approx(-0.7 * np.log(beta))
        weights *= beta ** (0.7 * (1 - losses))
        weights /= weights.sum()
    median = np.quantile(answers, 0.5, 0, method="inverted_cdf", weights=model.estimator_weights_)
    assert model.predict(X) == pytest.approx(median)
    stages = list(model.staged_predict(X))
    assert (stages[0], stages[-1]) == (pytest.approx(answers[0]), pytest.approx(median))


def test_r2_scores_as_scikit_learn():
    X, y = make_friedman1(9000, noise=0.5, random_state=0)
    ours, theirs = (
        kind(random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:])
        for kind in (AdaBoostRegressor, ensemble.AdaBoostRegressor)
    )
    assert ours == pytest.approx(theirs, abs=0.025)


@pytest.mark.kernels
@pytest.mark.parametrize("n", [1, 2, 40])
def test_rows_are_drawn_by_weight(n):
    weights, stream = (
        np.random.default_rng(0).dirichlet(np.full(n, 0.3 if n > 2 else 3)),
        new_stream(0),
    )
    counts = np.empty((4000, n))
    for row in counts:
        draw_rows(weights, stream, np.empty(n), np.empty(n, np.int32), row)
    assert (counts.sum(axis=1) == n).all()
    variance = n * weights * (1 - weights)
    assert (abs(counts.mean(axis=0) - n * weights) <= 4 * np.sqrt(variance / 4000) + 1e-3).all()
    assert counts.var(axis=0).sum() == pytest.approx(variance.sum(), rel=0.1, abs=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("weights", [np.ones(6), np.array([0.2, 3, 1, 0.7, 0.1]), np.ones(1)])
def test_weighted_median_with_ties(weights):
    answers = np.random.default_rng(0).integers(-2, 3, size=(200, len(weights))) * 1.0
    weighted_medians(answers, weights, np.empty((2, len(weights))), out := np.empty(200))
    assert np.array_equal(out, np.quantile(answers, 0.5, 1, method="inverted_cdf", weights=weights))


def test_a_regressor_refuses_a_classifier_s_stumps():
    """Their wider leaves would be written past the end of each row's answers."""
    X, y = np.arange(30.0)[:, None], np.arange(30) // 10
    model = AdaBoostRegressor()
    vars(model).update(
        {k: v for k, v in vars(AdaBoostClassifier().fit(X, y)).items() if k.endswith("_")}
    )
    with pytest.raises(ValueError, match="stumps are invalid"):
        model.check_state()
