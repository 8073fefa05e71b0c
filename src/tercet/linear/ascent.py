"""Coordinate ascent on the linear SVM's dual, for wide rows.

The dual has a multiplier a >= 0 for each row, and w = sum of a y x. Rows are in the units in which
the penalty is |w|^2 / 2, so the method needs those to be well scaled.
"""

import numpy as np

from tercet.data.cells import Cells
from tercet.linear.descent import Limits, Solution
from tercet.linear.problem import Problem
from tercet.linear.sparse_rows import add_row, row_times
from tercet.linear.vectors import add_multiple, dot
from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.random import below, new_stream
from tercet.runtime.structs import Struct

MOST_EPOCHS = 300
WIDE = 256  # up to this many features, Newton's method is quicker
STIFF = 3  # C times a row's squared length, beyond which the ascent crawls on tall data


class _Dual(Struct):
    cells: Cells
    dense: np.ndarray  # the rows, unless they are sparse
    signs: np.ndarray
    costs: np.ndarray  # C times the row's weight
    is_squared: bool
    constant: float  # the value of the intercept's feature
    lengths: np.ndarray  # squared, with the constant; 0 until the row's first visit
    multipliers: np.ndarray
    coef: np.ndarray
    order: np.ndarray
    stream: np.ndarray


@inline
def _fetch(cells: Cells, soon: int, later: int) -> None:
    simd.prefetch(cells.indptr, later)
    for entry in range(cells.indptr[soon], cells.indptr[soon + 1], 8):
        simd.prefetch(cells.data, entry)
        simd.prefetch(cells.indices, entry)


@inline
def _measure(dual: _Dual, row: int) -> None:
    starts, is_sparse = dual.cells.indptr, dual.cells.is_sparse
    x = dual.cells.data[starts[row] : starts[row + 1]] if is_sparse else dual.dense[row]
    dual.lengths[row] = dot(x, x, 0, len(x)) + dual.constant * dual.constant + 1e-300


@kernel
def _ascend(dual: _Dual, count: int, slack: float) -> tuple[int, float, float]:
    """Visits the first `count` rows of `order` at random, and moves settled rows behind the others.

    Returns the unsettled count, the sum of each row's duality gap when visited, and the loss.
    """
    cells, order, coef = dual.cells, dual.order, dual.coef
    for i in range(count - 1):
        other = i + below(dual.stream, count - i)
        order[i], order[other] = order[other], order[i]
    kept, gap, total, last = 0, 0.0, 0.0, len(coef) - 1
    for i in range(count):
        row = order[i]
        if not dual.lengths[row]:
            _measure(dual, row)
        if cells.is_sparse:
            _fetch(cells, order[min(i + 2, count - 1)], order[min(i + 6, count - 1)])
            score = row_times(cells, row, coef)
        else:
            score = dot(dual.dense[row], coef, 0, last)
        old, cost, sign = dual.multipliers[row], dual.costs[row], dual.signs[row]
        shortfall = 1 - sign * (score + dual.constant * coef[last])
        bend, cap = (0.5 / cost, np.inf) if dual.is_squared else (0.0, cost)
        loss = cost * max(shortfall, 0.0) * (shortfall if dual.is_squared else 1.0)
        total += loss
        gap += loss - old * (shortfall - bend * old / 2)
        new = min(max(old + (shortfall - bend * old) / (dual.lengths[row] + bend), 0.0), cap)
        if new != old:
            dual.multipliers[row] = new
            if cells.is_sparse:
                add_row(cells, row, sign * (new - old), coef)
            else:
                add_multiple(coef, sign * (new - old), dual.dense[row], 0, last)
            coef[last] += sign * (new - old) * dual.constant
        if new != old or abs(shortfall) < slack:
            order[i], order[kept] = order[kept], row
            kept += 1
    return kept, gap, total


def suits_ascent(problem: Problem, C: float, is_squared: bool) -> bool:
    rows, used = problem.rows, problem.rows.factor[:-1] > 0
    if rows.width <= WIDE or rows.reduce:
        return False
    is_tall = rows.n_total > np.count_nonzero(used)
    if not rows.table.is_sparse:
        return not is_tall
    if rows.centre.any() or (problem.penalised != rows.factor)[:-1].any():
        return False  # they would have to be standardised
    mean_square = (rows.factor[:-1][used] ** -2).sum()
    return not (is_squared and is_tall and C * problem.mean_weight * mean_square > STIFF)


def ascend_dual(
    problem: Problem, signs: np.ndarray, C: float, is_squared: bool, limits: Limits
) -> Solution:
    """Gives up after MOST_EPOCHS, which only badly scaled rows need."""
    rows, n_rows, C = problem.rows, len(signs), C * problem.mean_weight
    constant = rows.factor[-1] / problem.penalised[-1]
    costs = np.full(n_rows, float(C)) if rows.weights is None else C * rows.weights
    state = np.zeros(n_rows), np.zeros(n_rows), np.zeros(rows.width), np.arange(n_rows)
    stream = new_stream(int(limits.phase * 2**32))
    dense = np.empty((0, 0)) if rows.table.is_sparse else problem.matrix_as_penalised
    dual = _Dual(rows.table.cells, dense, signs, costs, is_squared, constant, *state, stream)
    count, value, n_iter, converged, checked_gap = n_rows, np.inf, 0, False, np.inf
    while n_iter < min(limits.max_iter, MOST_EPOCHS) and not (converged or limits.is_late(rows)):
        visits_all = count == n_rows
        count, gap, loss = _ascend(dual, count, 0.1 if n_iter else np.inf)
        if visits_all:
            value, checked_gap = loss + dual.coef @ dual.coef / 2, gap
            converged = gap <= limits.tol * value / 10
        elif gap <= max(limits.tol * value / 20, checked_gap / 300):
            count = n_rows
        n_iter += 1
        limits.advance()
    theta = dual.coef / np.where(rows.factor > 0, problem.penalised, np.inf)
    return Solution(theta[:, None], n_iter, converged)
