"""What the solvers minimise, over scaled coefficients theta (features by outputs):

sum of weight * loss  +  sum of ridge * theta^2 / 2  +  sum of lasso * |theta|
"""

from dataclasses import dataclass, replace

import numpy as np

from tercet.data.table import NO_FLOATS
from tercet.linear.losses import SQUARED, Loss
from tercet.linear.rows import Rows
from tercet.linear.sweeps import Sweeper


@dataclass(frozen=True)
class Penalty:
    """Columns with one value per feature."""

    ridge: np.ndarray
    lasso: np.ndarray | None = None
    is_none: bool = False


@dataclass(frozen=True)
class Point:
    theta: np.ndarray
    value: float
    gradient: np.ndarray  # of all but the lasso term
    curvature: float  # summed over the rows


def loss_on(rows: Rows, kind: int, targets: np.ndarray, n_outputs: int = 1) -> Loss:
    weights = NO_FLOATS if rows.weights is None else rows.weights
    return Loss(kind, n_outputs, np.asarray(targets, np.float64), weights, np.empty(len(targets)))


class Objective:
    def __init__(self, rows: Rows, loss: Loss, penalty: Penalty) -> None:
        self.rows, self.loss, self.penalty = rows, loss, penalty
        self.shape = rows.width, loss.n_outputs
        self.n_passes = 0
        self._sweep = Sweeper(rows, loss.n_outputs)

    def at(self, theta: np.ndarray) -> Point:
        value, gradient, curvature = self._sweep(self.loss, theta)
        gradient += self.penalty.ridge * theta
        self.n_passes += 1
        return Point(theta, value + self.penalty_at(theta), gradient, curvature)

    @property
    def is_quadratic(self) -> bool:
        return self.loss.kind == SQUARED and self.penalty.lasso is None

    def penalty_at(self, theta: np.ndarray) -> float:
        return float(np.vdot(self.penalty.ridge * theta, theta)) / 2 + self.lasso_change(0.0, theta)

    def lasso_change(self, old: np.ndarray | float, new: np.ndarray) -> float:
        weights = self.penalty.lasso
        return 0.0 if weights is None else float((weights * (np.abs(new) - np.abs(old))).sum())

    def steepest(self, point: Point) -> np.ndarray:
        """The gradient; where the lasso term has a corner, the subgradient nearest to 0."""
        weights, gradient = self.penalty.lasso, point.gradient
        if weights is None:
            return gradient
        at_zero = -np.clip(gradient, -weights, weights)
        return gradient + np.where(point.theta, np.copysign(weights, point.theta), at_zero)

    def use_float64(self) -> bool:
        """Whether that is a change."""
        if self.rows.dtype == np.float64:
            return False
        self.rows = self.rows.in_float64
        self._sweep = Sweeper(self.rows, self.loss.n_outputs)
        return True

    def on_sample(self, stride: int) -> Objective:
        """An estimate of this objective from one row in every `stride`."""
        chosen = np.arange(0, self.rows.table.n_rows - stride + 1, stride)
        # At random within each stride, since rows may be periodic.
        chosen += np.random.default_rng(0).integers(stride, size=len(chosen))
        rows = self.rows.subset(chosen)
        loss = loss_on(rows, self.loss.kind, self.loss.targets[chosen], self.loss.n_outputs)
        loss = replace(loss, width=self.loss.width, cap=self.loss.cap)
        # A unit prior, since a sample may be separable where the whole is not.
        return Objective(rows, loss, Penalty(self.penalty.ridge + stride, self.penalty.lasso))
