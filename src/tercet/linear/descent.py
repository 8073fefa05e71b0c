"""What the descent methods share: when to stop, and the line search."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tercet.data.reduce import summed
from tercet.linear.objective import Objective, Point
from tercet.linear.rows import Rows
from tercet.runtime.threads import check_cancelled

SUFFICIENT_DECREASE = 1e-4
LONGEST_SEARCH = 40
ROUNDING = {np.float32: 2.0**-23, np.float64: 2.0**-52}
SMALLEST_GAP, STALLED_GAP = 1e-19, 1e-9  # as shares of the objective
FAINTEST_RIDGE = 1e-11  # of the loss's curvature: a fainter one would magnify rounding errors


@dataclass(frozen=True)
class Limits:
    tol: float
    max_iter: int
    deadline: float | None = None  # on the clock of time.monotonic
    phase: float = 0.5  # in [0, 1): where samples of rows start
    advance: Callable[[], None] = lambda: None

    def is_late(self, rows: Rows) -> bool:
        """Whether any worker has passed the deadline: all must stop together."""
        check_cancelled()
        if self.deadline is None:
            return False
        return bool(summed(time.monotonic() >= self.deadline, rows.reduce)[0])


@dataclass(frozen=True)
class Solution:
    theta: np.ndarray
    n_iter: int
    converged: bool


def _size(objective: Objective, point: Point) -> float:
    # Without a penalty, separable rows drive the objective to 0.
    return max(point.value, 1e-4 * objective.rows.n_total * objective.penalty.is_none)


def is_close(objective: Objective, point: Point, gap: float, tol: float) -> bool:
    """Whether to stop, when the objective is an estimated `gap` above its minimum.

    The gap must be within tol / 10 of the objective. So that the result is no worse than
    scikit-learn's, its test of the unscaled gradient must hold too, unless the gap is minute.
    """
    share = gap / max(_size(objective, point), 1e-300)
    if share <= max(tol**2 / 100, SMALLEST_GAP):
        return True
    if share > tol / 10:
        return False
    rows, gradient = objective.rows, objective.steepest(point)
    unscaled = gradient / np.where(rows.factor > 0, rows.factor, 1)[:, None]
    unscaled[:-1] += rows.centre[:, None] * gradient[-1]
    return bool(np.abs(unscaled).max() <= tol / 4 * rows.n_total)


def may_hide_a_gap(objective: Objective, point: Point, tol: float) -> bool:
    """Whether the ridge penalty's own curvature leaves room for a gap of more than `tol`.

    With more features than rows, most directions have no other, and estimates overlook them.
    """
    rows, ridge = objective.rows, objective.penalty.ridge
    if rows.width <= rows.n_total:
        return False
    faintest = FAINTEST_RIDGE * point.curvature
    least = np.where(ridge > 0, np.maximum(ridge, faintest), np.inf)
    allowed = max(tol, STALLED_GAP) * (point.value + faintest)
    return bool(np.vdot(point.gradient / least, point.gradient) / 2 > allowed)


def has_stalled_close(objective: Objective, point: Point, gap: float) -> bool:
    """Whether a search that found no lower point failed only through rounding."""
    return gap <= STALLED_GAP * _size(objective, point)


def _least_on_line(
    objective: Objective, point: Point, slope: float, direction: np.ndarray
) -> Point | None:
    """A quadratic's gradient is linear, so one trial gives the exact minimum."""
    change = objective.at(point.theta + direction).gradient - point.gradient
    bend = float(np.vdot(change, direction))
    if not slope < 0 < bend:
        return None
    length = -slope / bend
    value, gradient = point.value + length * slope / 2, point.gradient + length * change
    return Point(point.theta + length * direction, value, gradient, point.curvature)


def search_line(
    objective: Objective,
    point: Point,
    slope: float,
    direction: np.ndarray,
    signs: np.ndarray | None = None,
) -> Point | None:
    """A lower point, trying the whole step first. `slope` is the rate of change at the start.

    A coefficient stops at 0 rather than take the opposite of its entry in `signs`.
    """
    if objective.is_quadratic:
        return _least_on_line(objective, point, slope, direction)
    noise = 10 * ROUNDING[objective.rows.dtype] * (point.value + objective.rows.n_total)
    length = 1.0
    for _ in range(LONGEST_SEARCH):
        theta = point.theta + length * direction
        trial = objective.at(theta if signs is None else theta * (theta * signs >= 0))
        rise, step = trial.value - point.value, trial.theta - point.theta
        if abs(rise) <= noise:
            if not step.any():
                return None
            # Too small to tell from the values; the trapezoid rule on the gradients still can.
            rise = np.vdot(point.gradient + trial.gradient, step) / 2
            rise += objective.lasso_change(point.theta, trial.theta)
        if rise <= SUFFICIENT_DECREASE * length * slope:
            return trial
        parabola = -slope * length / (2 * (rise - slope * length))
        length *= min(0.5, parabola) if parabola > 0.05 else 0.05
    return None
