"""The weights and bias of a blend, whose output is bias + Σ w·(a member's scores), with w ≥ 0.

For classes the scores are log probabilities and the output goes through a softmax, so the size of
w calibrates as it blends. For numbers the weights, with the constant's, sum to 1.
Scores are members by rows (by classes).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from tercet.core.links import probabilities
from tercet.core.metrics import SMALLEST_PROBABILITY
from tercet.ensemble.simplex import simplex_weights

# Penalties, in rows, that draw the blend towards the classes' shares.
WEIGHT_PENALTY, BIAS_PENALTY = 1.0, 5.0
MOST_STEPS, SMALL_GAIN = 30, 0.05  # the gain is in the summed loss
MEDIAN_STEPS = 8
SHRINKAGE = 0.5  # a few large errors must not decide between members that are nearly as good


@dataclass(frozen=True)
class Pool:
    weights: np.ndarray  # per member
    bias: np.ndarray  # per class, or one number

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return linked(np.einsum("m,m...->...", self.weights, scores) + self.bias)


def linked(output: np.ndarray) -> np.ndarray:
    return output if output.ndim == 1 else probabilities(output)


def pool_numbers(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, constant: float, wants_median: bool
) -> Pool:
    columns = np.column_stack([*scores, np.full(len(y), constant)])
    shares = simplex_weights(columns, y, weights, SHRINKAGE)
    for _ in range(MEDIAN_STEPS if wants_median else 0):
        errors = np.abs(columns @ shares - y)
        if errors.any():  # squared errors, weighted by their inverse, are absolute ones
            shares = simplex_weights(columns, y, weights / np.maximum(errors / errors.mean(), 0.01))
    return Pool(shares[:-1], shares[-1:] * constant)


def pool_classes(
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    log_prior: np.ndarray,
    start: Pool | None,
) -> Pool:
    """Newton's method on the log loss. The unknowns are w, then the bias beyond the prior's."""
    count, truth = len(scores), (np.arange(len(y)), y)
    evidence = scores - log_prior
    penalty = np.r_[np.full(count, WEIGHT_PENALTY), np.full(len(log_prior), BIAS_PENALTY)]
    point = np.r_[np.full(count, 0.8 / count), np.zeros(len(log_prior))]
    if start is not None:
        point = np.r_[start.weights, start.bias - (1 - start.weights.sum()) * log_prior]
    best, step = np.inf, np.zeros(len(point))
    for _ in range(MOST_STEPS):
        trial = point + step
        p = probabilities(np.tensordot(trial[:count], evidence, 1) + (log_prior + trial[count:]))
        loss = penalty @ trial**2 / 2 - weights @ np.log(np.maximum(p[truth], SMALLEST_PROBABILITY))
        if not loss <= best:
            step /= 2
            continue
        point, best = trial, loss
        gradient, hessian = _slopes(evidence, p, y, weights)
        gradient += penalty * point
        step = _bounded_step(point, gradient, hessian + np.diag(penalty), count)
        if -gradient @ step < SMALL_GAIN:
            point = point + step
            break
    shares = point[:count].clip(0)
    return Pool(shares, point[count:] + (1 - shares.sum()) * log_prior)


def _slopes(
    evidence: np.ndarray, p: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count, mass = len(evidence), p * weights[:, None]
    means, weighted = np.einsum("mik,ik->mi", evidence, p), evidence * mass
    of_truth, totals = evidence[:, np.arange(len(y)), y], np.einsum("ik->k", mass)
    gradient = np.r_[(means - of_truth) @ weights, totals - np.bincount(y, weights, p.shape[1])]
    members = (
        weighted.reshape(count, -1) @ evidence.reshape(count, -1).T - (means * weights) @ means.T
    )
    across = np.ones(len(y)) @ weighted - means @ mass
    return gradient, np.block([[members, across], [across.T, np.diag(totals) - mass.T @ p]])


def _bounded_step(
    point: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, count: int
) -> np.ndarray:
    """Minimises the quadratic model, keeping the first `count` unknowns from going negative."""
    across, free = hessian[count:, :count], hessian[count:, count:]
    solved = np.linalg.solve(free, np.column_stack([across, gradient[count:]]))
    factor = np.linalg.cholesky(hessian[:count, :count] - across.T @ solved[:, :-1])
    slope = gradient[:count] - across.T @ solved[:, -1]
    target = factor.T @ point[:count] - solve_triangular(factor, slope, lower=True)
    step = nnls(factor.T, target)[0] - point[:count]
    return np.r_[step, -solved[:, -1] - solved[:, :-1] @ step]
