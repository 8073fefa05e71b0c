"""Estimates of the Hessian, from free and rough to dear and exact, and when to pay for which.

Like renting against buying, a dearer estimate is made once the passes since the last one have cost
about as much. So small problems get Newton's method, and wide ones never hold a matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tercet.linear.cholesky import (
    add_to_diagonal,
    factorise,
    inverse_from,
    is_collinear,
    solve_with,
)
from tercet.linear.hessians import class_contrasts, loss_hessian, weighted_gram
from tercet.linear.objective import Objective, Point
from tercet.linear.rows import Rows
from tercet.runtime.threads import check_cancelled, parallel_map

Solve = Callable[[np.ndarray], np.ndarray]

LARGEST_MATRIX = 2048
ALWAYS_AFFORDABLE = 128  # up to this many features, no fit ends without having seen a matrix
ITERATION_COST = 150_000
ROWS_PER_UNKNOWN, ROWS_PER_SHARED_FEATURE = 8, 4
MOST_BLOCK_CELLS = 1 << 24
# Wide softmax fits are far from quadratic: a row with no curvature now may have much after a step.
SHARED_DAMPING, CONTRAST_DAMPING = 0.02, 0.8
CONTRAST_SHARE = 0.3  # of their cost, that passes must reach: the blocks save many times as much
FLOAT32_PIVOT = 1e-8  # a feature that is this close to the span of others needs float64


def _row_cost(unknowns: int) -> float:
    return unknowns * (3 + 0.03 * unknowns)


def matrix_cost(unknowns: int, n_rows: int) -> float:
    """Rough nanoseconds to sum a matrix over so many rows, and to factorise it."""
    return n_rows * _row_cost(unknowns) + 0.015 * unknowns**3


class _Plan(NamedTuple):
    size: int  # rows to sample for a matrix
    cost: float  # nanoseconds


NEVER = _Plan(0, np.inf)


def _levelled(diagonal: np.ndarray, ridge: np.ndarray, rows: Rows) -> np.ndarray:
    """The loss's diagonal, raised where it is under one common multiple of the penalty's.

    With more features than rows, most directions feel the penalty alone. Steps in proportion to
    its inverse never stray into them, so only the strongest features are scaled one by one.
    """
    if rows.width <= rows.n_total:
        return diagonal
    penalised = (ridge[:, 0] > 1e-100) & (rows.factor > 0)
    ratios, strong = diagonal[penalised, 0] / ridge[penalised, 0], (rows.n_total + 1) // 2
    if len(ratios) <= rows.n_total:
        return diagonal
    return np.maximum(diagonal, np.partition(ratios, -strong)[:-strong].sum() / strong * ridge)


class Curvature:
    """The current estimate for one objective. `solve` multiplies by its inverse."""

    def __init__(self, objective: Objective, phase: float) -> None:
        self.objective, self.phase = objective, phase
        self.solve: Solve = np.copy
        self.is_diagonal, self.is_whole, self.is_damped = True, False, False
        self._diagonal_due = 0
        self.needs_float64 = False
        width, n_outputs = objective.shape
        self.pass_cost = objective.rows.pass_cost(n_outputs) + ITERATION_COST
        self._whole = self._plan(width * n_outputs, ROWS_PER_UNKNOWN)
        self._shared = self._plan(width, ROWS_PER_SHARED_FEATURE) if n_outputs > 1 else NEVER
        self._contrasts_cost = np.inf
        if self._whole is NEVER and n_outputs * width**2 <= MOST_BLOCK_CELLS:
            self._contrasts_cost = CONTRAST_SHARE * n_outputs * (self._shared.cost + ITERATION_COST)
        self._whole_at = self._shared_at = self._contrasts_at = objective.n_passes

    def _plan(self, unknowns: int, rows_per_unknown: int) -> _Plan:
        if unknowns > LARGEST_MATRIX:
            return NEVER
        n_rows, per_row = self.objective.rows.n_total, _row_cost(unknowns)
        size = max(rows_per_unknown * unknowns, int(self.pass_cost / per_row / 2))
        size = n_rows if 1.5 * size > n_rows else size
        return _Plan(size, matrix_cost(unknowns, size))

    def distrust(self) -> None:
        """The sample may have missed rows that matter: take more next time."""
        size, cost = self._whole
        if size < self.objective.rows.n_total:
            self._whole = _Plan(2 * size, 1.3 * cost)

    def update(self, point: Point, insist: bool = False) -> bool:
        """Makes a new estimate if one is due. `insist` asks for a matrix, whatever it costs."""
        passes = self.objective.n_passes
        if (passes - self._whole_at + 1) * self.pass_cost >= self._whole.cost or (
            insist and self._whole.cost <= self._shared.cost
        ):
            self._make_whole(point)
        elif (passes - self._contrasts_at) * self.pass_cost >= self._contrasts_cost:
            self._make_contrasts(point)
        elif not self.is_whole and (
            insist or (passes - self._shared_at + 1) * self.pass_cost >= self._shared.cost
        ):
            self._make_shared(point)
        elif self.is_diagonal and passes >= self._diagonal_due:
            self._make_diagonal(point)
        else:
            return False
        return True

    def _make_diagonal(self, point: Point) -> None:
        """As if all rows had one curvature and the features were uncorrelated."""
        rows, self._diagonal_due = self.objective.rows, 3 * self.objective.n_passes + 5
        mean = rows.mean[:, None]
        each = max(point.curvature / point.theta.shape[1], 1e-6 * rows.n_total)
        ridge = self.objective.penalty.ridge
        inverse = 1 / (_levelled(each * np.maximum(1 - mean**2, 1e-6), ridge, rows) + ridge)
        if not mean[:-1].any():
            inverse[-1] = 1 / (each + ridge[-1])
            self.solve = lambda gradient: gradient * inverse
            return
        # Uncentred features add each * mean mean', which the Sherman-Morrison formula inverts.
        lean = inverse * mean
        lean /= np.sqrt(1 / each + np.vdot(mean, lean))
        self.solve = lambda gradient: gradient * inverse - lean * (lean.T @ gradient)

    def _inverse_block(self, curvature: np.ndarray, damping: float) -> np.ndarray:
        rows, size = self.objective.rows, self._shared.size
        block = weighted_gram(rows, curvature, size, self.phase)
        # Damping covers the sample's noise, and keeps an explicit inverse accurate.
        noise = (
            max(damping * len(block) / max(size, len(block)), 1e-7) * block.diagonal().mean()
            + 1e-12
        )
        add_to_diagonal(block, self.objective.penalty.ridge[:, 0] + noise)
        return inverse_from(self._factorise(block))

    def _make_shared(self, point: Point) -> None:
        """One block, features by features, for every class."""
        size, cost = self._shared
        curvature = self.objective.loss.curvature / point.theta.shape[1]
        inverse = self._inverse_block(
            curvature, SHARED_DAMPING * (size < self.objective.rows.n_total)
        )
        self.solve = lambda gradient: inverse @ gradient
        self._shared_at = self.objective.n_passes
        self._shared = _Plan(size, 2 * cost + self.pass_cost)

    def _make_contrasts(self, point: Point) -> None:
        """A block for each contrast of classes: some are far easier to tell apart than others."""
        rows = self.objective.rows
        directions, curvatures = class_contrasts(rows, point.theta)

        def invert(curvature: np.ndarray) -> np.ndarray:
            check_cancelled()
            return self._inverse_block(curvature, CONTRAST_DAMPING).astype(rows.dtype)

        n_jobs = rows.n_jobs if rows.reduce is None else 1  # workers must reduce in one order
        _ = rows.lengths  # measured once, before threads share them
        inverses = np.array(parallel_map(invert, curvatures, n_jobs))

        def solve(gradient: np.ndarray) -> np.ndarray:
            along = (directions @ gradient.T).astype(inverses.dtype)
            return (inverses @ along[:, :, None])[:, :, 0].T @ directions

        self.solve, self.is_damped = solve, True
        self._shared = _Plan(self._shared.size, np.inf)
        self._contrasts_at = self.objective.n_passes
        self._contrasts_cost *= 2

    def whole_matrix(self, point: Point) -> np.ndarray:
        matrix = loss_hessian(self.objective, point.theta, self._whole.size, self.phase)
        ridge = self.objective.penalty.ridge
        add_to_diagonal(matrix, ridge.repeat(point.theta.shape[1]))
        return matrix

    def _make_whole(self, point: Point) -> None:
        matrix, (width, n_outputs) = self.whole_matrix(point), point.theta.shape
        if n_outputs > 1:
            # Moving all classes alike changes no probability: give that direction some curvature.
            blocks, own = matrix.reshape(width, n_outputs, width, n_outputs), np.arange(width)
            mean_diagonal = matrix.diagonal().reshape(width, n_outputs).mean(axis=1)
            blocks[own, :, own, :] += mean_diagonal[:, None, None] / n_outputs
        factor = self._factorise(matrix)
        self.solve = lambda gradient: solve_with(factor, gradient)
        self.is_whole, self._whole_at = True, self.objective.n_passes

    def _factorise(self, matrix: np.ndarray) -> np.ndarray:
        factor = factorise(matrix, self.objective.rows.n_total)
        self.is_diagonal = False
        is_rough = self.objective.rows.dtype == np.float32
        if is_rough and is_collinear(factor, matrix, FLOAT32_PIVOT):
            self.needs_float64 = True  # never reset, so blocks may finish in any order
        return factor
