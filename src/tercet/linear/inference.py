"""Standard errors for an unpenalised logistic fit, from the exact Hessian at the optimum.

Terms that earlier terms determine are left out, as is the first level of each category, and a
softmax model is stated against its first class. What remains has one best value, unless the classes
are separated: then some direction improves a row's fit and harms none, for ever.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from tercet.data.design import Design
from tercet.data.stored import Stored, require_array
from tercet.linear.cholesky import factorise, solve_with
from tercet.linear.descent import Limits, search_line
from tercet.linear.hessians import loss_hessian
from tercet.linear.objective import Objective, Point
from tercet.linear.problem import Problem
from tercet.linear.products import gram_matrix

LARGEST_SUMMARY = 1024  # coefficients
NEWTON_STEPS = 8
ALIASED = 1e-11  # the share of a term's variance that the terms before it leave unexplained
SETTLED, HARMLESS, DRIFTING = 1e-6, 1e-3, 0.1  # changes in a row's log odds


class SeparationWarning(UserWarning):
    """The classes are separated, so the unpenalised coefficients have no finite best value."""


@dataclass(frozen=True, eq=False)
class Inference(Stored):
    """Models by terms, the intercept last. A term that is left out is NaN."""

    estimate: np.ndarray
    standard_error: np.ndarray
    log_likelihood: float
    separated: bool

    def check_state(self) -> None:
        require_array(self.estimate, "estimate", np.float64, None, None)
        require_array(self.standard_error, "standard_error", np.float64, *self.estimate.shape)


def independent_terms(design: Design, gram: np.ndarray) -> np.ndarray:
    """Cholesky elimination that skips a term when the terms before it leave nothing of it."""
    first_levels = design.first_output[:-1][design.schema.n_levels > 0]
    order = np.r_[len(gram) - 1, np.setdiff1d(np.arange(len(gram) - 1), first_levels), first_levels]
    factor = np.zeros_like(gram)
    kept: list[int] = []
    for term in order:
        known = factor[: len(kept)]
        rest = gram[term] - known[:, term] @ known
        if rest[term] > ALIASED * gram[term, term]:
            factor[len(kept)] = rest / np.sqrt(rest[term])
            kept.append(term)
    return np.sort(np.array(kept, np.int64))


def _count_moves(objective: Objective, step: np.ndarray) -> np.ndarray:
    """How many log odds of a row's own class the step moves at all, lowers, and raises by much."""
    labels = objective.loss.targets.astype(np.intp)

    def count(chunk: np.ndarray, where: slice) -> np.ndarray:
        scores = step.T @ chunk
        if len(scores) == 1:
            gains = scores * (2 * labels[where] - 1)
        else:
            gains = np.take_along_axis(scores, labels[None, where], axis=0) - scores
        tests = np.abs(gains) > SETTLED, gains < -HARMLESS, gains > DRIFTING
        return np.array([np.count_nonzero(test) for test in tests], float)

    return objective.rows.sum_over_chunks(count)


def _settle(
    objective: Objective, theta: np.ndarray, free: np.ndarray, limits: Limits
) -> tuple[Point, np.ndarray, bool]:
    """Exact Newton steps in the `free` entries. Returns the end, its factor, and if separated."""
    point = objective.at(theta)
    for _ in range(NEWTON_STEPS):
        hessian = loss_hessian(objective, point.theta, objective.rows.n_total)
        factor = factorise(hessian[np.ix_(free, free)], objective.rows.n_total, jitter=1e-15)
        step = np.zeros_like(theta)
        step.flat[free] = -solve_with(factor, point.gradient.flat[free])
        moved, harmed, drifting = _count_moves(objective, step)
        _, wrong, right = _count_moves(objective, point.theta)
        if (drifting and not harmed) or (right and not wrong):
            return point, factor, True
        found = search_line(objective, point, np.vdot(point.gradient, step), step)
        point = found or point
        if not moved or found is None or limits.is_late(objective.rows):
            break
    return point, factor, bool(drifting)


def infer(
    problem: Problem, objective: Objective, theta: np.ndarray, limits: Limits
) -> tuple[np.ndarray, Inference]:
    """Polishes an unpenalised solution, and describes it."""
    rows, (width, n_outputs) = objective.rows, theta.shape
    gram, base = gram_matrix(rows, rows.source()), int(n_outputs > 1)
    kept = independent_terms(problem.design, gram)
    if not len(kept):
        nothing = np.full((n_outputs - base, width), np.nan)
        value = objective.at(theta).value * problem.mean_weight
        return theta, Inference(nothing, nothing, -value, False)
    reduced = np.zeros_like(theta)
    reduced[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept] @ theta)
    reduced -= base * reduced[:, :1]
    free = (kept[:, None] * n_outputs + np.arange(base, n_outputs)).ravel()
    point, factor, separated = _settle(objective, reduced, free, limits)
    # The covariance is root @ root.T, so the change of units applies to the root.
    root: np.ndarray = np.zeros((theta.size, len(free)))
    root[free] = linalg.solve_triangular(factor, np.eye(len(free)), lower=True).T
    root = rows.unscaled(root.reshape(width, -1)).reshape(width, n_outputs, -1)
    errors = np.sqrt((root**2).sum(axis=2) / problem.mean_weight)
    shown = np.where(np.isin(np.arange(width), kept), 1, np.nan)
    estimate, errors = (
        np.ascontiguousarray(values.T[base:] * shown)
        for values in (rows.unscaled(point.theta), errors * (np.nan if separated else 1))
    )
    best = point.theta - base * point.theta.mean(axis=1, keepdims=True)
    if len(kept) < np.count_nonzero(gram.diagonal()):
        # Of all equal solutions the shortest, which makes an unseen level an average one.
        basis = np.linalg.qr(gram[:, kept])[0]
        best = basis @ (basis.T @ best)
    return best, Inference(estimate, errors, -float(point.value * problem.mean_weight), separated)


def joined(parts: list[Inference]) -> Inference:
    return Inference(
        np.vstack([part.estimate for part in parts]),
        np.vstack([part.standard_error for part in parts]),
        sum(part.log_likelihood for part in parts),
        any(part.separated for part in parts),
    )
