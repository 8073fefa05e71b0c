"""Solving with a symmetric matrix that rounding may have left short of positive definite."""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

JITTER = 1e-12
# By the bytes in a float.
FACTORISE, SOLVE = {4: lapack.spotrf, 8: lapack.dpotrf}, {4: blas.strsv, 8: blas.dtrsv}


def add_to_diagonal(matrix: np.ndarray, values: Any) -> None:
    matrix.flat[:: len(matrix) + 1] += values


def factorise(matrix: np.ndarray, n_rows: int, jitter: float = JITTER) -> np.ndarray:
    """The lower Cholesky factor, after raising the diagonal by as small a share as will do."""
    diagonal = matrix.diagonal()
    # Each row adds about 1. Far more is a penalty, as on tiny columns, and would swamp the others.
    typical = min(sorted(diagonal.tolist())[len(diagonal) // 2], n_rows)
    floor = np.maximum(diagonal, 1e-6 * typical + 1e-100)
    while jitter < 1e3:
        raised = matrix.copy()
        add_to_diagonal(raised, jitter * floor)
        factor, failed = FACTORISE[matrix.itemsize](raised.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
        jitter *= 100
    raise ValueError("The fit overflowed: rescale X, the weights or the penalty")


def is_collinear(factor: np.ndarray, matrix: np.ndarray, share: float) -> bool:
    """Whether the features before some feature leave under this share of it unexplained."""
    return bool((factor.diagonal() ** 2 < share * matrix.diagonal()).any())


def solve_with(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The matrix's inverse times the flattened `right`, in the shape of that."""
    solve = SOLVE[factor.itemsize]  # for one vector, several times as quick as LAPACK's potrs
    halfway = solve(factor, right.ravel(), lower=True)
    return solve(factor, halfway, lower=True, trans=True).reshape(right.shape)


def inverse_from(factor: np.ndarray) -> np.ndarray:
    """The factor is overwritten."""
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse += np.tril(inverse, -1).T
    return inverse.T
