"""Penalised least squares, solved exactly from the normal equations."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from tercet.linear.cholesky import add_to_diagonal, factorise, is_collinear, solve_with
from tercet.linear.losses import SQUARED
from tercet.linear.objective import Objective, Penalty, loss_on
from tercet.linear.products import gram_matrix, wide_gram_matrix
from tercet.linear.rows import Rows
from tercet.runtime.threads import check_cancelled

# The least share of a feature's variance that the others leave unexplained, by precision.
WELL_POSED, WELL_POSED_IN_FLOAT32 = 1e-10, 3e-5
FLAT = 1e-14  # of the largest eigenvalue: smaller ones are rounding error
REFINED_WIDTH = 400  # from here, a matrix in float32 saves more than the refining passes cost
LARGEST_RIDGE_IN_FLOAT32 = 1e20  # a coefficient's steps would underflow
MOST_REFINEMENTS, SLOWEST_RATE, EXACT = 6, 0.03, 1e-13


def solve_exactly(rows: Rows, y: np.ndarray, penalty: Penalty) -> np.ndarray:
    sums = gram_matrix(rows, rows.source(weights=rows.weights, targets=y))
    matrix, right = sums[:-1, :-1], sums[:-1, -1:]
    squares = matrix.diagonal().copy()
    add_to_diagonal(matrix, penalty.ridge[:, 0])
    factor = factorise(matrix, rows.n_total, jitter=1e-16)
    if not is_collinear(factor, matrix, WELL_POSED):
        return solve_with(factor, right)
    unit = 1 / np.sqrt(matrix.diagonal())[:, None]
    np.fill_diagonal(matrix, squares)
    roots = unit * np.sqrt(penalty.ridge)
    return unit * _solve_collinear(unit * matrix * unit.T, roots, unit * right)


def _solve_collinear(gram: np.ndarray, roots: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For a penalty, given by its square roots, that rounding would lose beside `gram`.

    Along directions that the rows cannot tell apart it alone decides, or else the shortest fit.
    """
    values, vectors = linalg.eigh(gram)
    is_seen = values > FLAT * values[-1]
    seen, flat = vectors[:, is_seen], vectors[:, ~is_seen]
    basis = seen - flat @ np.linalg.lstsq(roots * flat, roots * seen)[0]
    charged = roots * basis
    reduced = np.diag(values[is_seen]) + charged.T @ charged
    return basis @ np.linalg.solve(reduced, seen.T @ right)


def solve_by_refining(rows: Rows, y: np.ndarray, penalty: Penalty) -> np.ndarray | None:
    """The same solution, from a matrix in float32 and gradients in float64, for y of size about 1.

    Each step shrinks the error by one rate. None if the matrix is too rough for that to be quick.
    """
    if penalty.ridge.max() > LARGEST_RIDGE_IN_FLOAT32:
        return None
    sums = wide_gram_matrix(rows, rows.source(weights=rows.weights, targets=y), np.float32)
    matrix = sums[:-1, :-1].astype(np.float32, copy=False)
    add_to_diagonal(matrix, penalty.ridge[:, 0])
    factor = factorise(matrix, rows.n_total, jitter=1e-7)
    if is_collinear(factor, matrix, WELL_POSED_IN_FLOAT32):
        return None
    rows = replace(rows, streamed_passes=MOST_REFINEMENTS)
    objective = Objective(rows, loss_on(rows, SQUARED, y), penalty)
    theta = solve_with(factor, sums[:-1, -1:]).astype(np.float64)
    size = before = linalg.norm(theta)
    for _ in range(MOST_REFINEMENTS):
        check_cancelled()
        step = solve_with(factor, objective.at(theta).gradient)
        theta, length = theta - step, linalg.norm(step)
        if not length < SLOWEST_RATE * before:
            break
        if length * (length / before) <= EXACT * size:
            return theta
        before = length
    return None
