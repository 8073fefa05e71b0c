"""The best weighted average of predictions: minimise ‖Pw − y‖² over w ≥ 0 with Σw = 1.

As Σw = 1, the error is ‖Rw‖² with R = P − y. That scales with w, so the non-negative least squares
solution of ‖Rv‖² + (Σv − 1)² is a multiple of the answer.
"""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from tercet.core.estimator import Regressor
from tercet.data.dataset import Dataset
from tercet.data.stored import require_array

RIDGE = 1e-10  # shares the weight among members that are alike, and keeps the factor real


def simplex_weights(
    predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shrinkage: float = 0.0
) -> np.ndarray:
    """`predictions` is rows by members.

    `shrinkage` adds a penalty on ‖w‖², in standard errors of the best member's summed error.
    """
    residuals = predictions - y[:, None]
    residuals /= np.abs(residuals).max() or 1.0
    weighted = residuals if weights is None else residuals * weights[:, None]
    gram = np.einsum("ij,ik->jk", weighted, residuals)
    best = np.diag(gram).argmin()
    noise = (weighted[:, best] * residuals[:, best]).std() * np.sqrt(len(y))
    gram += shrinkage * noise * np.eye(len(gram))
    sizes = np.sqrt(np.diag(gram))
    if not sizes.all():
        return (sizes == 0) / (sizes == 0).sum()
    # In units of each member's own error, or one wild member would drown the others' digits.
    factor = np.linalg.cholesky(gram / np.outer(sizes, sizes) + RIDGE * np.eye(len(sizes))).T
    units = sizes.min() / sizes
    solution = nnls(np.vstack([factor, units]), np.r_[np.zeros(len(sizes)), 1])[0] * units
    return solution / solution.sum()


class SimplexRegressor(Regressor):
    """A weighted average of its input's columns, with the weights in `coef_`."""

    coef_: np.ndarray

    def _fit(self, data: Dataset) -> None:
        predictions = data.table.matrix()
        if np.isnan(predictions).any():
            raise ValueError("A member of the stack predicted NaN")
        self.coef_ = simplex_weights(predictions, data.y, data.weights)

    def predict(self, X: Any) -> np.ndarray:
        return np.einsum("ij,j->i", self._table(X).matrix(), self.coef_)

    def check_state(self) -> None:
        super().check_state()
        require_array(self.coef_, "coef_", np.float64, self.schema_.n_features)
