"""Second derivatives of a loss, summed over a sample of the rows.

Rows are drawn in proportion to what each adds to the matrix's trace.
"""

from typing import Any

import numpy as np
from scipy import linalg

from tercet.core.links import probabilities
from tercet.data.reduce import summed
from tercet.linear.objective import Objective
from tercet.linear.products import gram_matrix
from tercet.linear.rows import Rows
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.threads import check_cancelled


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
    if size >= rows.n_total:
        return gram_matrix(rows, rows.source(weights=curvature))
    chosen, chances = _sample(rows, curvature, size, phase)
    return gram_matrix(rows, rows.source(chosen, curvature[chosen] / chances))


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
