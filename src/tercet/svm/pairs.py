"""One-versus-one: a problem for each pair of classes, its calibration, and the vote.

Pairs come in the order of `core/calibration.py`. A pair's positive side is its first class.
"""

import itertools
from dataclasses import replace

import numpy as np

from tercet.core.calibration import fit_sigmoid
from tercet.data.dataset import Dataset
from tercet.runtime.compiler import kernel
from tercet.svm.solver import Problem, Solution, Solver

FOLDS = 5
FOLD_TOL = 0.01  # held-out decision values need no more digits to place a sigmoid


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(n_classes), 2))


def pair_problem(first: np.ndarray, second: np.ndarray, bounds: np.ndarray) -> Problem:
    rows = np.concatenate([first, second])
    target = np.ones(len(rows))
    target[len(first) :] = -1
    signed = target * bounds[rows]
    return Problem(rows, target, np.minimum(signed, 0), np.maximum(signed, 0))


def _without(beta: np.ndarray, held: np.ndarray) -> np.ndarray:
    """A feasible beta that is 0 in the held rows, and as it was in most others."""
    beta = np.where(held, 0, beta)
    excess = beta.sum()
    heavy = np.flatnonzero(beta * excess > 0)
    sizes = np.abs(beta[heavy])
    left = np.clip(np.cumsum(sizes) - abs(excess), 0, sizes)
    beta[heavy] = np.copysign(left, excess)
    return beta


def calibrate(
    solver: Solver, problem: Problem, solution: Solution, data: Dataset, folds: np.ndarray
) -> tuple[float, float]:
    """The sigmoid of one pair, from cross-validated decision values."""
    is_positive = problem.target > 0
    scores = problem.target - solution.residual + solution.intercept
    # A class with fewer rows than folds would be all but absent from some of them.
    if FOLDS <= np.count_nonzero(is_positive) <= len(scores) - FOLDS:
        tol, own_folds = max(FOLD_TOL, solver.settings.tol), folds[problem.rows]
        for fold in range(FOLDS):
            # Held rows stay in the problem, fixed at 0, so their residuals give their scores.
            held = own_folds == fold
            lower, upper = np.where(held, 0, problem.lower), np.where(held, 0, problem.upper)
            rest = replace(problem, lower=lower, upper=upper)
            other = solver.solve_from(rest, solution, _without(solution.beta, held), tol)
            np.copyto(scores, problem.target - other.residual + other.intercept, where=held)
    weights = np.ones(len(scores)) if data.weights is None else data.weights[problem.rows]
    # A class's doubts add up over its rivals, so each pair takes a share of Platt's one row.
    return fit_sigmoid(scores, is_positive, weights, 1 / (data.n_classes - 1))


@kernel
def _tally(decisions: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    pair = 0
    for i in range(len(votes)):
        for j in range(i + 1, len(votes)):
            for t in range(decisions.shape[1]):
                wins = decisions[pair, t] > 0
                votes[i, t] += wins
                votes[j, t] += 1 - wins
            if len(sums):
                for t in range(decisions.shape[1]):
                    sums[i, t] += decisions[pair, t]
                    sums[j, t] -= decisions[pair, t]
            pair += 1


def may_change_winner(decisions: np.ndarray, unsure: np.ndarray, n_classes: int) -> np.ndarray:
    """Per row: False if one class surely wins all its pairs, whatever the unsure signs are."""
    votes = count_votes(np.ascontiguousarray(decisions), n_classes, False)
    winners = votes.argmax(axis=1)
    first, second = np.triu_indices(n_classes, 1)
    at_stake = (first[:, None] == winners) | (second[:, None] == winners)
    return (votes.max(axis=1) < n_classes - 1) | (unsure & at_stake).any(axis=0)


def count_votes(decisions: np.ndarray, n_classes: int, break_ties: bool) -> np.ndarray:
    """Rows by classes: the pairs won. `break_ties` adds under a third, by summed decision value."""
    votes = np.zeros((n_classes, decisions.shape[1]))
    sums = np.zeros((n_classes if break_ties else 0, decisions.shape[1]))
    _tally(decisions, votes, sums)
    if break_ties:
        votes += sums / (3 * (np.abs(sums) + 1))
    return votes.T
