"""The gradient boosting estimators: their parameters and predictions. See docs/boosting.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.boosting.constraints import PATH_LIMITS
from tercet.boosting.fitting import Boosting
from tercet.boosting.losses import Loss, classification_loss, regression_loss
from tercet.boosting.other_names import INSTEAD
from tercet.boosting.settings import AUTO
from tercet.core import rules
from tercet.core.estimator import Classifier, Regressor
from tercet.core.metrics import METRIC
from tercet.core.rules import (
    CALLABLE,
    FLAG,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    integer,
    number,
    one_of,
)
from tercet.data.bins import MAX_LEVELS
from tercet.data.dataset import Dataset

CHOSEN = one_of(AUTO)


# A dataclass writes the `__init__` that scikit-learn reads, so both estimators share one list.
@dataclass(kw_only=True, eq=False, repr=False)
class _GradientBoosting(Boosting):
    method: str = "newton"
    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_depth: int | None = None
    min_samples_leaf: int | str = "auto"
    min_child_weight: float | str = "auto"
    reg_lambda: float | str = "auto"
    reg_alpha: float = 0.0
    gamma: float = 0.0
    max_delta_step: float | None = None
    subsample: float | str = "auto"
    colsample_bytree: float | str = "auto"
    colsample_bynode: float | str = "auto"
    random_thresholds: float | str = "auto"
    max_bins: int = 255
    categorical_features: Any = None
    max_native_levels: int | str = "auto"
    category_smoothing: float = 10.0
    monotonic_cst: Any = None
    interaction_cst: Any = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    tol: float = 0.0
    scoring: Any = "loss"
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool | int = False

    _instead = INSTEAD
    _rules = {
        "method": one_of("newton", "gradient"),
        "n_estimators": integer(1) | CHOSEN,
        "learning_rate": POSITIVE | CHOSEN,
        "max_leaf_nodes": integer(2) | NONE | CHOSEN,
        "max_depth": integer(1) | NONE,
        "min_samples_leaf": integer(1) | CHOSEN,
        "min_child_weight": NOT_NEGATIVE | CHOSEN,
        "reg_lambda": NOT_NEGATIVE | CHOSEN,
        "reg_alpha": NOT_NEGATIVE,
        "gamma": NOT_NEGATIVE,
        "max_delta_step": number(0, ends="(]") | NONE,
        "subsample": SHARE | CHOSEN,
        "colsample_bytree": SHARE | CHOSEN,
        "colsample_bynode": SHARE | CHOSEN,
        "random_thresholds": FLAG | number(0, 1, "[]") | CHOSEN,
        "max_bins": integer(2, MAX_LEVELS),
        "max_native_levels": integer(0, MAX_LEVELS) | CHOSEN,
        "category_smoothing": NOT_NEGATIVE,
        "monotonic_cst": NONE | rules.LIST | rules.instance("a dict", dict),
        "interaction_cst": NONE | rules.LIST | one_of(*PATH_LIMITS),
        "early_stopping": FLAG | CHOSEN,
        "validation_fraction": number(0, 1, "()"),
        "n_iter_no_change": integer(1) | CHOSEN,
        "tol": NOT_NEGATIVE,
        "scoring": METRIC,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.warm_start and self.n_estimators == AUTO:
            raise ValueError("warm_start needs a number for n_estimators")
        if not self._stops_early:
            self._refuse_changed("early_stopping=True", "n_iter_no_change", "tol")
        if self._searches or not self._stops_early:
            needed = "early_stopping=True and a number for n_estimators"
            self._refuse_changed(needed, "validation_fraction")


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(Classifier, _GradientBoosting):
    """Boosted trees for two or more classes.

    `loss` is "log_loss", "exponential", or a function (y, raw) -> (gradient, hessian).
    With the default `n_estimators`, held-out rows choose the rounds and the "auto" settings suit
    the table. With a number, it is that many rounds of 31 leaves at rate 0.1, on all rows.
    """

    loss: Any = "log_loss"
    class_weight: Any = None

    _rules = _GradientBoosting._rules | {"loss": one_of("log_loss", "exponential") | CALLABLE}

    def _loss(self, data: Dataset) -> Loss:
        return classification_loss(self.loss, data.n_classes)

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """Raw scores: one per row for two classes, else one per class."""
        return _squeezed(self._scores(X, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._linked(self._scores(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        return np.log(self.predict_proba(X, offset))

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._labels(self._scores(X, offset))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        return map(_squeezed, self._staged_scores(X, offset))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._linked, self._staged_scores(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._labels, self._staged_scores(X, offset))

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        positions = (
            (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)
        )
        return self.classes_.take(positions)


def _squeezed(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(Regressor, _GradientBoosting):
    """Boosted trees for a number.

    `loss` is "squared_error", "absolute_error", "huber", "quantile", "poisson",
    "gamma", "tweedie", or a function (y, raw) -> (gradient, hessian).
    With the default `n_estimators`, held-out rows choose the rounds and the "auto" settings suit
    the table. With a number, it is that many rounds of 31 leaves at rate 0.1, on all rows.
    """

    loss: Any = "squared_error"
    quantile: float = 0.9
    huber_delta: float | None = None
    tweedie_power: float = 1.5

    _rules = _GradientBoosting._rules | {
        "loss": one_of(
            "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
        )
        | CALLABLE,
        "quantile": number(0, 1, "()"),
        "huber_delta": POSITIVE | NONE,
        "tweedie_power": number(1, 2, "[]"),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.loss != "quantile" and (self.loss != "huber" or self.huber_delta):
            self._refuse_changed("loss='quantile' or 'huber'", "quantile")
        if self.loss != "huber":
            self._refuse_changed("loss='huber'", "huber_delta")
        if self.loss != "tweedie":
            self._refuse_changed("loss='tweedie'", "tweedie_power")

    def _loss(self, data: Dataset) -> Loss:
        return regression_loss(self.loss, self.quantile, self.huber_delta, self.tweedie_power)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._linked(self._scores(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._linked, self._staged_scores(X, offset))
