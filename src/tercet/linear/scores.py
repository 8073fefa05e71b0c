"""Scores of new rows, in one pass over the table: the design matrix is never built.

The design is not standardised. A gap takes its feature's fill, and a level or a gap indicator adds
its own coefficient. Coefficients are outputs of the design by scores, and sums are in float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.data.design import Design, Layout
from tercet.data.encoding import refuse_infinity
from tercet.data.quads import QUAD, read_quad
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.linear.passes import row_times
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.threads import parallel_ranges

LANES, BLOCK = 8, 64
TASK_COST, SPARSE_COST = 1 << 19, 3  # in dense cells
SCORES_PER_TASK = 1 << 17


@helper
def _add_levels(
    layout: Layout, coef: np.ndarray, feature: int, values: np.ndarray, count: int, sums: np.ndarray
) -> None:
    """Adds a feature's levels and its gap indicator. A category's values then become 0."""
    for i in range(count):
        output = -1
        if values[i] != values[i]:
            output = layout.indicator[feature]
        elif layout.n_levels[feature]:
            output, values[i] = layout.first[feature] + int(values[i]), 0
        if output >= 0:
            for k in range(len(sums)):
                sums[k, i] += coef[output, k]


@inline
def _filled(values: np.ndarray, line: int, at: int, fill: float) -> Any:
    x = simd.load(values, (line, at), LANES)
    return simd.select(x == x, x, fill)


@inline
def _add_quad(
    layout: Layout, coef: np.ndarray, f0: int, values: np.ndarray, count: int, sums: np.ndarray
) -> None:
    """Past the last feature, `values` must be 0."""
    first, fill, last = layout.first, layout.fill, len(layout.fill) - 1
    f1, f2, f3 = min(f0 + 1, last), min(f0 + 2, last), min(f0 + 3, last)
    o0, o1, o2, o3 = first[f0], first[f1], first[f2], first[f3]
    fill0, fill1, fill2, fill3 = fill[f0], fill[f1], fill[f2], fill[f3]
    for at in range(0, count, LANES):
        a, b = _filled(values, 0, at, fill0), _filled(values, 1, at, fill1)
        c, d = _filled(values, 2, at, fill2), _filled(values, 3, at, fill3)
        for k in range(len(sums)):
            total = simd.multiply_add(a, coef[o0, k], simd.load(sums, (k, at), LANES))
            total = simd.multiply_add(c, coef[o2, k], simd.multiply_add(b, coef[o1, k], total))
            simd.store(sums, (k, at), simd.multiply_add(d, coef[o3, k], total))


@kernel
def _score_dense(
    cells: Cells, layout: Layout, coef: np.ndarray, start: int, scratch: np.ndarray, out: np.ndarray
) -> bool:
    """out[k, i] is the score of row start + i. Returns whether all are finite."""
    values, sums, n_features = scratch[:QUAD], scratch[QUAD:], len(layout.fill)
    probe = simd.splat(0.0, LANES)
    for done in range(0, out.shape[1], BLOCK):
        count = min(BLOCK, out.shape[1] - done)
        for k in range(len(sums)):
            simd.store(sums, (k, 0), simd.splat(coef[len(coef) - 1, k], BLOCK))
        for quad in range(0, n_features, QUAD):
            read_quad(cells, quad, start + done, count, values)
            for j in range(QUAD):
                if quad + j >= n_features:
                    simd.store(values, (j, 0), simd.splat(0.0, BLOCK))
                elif layout.n_levels[quad + j] or layout.indicator[quad + j] >= 0:
                    _add_levels(layout, coef, quad + j, values[j], count, sums)
            _add_quad(layout, coef, quad, values, count, sums)
        for k in range(len(sums)):
            for at in range(0, count, LANES):
                total = simd.load(sums, (k, at), LANES)
                simd.store_first(out, (k, done + at), total, count - at)
                probe += total * 0
    return simd.sum_lanes(probe) == 0


@kernel
def _score_sparse(cells: Cells, coef: np.ndarray, start: int, out: np.ndarray) -> bool:
    """As `_score_dense`, with `coef` flat. A gap gives a score that is not finite."""
    n_scores, probe = len(out), 0.0
    intercepts = len(coef) - n_scores
    for i in range(out.shape[1]):
        row = start + i
        if n_scores == 1:
            out[0, i] = row_times(cells, row, coef) + coef[-1]
        else:
            for k in range(0, n_scores, LANES):
                count = min(LANES, n_scores - k)
                total = simd.load_first(coef, intercepts + k, LANES, count)
                for entry in range(cells.indptr[row], cells.indptr[row + 1]):
                    line = simd.load_first(coef, cells.indices[entry] * n_scores + k, LANES, count)
                    total = simd.multiply_add(line, cells.data[entry], total)
                for lane in range(count):
                    out[k + lane, i] = simd.lane(total, lane)
        probe += out[0, i] * 0
    return probe == 0


@kernel
def _find_winners(scores: np.ndarray, out: np.ndarray) -> None:
    for at in range(0, len(out), LANES):
        count = len(out) - at
        best, winner = simd.load_first(scores, (0, at), LANES, count), simd.splat(0, LANES)
        if len(scores) == 1:
            winner = simd.select(best > 0, 1, winner)
        for k in range(1, len(scores)):
            score = simd.load_first(scores, (k, at), LANES, count)
            winner, best = simd.select(score > best, k, winner), simd.maximum(score, best)
        simd.store_first(out, at, winner, count)


def winners(scores: np.ndarray) -> np.ndarray:
    """For each column, the first of its highest scores; with one score, whether it is positive."""
    out = np.empty(scores.shape[1], np.int64)
    _find_winners(scores, out)
    return out


def map_scores(
    design: Design,
    table: Table,
    coef: np.ndarray,
    intercept: Any,
    finish: Callable[[np.ndarray], np.ndarray],
    n_jobs: int | None,
) -> np.ndarray:
    """finish(scores by rows) for runs of the rows, joined along the first axis.

    `coef` is scores by outputs of the design. The table need not have been searched for infinity.
    """
    n_scores = len(coef)
    if coef.shape[1] != design.n_outputs:
        raise ValueError(
            f"coef_ must have {design.n_outputs} columns, one for each of design_.names"
        )
    weights = np.empty((design.n_outputs + 1, n_scores))
    weights[:-1], weights[-1] = coef.T, intercept

    def score(table: Table) -> tuple[np.ndarray, bool]:
        cells = table.cells

        def run(start: int, stop: int) -> tuple[np.ndarray, bool]:
            out = np.empty((n_scores, stop - start))
            if table.is_sparse:
                is_finite = _score_sparse(cells, weights.ravel(), start, out)
            else:
                scratch = np.zeros((QUAD + n_scores, BLOCK))
                is_finite = _score_dense(cells, design.layout, weights, start, scratch, out)
            return finish(out), is_finite

        step = _rows_per_task(table, n_scores)
        parts, finite = zip(*parallel_ranges(run, table.n_rows, step, n_jobs), strict=True)
        return parts[0] if len(parts) == 1 else np.concatenate(parts), all(finite)

    result, is_finite = score(table)
    if not is_finite:
        refuse_infinity(table, n_jobs)
        if table.is_sparse:
            result, _ = score(Table(Schema(design.n_outputs), design.transform(table, n_jobs)))
    return result


def _rows_per_task(table: Table, n_scores: int) -> int:
    cells = SPARSE_COST * table.values.nnz / table.n_rows if table.is_sparse else table.n_features
    rows = min(TASK_COST / ((cells + 2) * (0.8 + 0.2 * n_scores)), SCORES_PER_TASK / n_scores)
    return BLOCK * (1 + int(rows) // BLOCK)
