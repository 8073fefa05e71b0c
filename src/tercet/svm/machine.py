"""What SVC and SVR share: the kernel, the support vectors, and decision values.

A machine has one or more outputs, one for each problem that it solved. Output o of a row x is

    sum over support vectors s of coefficients[o, s] K(s, x)  +  intercept_[o]

where x is the row in the design matrix, or its line of a precomputed kernel.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tercet.core import rules
from tercet.core.estimator import Estimator
from tercet.data.dataset import Dataset
from tercet.data.design import Design
from tercet.data.stored import require, require_array, require_indices
from tercet.data.table import Table
from tercet.linear.scores import map_scores
from tercet.runtime.threads import parallel_ranges, thread_count
from tercet.svm.embedding import KERNEL_RULES, Embedding, kernel_values
from tercet.svm.expansion import (
    Expansion,
    GivenExpansion,
    built_in_expansion,
    callable_expansion,
    linear_expansion,
)
from tercet.svm.function import KernelFunction
from tercet.svm.panels import LANES
from tercet.svm.solver import Problem, Settings, Solution
from tercet.svm.training import Training

OUTSIDE, ON, INSIDE = "outside", "on", "inside"
# Prediction is cut into tasks of about this many nanoseconds, and this many cells at most.
LEAST_TASK, LARGEST_TASK, CELLS_PER_TASK = 200e3, 10e6, 1 << 18
LOPSIDED = 1e3  # a column with this many times the typical spread is named in warnings


# A dataclass writes the `__init__` that scikit-learn reads, so both estimators share one list.
@dataclass(kw_only=True, eq=False, repr=False)
class _Options:
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    max_iter: int = -1
    standardize: bool = False
    categorical_features: Any = None
    n_jobs: int | None = None
    verbose: bool = False


class KernelMachine(Estimator, _Options):
    _rules = {
        **KERNEL_RULES,
        "C": rules.number(0, ends="(]"),
        "tol": rules.POSITIVE,
        "shrinking": rules.FLAG,
        "cache_size": rules.POSITIVE,
        "max_iter": rules.integer(-1),
    }

    design_: Design | None  # None with a precomputed kernel
    kernel_: KernelFunction
    support_: np.ndarray
    support_vectors_: Any
    dual_coef_: np.ndarray
    intercept_: np.ndarray

    def _embed(self, data: Dataset) -> Embedding:
        options = self.kernel, self.gamma, self.degree, self.coef0, self.standardize
        return Embedding(data, *options, thread_count(self.n_jobs))

    def _training(self, embedding: Embedding, epsilon: float, deadline: float | None) -> Training:
        settings = Settings(
            float(self.tol),
            float(epsilon),
            int(self.max_iter),
            bool(self.shrinking),
            math.inf == self.C,
            self.cache_size * 2**20,
        )
        return Training(embedding, settings, deadline, self.verbose)

    def _keep(
        self,
        embedding: Embedding,
        problems: Sequence[Problem],
        solutions: Sequence[Solution],
        support: np.ndarray,
        dual_coef: np.ndarray,
    ) -> None:
        """Stores the solutions. `support` holds positions in the dataset."""
        data = embedding.data
        self.design_, self.kernel_ = embedding.design, embedding.function
        self.support_ = embedding.source_rows[support].astype(np.int32)
        self.support_vectors_ = embedding.vectors(support)
        self.dual_coef_ = np.ascontiguousarray(dual_coef)
        self.shape_fit_ = (data.source_length or data.n_rows, data.table.schema.n_columns)
        at_bound = np.zeros(data.n_rows, bool)
        for problem, solution in zip(problems, solutions, strict=True):
            bound = np.where(solution.beta > 0, problem.upper, problem.lower)
            at_bound[problem.rows[(solution.beta == bound) & (bound != 0)]] = True
        self.at_bound_ = at_bound[support]
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.duality_gaps_ = np.array([max(0.0, solution.duality_gap) for solution in solutions])
        self.squared_norms_ = np.array([solution.squared_norm for solution in solutions])
        self.steps_ = np.array([solution.steps for solution in solutions], np.int64)
        self.fit_status_ = int(any(solution.kkt_gap > self.tol for solution in solutions))
        self.resolution_ = float(self.tol)
        if self.kernel_.name == "linear" and not sparse.issparse(self.support_vectors_):
            self.intercept_ -= np.einsum("of,f", self.coef_, embedding.centre)
        if self.fit_status_:
            self._warn_unconverged(embedding, max(solution.kkt_gap for solution in solutions))

    def _warn_unconverged(self, embedding: Embedding, gap: float) -> None:
        advice = "Raise max_iter or tol" if self.max_iter >= 0 else "Lower C or raise tol"
        if embedding.design is not None and embedding.variance.any():
            spread = np.sqrt(embedding.variance)
            typical = np.quantile(spread[spread > 0], 0.5, method="lower")
            if (ratio := spread.max() / typical) > LOPSIDED:
                column = self.schema_.names[embedding.design.column_of_output[spread.argmax()]]
                advice = (
                    f"Column {column!r} varies {ratio:.0e} times as much as a typical one: "
                    "set standardize=True"
                )
        warnings.warn(
            f"{type(self).__name__} did not converge in {self.steps_.max()} steps: the KKT gap is "
            f"{gap:.3g}, and tol is {self.tol:g}. {advice}",
            ConvergenceWarning,
            stacklevel=6,
        )

    def coefficients(self) -> Any:
        """A CSR array of outputs by support vectors."""
        return sparse.csr_array(self.dual_coef_)

    @property
    def coef_(self) -> Any:
        """The weight vector of each output, over the design's columns. Linear kernel only."""
        if self.kernel_.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        vectors = self.support_vectors_
        if not sparse.issparse(vectors) and len(vectors):
            # The coefficients sum to 0, so a shift changes nothing but the rounding.
            vectors = vectors - vectors[0]
        return self.coefficients() @ vectors

    @property
    def duality_gap_(self) -> Any:
        """Primal less dual objective: a number, or one for each pair of three or more classes."""
        return _one_or_all(self.duality_gaps_)

    @property
    def margin_(self) -> Any:
        """2 / |w| in the kernel's feature space, shaped like `duality_gap_`."""
        with np.errstate(divide="ignore"):
            return _one_or_all(2 / np.sqrt(np.maximum(self.squared_norms_, 0)))

    @property
    def margin_status_(self) -> np.ndarray:
        """Per training row: "outside" the margin (no support vector), "on" it, or "inside" it."""
        status = np.full(self.shape_fit_[0], OUTSIDE)
        status[self.support_] = np.where(self.at_bound_, INSIDE, ON)
        return status

    @property
    def _expansion(self) -> Expansion:
        if "exact" not in (built := self.kernel_.expansions):
            built["exact"] = self._build_expansion()
        return built["exact"]

    def _build_expansion(self) -> Expansion:
        function, vectors, support = self.kernel_, self.support_vectors_, self.support_
        coefficients, intercepts = self.coefficients(), self.intercept_
        if function.name == "callable":
            return callable_expansion(self.kernel, vectors, coefficients, intercepts)
        if function.name == "precomputed" or not len(support):
            return GivenExpansion(lambda rows: rows.take(support, axis=1), coefficients, intercepts)
        if function.name == "linear":
            return linear_expansion(function, self.coef_, intercepts)
        return built_in_expansion(function, vectors, coefficients, intercepts, self.resolution_)

    def _map_decisions(
        self, table: Table, expansion: Expansion, finish: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """finish(outputs by rows) for runs of the table's rows, joined along the first axis."""
        design = self.design_
        if design and not design.is_scaled and (normals := expansion.normals) is not None:
            return map_scores(design, table, normals, self.intercept_, finish, self.n_jobs)
        n_jobs = 1 if self.kernel_.name == "callable" else self.n_jobs
        parts = []
        blocks = [kernel_values(table, n_jobs)] if design is None else design.blocks(table, n_jobs)
        for matrix in blocks:

            def decide(start: int, stop: int, matrix: Any = matrix) -> np.ndarray:
                is_all = stop - start == matrix.shape[0]
                return finish(expansion(matrix if is_all else matrix[start:stop]))

            step = self._rows_per_task(matrix, expansion.cost + 1)
            parts += parallel_ranges(decide, matrix.shape[0], step, n_jobs)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _rows_per_task(self, matrix: Any, cost: float) -> int:
        count, width = matrix.shape
        if count <= LANES:
            return LANES
        stays_sparse = sparse.issparse(matrix) and sparse.issparse(self.support_vectors_)
        cells = len(self.intercept_) + (0 if stays_sparse else width)
        threads = thread_count(self.n_jobs)
        most = max(LANES, min(LARGEST_TASK / cost, CELLS_PER_TASK / cells))
        tasks = threads * math.ceil(count / (most * threads))
        return LANES * math.ceil(max(count / tasks, min(most, LEAST_TASK / cost)) / LANES)

    def check_state(self) -> None:
        super().check_state()
        require(isinstance(self.kernel_, KernelFunction), "the kernel is missing")
        require_array(self.support_, "support_", np.int32, None)
        count, name = len(self.support_), self.kernel_.name
        require_array(self.at_bound_, "at_bound_", np.bool_, count)
        require_array(self.dual_coef_, "dual_coef_", np.float64, None, count)
        require_array(self.intercept_, "intercept_", np.float64, None)
        require(np.isfinite(self.dual_coef_).all(), "dual_coef_ is not finite")
        require(np.isfinite(self.intercept_).all(), "intercept_ is not finite")
        for attribute in "duality_gaps_", "squared_norms_":
            require_array(getattr(self, attribute), attribute, np.float64, len(self.intercept_))
        require_array(self.steps_, "steps_", np.int64, len(self.intercept_))
        require(0 < self.resolution_ < math.inf, "resolution_ is invalid")
        require_indices(self.support_, "support_", self.shape_fit_[0])
        require((name == "callable") == callable(self.kernel), "the kernel's function is missing")
        if name == "precomputed":
            require(self.design_ is None, "a precomputed kernel has no design")
            require_indices(self.support_, "support_", self.schema_.n_features)
            return
        require(isinstance(self.design_, Design), "the design is missing")
        assert self.design_ is not None
        self.design_.check_against(self.schema_)
        _require_vectors(self.support_vectors_, (count, self.design_.n_outputs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            tags.input_tags.pairwise = True
            tags.input_tags.sparse = tags.input_tags.allow_nan = False
        return tags


def _one_or_all(values: np.ndarray) -> Any:
    return float(values[0]) if len(values) == 1 else values


def _require_vectors(vectors: Any, shape: tuple[int, int]) -> None:
    if isinstance(vectors, sparse.csr_array):
        require(vectors.shape == shape, "support_vectors_ has the wrong shape")
        vectors.check_format(full_check=True)
        require_array(vectors.data, "support_vectors_", np.float64, None)
    else:
        require_array(vectors, "support_vectors_", np.float64, *shape)
    stored = vectors.data if sparse.issparse(vectors) else vectors
    require(np.isfinite(stored).all(), "support_vectors_ is not finite")
