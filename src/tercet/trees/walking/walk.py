"""Prediction for any forest, on any table, by walking from each root to a leaf.

Costs here are per row, in steps down a tree.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.data.cells import INFINITY
from tercet.data.encoding import refuse_infinity
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.runtime.structs import data_address
from tercet.runtime.threads import check_cancelled, parallel_ranges, thread_count
from tercet.trees.forest import Forest
from tercet.trees.walking.compact import VECTOR, Compact, compact
from tercet.trees.walking.descent import LANES_SHAPE, walk_rows
from tercet.trees.walking.exits import exits_of, hop_rows
from tercet.trees.walking.tiles import row_stride

FEW_STEPS = 150_000  # up to here, threads cost more than they save
STEPS_PER_CALL = 1 << 24
CELLS_PER_STEP = 8  # scanning this many costs as much as a step
STEPS_PER_GRADE = 0.3  # from so many steps for each column, grades save more than they cost
STEPS_PER_HOP, NODES_PER_STEP = 12, 16
SAMPLED_CELLS = 1024
TILE_CELLS = 1 << 15, 1 << 20  # least and most
IN_PLACE = Table(Schema(1), np.empty((0, 1))).cells  # stands in for cells that are not read
NO_SUMS, NO_LEAVES, NO_FORKS = np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 2))
NO_GRADES = np.empty(0, np.uint32)


def add_predictions(
    forest: Forest,
    table: Table,
    out: np.ndarray,
    n_jobs: int | None = None,
    first_tree: int = 0,
    last_tree: int | None = None,
    scan: bool = False,
) -> None:
    """Adds the answers of trees first_tree to last_tree - 1, in order, to out[row, output].

    `scan` is for a table that has not yet been checked for infinity.
    """
    if len(out) != table.n_rows or not out.flags.c_contiguous:
        raise ValueError("out must be C-ordered, with one row for each of the table's")
    wanted = range(forest.n_trees)[first_tree:last_tree]
    _walk(forest, table, wanted, (out, NO_LEAVES), n_jobs, scan)


def leaves(
    forest: Forest, table: Table, n_jobs: int | None = None, scan: bool = False
) -> np.ndarray:
    """Rows by trees: the leaf's index in `nodes`. Of several leaves, the heavier branch's."""
    reached = np.empty((table.n_rows, forest.n_trees), np.int64)
    _walk(forest, table, range(forest.n_trees), (NO_SUMS, reached), n_jobs, scan)
    return reached


def _walk(
    forest: Forest,
    table: Table,
    wanted: range,
    outputs: tuple[np.ndarray, np.ndarray],
    n_jobs: int | None,
    scan: bool,
) -> None:
    if not (table.n_rows and wanted):
        if scan:
            refuse_infinity(table, n_jobs)
        return
    trees, values = compact(forest, table.n_features), table.values
    width, steps = len(trees.columns), len(wanted) * trees.mean_depth
    grades = trees.has_sets or steps > STEPS_PER_GRADE * width
    is_block = isinstance(values, np.ndarray) and values.flags.c_contiguous and table.rows is None
    in_place = is_block and (width == table.n_features or not grades)
    if scan and not in_place:
        refuse_infinity(table, n_jobs)
    if table.is_sparse and not trees.has_sets:
        hops = _cost_of_hopping(trees, table, len(wanted))
        if hops * (1 + grades) < steps and (table.is_complete or not np.isnan(values.data).any()):
            return _hop(trees, table, wanted, outputs, n_jobs, hops)
    width = table.n_features if in_place else width
    cells = IN_PLACE if in_place else table.cells
    tile_rows = _tile_rows(forest, width, len(wanted))

    def walk_range(start: int, stop: int) -> int:
        size, found = min(tile_rows, stop - start), 0
        source = (data_address(values), values.itemsize, width) if in_place else (0, 8, width)
        work = (
            np.empty(LANES_SHAPE, np.int64),
            NO_SUMS if in_place else np.zeros((size + 1, width)),
            np.empty(size * row_stride(trees, True) + VECTOR, np.uint32) if grades else NO_GRADES,
            np.empty((trees.most_forks, 2)) if trees.most_forks else NO_FORKS,
        )
        step = 1 + int(STEPS_PER_CALL / ((stop - start) * trees.mean_depth))
        for first in wanted[::step]:
            check_cancelled()
            part, scans = (first, min(first + step, wanted.stop)), scan and in_place
            found |= walk_rows(
                trees, cells, source, (start, stop, size), part, scans, *work, *outputs
            )
        return found

    cost = steps + width / CELLS_PER_STEP * (not table.is_sparse)
    if any(
        found & INFINITY for found in _in_ranges(walk_range, table.n_rows, cost, tile_rows, n_jobs)
    ):
        refuse_infinity(table, n_jobs)


def _tile_rows(forest: Forest, width: int, n_trees: int) -> int:
    """Each tree is fetched once a tile, so large trees want many rows. Small tiles stay cached."""
    least, most = TILE_CELLS
    cells = max(16 * len(forest.nodes) // forest.n_trees, least, 2 * VECTOR // n_trees * width)
    return max(1, min(cells, most) // width)


def _in_ranges(
    function: Callable[[int, int], Any],
    n_rows: int,
    cost: float,
    least_rows: int,
    n_jobs: int | None,
) -> list[Any]:
    if n_rows * cost <= FEW_STEPS:
        return [function(0, n_rows)]
    threads, most_rows = thread_count(n_jobs), max(least_rows, int(STEPS_PER_CALL / cost))
    n_tasks = -(-n_rows // (most_rows * threads)) * threads
    return parallel_ranges(function, n_rows, -(-n_rows // n_tasks), threads)


def _cost_of_hopping(trees: Compact, table: Table, n_trees: int) -> float:
    features = table.values.indices
    sample = features[:: 1 + len(features) // SAMPLED_CELLS]
    per_cell = 1 + trees.n_tests.take(sample).sum() / max(1, len(sample))
    setting_up = len(trees.nodes) / NODES_PER_STEP
    return (per_cell * len(features) + setting_up) / table.n_rows + STEPS_PER_HOP * n_trees


def _hop(
    trees: Compact,
    table: Table,
    wanted: range,
    outputs: tuple[np.ndarray, np.ndarray],
    n_jobs: int | None,
    cost: float,
) -> None:
    exits, cells, part = exits_of(trees), table.cells, (wanted.start, wanted.stop)

    def hop_range(start: int, stop: int) -> None:
        pairs = np.empty((2, len(exits.tests) + VECTOR), np.int32)
        first_exit = np.zeros(len(exits.trail_of), np.int32)
        hop_rows(trees, exits, cells, (start, stop), part, pairs, first_exit, *outputs)

    _in_ranges(hop_range, table.n_rows, cost, 1, n_jobs)
