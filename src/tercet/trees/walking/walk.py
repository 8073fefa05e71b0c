"""Prediction for any forest, on any table, by walking from each root to a leaf.

Costs here are per row, in steps down a tree.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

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
SAMPLED_CELLS, STEPS_PER_ESTIMATE = 1024, 10_000  # for the cost of hopping
TILE_CELLS = 1 << 15, 1 << 20  # least and most
CELLS_PER_NODE, FEWEST_LANES = 16, 16
IN_PLACE = Table(Schema(1), np.empty((0, 1))).cells  # stands in for cells that are not read
NO_SUMS, NO_LEAVES, NO_FORKS = np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 2))
NO_COPY, NO_GRADES = np.empty((0, 0)), np.empty(0, np.uint32)


class _Job(NamedTuple):
    table: Table
    wanted: range  # of trees
    sums: np.ndarray
    reached: np.ndarray
    n_jobs: int | None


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
    _run(forest, _Job(table, wanted, out, NO_LEAVES, n_jobs), scan)


def leaves(
    forest: Forest, table: Table, n_jobs: int | None = None, scan: bool = False
) -> np.ndarray:
    """Rows by trees: the leaf's index in `nodes`. Of several leaves, the heavier branch's."""
    reached = np.empty((table.n_rows, forest.n_trees), np.int64)
    _run(forest, _Job(table, range(forest.n_trees), NO_SUMS, reached, n_jobs), scan)
    return reached


def _run(forest: Forest, job: _Job, scan: bool) -> None:
    """Picks the quickest way: grades or values, read in place or from a copy, or else hopping."""
    table, values = job.table, job.table.values
    if not (table.n_rows and job.wanted):
        if scan:
            refuse_infinity(table, job.n_jobs)
        return
    trees = compact(forest, table.n_features)
    width, steps = len(trees.columns), len(job.wanted) * trees.mean_depth
    grades = trees.has_sets or steps > STEPS_PER_GRADE * width
    is_block = isinstance(values, np.ndarray) and values.flags.c_contiguous and table.rows is None
    in_place = is_block and (width == table.n_features or not grades)
    hops = math.inf
    if table.is_sparse and not trees.has_sets and table.n_rows * steps > STEPS_PER_ESTIMATE:
        hops = _cost_of_hopping(trees, table, len(job.wanted))
    may_hop = hops * (1 + grades) < steps  # a step on grades takes half as long as one on values
    scans_tiles = scan and (in_place or table.is_sparse) and not may_hop
    if scan and not scans_tiles:
        refuse_infinity(table, job.n_jobs)
    if may_hop and (table.is_complete or not np.isnan(values.data).any()):
        _hop(trees, job, hops)
    elif _walk(trees, job, grades, in_place, scans_tiles):
        refuse_infinity(table, job.n_jobs)


def _walk(trees: Compact, job: _Job, grades: bool, in_place: bool, scans: bool) -> bool:
    """Returns whether it scanned an infinity."""
    table, wanted, outputs = job.table, job.wanted, (job.sums, job.reached)
    if in_place:
        width, cells = table.n_features, IN_PLACE
        source = data_address(table.values), table.values.itemsize, width
    else:
        width, cells = len(trees.columns), table.cells
        source = 0, 8, width
    tile_rows = _tile_rows(trees, width, len(wanted))

    def walk_range(start: int, stop: int) -> int:
        size, found = min(tile_rows, stop - start), 0
        work = (
            np.empty(LANES_SHAPE, np.int64),
            NO_COPY if in_place else np.zeros((size + 1, width)),
            np.empty(size * row_stride(trees, True) + VECTOR, np.uint32) if grades else NO_GRADES,
            np.empty((trees.most_forks, 2)) if trees.most_forks else NO_FORKS,
        )
        step = 1 + int(STEPS_PER_CALL / ((stop - start) * trees.mean_depth))
        for first in wanted[::step]:
            check_cancelled()
            span, part = (start, stop, size), (first, min(first + step, wanted.stop))
            found |= walk_rows(trees, cells, source, span, part, scans, *work, *outputs)
        return found & INFINITY

    reading = len(cells.data) / table.n_rows if table.is_sparse else width / CELLS_PER_STEP
    cost = len(wanted) * trees.mean_depth + reading
    return any(_in_ranges(walk_range, job, cost, tile_rows))


def _tile_rows(trees: Compact, width: int, n_wanted: int) -> int:
    """Each tree is fetched once a tile, so large trees want many rows. Small tiles stay cached."""
    (least, most), tree_size = TILE_CELLS, len(trees.nodes) // len(trees.tree_output)
    cells = max(least, CELLS_PER_NODE * tree_size, FEWEST_LANES // n_wanted * width)
    return max(1, min(cells, most) // width)


def _in_ranges(
    function: Callable[[int, int], Any], job: _Job, cost: float, least_rows: int = 1
) -> list[Any]:
    n_rows = job.table.n_rows
    if n_rows * cost <= FEW_STEPS:
        return [function(0, n_rows)]
    threads, most_rows = thread_count(job.n_jobs), max(least_rows, int(STEPS_PER_CALL / cost))
    n_tasks = -(-n_rows // (most_rows * threads)) * threads
    return parallel_ranges(function, n_rows, -(-n_rows // n_tasks), threads)


def _cost_of_hopping(trees: Compact, table: Table, n_trees: int) -> float:
    features = table.values.indices
    sample = features[:: 1 + len(features) // SAMPLED_CELLS]
    per_cell = 1 + trees.n_tests.take(sample).sum() / max(1, len(sample))
    setting_up = len(trees.nodes) / NODES_PER_STEP
    return (per_cell * len(features) + setting_up) / table.n_rows + STEPS_PER_HOP * n_trees


def _hop(trees: Compact, job: _Job, cost: float) -> None:
    exits, cells, part = exits_of(trees), job.table.cells, (job.wanted.start, job.wanted.stop)

    def hop_range(start: int, stop: int) -> None:
        first_exit = np.zeros(len(exits.leaf_of), np.int64)
        hop_rows(trees, exits, cells, (start, stop), part, first_exit, job.sums, job.reached)

    _in_ranges(hop_range, job, cost)
