import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp

from tercet import GradientBoostingClassifier, GradientBoostingRegressor
from tercet.boosting.engine import start_engine
from tercet.boosting.inputs import prepare_inputs
from tercet.data.dataset import ingest

pytestmark = pytest.mark.kernels
# Each loss from its definition, for scores of rows by outputs.
DEFINITIONS = {
    "squared_error": lambda y, raw: (y - raw[:, 0]) ** 2 / 2,
    "absolute_error": lambda y, raw: abs(y - raw[:, 0]) / 2,
    "quantile": lambda y, raw: (y - raw[:, 0]) * (0.9 - (y < raw[:, 0])),
    "huber": lambda y, raw: np.where((e := abs(y - raw[:, 0])) < 1, e**2 / 2, e - 0.5),
    "poisson": lambda y, raw: np.exp(raw[:, 0]) - y * raw[:, 0],
    "gamma": lambda y, raw: y * np.exp(-raw[:, 0]) + raw[:, 0],
    "tweedie": lambda y, raw: 2 * y * np.exp(-raw[:, 0] / 2) + 2 * np.exp(raw[:, 0] / 2),
    "exponential": lambda y, raw: np.exp(-(2 * y - 1) * raw[:, 0]),
    "log_loss": lambda y, raw: np.logaddexp(0, raw[:, 0]) - y * raw[:, 0],
    "softmax": lambda y, raw: logsumexp(raw, axis=1) - raw[np.arange(len(y)), y],
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_derivatives_match_finite_differences(name):
    rng, n_classes = (
        np.random.default_rng(0),
        {"exponential": 2, "log_loss": 2, "softmax": 3}.get(name, 0),
    )
    y = rng.integers(n_classes, size=100) if n_classes else rng.uniform(0.1, 3, 100)
    raw = 2 * rng.normal(size=(100, 3 if n_classes == 3 else 1))
    model = GradientBoostingRegressor(loss=name, huber_delta=1 if name == "huber" else None)
    if n_classes:
        model = GradientBoostingClassifier(loss=name.replace("softmax", "log_loss"))
    data = ingest(raw, y, classify=n_classes > 0)
    recipe = model._recipe(data, None)
    inputs = prepare_inputs(data, None, recipe, None, None)
    with start_engine(inputs, [data], raw.shape[1], model._loss(data), recipe, None) as engine:
        engine.fit.scores[:, :100] = raw.T
        engine.run(0, 0, True)
    loss, step = DEFINITIONS[name], 1e-4
    assert engine.fit.losses[0, 0] == pytest.approx(loss(y, raw).sum(), rel=1e-6)
    for output, nudge in enumerate(step * np.eye(raw.shape[1])):
        up, down = loss(y, raw + nudge), loss(y, raw - nudge)
        gradient, hessian = engine.fit.slopes[output, :100].T
        assert_allclose(gradient, (up - down) / (2 * step), rtol=1e-5, atol=1e-6)
        if not model._loss(data).needs_line_search:
            damping = 1.5 if name == "softmax" else 1
            assert_allclose(
                hessian / damping, (up + down - 2 * loss(y, raw)) / step**2, rtol=1e-4, atol=1e-5
            )


@pytest.mark.parametrize("level", [0.1, 0.5, 0.97])
def test_quantile_leaves_match_numpy(level):
    rng = np.random.default_rng(1)
    x, y, weights = rng.integers(5, size=999), rng.normal(size=999).round(1), rng.random(999)
    model = GradientBoostingRegressor(
        loss="quantile", quantile=level, n_estimators=1, learning_rate=1
    )
    predicted = model.fit(x[:, None], y, weights).predict(x[:, None])
    leaves = np.unique(model.apply(x[:, None]))
    assert len(leaves) > 1
    for leaf in leaves:
        rows = model.apply(x[:, None])[:, 0] == leaf
        assert_allclose(
            predicted[rows],
            np.quantile(y[rows], level, weights=weights[rows], method="inverted_cdf"),
            atol=1e-12,
        )


def test_a_users_function_reproduces_the_built_in_losses():
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(400, 3)), rng.uniform(1, 2, 400)
    y, stop = 50 + X[:, 0] + rng.normal(size=400), {"early_stopping": True, "random_state": 0}
    built_in = GradientBoostingRegressor(n_estimators=200, **stop).fit(X, y, weights)
    own = GradientBoostingRegressor(n_estimators=200, loss=lambda y, raw: (raw - y, 1), **stop)
    assert_allclose(own.fit(X, y, weights).predict(X), built_in.predict(X), atol=1e-5)
    assert own.n_iter_ == built_in.n_iter_ < 200

    def log_loss(y, raw):
        return expit(raw) - y, expit(raw) * expit(-raw)

    models = [
        GradientBoostingClassifier(n_estimators=5, loss=loss) for loss in (log_loss, "log_loss")
    ]
    assert_allclose(
        *(model.fit(X, y > 50, weights).predict_proba(X) for model in models), atol=1e-5
    )
    with pytest.raises(ValueError, match="NaN or infinite"):
        GradientBoostingRegressor(loss=lambda y, raw: (raw * np.nan, 1)).fit(X, y)


@pytest.mark.parametrize(
    ("loss", "y"), [("poisson", [-1, 2]), ("gamma", [0, 2]), ("tweedie", [0, 0])]
)
def test_targets_outside_a_losss_range_are_refused(loss, y):
    with pytest.raises(ValueError, match="This loss needs"):
        GradientBoostingRegressor(loss=loss).fit([[0], [1]], y)
