"""From a dataset and an estimator's options to a Gram matrix, and its problems to threads."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from tercet.core import rules
from tercet.core.progress import progress
from tercet.data.dataset import Dataset
from tercet.data.design import Design, design_from
from tercet.data.moments import feature_moments
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.runtime.team import team_of
from tercet.runtime.threads import parallel_map, parallel_ranges
from tercet.svm.function import KINDS, KernelFunction
from tercet.svm.given import MatrixGram, StoredGram, callable_gram
from tercet.svm.gram import Crew, Gram, TileGram, built_in_gram
from tercet.svm.solver import FEW_ROWS, Settings, Solver

Result = TypeVar("Result")

KERNEL_RULES = {
    "kernel": rules.one_of(*KINDS, "precomputed") | rules.CALLABLE,
    "degree": rules.integer(0, 2**31 - 1),
    "gamma": rules.one_of("scale", "auto") | rules.NOT_NEGATIVE,
    "coef0": rules.number(ends="()"),
    "standardize": rules.FLAG,
}
CELLS_PER_TASK = 1 << 19
DENSE_PROBLEM = 1500  # rows: on no more than these, the solver needs most of the kernel's values
DEAR_VALUE = 2.0  # nanoseconds: a value that takes longer is quicker to fetch
LARGE_PROBLEM = 8000  # rows: so many keep a team of threads busy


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
        if isinstance(gamma, str):
            spread = moments.variance.mean() + moments.mean.var() if gamma == "scale" else 1
            gamma = 1 / (width * spread) if width * spread > np.finfo(float).tiny else 1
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


class Training:
    """Runs a fit's problems: each large one on a team of threads, and small ones side by side."""

    def __init__(
        self, embedding: Embedding, settings: Settings, deadline: float | None, verbose: bool
    ) -> None:
        self.settings, self.deadline, self.verbose = settings, deadline, verbose
        self.n_jobs = 1 if embedding.function.name == "callable" else embedding.n_jobs
        data = embedding.data
        in_range = data.classes is not None or 1e-10 < np.ptp(data.y) < 1e10
        rough = in_range and data.n_rows > FEW_ROWS and not settings.is_hard
        self.gram = embedding.gram(rough, settings.most_bytes)

    def share_values(self, order: np.ndarray, rows_per_problem: float) -> None:
        """Stores the whole matrix, if that is quicker for many overlapping problems and it fits."""
        gram = self.gram
        if type(gram) is not TileGram or gram.is_indefinite or gram.cost < DEAR_VALUE:
            return
        size = len(order) ** 2 * np.dtype(gram.precision.dtype).itemsize
        if rows_per_problem <= DENSE_PROBLEM and size <= self.settings.most_bytes:
            with team_of(self.n_jobs) as team:
                self.gram = StoredGram(gram, order, Crew(team, self.deadline))

    def run(
        self, task: Callable[[Solver, int], Result], sizes: Sequence[int], title: str
    ) -> list[Result]:
        """task(solver, index) for each index of `sizes`, which holds each problem's rows."""
        results: list[Any] = [None] * len(sizes)
        order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        is_few = len(sizes) < self.n_jobs
        large = [index for index in order if is_few or sizes[index] >= LARGE_PROBLEM]
        solvers: dict[int, Solver] = {}

        def report(gap: float) -> None:
            if self.verbose:
                advance(0, f"KKT gap {gap:.2g}")

        def run_one(index: int) -> None:
            thread = threading.get_ident()
            if thread not in solvers:  # its first problem is its largest
                crew = Crew(team, self.deadline)
                solvers[thread] = Solver(self.gram, self.settings, sizes[index], crew, report)
            results[index] = task(solvers[thread], index)
            advance()

        with progress(title, len(sizes), self.verbose) as advance:
            for indices, team_size in (large, self.n_jobs), (order[len(large) :], 1):
                if indices:
                    with team_of(team_size) as team:
                        solvers.clear()
                        parallel_map(run_one, indices, self.n_jobs // team_size)
        return results
