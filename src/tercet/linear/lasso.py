"""Minimising an objective with a lasso term.

Where a Hessian is affordable, each step minimises its quadratic model plus the lasso term by
coordinate descent (proximal Newton). Wider problems take L-BFGS steps in the coefficients that are
free to move, without changing any sign (orthant-wise quasi-Newton).
"""

import collections

import numpy as np

from tercet.linear.cholesky import add_to_diagonal
from tercet.linear.curvature import Curvature
from tercet.linear.descent import Limits, Solution, has_stalled_close, is_close, search_line
from tercet.linear.memory import Memory
from tercet.linear.objective import Objective, Point
from tercet.runtime.compiler import kernel

MEMORY = 8
LARGEST_MODEL = 1024
SWEEP_BUDGET = 50_000_000  # multiplications for one model
ROUGH, FINE = 1e-4, 1e-7  # descent ends with a sweep that adds this share to its gains


@kernel
def _descend(
    hessian: np.ndarray, lasso: np.ndarray, gradient: np.ndarray, theta: np.ndarray, share: float
) -> None:
    """Moves `theta` towards the minimum of the model, and keeps the model's `gradient` in step."""
    gained, spent = 0.0, 0
    while spent < SWEEP_BUDGET:
        gain = 0.0
        for j in range(len(theta)):
            bend = hessian[j, j]
            aim = theta[j] * bend - gradient[j]
            move = (max(aim - lasso[j], 0.0) + min(aim + lasso[j], 0.0)) / bend - theta[j]
            spent += 20
            if move:
                theta[j] += move
                gain += bend * move * move
                spent += len(theta)
                for other in range(len(theta)):
                    gradient[other] += move * hessian[j, other]
        gained += gain
        if not gain > share * gained:
            return


def _newton_step(
    objective: Objective, curvature: Curvature, point: Point, tol: float
) -> tuple[np.ndarray, float]:
    """The step and its slope. Only a step that may end the fit needs the model solved finely."""
    assert objective.penalty.lasso is not None
    hessian = curvature.whole_matrix(point)
    typical = min(hessian.diagonal().mean(), objective.rows.n_total)  # as in `factorise`
    add_to_diagonal(hessian, 1e-12 * typical + 1e-100)
    lasso = np.broadcast_to(objective.penalty.lasso, objective.shape).flatten()
    for share in ROUGH, FINE:
        theta = point.theta.copy()
        _descend(hessian, lasso, point.gradient.flatten(), theta.ravel(), share)
        step = theta - point.theta
        slope = np.vdot(point.gradient, step) + objective.lasso_change(point.theta, theta)
        if not is_close(objective, point, -slope, tol):
            break
    return step, slope


def _orthant_step(objective: Objective, point: Point, history: collections.deque) -> np.ndarray:
    steepest = objective.steepest(point).ravel()
    free = np.flatnonzero((steepest != 0) | (point.theta.ravel() != 0))
    memory = Memory(MEMORY, len(free))
    for step, change in history:
        memory.add(step[free], change[free])
    each = max(point.curvature / objective.shape[1], 1e-6 * objective.rows.n_total)
    inverse = 1 / (each + objective.penalty.ridge[free // objective.shape[1], 0])
    moves = -memory.solve(steepest[free], lambda gradient: gradient * inverse, rescale=True)
    step = np.zeros(len(steepest))
    # A coefficient may leave 0 only downhill.
    step[free] = moves * ((point.theta.ravel()[free] != 0) | (moves * steepest[free] < 0))
    return step.reshape(objective.shape)


def minimise_with_lasso(objective: Objective, limits: Limits, start: np.ndarray) -> Solution:
    assert objective.penalty.lasso is not None
    curvature, has_model = Curvature(objective, limits.phase), start.size <= LARGEST_MODEL
    history: collections.deque = collections.deque(maxlen=MEMORY)
    values: collections.deque = collections.deque(maxlen=MEMORY)
    point, n_iter = objective.at(start), 0
    while True:
        if has_model:
            step, slope = _newton_step(objective, curvature, point, limits.tol)
            gap, signs = -slope, None
        else:
            step = _orthant_step(objective, point, history)
            signs = np.sign(point.theta) * (objective.penalty.lasso > 0)
            slope = np.vdot(objective.steepest(point), step)
            values.append(point.value)
            gap = max(-slope, values[0] - point.value)
        if is_close(objective, point, gap, limits.tol):
            return Solution(point.theta + step * has_model, n_iter, True)
        if n_iter >= limits.max_iter or limits.is_late(objective.rows):
            return Solution(point.theta, n_iter, False)
        found = search_line(objective, point, slope, step, signs)
        if has_model and n_iter % 4 == 3:  # an exact model would have converged by about now
            curvature.distrust()
        if found is None:
            if not (objective.use_float64() or history):
                return Solution(point.theta, n_iter, has_stalled_close(objective, point, -slope))
            history.clear()
            point = objective.at(point.theta)
            continue
        if not has_model:
            history.append(
                ((found.theta - point.theta).ravel(), (found.gradient - point.gradient).ravel())
            )
        point, n_iter = found, n_iter + 1
        limits.advance()
