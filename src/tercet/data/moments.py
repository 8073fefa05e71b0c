"""The weighted mean and variance of every feature, in one pass, on one machine or several."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.data.quads import QUAD, read_quad
from tercet.data.reduce import Reduce, summed
from tercet.data.table import NO_FLOATS, Table
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct
from tercet.runtime.threads import parallel_ranges

LANES, BLOCK = 16, 128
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
def _offset_sums(values: np.ndarray, weights: np.ndarray, origin: float) -> tuple[float, float]:
    total = squares = simd.splat(0.0, LANES)
    for i in range(0, len(weights), LANES):
        offset = simd.load(values, i, LANES) - origin
        weighted = offset * simd.load(weights, i, LANES)
        total, squares = total + weighted, simd.multiply_add(weighted, offset, squares)
    return simd.sum_lanes(total), simd.sum_lanes(squares)


@helper
def _close_gaps(values: np.ndarray, weights: np.ndarray, origin: float) -> tuple[float, float]:
    """Puts the origin in each gap. Returns the weights of the other values, and of the gaps."""
    present = absent = simd.splat(0.0, QUAD)
    for i in range(0, len(weights), QUAD):
        x, weight = simd.load(values, i, QUAD), simd.load(weights, i, QUAD)
        counted = simd.select(x == x, weight, 0.0)
        present, absent = present + counted, absent + (weight - counted)
        simd.store(values, i, simd.select(x == x, x, origin))
    return simd.sum_lanes(present), simd.sum_lanes(absent)


@helper
def _add_block(values: np.ndarray, weights: np.ndarray, weight: float, sums: np.ndarray) -> None:
    """`weights` are whole vectors, 0 past the last row, and `weight` is their sum."""
    for i in range(len(weights) if sums[WEIGHT] == 0 else 0):
        if values[i] == values[i]:
            sums[ORIGIN] = values[i]
            break
    total, squares = _offset_sums(values, weights, sums[ORIGIN])
    if total != total:
        weight, gap_weight = _close_gaps(values, weights, sums[ORIGIN])
        total, squares = _offset_sums(values, weights, sums[ORIGIN])
        sums[GAP_WEIGHT] += gap_weight
    sums[WEIGHT] += weight
    sums[SUM] += total
    sums[SQUARES] += squares


@kernel
def _sum_dense(rows: _Rows, start: int, stop: int, scratch: np.ndarray, sums: np.ndarray) -> None:
    for first in range(start, stop, BLOCK):
        count, weight = simd.minimum(stop - first, BLOCK), 0.0
        weights = scratch[QUAD][: count + -count % LANES]
        for i in range(len(weights)):
            weights[i] = i < count
        for i in range(count if len(rows.weights) else 0):
            weights[i] = rows.weights[first + i]
            weight += weights[i]
        weight = weight if len(rows.weights) else np.float64(count)
        for feature in range(len(sums)):
            if feature % QUAD == 0:
                read_quad(rows.cells, feature, first, count, scratch)
            _add_block(scratch[feature % QUAD], weights, weight, sums[feature])


@kernel
def _sum_sparse(rows: _Rows, start: int, stop: int, sums: np.ndarray) -> None:
    cells, step = rows.cells, 1 if len(rows.weights) else stop - start + 1  # rows of one weight
    for row in range(start, stop, step):
        weight = rows.weights[row] if len(rows.weights) else 1.0
        for entry in range(cells.indptr[row], cells.indptr[simd.minimum(row + step, stop)]):
            feature, value = cells.indices[entry], cells.data[entry]
            if value != value:
                sums[feature, GAP_WEIGHT] += weight
                continue
            origin = simd.select(sums[feature, WEIGHT] == 0, value, sums[feature, ORIGIN])
            sums[feature, ORIGIN] = origin
            sums[feature, WEIGHT] += weight
            sums[feature, SUM] += weight * (value - origin)
            sums[feature, SQUARES] += weight * (value - origin) * (value - origin)


@kernel
def _merge(groups: np.ndarray, total: float, has_zeros: bool, out: np.ndarray) -> None:
    """The lines of `out` become each feature's mean, variance, weight present, and gaps' weight."""
    for feature in range(groups.shape[1]):
        present = gaps = weighted = 0.0
        for group in range(len(groups)):
            sums = groups[group, feature]
            present, gaps = present + sums[WEIGHT], gaps + sums[GAP_WEIGHT]
            weighted += sums[WEIGHT] * sums[ORIGIN] + sums[SUM]
        zeros = total - present - gaps
        if zeros < 1e-13 * total or not has_zeros:  # rounding leaves some of a full feature
            zeros = 0.0
        mean = weighted / (present + zeros) if present + zeros > 0 else 0.0
        squares = zeros * (mean * mean)
        for group in range(len(groups)):
            sums = groups[group, feature]
            if sums[WEIGHT] > 0:
                offset = sums[SUM] / sums[WEIGHT]
                apart = sums[ORIGIN] + offset - mean
                squares += sums[SQUARES] - sums[SUM] * offset + sums[WEIGHT] * apart * apart
        is_constant = squares / total <= (ROUNDING * mean) * (ROUNDING * mean)
        out[0, feature], out[1, feature] = mean, 0.0 if is_constant else squares / total
        out[2, feature], out[3, feature] = present + zeros, gaps


def _merged(groups: Any, total: float, has_zeros: bool) -> np.ndarray:
    out = np.empty((4, len(groups[0])))
    _merge(np.array(groups), total or 1.0, has_zeros, out)
    return out


def _group_sums(table: Table, weights: np.ndarray | None, n_jobs: int | None) -> list[np.ndarray]:
    """For each group of rows, features by the five sums. Sparse tables count stored cells only."""
    rows = _Rows(table.cells, NO_FLOATS if weights is None else weights)

    def add(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((table.n_features, 5))
        if table.is_sparse:
            _sum_sparse(rows, start, stop, sums)
        else:
            _sum_dense(rows, start, stop, np.zeros((QUAD + 1, BLOCK)), sums)
        return sums

    step = BLOCK * max(4, CELLS_PER_TASK // (BLOCK * table.n_features))
    if table.is_sparse:
        per_task = max(CELLS_PER_TASK, 20 * table.n_features)
        step = -(-table.n_rows // (1 + len(table.values.data) // per_task))
    return parallel_ranges(add, table.n_rows, step, n_jobs)


def _over_workers(own: np.ndarray, own_total: float, reduce: Reduce) -> tuple[np.ndarray, float]:
    own_mean, variance, own_weight, gaps = own
    local = [own_weight * own_mean, own_weight, gaps, np.full_like(gaps, own_total)]
    weighted, weight, gaps, totals = summed(local, reduce)
    mean = weighted / np.where(weight > 0, weight, np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = summed(variance * own_total + own_weight * (own_mean - mean) ** 2, reduce)
    group = np.column_stack([mean, weight, np.zeros_like(mean), squares, gaps])
    return _merged([group], float(totals[0]), False), float(totals[0])


def feature_moments(
    table: Table, weights: np.ndarray | None, reduce: Reduce = None, n_jobs: int | None = None
) -> Moments:
    total = float(table.n_rows if weights is None else weights.sum())
    groups = _group_sums(table, weights, n_jobs)
    merged = _merged(groups, total, table.is_sparse and table.n_rows > 0)
    if reduce:
        merged, total = _over_workers(merged, total, reduce)
    return Moments(total, merged[0], merged[1], merged[3] > 0)
