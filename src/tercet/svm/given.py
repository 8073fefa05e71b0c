"""Gram matrices that are not recomputed by tiles: stored ones, and the user's own function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel
from tercet.runtime.structs import Struct, aligned_zeros, data_address
from tercet.svm.crew import Crew
from tercet.svm.function import Precision
from tercet.svm.gram import AIM, Gram, TileGram
from tercet.svm.panels import LANES, id_at

VALUES_PER_CALL = 1 << 22
DIAGONAL_RUN = 128


def call_kernel(function: Callable[[Any, Any], Any], left: Any, right: Any) -> np.ndarray:
    """function(left, right), checked."""
    values = function(left, right)
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
    if values.shape != (shape := (left.shape[0], right.shape[0])):
        raise ValueError(
            f"kernel(A, B) must give a value for each row of A and each row of B: "
            f"shape {shape}, not {values.shape}"
        )
    if not np.isfinite(values).all():
        raise ValueError("kernel(A, B) gave NaN or infinity")
    return values


def _error_sizes(diagonal: np.ndarray) -> np.ndarray:
    return np.sqrt(np.finfo(float).eps * np.abs(diagonal, dtype=float))


class _Matrix(Struct):
    """Of float32 or float64. It is given by address, so that both have the same machine code."""

    address: int
    width: int
    itemsize: int
    rows: np.ndarray  # the matrix's line for each training row
    columns: np.ndarray


@inline
def _line_address(matrix: _Matrix, ids: np.ndarray, position: int) -> int:
    return matrix.address + matrix.rows[id_at(ids, position)] * matrix.width * matrix.itemsize


@inline
def _copy_lines(matrix: _Matrix, ids: Any, columns: Any, block: np.ndarray, dtype: type) -> None:
    for s in range(len(ids)):
        line = simd.array_at(_line_address(matrix, ids, s), matrix.width, dtype)
        ahead = simd.array_at(_line_address(matrix, ids, s + 2), matrix.width, dtype)
        for t in range(len(ids)):
            simd.prefetch(ahead, columns[t])
            block[s, t] = line[columns[t]]


@kernel
def _copy_block(matrix: _Matrix, ids: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
    if matrix.itemsize == 4:
        _copy_lines(matrix, ids, columns, block, np.float32)
    else:
        _copy_lines(matrix, ids, columns, block, np.float64)


@inline
def _weight_at(weights: np.ndarray, position: int) -> float:
    return weights[position] if position < len(weights) else 0.0


@inline
def _add_lines(
    matrix: _Matrix, ids: Any, weights: Any, columns: Any, out: Any, dtype: type
) -> None:
    # Four rows at a time wait for memory together. A ragged end adds its last row times 0.
    for s in range(0, len(ids), 4):
        a = simd.array_at(_line_address(matrix, ids, s), matrix.width, dtype)
        b = simd.array_at(_line_address(matrix, ids, s + 1), matrix.width, dtype)
        c = simd.array_at(_line_address(matrix, ids, s + 2), matrix.width, dtype)
        d = simd.array_at(_line_address(matrix, ids, s + 3), matrix.width, dtype)
        first, second = weights[s], _weight_at(weights, s + 1)
        third, fourth = _weight_at(weights, s + 2), _weight_at(weights, s + 3)
        for t in range(len(columns)):
            at = columns[t]
            out[t] += (first * a[at] + second * b[at]) + (third * c[at] + fourth * d[at])


@kernel
def _add_rows(
    matrix: _Matrix, ids: np.ndarray, weights: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    if matrix.itemsize == 4:
        _add_lines(matrix, ids, weights, columns, out, np.float32)
    else:
        _add_lines(matrix, ids, weights, columns, out, np.float64)


class MatrixGram(Gram):
    """A matrix with a line for each training row. `columns` says which column is that row's."""

    # Scattered values are slow to gather and runs are quick, so blocks are kept small.
    cost, members = 0.5, (96, 96)

    def __init__(self, values: np.ndarray, columns: np.ndarray) -> None:
        rows = np.arange(len(columns))
        self._hold(np.ascontiguousarray(values), rows, columns)
        self.sizes = _error_sizes(values[rows, columns])

    def _hold(self, values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        self.values = values
        self.matrix = _Matrix(data_address(values), values.shape[1], values.itemsize, rows, columns)

    def fill_block(self, ids: np.ndarray, block: np.ndarray, crew: Crew) -> None:
        _copy_block(self.matrix, ids, self.matrix.columns[ids], block)

    def add_products(
        self, ids: np.ndarray, weights: np.ndarray, targets: np.ndarray, out: np.ndarray, crew: Crew
    ) -> None:
        columns = self.matrix.columns[targets]

        def add(_: int, start: int, stop: int) -> None:
            _add_rows(self.matrix, ids, weights, columns[start:stop], out[start:stop])

        crew.run_ranges(add, len(targets), len(ids) * self.cost)


class StoredGram(MatrixGram):
    """All of a built-in kernel's matrix, for when the same values would be computed many times.

    It is laid out in the given order of the rows, in which each problem should find long runs.
    """

    def __init__(self, source: TileGram, order: np.ndarray, crew: Crew) -> None:
        self.source, self.precision, self.sizes = source, source.precision, source.sizes
        ids = np.pad(order, (0, -len(order) % LANES), "edge")
        values = aligned_zeros((len(ids), len(ids) | LANES), source.precision.dtype)
        source.fill_block(ids, values, crew)
        if source.precision is Precision.PACKED:  # every problem is checked in float32
            source.in_precision(Precision.SINGLE, crew.team.size)
        places = np.argsort(order)
        self._hold(values, places, places)

    @property
    def aim(self) -> float:
        """Further steps are cheap here, and values in a finer precision are dear."""
        return AIM[Precision.DOUBLE if self.precision is Precision.DOUBLE else Precision.PACKED]

    def precise(self) -> Gram:
        return self if self.precision is Precision.DOUBLE else self.source.precise()

    def recompute(
        self, ids: np.ndarray, weights: np.ndarray, chosen: np.ndarray, enough: float, crew: Crew
    ) -> tuple[np.ndarray, Any]:
        return self.source.recompute(ids, weights, chosen, enough, crew)


class CallableGram(Gram):
    """For a matrix too large to keep. The function is only called from the fitting thread."""

    cost, members = 10.0, (512, 512)

    def __init__(self, function: Callable[[Any, Any], Any], matrix: Any) -> None:
        self.function, self.matrix = function, matrix
        runs = (matrix[t : t + DIAGONAL_RUN] for t in range(0, matrix.shape[0], DIAGONAL_RUN))
        diagonal = np.concatenate([call_kernel(function, run, run).diagonal() for run in runs])
        self.sizes = _error_sizes(diagonal)

    def fill_block(self, ids: np.ndarray, block: np.ndarray, crew: Crew) -> None:
        rows = self.matrix[ids]
        block[: len(ids), : len(ids)] = call_kernel(self.function, rows, rows)

    def add_products(
        self, ids: np.ndarray, weights: np.ndarray, targets: np.ndarray, out: np.ndarray, crew: Crew
    ) -> None:
        sources, step = self.matrix[ids], max(1, VALUES_PER_CALL // len(ids))
        for start in range(0, len(targets), step):
            crew.check()
            values = call_kernel(self.function, sources, self.matrix[targets[start : start + step]])
            out[start : start + step] += np.einsum("s,st", weights, values)


def callable_gram(function: Callable[[Any, Any], Any], matrix: Any, most_bytes: float) -> Gram:
    count = matrix.shape[0]
    if 8 * count**2 > most_bytes:
        return CallableGram(function, matrix)
    return MatrixGram(call_kernel(function, matrix, matrix), np.arange(count))
