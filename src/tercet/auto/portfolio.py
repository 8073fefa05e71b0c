"""The models to try on a table, the most promising first.

The settings were chosen over many tables, never for one. The first booster doubles as a probe:
how far it had to go decides how large the later boosters' trees are, and how fast they learn.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.auto.plan import Plan
from tercet.boosting.estimators import GradientBoostingClassifier, GradientBoostingRegressor
from tercet.data.design import SPARSE_WIDENING, SPARSE_WIDTH
from tercet.ensemble import forests
from tercet.linear.logistic import LogisticRegression
from tercet.linear.ridge import Ridge
from tercet.svm.svc import SVC
from tercet.svm.svr import SVR

BOOSTING, FOREST, KERNEL, LINEAR = "boosting", "forest", "kernel", "linear"
SLOWEST_RATE, FASTEST_RATE, MOST_ROUNDS = 0.03, 0.25, 4000
# On a small table, boosters are compared at a quick rate, and only their refits learn slowly. It is
# quicker still with many classes, each of which adds a tree to every round.
SMALL, QUICK_RATES, QUICK_RATE_PER_OUTPUT = 2000, (0.07, 0.16), 0.023
USUAL_LEAVES = 30_000  # of a booster's trees together, per output
MOST_TREES, FEWEST_TREES = 40, 12  # of a fold's forest
LARGE, WIDE = 100_000, 1000  # rows, and columns with categories spelt out
MOST_KERNEL_ROWS = 30_000
# Above this many levels, a category's own splits overfit and its target statistics do better.
NATIVE_LEVELS = 10

# Per variant of boosting: leaves (in units of the first one's), and the rest of its settings.
RANDOM_CUTS = {"random_thresholds": True, "colsample_bynode": 0.4, "reg_lambda": 0.1}
GREEDY = {"subsample": 0.8, "colsample_bynode": 0.9, "reg_lambda": 2.0}
BOOSTERS: dict[str, tuple[float, dict[str, Any]]] = {
    "random cuts": (
        1,
        RANDOM_CUTS | {"random_thresholds": 0.75, "subsample": 0.85, "reg_lambda": 1.0},
    ),
    "greedy": (1, GREEDY),
    "deep": (3, RANDOM_CUTS | {"subsample": 0.9, "colsample_bynode": 0.5, "reg_lambda": 3.0}),
    "shallow": (0.5, RANDOM_CUTS | {"max_depth": 4, "subsample": 0.8, "reg_lambda": 2.0}),
    "few columns": (0.75, {"subsample": 0.8, "colsample_bytree": 0.5, "colsample_bynode": 0.5}),
    "native levels": (0.75, GREEDY | {"colsample_bynode": 0.35, "max_native_levels": 255}),
    "small": (0.2, {"subsample": 0.7, "colsample_bynode": 0.4, "min_samples_leaf": 5}),
    "poisson": (0.75, GREEDY | {"loss": "poisson", "colsample_bynode": 0.5}),
    "absolute error": (1, GREEDY | {"loss": "absolute_error", "colsample_bynode": 0.5}),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    family: str
    template: Any
    seconds: float  # a guess, for one fold on one core
    # Parameters to tune: each is multiplied or divided by its step while that helps.
    steps: dict[str, float] = field(default_factory=dict)
    spread: float | None = None  # of the warp, if it has one
    weighs_columns: bool = False  # by the first booster's importances
    log_target: bool = False
    most_rows: int | None = None
    haste: float = 1.0  # how many times faster a booster learns on the folds than in its refit


@dataclass
class Findings:
    """What the first booster has shown."""

    distance: float  # rounds × learning rate, for trees of 32 leaves
    noise: float = 0.3  # in regression, its error as a share of the target's spread
    importances: list[np.ndarray] | None = None  # per fold, per feature


class Portfolio:
    def __init__(self, plan: Plan, wants_median: bool) -> None:
        self._plan, self._shape, self._wants_median = plan, plan.shape, wants_median
        self.findings = Findings(plan.shape.usual_distance)
        self._leaves = int(np.clip(32 * math.sqrt(plan.shape.n_rows / 30_000), 32, 255))
        self._is_skewed = not plan.shape.n_classes and _is_positive_and_skewed(plan.data.y)

    def candidates(self, starts_quickly: bool) -> Iterator[Candidate]:
        """Lazy, so that each sees the findings so far.

        `starts_quickly` puts a cheap model first, so that an early Ctrl-C has one to keep.
        """
        shape = self._shape
        is_wide = shape.is_sparse or shape.width > WIDE
        is_cheap = shape.linear_seconds() < self._affordable(0.05)
        linear_first = shape.n_features > WIDE or (starts_quickly and is_cheap)
        if linear_first:
            yield self._linear()
        if shape.n_rows >= LARGE:
            yield self._booster("greedy", 0.5)
        else:
            yield self._booster("random cuts", 0.25)
        is_intricate = self.findings.distance > 25
        is_dense = not is_wide and not _has_many_levels(shape.width, shape.n_features)
        makers: list[tuple[bool, Callable[[], Candidate]]] = [
            (self._wants_median, lambda: self._booster("absolute error", 0.2)),
            (not linear_first, self._linear),
            (is_intricate and shape.n_outputs == 1, lambda: self._booster("deep", 0.3)),
            (is_dense, lambda: self._kernel("svm, weighted columns", 1.0, True)),
            (self._is_skewed, lambda: self._booster("poisson")),
            (shape.n_outputs > 1, lambda: self._forest("extra trees", 0.5)),
            (shape.n_outputs > 1 and is_dense, lambda: self._kernel("svm", 30.0, False)),
            (True, lambda: self._booster("greedy" if shape.n_rows < LARGE else "random cuts")),
            (shape.n_outputs == 1, lambda: self._forest("extra trees", 0.5)),
            (not is_intricate, lambda: self._booster("shallow")),
            (True, lambda: self._booster("few columns")),
            (shape.n_outputs == 1 and is_dense, lambda: self._kernel("svm", 30.0, False)),
            (is_dense, self._warped_linear),
            (True, lambda: self._booster("native levels")),
            (not is_intricate, lambda: self._booster("small")),
            (True, lambda: self._forest("random forest", 0.25)),
        ]
        yield from (make() for is_apt, make in makers if is_apt)

    def _affordable(self, share: float) -> float:
        """Seconds for one fold of a candidate that gets this share of the budget."""
        return share * self._plan.budget / self._plan.n_fits

    def _usual_rounds(self, leaves: int) -> float:
        """Past this, slower learning gains less than it costs in the model's size."""
        return min(MOST_ROUNDS / 2, max(USUAL_LEAVES, 2 * self._shape.n_rows) / leaves)

    def _booster(self, variant: str, share: float = 0.1) -> Candidate:
        shape, (size, settings) = self._shape, BOOSTERS[variant]
        leaves = min(255, round(size * self._leaves))
        distance = self.findings.distance * math.sqrt(32 / leaves) + 2  # 2 goes on patience
        at_rate_one = distance * shape.round_seconds(leaves)
        rate = max(at_rate_one / self._affordable(share), distance / self._usual_rounds(leaves))
        refit_rate = round(float(np.clip(rate, SLOWEST_RATE, FASTEST_RATE)), 3)
        quick_rate = round(float(np.clip(QUICK_RATE_PER_OUTPUT * shape.n_outputs, *QUICK_RATES)), 3)
        rate = max(refit_rate, quick_rate) if shape.n_rows < SMALL else refit_rate
        settings = {
            "n_estimators": MOST_ROUNDS,
            "learning_rate": rate,
            "max_leaf_nodes": leaves,
            "min_samples_leaf": 2 if shape.n_rows < LARGE else 20,
            "max_native_levels": NATIVE_LEVELS,
            "early_stopping": True,
            "n_iter_no_change": max(12, round(2 / rate)),
            # Where classes are separable, the loss would creep towards 0 for ever.
            "tol": 1e-4 * _entropy(self._plan.data.y) if shape.n_classes else 0.0,
        } | settings
        if shape.n_rows >= LARGE:
            settings["subsample"] = 1.0
        kind = GradientBoostingClassifier if shape.n_classes else GradientBoostingRegressor
        name, seconds = f"boosting, {variant}", at_rate_one / rate
        return Candidate(name, BOOSTING, kind(**settings), seconds, haste=rate / refit_rate)

    def _forest(self, name: str, max_features: float) -> Candidate:
        shape = self._shape
        affordable = self._affordable(0.12) / shape.tree_seconds()
        trees = int(np.clip(affordable, FEWEST_TREES, MOST_TREES))
        # Larger leaves on larger tables keep the model small.
        rows_per_step = 20_000 if shape.n_outputs > 1 else 6000
        leaf = (1 if shape.n_classes else 2) + shape.n_rows // rows_per_step
        kinds = {
            "extra trees": (forests.ExtraTreesRegressor, forests.ExtraTreesClassifier),
            "random forest": (forests.RandomForestRegressor, forests.RandomForestClassifier),
        }
        template = kinds[name][bool(shape.n_classes)](
            n_estimators=trees,
            max_features=max_features if shape.n_features <= 300 else "sqrt",
            min_samples_leaf=leaf,
        )
        return Candidate(name, FOREST, template, trees * shape.tree_seconds())

    def _kernel(self, name: str, spread: float, weighs_columns: bool) -> Candidate:
        shape, rows = self._shape, min(self._shape.n_rows, MOST_KERNEL_ROWS)
        fewest = max(1000, shape.n_rows / 10)
        while rows > fewest and shape.kernel_seconds(rows) > self._affordable(0.15):
            rows = int(0.9 * rows)
        settings: dict[str, Any] = {"C": 2.0, "gamma": 1.0, "tol": 0.02}
        if shape.n_classes:
            template: Any = SVC(**settings, decision_function_shape="ovo")
        else:
            epsilon = float(np.clip(0.4 * self.findings.noise, 0.02, 0.3))
            template = SVR(**settings, epsilon=epsilon, scale_target=True)
        steps, logs = {"gamma": 2.0, "C": 3.0}, self._is_skewed and weighs_columns
        seconds = shape.kernel_seconds(rows)
        return Candidate(name, KERNEL, template, seconds, steps, spread, weighs_columns, logs, rows)

    def _linear(self) -> Candidate:
        # Scaling a sparse table would blow up its rarest columns.
        settings: dict[str, Any] = {"standardize": not self._shape.is_sparse}
        if self._shape.n_classes:
            template, steps = LogisticRegression(**settings, tol=1e-3), {"C": 5.0}
        else:
            template, steps = Ridge(**settings), {"alpha": 8.0}
        return Candidate("linear", LINEAR, template, self._shape.linear_seconds(), steps)

    def _warped_linear(self) -> Candidate:
        if self._shape.n_classes:
            template, steps = LogisticRegression(C=20.0, tol=1e-3), {"C": 5.0}
        else:
            template, steps = Ridge(alpha=0.2), {"alpha": 8.0}
        name, seconds = "linear, weighted columns", 3 * self._shape.linear_seconds()
        return Candidate(name, LINEAR, template, seconds, steps, 1.0, True, self._is_skewed)


def _has_many_levels(width: int, n_features: int) -> bool:
    """Whether the design matrix may turn sparse, once gap indicators are added."""
    return width + n_features >= max(SPARSE_WIDTH, SPARSE_WIDENING * n_features)


def _entropy(y: np.ndarray) -> float:
    shares = np.bincount(y) / len(y)
    return float(-(shares * np.log(shares)).sum())


def _is_positive_and_skewed(y: np.ndarray) -> bool:
    if y.min() <= 0 or y.min() == y.max():
        return False
    centred = (y - y.mean()) / y.max()
    return bool(np.mean(centred * centred * centred) > 0.75 * centred.std() ** 3)
