"""The Gram matrix of the training rows, as the solver sees it.

The solver asks for two things: the block of a working set, and products of a few of the matrix's
rows with weights. With vector instructions, computing a value again is about as quick as fetching
it from a cache, and memory stays linear in the rows.
"""

import math
import threading
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.svm import tiles
from tercet.svm.crew import UNCHECKED_WORK, Crew
from tercet.svm.function import KernelFunction, Precision, summed_error
from tercet.svm.panels import QUAD, SPARE, Rows, Scratch
from tercet.svm.scaling import can_pack, new_scaling, scaled_rows
from tercet.svm.sizing import (
    LARGEST_BLOCK,
    new_scratch,
    sources_per_pass,
    terms_per_row,
    value_cost,
)

TERMS = np.arange(LARGEST_BLOCK)
AIM = {Precision.PACKED: 0.4, Precision.SINGLE: 0.8, Precision.DOUBLE: 0.95}


class Gram:
    """The rounding error of K[s, t] is about sizes[s] * sizes[t]."""

    precision = Precision.DOUBLE
    is_indefinite = False  # known to be so for most rows
    members = 128, 512  # the least and the most in a usual working set
    sizes: np.ndarray
    cost: float  # roughly, nanoseconds per value

    @property
    def aim(self) -> float:
        """The share of tol to aim at: what is left over covers rounding errors."""
        return AIM[self.precision]

    def precise(self) -> Gram:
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
        return _noise(self.sizes[ids], weights)

    def recompute(
        self, ids: np.ndarray, weights: np.ndarray, chosen: np.ndarray, enough: float, crew: Crew
    ) -> tuple[np.ndarray, Any]:
        """weights @ K[ids, ids[chosen]] afresh, and its noise: under `enough`, or else float64's,
        which counts as none.
        """
        products, used = np.zeros(len(chosen)), weights.nonzero()[0]
        if len(used):
            self.add_products(ids[used], weights[used], ids[chosen], products, crew)
        return products, 0.0


def _noise(sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    terms = np.abs(weights) * sizes
    return sizes * summed_error(np.square(terms).sum(), terms.sum())


class TileGram(Gram):
    """A built-in kernel."""

    def __init__(
        self,
        function: KernelFunction,
        matrix: Any,
        centre: np.ndarray,
        precision: Precision,
        n_jobs: int = 1,
    ) -> None:
        self.function, self.matrix, self.centre = function, matrix, centre
        self.precision, self.is_indefinite = precision, function.name == "sigmoid"
        self.rows = scaled_rows(new_scaling(function, centre), matrix, precision, n_jobs)
        self.cost = value_cost(self.rows)
        if len(self.rows.indptr) and function.name != "linear":
            self.members = 512, 512  # sparse panels are slow to pack, so each should serve many
        self.sizes = function.error_sizes(self.rows.squares, terms_per_row(self.rows), precision)
        self._others: dict[Precision, TileGram] = {}
        self._lock = threading.Lock()

    def recompute(
        self, ids: np.ndarray, weights: np.ndarray, chosen: np.ndarray, enough: float, crew: Crew
    ) -> tuple[np.ndarray, Any]:
        if self.precision is Precision.DOUBLE:
            return super().recompute(ids, weights, chosen, enough, crew)
        precision, noise = Precision.DOUBLE, np.zeros(len(chosen))
        if self.precision is Precision.PACKED:
            scales = self.rows.squares[ids], terms_per_row(self.rows), Precision.SINGLE
            single = _noise(self.function.error_sizes(*scales), weights)[chosen]
            if single.mean() < enough:
                precision, noise = Precision.SINGLE, single
        finer = self._others.get(precision)
        if finer is None:  # a copy of only the rows that take part
            involved = weights != 0
            involved[chosen] = True
            rows = self.matrix[ids[involved]]
            finer = TileGram(self.function, rows, self.centre, precision, crew.team.size)
            ids, crew = np.cumsum(involved) - 1, Crew(crew.team, crew.deadline)
        return Gram.recompute(finer, ids, weights, chosen, 0, crew)[0], noise

    def in_precision(self, precision: Precision, n_jobs: int = 1) -> TileGram:
        """The same matrix, which is kept for later calls."""
        if precision is self.precision:
            return self
        with self._lock:
            if precision not in self._others:
                rows = self.function, self.matrix, self.centre
                self._others[precision] = TileGram(*rows, precision, n_jobs)
        return self._others[precision]

    def precise(self) -> Gram:
        return self.in_precision(Precision.DOUBLE)

    def _scratch(self, crew: Crew, member: int, left_rows: int) -> Scratch:
        scratch = crew.buffers.get((self, member))
        if scratch is None or len(scratch.tile) < left_rows + SPARE:
            scratch = crew.buffers[self, member] = new_scratch(self.rows, 2 * left_rows)
        return scratch

    def fill_block(self, ids: np.ndarray, block: np.ndarray, crew: Crew) -> None:
        work = len(ids) ** 2 * self.cost / 2
        turns = math.ceil(work / (UNCHECKED_WORK * crew.team.size))
        for turn in range(turns):

            def fill(member: int, members: int, turn: int = turn) -> None:
                panels = turn * members + member, turns * members
                scratch = self._scratch(crew, member, len(ids))
                tiles.fill_block(self.function.formula, self.rows, ids, *panels, scratch, block)

            crew.run(fill, work)

    def add_products(
        self, ids: np.ndarray, weights: np.ndarray, targets: np.ndarray, out: np.ndarray, crew: Crew
    ) -> None:
        rows, step = self.rows, sources_per_pass(self.rows, len(ids))
        weights = weights.astype(self.precision.dtype, copy=False)

        def add(member: int, start: int, stop: int) -> None:
            right = rows, targets[start:stop], self._scratch(crew, member, step)
            for first in range(0, len(ids), step):
                sources = ids[first : first + step]
                terms = np.array([0, len(sources)]), TERMS, weights[first:]
                tiles.add_products(
                    self.function.formula, rows, sources, *terms, *right, out[None, start:stop]
                )

        crew.run_ranges(add, len(targets), len(ids) * self.cost)


@kernel
def _sum_rows(rows: Rows, ids: np.ndarray, weights: np.ndarray, normal: np.ndarray) -> None:
    for s in range(len(ids)):
        row, weight = ids[s], weights[s]
        if len(rows.indptr):
            for entry in range(rows.indptr[row], rows.indptr[row + 1]):
                normal[rows.indices[entry]] += weight * rows.values[0, entry]
        else:
            for feature in range(rows.width):
                normal[feature] += weight * rows.values[row, feature]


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
    """In the quickest precision that is good enough. Without `rough`, in float64."""
    if rough and function.name != "linear":
        # With a sigmoid kernel, the errors of packing could lead to another optimum.
        is_packed = can_pack(matrix) and function.name != "sigmoid"
        precision = Precision.PACKED if is_packed else Precision.SINGLE
        gram = TileGram(function, matrix, centre, precision, n_jobs)
        if function.suits_float32(gram.rows.squares):
            return gram
    kind = LinearGram if function.name == "linear" else TileGram
    gram = kind(function, matrix, centre, Precision.DOUBLE, n_jobs)
    if not gram.sizes.max() < 1e60:
        raise ValueError(
            f"The {function.name} kernel overflows on these rows: set standardize=True, "
            "or lower gamma or degree"
        )
    return gram
