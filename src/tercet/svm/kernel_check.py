"""Whether a kernel is valid on the user's rows: symmetric and positive semi-definite."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from tercet.core import rules
from tercet.data.containers import open_input
from tercet.data.dataset import ingest
from tercet.runtime.blas import serial_blas
from tercet.runtime.threads import thread_count
from tercet.svm.embedding import KERNEL_RULES, Embedding
from tercet.svm.expansion import TileExpansion
from tercet.svm.function import Precision
from tercet.svm.given import call_kernel

RULES = {
    **rules.COMMON_RULES,
    **KERNEL_RULES,
    "max_rows": rules.NONE | rules.integer(1),
    "tol": rules.NONE | rules.NOT_NEGATIVE,
}


@dataclass(frozen=True)
class KernelCheck:
    """True when the kernel passed. Passing on some rows proves nothing about others."""

    symmetric: bool
    positive_semidefinite: bool
    min_eigenvalue: float  # of the matrix's symmetric part
    max_eigenvalue: float
    asymmetry: float  # the largest |K(x, z) - K(z, x)|
    n_rows: int  # that were tested

    @property
    def valid(self) -> bool:
        return self.symmetric and self.positive_semidefinite

    def __bool__(self) -> bool:
        return self.valid


def check_kernel(
    kernel: Any,
    X: Any,
    *,
    gamma: Any = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    standardize: bool = False,
    categorical_features: Any = None,
    max_rows: int | None = 2000,
    tol: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> KernelCheck:
    """Tests the Gram matrix that `SVC` with these options would see on X.

    `kernel` is a name, a function of two matrices, or "precomputed" with the matrix as X. A table
    of more than `max_rows` rows is sampled. `tol` is what passes for rounding, relative to the
    largest value or eigenvalue: by default 1e-10, or 1e-6 for values given in float32.
    """
    for name, value in dict(locals()).items():
        if name in RULES:
            RULES[name].check(name, value)
    count, threads = open_input(X).n_rows, thread_count(n_jobs)
    data = ingest(X, np.zeros(count), classify=False, categorical_features=categorical_features)
    embedding = Embedding(data, kernel, gamma, degree, coef0, standardize, threads)
    rows = np.arange(count)
    if max_rows is not None and count > max_rows:
        rows = np.sort(np.random.default_rng(random_state).choice(count, max_rows, replace=False))
    values = _gram_matrix(embedding, rows)
    if tol is None:
        tol = 1e-6 if (values.astype(np.float32) == values).all() else 1e-10
    asymmetry = float(np.abs(values - values.T).max())
    with serial_blas():
        least, greatest = linalg.eigvalsh((values + values.T) / 2)[[0, -1]].tolist()
    symmetric = bool(asymmetry <= tol * np.abs(values).max())
    return KernelCheck(
        symmetric, least >= -tol * abs(greatest), least, greatest, asymmetry, len(rows)
    )


def _gram_matrix(embedding: Embedding, rows: np.ndarray) -> np.ndarray:
    if embedding.function.name == "precomputed":
        return embedding.matrix[np.ix_(rows, rows)].astype(np.float64)
    vectors = embedding.vectors(rows)
    if embedding.function.name == "callable":
        return call_kernel(embedding.kernel, vectors, vectors)
    identity = sparse.eye_array(len(rows), format="csr")
    model = embedding.function, vectors, identity, np.zeros(len(rows))
    values = TileExpansion(*model, Precision.DOUBLE)(vectors)
    if not np.isfinite(values).all():
        raise ValueError("The kernel overflows on these rows: lower gamma or degree")
    return values
