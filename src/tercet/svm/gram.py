"""The Gram matrix of the training rows, as the solver sees it: never whole, always recomputed.

The solver asks for two things: the block of a working set, and products of a few of the matrix's
rows with weights. With vector instructions, computing a value again is about as quick as fetching
it from a cache, and memory stays linear in the rows.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.team import Team
from tercet.runtime.threads import check_cancelled
from tercet.svm import tiles
from tercet.svm.rows import (
    LARGEST_BLOCK,
    KernelFunction,
    new_scratch,
    scaled_rows,
    sources_per_pass,
    value_cost,
)
from tercet.svm.tiles import LANES, QUAD, Rows

# In nanoseconds: the least work that is worth waking threads for, and the most between two checks.
SHARED_WORK, UNCHECKED_WORK = 150e3, 40e6
# float32 serves only if it gets every kernel value right to about four digits.
LARGEST_ROUGH_GROWTH = 1e3
TERMS = np.arange(LARGEST_BLOCK)


class Crew:
    """The threads that work on one problem at a time, their buffers, and when they must stop."""

    def __init__(self, team: Team, deadline: float | None, advance: Callable[..., None]) -> None:
        self.team, self.deadline, self.advance = team, deadline, advance
        self._buffers: dict[tuple[int, Any], Any] = {}

    def check(self) -> None:
        check_cancelled()
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError("The support vector machine was not trained by its deadline")

    def buffer(self, member: int, make: Callable[[], Any]) -> Any:
        """One member's own result of `make`."""
        if (member, make) not in self._buffers:
            self._buffers[member, make] = make()
        return self._buffers[member, make]

    def run(self, job: Callable[[int, int], Any], work: float) -> None:
        """job(member, members) on each member, or on this thread alone if the work is slight."""
        self.check()
        if work < SHARED_WORK or self.team.size == 1:
            job(0, 1)
        else:
            self.team.run(job, self.team.size)

    def run_ranges(self, job: Callable[[int, int, int], Any], length: int, cost: float) -> None:
        """job(member, start, stop) over range(length), in whole panels. `cost` is per item."""
        if length * cost < SHARED_WORK:
            job(0, 0, length)
            return
        step = LANES * self.team.size * int(1 + UNCHECKED_WORK / (LANES * cost))
        for first in range(0, length, step):
            last = min(first + step, length)

            def part(member: int, members: int, first: int = first, last: int = last) -> None:
                share = LANES * -((first - last) // (LANES * members))
                if (start := first + member * share) < last:
                    job(member, start, min(start + share, last))

            self.run(part, (last - first) * cost)


class Gram:
    """The rounding error of K[s, t] is about the dtype's epsilon times sizes[s] times sizes[t]."""

    dtype: Any = np.float64
    sizes: np.ndarray
    cost: float  # roughly, nanoseconds per value

    def precise(self) -> "Gram":
        """The same matrix in float64."""
        return self

    def fill_block(self, ids: np.ndarray, block: np.ndarray, crew: Crew) -> None:
        """The corner of `block` becomes K[ids, ids]. The ids fill whole panels."""
        raise NotImplementedError

    def add_products(
        self, ids: np.ndarray, weights: np.ndarray, targets: np.ndarray, out: np.ndarray, crew: Crew
    ) -> None:
        """out += weights @ K[ids, targets]"""
        raise NotImplementedError

    def noise(self, ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A generous estimate of the rounding error in weights @ K[ids, ids]."""
        sizes = self.sizes[ids]
        terms = np.abs(weights) * sizes
        # Most errors add up like a random walk, but those of repeated rows add up in full.
        total = np.sqrt(np.square(terms).sum()) + 0.05 * terms.sum()
        return sizes * (total * np.finfo(self.dtype).eps)


class TileGram(Gram):
    """A built-in kernel."""

    def __init__(
        self, function: KernelFunction, matrix: Any, centre: np.ndarray, dtype: Any, n_jobs: int
    ) -> None:
        self.dtype, self.function = dtype, function
        self.rows = scaled_rows(matrix, centre, function.factor, dtype, n_jobs)
        self.cost = value_cost(self.rows)
        self.sizes, self.growth = self._error_scales()
        self._make_precise = lambda: TileGram(function, matrix, centre, np.float64, n_jobs)
        self._precise: Gram | None = None
        self._lock = threading.Lock()

    def _error_scales(self) -> tuple[np.ndarray, float]:
        """`sizes`, and the worst error of a value, in epsilons and relative to a typical value."""
        function, squares = self.function, -2.0 * self.rows.offsets.astype(np.float64)
        terms = self.rows.values.size / len(squares)
        per_product = 1 + 0.1 * np.sqrt(terms)
        with np.errstate(over="ignore", invalid="ignore"):
            if function.name in ("rbf", "sigmoid"):
                errors = 2 + per_product * squares
                return np.sqrt(errors), errors.max()
            degree, coef0 = (
                (function.degree, abs(function.coef0)) if function.name == "poly" else (1, 0)
            )
            diagonal = (squares + coef0) ** degree
            in_range = 1e-10 < diagonal.max() < 1e10
            errors = (1 + degree) * per_product * diagonal
            return np.sqrt(errors), per_product if in_range else np.inf

    def precise(self) -> Gram:
        if self.dtype == np.float64:
            return self
        with self._lock:
            self._precise = self._precise or self._make_precise()
        return self._precise

    def _new_scratch(self) -> tiles.Scratch:
        return new_scratch(self.rows, min(LARGEST_BLOCK, len(self.sizes) + LANES))

    def fill_block(self, ids: np.ndarray, block: np.ndarray, crew: Crew) -> None:
        def fill(member: int, members: int) -> None:
            scratch = crew.buffer(member, self._new_scratch)
            tiles.fill_block(self.function.formula, self.rows, ids, member, members, scratch, block)

        crew.run(fill, len(ids) ** 2 * self.cost / 2)

    def add_products(
        self, ids: np.ndarray, weights: np.ndarray, targets: np.ndarray, out: np.ndarray, crew: Crew
    ) -> None:
        rows, step = self.rows, sources_per_pass(self.rows, len(ids))
        weights = weights.astype(self.dtype, copy=False)

        def add(member: int, start: int, stop: int) -> None:
            right = rows, targets[start:stop], crew.buffer(member, self._new_scratch)
            for first in range(0, len(ids), step):
                sources = ids[first : first + step]
                terms = np.array([0, len(sources)]), TERMS, weights[first:]
                tiles.add_products(
                    self.function.formula, rows, sources, *terms, *right, out[None, start:stop]
                )

        crew.run_ranges(add, len(targets), len(ids) * self.cost)


@helper
def _add_row(rows: Rows, row: int, weight: float, normal: np.ndarray) -> None:
    if len(rows.indptr):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            normal[rows.indices[entry]] += weight * rows.values[0, entry]
    else:
        for feature in range(rows.width):
            normal[feature] += weight * rows.values[row, feature]


@kernel
def _sum_rows(rows: Rows, ids: np.ndarray, weights: np.ndarray, normal: np.ndarray) -> None:
    for s in range(len(ids)):
        _add_row(rows, ids[s], weights[s], normal)


@kernel
def _add_projections(rows: Rows, normal: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(targets)):
        row = targets[t]
        if len(rows.indptr):
            total = 0.0
            for entry in range(rows.indptr[row], rows.indptr[row + 1]):
                total += rows.values[0, entry] * normal[rows.indices[entry]]
        else:
            sums = simd.splat(0.0, QUAD)
            for at in range(0, rows.width, QUAD):
                sums += simd.load(rows.values, (row, at), QUAD) * simd.load(normal, at, QUAD)
            total = simd.sum_lanes(sums)
        out[t] += total


class LinearGram(TileGram):
    """The linear kernel, whose products go through one weight vector."""

    def add_products(
        self, ids: np.ndarray, weights: np.ndarray, targets: np.ndarray, out: np.ndarray, crew: Crew
    ) -> None:
        normal = np.zeros(self.rows.width + QUAD)
        _sum_rows(self.rows, ids, weights, normal)

        def add(_: int, start: int, stop: int) -> None:
            _add_projections(self.rows, normal, targets[start:stop], out[start:stop])

        crew.run_ranges(add, len(targets), 4 * self.cost)


def built_in_gram(
    function: KernelFunction, matrix: Any, centre: np.ndarray, rough: bool, n_jobs: int
) -> Gram:
    """In float32 if that is allowed (`rough`) and good enough."""
    gram: TileGram | None = None
    if function.name == "linear":
        gram = LinearGram(function, matrix, centre, np.float64, n_jobs)
    elif rough:
        gram = TileGram(function, matrix, centre, np.float32, n_jobs)
        if gram.growth < LARGEST_ROUGH_GROWTH:
            return gram
        gram = None
    gram = gram or TileGram(function, matrix, centre, np.float64, n_jobs)
    if not gram.sizes.max() < 1e100:
        raise ValueError(
            f"The {function.name} kernel overflows on these rows: set standardize=True, "
            "or lower gamma or degree"
        )
    return gram
