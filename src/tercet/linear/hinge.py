"""Solvers for the linear SVM, whose dual has a multiplier a >= 0 for each row: w = sum of a y x.

Well-scaled sparse rows suit coordinate ascent on the multipliers. The squared hinge is smooth, so
Newton's method takes it on any rows. The plain hinge is reached by the method of multipliers:
Newton's method on a rounded hinge, whose corner is shifted for each row until the rounding is void.
"""

from dataclasses import replace

import numpy as np

from tercet.data.cells import Cells
from tercet.data.reduce import summed
from tercet.linear.descent import Limits, Solution
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective
from tercet.linear.rows import Rows
from tercet.linear.sparse_rows import add_row, row_times
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.random import below, new_stream
from tercet.runtime.structs import Struct

MOST_EPOCHS = 300
NARROWING, NARROWEST = 0.3, 0.003


class _Dual(Struct):
    cells: Cells
    signs: np.ndarray
    costs: np.ndarray  # C times the row's weight
    is_squared: bool
    constant: float  # the value of the intercept's feature
    lengths: np.ndarray  # squared, with the constant; 0 until the row's first visit
    multipliers: np.ndarray
    coef: np.ndarray
    order: np.ndarray
    stream: np.ndarray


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
        ahead = order[min(i + 2, count - 1)]
        simd.prefetch(cells.indptr, order[min(i + 6, count - 1)])
        for entry in range(cells.indptr[ahead], cells.indptr[ahead + 1], 8):
            simd.prefetch(cells.data, entry)
            simd.prefetch(cells.indices, entry)
        row = order[i]
        if not dual.lengths[row]:
            length = dual.constant * dual.constant + 1e-300
            for entry in range(cells.indptr[row], cells.indptr[row + 1]):
                length += cells.data[entry] * cells.data[entry]
            dual.lengths[row] = length
        old, cost, sign = dual.multipliers[row], dual.costs[row], dual.signs[row]
        shortfall = 1 - sign * (row_times(cells, row, coef) + dual.constant * coef[last])
        bend, cap = (0.5 / cost, np.inf) if dual.is_squared else (0.0, cost)
        loss = cost * max(shortfall, 0.0) * (shortfall if dual.is_squared else 1.0)
        total += loss
        gap += loss - old * (shortfall - bend * old / 2)
        new = min(max(old + (shortfall - bend * old) / (dual.lengths[row] + bend), 0.0), cap)
        if new != old:
            dual.multipliers[row] = new
            add_row(cells, row, sign * (new - old), coef)
            coef[last] += sign * (new - old) * dual.constant
        if new != old or abs(shortfall) < slack:
            order[i], order[kept] = order[kept], row
            kept += 1
    return kept, gap, total


def ascend_dual(
    rows: Rows, signs: np.ndarray, C: float, is_squared: bool, constant: float, limits: Limits
) -> Solution:
    """Gives up after MOST_EPOCHS, which only badly scaled rows need."""
    n_rows = len(signs)
    costs = np.full(n_rows, float(C)) if rows.weights is None else C * rows.weights
    state = np.zeros(n_rows), np.zeros(n_rows), np.zeros(rows.width), np.arange(n_rows)
    stream = new_stream(int(limits.phase * 2**32))
    dual = _Dual(rows.table.cells, signs, costs, is_squared, constant, *state, stream)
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
    coef = np.append(dual.coef[:-1], dual.coef[-1] * constant)
    return Solution(rows.scaled(coef[:, None]), n_iter, converged)


def minimise_hinge(objective: Objective, limits: Limits, start: np.ndarray | None) -> Solution:
    """`objective.loss` has targets of -1 and 1. Each round counts as one iteration."""
    rows, signs = objective.rows, objective.loss.targets
    weights = 1.0 if rows.weights is None else rows.weights
    pulls, width, gap_share, n_iter = np.zeros(len(signs)), 1.0, 1.0, 0
    while True:
        objective.loss = replace(
            objective.loss, targets=signs * (1 + width * pulls), width=width, cap=1.0
        )
        inner = replace(limits, tol=max(limits.tol, min(gap_share, 0.1)), max_iter=200)
        solution = minimise(objective, inner, start)
        start, n_iter = solution.theta, n_iter + 1
        shortfall = 1 - signs * rows.scores(start)
        pulls = np.clip(pulls + shortfall / width, 0, 1)
        losses = weights * np.maximum(shortfall, 0)
        local = np.array([losses.sum(), (losses - weights * pulls * shortfall).sum()])
        loss, gap = summed(local, rows.reduce)
        gap_share = gap / max(loss + objective.penalty_at(start), 1e-300)
        converged = inner.tol == limits.tol and gap_share <= limits.tol / 10 and solution.converged
        if converged or n_iter >= limits.max_iter or limits.is_late(rows):
            return Solution(start, n_iter, converged)
        width = max(width * NARROWING, NARROWEST)
