"""Estimates of the Hessian, from free and rough to dear and exact, and when to pay for which.

A matrix is summed over a sample of rows, drawn in proportion to what each row adds to its trace.
Like renting against buying, a dearer estimate is made once the passes since the last one have cost
about as much. So small problems get Newton's method, and wide ones never hold a matrix.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from tercet.core.links import probabilities
from tercet.data.reduce import summed
from tercet.linear.objective import Objective, Point
from tercet.linear.products import gram_matrix
from tercet.linear.rows import Rows
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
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
JITTER = 1e-12
FLOAT32_PIVOT = 1e-8  # a feature that is this close to the span of others needs float64


@kernel
def _draw(
    curvature: np.ndarray, lengths: np.ndarray, unit: float, due: float, rows: Any, chances: Any
) -> int:
    """Systematic sampling: a row is taken each time that the summed chances pass a whole number."""
    count, inverse = 0, 1 / unit
    for row in range(len(curvature)):
        chance = simd.minimum(curvature[row] * lengths[row] * inverse, 1.0)
        due += chance
        if due >= 1 and count < len(rows):
            due -= 1
            rows[count], chances[count] = row, chance
            count += 1
    return count


def _sample(
    rows: Rows, curvature: np.ndarray, size: int, phase: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """About `size` rows (None: all), and the chance that each had."""
    if size >= rows.n_total:
        return None, np.ones(len(curvature))
    lengths = rows.lengths
    total = summed(curvature @ lengths[: len(curvature)], rows.reduce)[0]
    chosen, chances = np.empty(size + 1, np.int64), np.empty(size + 1)
    count = _draw(curvature, lengths, max(total / size, 1e-300), phase, chosen, chances)
    return chosen[:count], chances[:count]


def weighted_gram(rows: Rows, curvature: np.ndarray, size: int, phase: float) -> np.ndarray:
    """The sum of curvature * x x' over the rows, estimated from about `size` of them."""
    chosen, chances = _sample(rows, curvature, size, phase)
    roots = np.sqrt(curvature if chosen is None else curvature[chosen] / chances)
    return gram_matrix(rows, rows.source(chosen, roots))


