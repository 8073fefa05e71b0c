"""Minimising a smooth objective: L-BFGS on top of the best Hessian estimate that is affordable."""

from dataclasses import replace

import numpy as np

from tercet.linear.curvature import ALWAYS_AFFORDABLE, Curvature
from tercet.linear.descent import (
    Limits,
    Solution,
    has_stalled_close,
    is_close,
    may_hide_a_gap,
    search_line,
)
from tercet.linear.lasso import minimise_with_lasso
from tercet.linear.memory import Memory
from tercet.linear.objective import Objective
from tercet.linear.rows import Rows

SHORTEST_MEMORY, LONGEST_MEMORY = 10, 40
PAIR_COST = 5  # nanoseconds of a pass that pay for one coefficient of a remembered pair
SAMPLE_STRIDE, SAMPLE_ROWS_PER_UNKNOWN, SAMPLE_WORTH = 16, 50, 1_000_000


def is_tall(rows: Rows, n_outputs: int) -> bool:
    """Whether a fit on a sample of the rows is a good start, and worth its overhead."""
    enough = rows.n_total >= SAMPLE_STRIDE * SAMPLE_ROWS_PER_UNKNOWN * rows.width * n_outputs
    return enough and rows.pass_cost(n_outputs) > SAMPLE_WORTH


def minimise(objective: Objective, limits: Limits, start: np.ndarray | None = None) -> Solution:
    if start is None:
        start = np.zeros(objective.shape)
        if is_tall(objective.rows, objective.shape[1]):
            rough = replace(limits, tol=1e-2, max_iter=min(limits.max_iter, 30))
            start = minimise(objective.on_sample(SAMPLE_STRIDE), rough).theta
    if objective.penalty.lasso is not None:
        return minimise_with_lasso(objective, limits, start)
    return _minimise_smooth(objective, limits, start)


def _minimise_smooth(objective: Objective, limits: Limits, start: np.ndarray) -> Solution:
    curvature = Curvature(objective, limits.phase)
    affordable = int(curvature.pass_cost / (PAIR_COST * start.size))
    memory = Memory(min(max(affordable, SHORTEST_MEMORY), LONGEST_MEMORY), start.size)
    point = previous = objective.at(start)
    n_iter, age, insist = 0, 0, False
    while True:
        if curvature.update(point, insist):
            memory.clear()
            age, insist = age * curvature.is_damped, False
            if curvature.needs_float64 and objective.use_float64():
                point = objective.at(point.theta)
        elif previous is not point:
            memory.add(point.theta - previous.theta, point.gradient - previous.gradient)
        previous = point
        step = -memory.solve(point.gradient, curvature.solve, rescale=not curvature.is_whole)
        slope = float(np.vdot(point.gradient, step))
        # An estimate that has been in use for long means slow progress: trust it less.
        gap = abs(slope) / 2 * (1 + age / 2)
        seems_close = is_close(objective, point, gap, limits.tol)
        if seems_close and not may_hide_a_gap(objective, point, limits.tol):
            if curvature.is_diagonal and len(step) <= ALWAYS_AFFORDABLE:
                insist = True  # a diagonal is blind to the differences of similar features
                continue
            return Solution(point.theta + step * (curvature.is_whole and age == 0), n_iter, True)
        if n_iter >= limits.max_iter or limits.is_late(objective.rows):
            return Solution(point.theta, n_iter, False)
        before = objective.n_passes
        found = search_line(objective, point, slope, step)
        if age == 0 and curvature.is_whole and objective.n_passes > before + 1:
            curvature.distrust()
        if found is None:
            if not (objective.use_float64() or memory.count):
                return Solution(point.theta, n_iter, has_stalled_close(objective, point, gap))
            memory.clear()
            point = previous = objective.at(point.theta)
            continue
        point, n_iter, age = found, n_iter + 1, age + 1
        limits.advance()
