"""Scores of new rows, in one pass over the table: the design matrix is never built.

The design is not standardised. A gap takes its feature's fill, and a level or a gap indicator adds
its own coefficient. Coefficients are outputs of the design by scores, and sums are in float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.data.cells import Cells
from tercet.data.design import Design
from tercet.data.encoding import refuse_infinity
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.linear.dense_scores import BLOCK, LANES, new_scratch, score_dense
from tercet.linear.packing import TILE
from tercet.linear.sparse_rows import SPARE, SparseTile, new_tile, score_tile
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.threads import parallel_ranges

TASK_COST, SPARSE_COST = 1 << 20, 6  # in dense cells
SCORES_PER_TASK = 1 << 17


@kernel
def _score_sparse(cells: Cells, coef: Any, start: int, tile: SparseTile, out: np.ndarray) -> bool:
    """As `score_dense`, but a gap too gives a score that is not finite."""
    is_finite = True
    for done in range(0, out.shape[1], TILE):
        count = simd.minimum(out.shape[1] - done, TILE)
        score_tile(cells, start + done, start + done + count, coef, tile)
        for k in range(len(out)):
            for i in range(count):
                out[k, done + i] = tile.scores[k, i]
                is_finite &= tile.scores[k, i] * 0 == 0
    return is_finite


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
    flat = np.zeros(coef.size + n_scores + SPARE)
    weights = flat[:-SPARE].reshape(-1, n_scores)
    weights[:-1], weights[-1] = coef.T, intercept

    def score(table: Table) -> tuple[np.ndarray, bool]:
        cells, layout = table.cells, design.layout

        def run(start: int, stop: int) -> tuple[np.ndarray, bool]:
            out = np.empty((n_scores, stop - start))
            if table.is_sparse:
                is_finite = _score_sparse(cells, flat, start, new_tile(n_scores), out)
            else:
                is_finite = score_dense(cells, layout, weights, start, new_scratch(n_scores), out)
            return finish(out), is_finite

        if table.n_rows <= BLOCK:
            return run(0, table.n_rows)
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
    cells = (
        SPARSE_COST * len(table.values.data) / table.n_rows if table.is_sparse else table.n_features
    )
    rows = min(TASK_COST / ((cells + 2) * (0.6 + 0.4 * n_scores)), SCORES_PER_TASK / n_scores)
    return BLOCK * (1 + int(rows) // BLOCK)