def class_contrasts(rows: Rows, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal directions among a softmax's classes, and each row's curvature along each.

    They diagonalise the sum over the rows of diag(p) - p p', so the Hessian hardly couples them.
    The direction that moves all classes alike changes nothing, and is left out.
    """
    shares = np.empty((rows.table.n_rows, theta.shape[1]))
    weights = np.ones(len(shares)) if rows.weights is None else rows.weights

    def confusion(chunk: np.ndarray, where: slice) -> np.ndarray:
        if chunk.size:
            shares[where] = probabilities(chunk.T @ theta)
        return (shares[where].T * weights[where]) @ shares[where]

    pairs, basis = rows.sum_over_chunks(confusion), linalg.helmert(theta.shape[1])
    directions = np.linalg.eigh(basis @ (np.diag(pairs.sum(axis=0)) - pairs) @ basis.T)[1].T @ basis
    variances = directions**2 @ shares.T - (directions @ shares.T) ** 2
    return directions, np.maximum(variances, 0) * weights


def loss_hessian(
    objective: Objective, theta: np.ndarray, size: int, phase: float = 0.5
) -> np.ndarray:
    """The loss's Hessian for the flattened `theta`, which must be the last point evaluated."""
    width, n_classes = theta.shape
    if n_classes == 1:
        return weighted_gram(objective.rows, objective.loss.curvature, size, phase)
    chosen, chances = _sample(objective.rows, objective.loss.curvature, size, phase)
    weights = objective.rows.weights
    if weights is not None:
        chances /= weights if chosen is None else weights[chosen]
    roots = 1 / np.sqrt(chances)

    def products(chunk: np.ndarray, where: slice) -> np.ndarray:
        total = np.zeros((theta.size, theta.size))
        for start in range(0, chunk.shape[1], 512):
            check_cancelled()
            part = slice(start, start + 512)
            shares = probabilities(chunk[:, part].T @ theta).T * roots[where][part]
            spread = (chunk[:, None, part] * np.ascontiguousarray(shares)).reshape(theta.size, -1)
            total -= spread @ spread.T
        return total

    hessian = objective.rows.sum_over_chunks(products, objective.rows.source(chosen))
    # p (1 - p) is the sum of p q over the other classes, which loses no digits when p is near 1.
    blocks, own = hessian.reshape(width, n_classes, width, n_classes), np.arange(n_classes)
    blocks[:, own, :, own] = 0
    blocks[:, own, :, own] = -blocks.sum(axis=3).transpose(1, 0, 2)
    return hessian


def factorise(matrix: np.ndarray, jitter: float = JITTER) -> np.ndarray:
    """The lower Cholesky factor, after raising the diagonal by as small a share as will do."""
    diagonal = matrix.diagonal()
    floor = np.maximum(diagonal, 1e-6 * np.sort(diagonal)[len(diagonal) // 2] + 1e-100)
    while jitter < 1e3:
        raised = matrix.copy().T
        raised.flat[:: len(matrix) + 1] += jitter * floor
        factor, failed = lapack.dpotrf(raised, lower=True, overwrite_a=True)
        if not failed:
            return factor
        jitter *= 100
    raise ValueError("The fit overflowed: rescale X, the weights or the penalty")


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
        self._shared = self._plan(width, ROWS_PER_SHARED_FEATURE) if n_outputs > 1 else (0, np.inf)
        self._contrasts_cost = np.inf
        if self._whole[1] == np.inf and n_outputs * width**2 <= MOST_BLOCK_CELLS:
            self._contrasts_cost = CONTRAST_SHARE * n_outputs * (self._shared[1] + ITERATION_COST)
        self._whole_at = self._shared_at = self._contrasts_at = objective.n_passes

    def _plan(self, unknowns: int, rows_per_unknown: int) -> tuple[int, float]:
        """The rows to sample for a matrix, and its cost."""
        if unknowns > LARGEST_MATRIX:
            return 0, np.inf
        n_rows, per_row = self.objective.rows.n_total, unknowns * (3 + 0.03 * unknowns)
        size = max(rows_per_unknown * unknowns, int(self.pass_cost / per_row / 2))
        size = n_rows if 1.5 * size > n_rows else size
        return size, size * per_row + 0.015 * unknowns**3

    def distrust(self) -> None:
        """The sample may have missed rows that matter: take more next time."""
        size, cost = self._whole
        if size < self.objective.rows.n_total:
            self._whole = 2 * size, 1.3 * cost

    def update(self, point: Point, insist: bool = False) -> bool:
        """Makes a new estimate if one is due. `insist` asks for a matrix, whatever it costs."""
        passes = self.objective.n_passes
        if (passes - self._whole_at + 1) * self.pass_cost >= self._whole[1] or (
            insist and self._whole[1] <= self._shared[1]
        ):
            self._make_whole(point)
        elif (passes - self._contrasts_at) * self.pass_cost >= self._contrasts_cost:
            self._make_contrasts(point)
        elif not self.is_whole and (
            insist or (passes - self._shared_at + 1) * self.pass_cost >= self._shared[1]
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
        inverse = 1 / (each * np.maximum(1 - mean**2, 1e-6) + self.objective.penalty.ridge)
        if not mean[:-1].any():
            inverse[-1] = 1 / (each + self.objective.penalty.ridge[-1])
            self.solve = lambda gradient: gradient * inverse
            return
        # Uncentred features add each * mean mean', which the Sherman-Morrison formula inverts.
        lean = inverse * mean
        lean /= np.sqrt(1 / each + np.vdot(mean, lean))
        self.solve = lambda gradient: gradient * inverse - lean * (lean.T @ gradient)

    def _inverse_block(self, curvature: np.ndarray, damping: float) -> np.ndarray:
        rows, size = self.objective.rows, self._shared[0]
        block = weighted_gram(rows, curvature, size, self.phase)
        # Damping covers the sample's noise, and keeps an explicit inverse accurate.
        noise = (
            max(damping * len(block) / max(size, len(block)), 1e-7) * block.diagonal().mean()
            + 1e-12
        )
        block.flat[:: len(block) + 1] += self.objective.penalty.ridge[:, 0] + noise
        inverse = lapack.dpotri(self._factorise(block), lower=True, overwrite_c=True)[0]
        inverse += np.tril(inverse, -1).T
        return inverse.T

    def _make_shared(self, point: Point) -> None:
        """One block, features by features, for every class."""
        size, cost = self._shared
        curvature = self.objective.loss.curvature / point.theta.shape[1]
        inverse = self._inverse_block(
            curvature, SHARED_DAMPING * (size < self.objective.rows.n_total)
        )
        self.solve = lambda gradient: inverse @ gradient
        self._shared_at, self._shared = self.objective.n_passes, (size, 2 * cost + self.pass_cost)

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
        self._shared = self._shared[0], np.inf
        self._contrasts_at = self.objective.n_passes
        self._contrasts_cost *= 2

    def whole_matrix(self, point: Point) -> np.ndarray:
        matrix = loss_hessian(self.objective, point.theta, self._whole[0], self.phase)
        ridge = self.objective.penalty.ridge
        matrix.flat[:: len(matrix) + 1] += ridge.repeat(point.theta.shape[1])
        return matrix

    def _make_whole(self, point: Point) -> None:
        matrix, (width, n_outputs) = self.whole_matrix(point), point.theta.shape
        if n_outputs > 1:
            # Moving all classes alike changes no probability: give that direction some curvature.
            blocks, own = matrix.reshape(width, n_outputs, width, n_outputs), np.arange(width)
            mean_diagonal = matrix.diagonal().reshape(width, n_outputs).mean(axis=1)
            blocks[own, :, own, :] += mean_diagonal[:, None, None] / n_outputs
        factor = self._factorise(matrix)
        self.solve = lambda g: lapack.dpotrs(factor, g.ravel(), lower=True)[0].reshape(g.shape)
        self.is_whole, self._whole_at = True, self.objective.n_passes

    def _factorise(self, matrix: np.ndarray) -> np.ndarray:
        factor = factorise(matrix)
        self.is_diagonal = False
        is_rough = self.objective.rows.dtype == np.float32
        if is_rough and (factor.diagonal() ** 2 < FLOAT32_PIVOT * matrix.diagonal()).any():
            self.needs_float64 = True  # never reset, so blocks may finish in any order
        return factor
