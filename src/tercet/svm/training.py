"""Running a fit's problems on threads, over one Gram matrix."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.core.progress import progress
from tercet.runtime.team import team_of
from tercet.runtime.threads import parallel_map
from tercet.svm.crew import Crew
from tercet.svm.embedding import Embedding
from tercet.svm.function import Precision
from tercet.svm.given import StoredGram
from tercet.svm.gram import TileGram
from tercet.svm.solver import FEW_ROWS, Problem, Settings, Solver

DENSE_PROBLEM = 1500  # rows: on no more than these, the solver needs most of the kernel's values
DEAR_VALUE = 2.0  # nanoseconds: a value that takes longer is quicker to fetch
DENSE_SUPPORT = 0.7  # of a sample's rows: with so many support vectors, most values are needed too
LEAST_STRIDE = 4  # a closer sample would cost too much of the fit
SAMPLE_SLACK = 30  # times tol, for the sample's solution
LARGE_PROBLEM = 8000  # rows: so many keep a team of threads busy


class Training:
    """Runs a fit's problems: each large one on a team of threads, and small ones side by side."""

    def __init__(
        self, embedding: Embedding, settings: Settings, deadline: float | None, verbose: bool
    ) -> None:
        self.settings, self.deadline, self.verbose = settings, deadline, verbose
        self.n_jobs = 1 if embedding.function.name == "callable" else embedding.n_jobs
        data = embedding.data
        rough = data.n_rows > FEW_ROWS and not settings.is_hard
        rough = rough and (data.classes is not None or 1e-10 < np.ptp(data.y) < 1e10)
        self.gram = embedding.gram(rough, settings.most_bytes)

    @property
    def has_dear_values(self) -> bool:
        gram = self.gram
        return type(gram) is TileGram and gram.cost >= DEAR_VALUE and not gram.is_indefinite

    def store_values(self, order: np.ndarray, typical: Problem, is_shared: bool) -> None:
        """Stores a matrix of dear values, if it fits and they would otherwise be computed often.

        `is_shared` says that many problems like the typical one overlap.
        """
        gram = self.gram
        assert isinstance(gram, TileGram)
        if len(order) ** 2 * np.dtype(gram.precision.dtype).itemsize > self.settings.most_bytes:
            return
        with team_of(self.n_jobs) as team:
            crew = Crew(team, self.deadline)
            if is_shared and len(typical.rows) <= DENSE_PROBLEM:
                self.gram = StoredGram(gram, order, crew)
            elif self._is_mostly_support(typical, crew):
                if gram.precision is Precision.PACKED:  # its check would need every value again
                    gram = gram.in_precision(Precision.SINGLE, team.size)
                self.gram = StoredGram(gram, order, crew)

    def _is_mostly_support(self, problem: Problem, crew: Crew) -> bool:
        """Judged by a rough solution on a sample, which is slight work beside the whole."""
        stride = -(-len(problem.rows) // FEW_ROWS)
        if stride < LEAST_STRIDE or self.settings.is_hard:
            return False
        sample = Problem(*(values[::stride].copy() for values in vars(problem).values()))
        settings = replace(self.settings, tol=SAMPLE_SLACK * self.settings.tol)
        beta = Solver(self.gram, settings, FEW_ROWS, crew, lambda _: None).solve(sample).beta
        return len(beta.nonzero()[0]) >= DENSE_SUPPORT * len(beta)

    def run[Result](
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
