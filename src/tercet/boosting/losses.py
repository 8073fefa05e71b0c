"""Each loss outside the kernels: its link, valid targets, best constant and best leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.boosting import gradients
from tercet.core.links import probabilities
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda raw: raw[:, 0],
    "log": lambda raw: np.exp(raw[:, 0]),
    "logit": probabilities,
    "half_logit": lambda raw: probabilities(2 * raw),
    "softmax": probabilities,
}
# A Newton step under a log link is (y - mean) / mean, which one large y can make enormous.
LOG_LINK_STEP = 2.0
# As is a log-loss step, up to 1 / p, where a rare class meets a leaf with almost no Hessian.
LOG_ODDS_STEP = 10.0
SMALLEST_RANGE = 1e-30  # gradients are float32


@dataclass(frozen=True)
class Loss:
    code: int  # for the gradient kernel
    link: str = "identity"
    parameter: float = 0.0  # the quantile, Huber's delta, or the Tweedie power
    max_step: float = np.inf
    report_factor: float = 1.0  # from the kernel's loss to the usual one
    huber_quantile: float = 0.0  # sets Huber's delta afresh each round
    function: Callable[..., Any] | None = None

    @property
    def needs_line_search(self) -> bool:
        """Its curvature is zero or says little, so leaves minimise the loss itself."""
        return self.code in (gradients.QUANTILE, gradients.HUBER)

    def slopes(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The user's derivatives at scores of outputs by rows, in that shape."""
        assert self.function is not None
        given = raw[0].copy() if len(raw) == 1 else raw.T.copy()
        answer = self.function(y.copy(), given)
        try:
            gradient, hessian = (
                np.broadcast_to(part, given.shape).astype(float) for part in answer
            )
        except TypeError, ValueError:
            message = f"loss must return (gradient, hessian), each of shape {given.shape}"
            raise ValueError(message) from None
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            raise ValueError("loss returned a gradient or hessian that is NaN or infinite")
        return gradient.T.reshape(raw.shape), np.maximum(hessian, 0).T.reshape(raw.shape)


def classification_loss(name: Any, n_classes: int) -> Loss:
    link = "logit" if n_classes == 2 else "softmax"
    if callable(name):
        return Loss(gradients.CUSTOM, link, function=name)
    if name == "log_loss":
        return Loss(
            gradients.LOG_LOSS if n_classes == 2 else gradients.SOFTMAX,
            link,
            max_step=LOG_ODDS_STEP,
        )
    if n_classes > 2:
        raise ValueError(f"loss='exponential' needs two classes, but y has {n_classes}")
    return Loss(gradients.EXPONENTIAL, "half_logit")


def regression_loss(name: Any, quantile: float, huber_delta: float | None, power: float) -> Loss:
    if callable(name):
        return Loss(gradients.CUSTOM, function=name)
    if name == "squared_error":
        return Loss(gradients.SQUARED, report_factor=2)
    if name == "absolute_error":
        return Loss(gradients.QUANTILE, parameter=0.5, report_factor=2)
    if name == "quantile":
        return Loss(gradients.QUANTILE, parameter=quantile)
    if name == "huber":
        return Loss(
            gradients.HUBER,
            parameter=huber_delta or 0,
            huber_quantile=0 if huber_delta else quantile,
        )
    return Loss(
        gradients.TWEEDIE, "log", {"poisson": 1, "gamma": 2}.get(name, power), LOG_LINK_STEP
    )


def check_target(loss: Loss, y: np.ndarray, name: str) -> None:
    if len(y) and 0 < np.ptp(y) < SMALLEST_RANGE:
        raise ValueError(f"{name} varies by less than {SMALLEST_RANGE:g}: scale it nearer 1")
    if loss.code == gradients.TWEEDIE and (y <= 0 if loss.parameter == 2 else y < 0).any():
        wanted = "positive" if loss.parameter == 2 else "zero or positive"
        raise ValueError(f"This loss needs {name} to be {wanted}, but it holds {y.min():g}")


def typical_hessian(loss: Loss, data: Dataset, reduce: Reduce) -> float:
    """Roughly a row's, as far as its weight and the units of y decide it."""
    power = 2 - loss.parameter if loss.code == gradients.TWEEDIE else 0
    size = (data.row_weights() * data.y).sum() if power else data.total_weight
    size, weight, n_rows = summed([size, data.total_weight, data.n_rows], reduce)
    return float(weight / n_rows * (size / weight) ** power)


def best_constant(
    loss: Loss, data: Dataset, offset: np.ndarray | None, reduce: Reduce
) -> np.ndarray:
    """The score that every row starts from, per output. `offset` is rows by outputs."""
    if data.classes is not None:
        return _class_intercepts(loss, data, offset, reduce)
    weights, y = data.row_weights(), data.y
    shift = np.zeros(1) if offset is None else offset[:, 0]
    if loss.code == gradients.CUSTOM:
        return np.array([_root_of_gradient(loss, y, weights, shift)])
    if loss.needs_line_search:
        level = loss.parameter if loss.code == gradients.QUANTILE else 0.5
        return np.quantile(y - shift, [level], method="inverted_cdf", weights=data.weights)
    if loss.code == gradients.SQUARED:
        total, weight = summed([(weights * (y - shift)).sum(), weights.sum()], reduce)
        return np.array([total / weight])
    terms = y * np.exp((1 - loss.parameter) * shift), np.exp((2 - loss.parameter) * shift)
    observed, expected = summed([(weights * term).sum() for term in terms], reduce)
    if observed == 0:
        raise ValueError("This loss needs some y above 0, but all are 0")
    return np.log([observed / expected])


def _class_intercepts(
    loss: Loss, data: Dataset, offset: np.ndarray | None, reduce: Reduce
) -> np.ndarray:
    """Those that give each class its own share of the weight, by iterative scaling."""

    def as_scores(logs: np.ndarray) -> np.ndarray:
        return (
            np.diff(logs) / (1 + (loss.link == "half_logit"))
            if len(logs) == 2
            else logs - logs.mean()
        )

    observed = np.log(summed(np.bincount(data.y, data.weights, data.n_classes), reduce))
    scores = as_scores(observed)
    for _ in range(0 if offset is None else 50):
        shares = LINKS[loss.link](offset + scores) * data.row_weights()[:, None]
        step = as_scores(observed - np.log(summed(shares.sum(axis=0), reduce)))
        if np.abs(step).max() < 1e-6:
            break
        scores += step
    return scores


def _root_of_gradient(loss: Loss, y: np.ndarray, weights: np.ndarray, shift: np.ndarray) -> float:
    from scipy.optimize import brentq

    def slope(constant: float) -> float:
        return (weights * loss.slopes(y, (np.zeros((1, len(y))) + shift + constant))[0]).sum()

    downhill = -np.sign(slope(0))
    for reach in 2.0 ** np.arange(64) if downhill else ():
        if slope(downhill * reach) * downhill >= 0:
            return brentq(slope, 0, downhill * reach)
    return 0.0
