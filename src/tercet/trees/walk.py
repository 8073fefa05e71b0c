"""Prediction for any forest, on any table, by walking from each root to a leaf."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tercet.data.cells import Cells, read_rows
from tercet.data.table import Table
from tercet.runtime.compiler import kernel
from tercet.runtime.threads import check_cancelled, parallel_ranges, thread_count
from tercet.trees.descent import LANES, MASK_WORDS, Trees, walk_rows
from tercet.trees.forest import FLAG_BITS, LEAF, MISSING_BOTH, Forest

FEW_WALKS = 4096  # up to this many rows times trees, threads cost more than they save
WALKS_PER_CALL = 1 << 19
FEW_CELLS = 1 << 12
TILE_BYTES = 1 << 18, 1 << 23  # least and most
NO_SUMS, NO_LEAVES, NO_FORKS = np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 2))


@dataclass(frozen=True)
class _Plan:
    trees: Trees
    columns: np.ndarray | None  # the features that the trees' own numbers stand for; None: all


_plans: tuple[weakref.WeakKeyDictionary[Forest, _Plan], ...] = (
    weakref.WeakKeyDictionary(),  # for dense tables
    weakref.WeakKeyDictionary(),  # for sparse ones
)


def add_predictions(
    forest: Forest,
    table: Table,
    out: np.ndarray,
    n_jobs: int | None = None,
    first_tree: int = 0,
    last_tree: int | None = None,
) -> None:
    """Adds the answers of trees first_tree to last_tree - 1, in order, to out[row, output]."""
    if len(out) != table.n_rows or not out.flags.c_contiguous:
        raise ValueError("out must be C-ordered, with one row for each of the table's")
    trees = range(forest.n_trees)[first_tree:last_tree]
    _walk(forest, table, trees, out, NO_LEAVES, n_jobs)


def leaves(forest: Forest, table: Table, n_jobs: int | None = None) -> np.ndarray:
    """Rows by trees: the leaf's index in `nodes`. Of several leaves, the heavier branch's."""
    reached = np.empty((table.n_rows, forest.n_trees), np.int64)
    _walk(forest, table, range(forest.n_trees), NO_SUMS, reached, n_jobs)
    return reached


def _walk(
    forest: Forest,
    table: Table,
    trees: range,
    sums: np.ndarray,
    reached: np.ndarray,
    n_jobs: int | None,
) -> None:
    n_rows, plans = table.n_rows, _plans[table.is_sparse]
    if not (n_rows and trees):
        return
    plan = plans.get(forest) or plans.setdefault(forest, _plan(forest, table.is_sparse))
    if n_rows * len(trees) <= FEW_WALKS and n_rows * table.n_features <= FEW_CELLS:
        matrix = table.matrix() if plan.columns is None else table.matrix()[:, plan.columns].copy()
        _walk_matrix(plan.trees, matrix, trees, sums, reached)
        return

    def walk_range(start: int, stop: int) -> None:
        matrix = _tile(forest, plan, table, start, stop)
        for part in _parts(trees, max(1, WALKS_PER_CALL // (stop - start))):
            check_cancelled()
            _walk_matrix(plan.trees, matrix, part, sums[start:stop], reached[start:stop])

    threads = thread_count(n_jobs) if n_rows * len(trees) > FEW_WALKS else 1
    width = table.n_features if plan.columns is None else len(plan.columns)
    parallel_ranges(walk_range, n_rows, _rows_per_tile(forest, n_rows, width, threads), threads)


def _parts(trees: range, size: int) -> Iterator[range]:
    return (trees[start : start + size] for start in range(0, len(trees), size))


def _walk_matrix(
    trees: Trees, matrix: np.ndarray, part: range, sums: np.ndarray, reached: np.ndarray
) -> None:
    forks = np.empty((trees.most_forks, 2)) if trees.most_forks else NO_FORKS
    layout = matrix.ctypes.data, len(matrix), matrix.shape[1], matrix.itemsize
    work = np.empty((4, LANES), np.int64)
    walk_rows(trees, *layout, part.start, part.stop, work, forks, sums, reached)


def _rows_per_tile(forest: Forest, n_rows: int, width: int, threads: int) -> int:
    """Each tree is fetched once a tile, so large trees want many rows. Small tiles stay cached."""
    size = min(max(16 * forest.nodes.nbytes // forest.n_trees, TILE_BYTES[0]), TILE_BYTES[1])
    rounds = -(-n_rows // (max(1, size // (8 * width)) * threads))
    return -(-n_rows // (rounds * threads))


def _tile(forest: Forest, plan: _Plan, table: Table, start: int, stop: int) -> np.ndarray:
    """These rows as a C-ordered matrix: the caller's own memory if it is laid out so."""
    values = table.values
    if isinstance(values, np.ndarray) and values.flags.c_contiguous:
        return values[start:stop] if table.rows is None else values[table.rows[start:stop]]
    slots = np.full(table.n_features, -1, np.int64)
    if plan.columns is None:
        slots[forest.used_features] = forest.used_features
        slots[0] = 0  # which leaves read
    else:
        slots[plan.columns] = np.arange(len(plan.columns))
    tile = np.empty((stop - start, slots.max() + 1))
    _fill_tile(table.cells, start, slots, tile)
    return tile


@kernel
def _fill_tile(cells: Cells, start: int, slots: np.ndarray, tile: np.ndarray) -> None:
    for first in range(0, len(tile), LANES):
        read_rows(cells, start + first, min(LANES, len(tile) - first), slots, tile[first:])


def _plan(forest: Forest, is_sparse: bool) -> _Plan:
    nodes, columns = forest.nodes, None
    if is_sparse:  # only the features in use are made dense
        nodes, columns = nodes.copy(), np.union1d(0, forest.used_features)
        numbers = np.searchsorted(columns, forest.feature)
        nodes["test"] = numbers << FLAG_BITS | nodes["test"] & (1 << FLAG_BITS) - 1
    forks = np.bitwise_or.reduce(nodes["test"], initial=LEAF) & MISSING_BOTH
    trees = Trees(
        nodes.view(np.float64),
        nodes.view(np.int32),
        forest.cover,
        forest.values,
        _only_columns(forest.values),
        forest.tree_start,
        forest.tree_output,
        forest.set_start,
        forest.set_codes,
        _set_masks(forest),
        has_sets=len(forest.set_start) > 1,
        most_forks=np.diff(forest.tree_start).max() // 2 + 2 if forks else 0,
    )
    return _Plan(trees, columns)


def _only_columns(values: np.ndarray) -> np.ndarray:
    if values.shape[1] == 1:
        return np.empty(0, np.int32)
    used = values != 0
    return np.where(used.sum(axis=1) == 1, used.argmax(axis=1), -1).astype(np.int32)


def _set_masks(forest: Forest) -> np.ndarray:
    sizes, codes = np.diff(forest.set_start), forest.set_codes.astype(np.int64)
    masks = np.zeros(len(sizes) * MASK_WORDS, np.int64)
    words = np.repeat(np.arange(len(sizes)) * MASK_WORDS, sizes) + (codes >> 6)
    low = codes < 64 * MASK_WORDS
    np.add.at(masks, words[low], 1 << (codes[low] & 63))
    return masks
