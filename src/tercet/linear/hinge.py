"""The plain hinge loss, by the method of multipliers.

Each round is Newton's method on a rounded hinge, whose corner is then shifted for each row, until
the rounding is void. A row's pull is its multiplier in the dual, as a share of its bound.
"""

from dataclasses import replace

import numpy as np

from tercet.data.reduce import summed
from tercet.linear.descent import Limits, Solution
from tercet.linear.newton import minimise
from tercet.linear.objective import Objective

NARROWING, NARROWEST = 0.3, 0.003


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
