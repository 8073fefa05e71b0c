"""The weighted mean and variance of every feature, in one pass, on one machine or several."""

from dataclasses import dataclass

import numpy as np

from tercet.data.cells import Cells
from tercet.data.quads import QUAD, read_quad
from tercet.data.reduce import Reduce, summed
from tercet.data.table import NO_FLOATS, Table
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct
from tercet.runtime.threads import parallel_ranges

LANES, BLOCK = 8, 128
CELLS_PER_TASK = 1 << 20
# Values are summed as offsets from the first one, so that a large mean costs no digits.
ORIGIN, WEIGHT, SUM, SQUARES, GAP_WEIGHT = range(5)
ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Moments:
    total: float  # the weight of all rows
    mean: np.ndarray  # of the values that are present; 0 if there is none
    variance: np.ndarray  # once gaps hold the mean; exactly 0 for a constant feature
    has_gaps: np.ndarray


class _Rows(Struct):
    cells: Cells
    weights: np.ndarray  # empty: all 1


@helper
def _add_block(values: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    if sums[WEIGHT] == 0:
        for i in range(BLOCK):
            if values[i] == values[i]:
                sums[ORIGIN] = values[i]
                break
    present = total = squares = absent = simd.splat(0.0, LANES)
    for i in range(0, BLOCK, LANES):
        offset, weight = simd.load(values, i, LANES) - sums[ORIGIN], simd.load(weights, i, LANES)
        counted = simd.select(offset == offset, weight, 0.0)
        offset = simd.select(counted > 0, offset, 0.0)
        present += counted
        absent += weight - counted
        total = simd.multiply_add(offset, counted, total)
        squares = simd.multiply_add(offset * counted, offset, squares)
    sums[WEIGHT] += simd.sum_lanes(present)
    sums[SUM] += simd.sum_lanes(total)
    sums[SQUARES] += simd.sum_lanes(squares)
    sums[GAP_WEIGHT] += simd.sum_lanes(absent)


@kernel
def _sum_dense(rows: _Rows, start: int, stop: int, scratch: np.ndarray, sums: np.ndarray) -> None:
    weights = scratch[QUAD]
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        for i in range(count):
            weights[i] = rows.weights[first + i] if len(rows.weights) else 1.0
        for i in range(count, BLOCK):
            weights[i] = 0.0
            for j in range(QUAD):
                scratch[j, i] = np.nan
        for feature in range(len(sums)):
            if feature % QUAD == 0:
                read_quad(rows.cells, feature, first, count, scratch)
            _add_block(scratch[feature % QUAD], weights, sums[feature])


@kernel
def _sum_sparse(rows: _Rows, start: int, stop: int, sums: np.ndarray) -> None:
    cells = rows.cells
    for row in range(start, stop):
        weight = rows.weights[row] if len(rows.weights) else 1.0
        for entry in range(cells.indptr[row], cells.indptr[row + 1]):
            feature, value = cells.indices[entry], cells.data[entry]
            if value != value:
                sums[feature, GAP_WEIGHT] += weight
                continue
            origin = simd.select(sums[feature, WEIGHT] == 0, value, sums[feature, ORIGIN])
            sums[feature, ORIGIN] = origin
            sums[feature, WEIGHT] += weight
            sums[feature, SUM] += weight * (value - origin)
            sums[feature, SQUARES] += weight * (value - origin) * (value - origin)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def _group_sums(table: Table, weights: np.ndarray | None, n_jobs: int | None) -> np.ndarray:
    """Groups of rows, by features, by the five sums. Sparse tables count stored cells only."""
    rows = _Rows(table.cells, NO_FLOATS if weights is None else weights)

    def add(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((table.n_features, 5))
        if table.is_sparse:
            _sum_sparse(rows, start, stop, sums)
        else:
            _sum_dense(rows, start, stop, np.empty((QUAD + 1, BLOCK)), sums)
        return sums

    step = max(4 * BLOCK, CELLS_PER_TASK // table.n_features)
    if table.is_sparse:
        per_task = max(CELLS_PER_TASK, 20 * table.n_features)
        step = -(-table.n_rows // (1 + table.values.nnz // per_task))
    return np.array(parallel_ranges(add, table.n_rows, step, n_jobs))


def feature_moments(
    table: Table, weights: np.ndarray | None, reduce: Reduce = None, n_jobs: int | None = None
) -> Moments:
    origin, weight, first, second, gaps = _group_sums(table, weights, n_jobs).transpose(2, 0, 1)
    total = float(table.n_rows if weights is None else weights.sum())
    offset = _ratio(first, weight)
    means, gap_weight, present = origin + offset, gaps.sum(axis=0), weight.sum(axis=0)
    zeros = total - present - gap_weight if table.is_sparse else 0 * present
    zeros[zeros < 1e-13 * total] = 0  # what rounding leaves of a feature that is never absent
    local = [(weight * means).sum(axis=0), present + zeros, gap_weight, np.full_like(zeros, total)]
    sums, present, gap_weight, totals = summed(np.array(local), reduce)
    mean = _ratio(sums, present)
    with np.errstate(over="ignore", invalid="ignore"):
        within = second - first * offset
        squares = (within + weight * (means - mean) ** 2).sum(axis=0) + zeros * mean**2
        variance = summed(squares, reduce) / totals[0]
        variance[variance <= (ROUNDING * mean) ** 2] = 0
    return Moments(float(totals[0]), mean, variance, gap_weight > 0)
