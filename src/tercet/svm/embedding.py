"""From a dataset and an estimator's options to the rows that a kernel sees, and its Gram matrix."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from tercet.core import rules
from tercet.data.dataset import Dataset
from tercet.data.design import Design, design_from
from tercet.data.moments import Moments, feature_moments
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.runtime.threads import parallel_ranges
from tercet.svm.function import KINDS, KernelFunction
from tercet.svm.given import MatrixGram, callable_gram
from tercet.svm.gram import Gram, built_in_gram

KERNEL_RULES = {
    "kernel": rules.one_of(*KINDS, "precomputed") | rules.CALLABLE,
    "degree": rules.integer(0, 2**31 - 1),
    "gamma": rules.one_of("scale", "auto") | rules.NOT_NEGATIVE,
    "coef0": rules.number(ends="()"),
    "standardize": rules.FLAG,
}
CELLS_PER_TASK = 1 << 19


def kernel_values(table: Table, n_jobs: int | None) -> np.ndarray:
    """A table that holds a precomputed kernel, as a matrix."""
    if table.is_sparse:
        raise TypeError("A precomputed kernel must be dense, not sparse")
    if not table.schema.is_numeric:
        raise ValueError("A precomputed kernel must hold numbers only")
    matrix = table.matrix(getattr(table.values, "dtype", np.float64))
    if table.is_complete:
        return matrix
    step = max(1, CELLS_PER_TASK // matrix.shape[1])
    least = parallel_ranges(lambda start, stop: matrix[start:stop].min(), len(matrix), step, n_jobs)
    if np.isnan(least).any():
        raise ValueError("A precomputed kernel must not contain NaN")
    return matrix


def _named_gamma(name: str, moments: Moments) -> float:
    """1 over the width, and for "scale" over the variance of all cells too."""
    mean, width = moments.mean, len(moments.mean)
    if name == "auto":
        return 1 / width
    apart = mean - mean.sum() / width
    spread = (moments.variance + apart * apart).sum()
    return 1 / spread if spread > sys.float_info.min else 1


class Embedding:
    """The rows that a kernel sees, and the kernel with its gamma worked out."""

    def __init__(
        self,
        data: Dataset,
        kernel: Any,
        gamma: Any,
        degree: int,
        coef0: float,
        standardize: bool,
        n_jobs: int,
    ) -> None:
        self.data, self.kernel, self.n_jobs = data, kernel, n_jobs
        self.source_rows = np.arange(data.n_rows) if data.source_rows is None else data.source_rows
        self.design: Design | None = None
        name = "callable" if callable(kernel) else kernel
        if name == "precomputed":
            self.function, self.matrix = KernelFunction(name), self._square_matrix(standardize)
            return
        moments = feature_moments(data.table, data.weights, None, n_jobs)
        self.design = design_from(data.table, moments, standardize)
        self.matrix = self.design.transform(data.table, n_jobs, training=True)
        width = self.design.n_outputs
        # Only weights that stand for repeated rows count in gamma="scale".
        if not self.design.is_plain or data.weights is not data.repeats:
            moments = feature_moments(Table(Schema(width), self.matrix), data.repeats, None, n_jobs)
        self.variance = moments.variance
        # Distances ignore a shift, and so does the linear kernel's dual: it saves their digits.
        is_shifted = name in ("rbf", "linear") and not sparse.issparse(self.matrix)
        self.centre = moments.mean if is_shifted else np.zeros(width)
        gamma = _named_gamma(gamma, moments) if isinstance(gamma, str) else gamma
        self.function = KernelFunction(name, float(gamma), int(degree), float(coef0))

    def _square_matrix(self, standardize: bool) -> np.ndarray:
        if standardize:
            raise ValueError("standardize=True cannot scale a precomputed kernel")
        shape = self.data.source_length or self.data.n_rows, self.data.table.schema.n_columns
        if shape[0] != shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, but X is {shape}")
        return kernel_values(self.data.table, self.n_jobs)

    def gram(self, rough: bool, most_bytes: float) -> Gram:
        """`rough` allows float32, and `most_bytes` is the room for a callable's whole matrix."""
        if self.function.name == "precomputed":
            return MatrixGram(self.matrix, self.source_rows)
        if self.function.name == "callable":
            return callable_gram(self.kernel, self.matrix.astype(float, copy=False), most_bytes)
        return built_in_gram(self.function, self.matrix, self.centre, rough, self.n_jobs)

    def vectors(self, rows: np.ndarray) -> Any:
        """A float64 copy of these rows. A precomputed kernel has none."""
        if self.design is None:
            return np.empty((0, 0))
        if sparse.issparse(self.matrix):
            return self.matrix[rows]
        vectors = np.empty((len(rows), self.matrix.shape[1]), self.matrix.dtype)

        def copy(start: int, stop: int) -> None:
            self.matrix.take(rows[start:stop], 0, vectors[start:stop], "clip")  # so unbuffered

        parallel_ranges(copy, len(rows), max(1, CELLS_PER_TASK // vectors.shape[1]), self.n_jobs)
        return vectors.astype(np.float64, copy=False)
