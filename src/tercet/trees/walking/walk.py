"""Prediction for any forest, on any table, by walking from each root to a leaf."""

import numpy as np

from tercet.data.cells import Cells, read_rows
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.runtime.compiler import kernel
from tercet.runtime.threads import check_cancelled, parallel_ranges, thread_count
from tercet.trees.forest import Forest
from tercet.trees.walking.compact import Compact, compact
from tercet.trees.walking.descent import BATCH, LANES_SHAPE, walk_rows
from tercet.trees.walking.direct import walk_cells
from tercet.trees.walking.tiles import VECTOR, row_stride

FEW_WALKS = 8192  # up to this many rows times trees, threads cost more than they save
CELLS_PER_STEP = 6  # grading this many cells costs as much as a step on raw values adds
FEW_CELLS = 4096
WALKS_PER_CALL = 1 << 20
TILE_CELLS = 1 << 15, 1 << 20  # least and most
MATRIX_CELLS = 1 << 18
DENSE = Table(Schema(1), np.empty((0, 1))).cells  # tells the kernel that the matrix is all there is
NO_SUMS, NO_LEAVES, NO_FORKS = np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 2))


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
    _walk(forest, table, range(forest.n_trees)[first_tree:last_tree], out, NO_LEAVES, n_jobs)


def leaves(forest: Forest, table: Table, n_jobs: int | None = None) -> np.ndarray:
    """Rows by trees: the leaf's index in `nodes`. Of several leaves, the heavier branch's."""
    reached = np.empty((table.n_rows, forest.n_trees), np.int64)
    _walk(forest, table, range(forest.n_trees), NO_SUMS, reached, n_jobs)
    return reached


def _walk(
    forest: Forest,
    table: Table,
    wanted: range,
    sums: np.ndarray,
    reached: np.ndarray,
    n_jobs: int | None,
) -> None:
    n_rows = table.n_rows
    if not (n_rows and wanted):
        return
    trees, is_light = compact(forest, table.n_features), n_rows * len(wanted) <= FEW_WALKS
    width = len(trees.columns)
    if is_light and n_rows * table.n_features <= FEW_CELLS:
        matrix = table.matrix()
        matrix = matrix if width == table.n_features else matrix.take(trees.columns, 1)
        _call(trees, DENSE, matrix, (0, n_rows, n_rows), wanted, sums, reached)
        return
    is_wide = not table.is_sparse and table.n_features > CELLS_PER_STEP * trees.usual_depth
    is_direct = is_wide and len(wanted) == 1
    # Each tree is fetched once a tile, so large trees want many rows. Small tiles stay cached.
    cells = min(max(16 * len(forest.nodes) // forest.n_trees, TILE_CELLS[0]), TILE_CELLS[1])
    tile_rows, threads = max(1, cells // width), 1 if is_light else thread_count(n_jobs)
    most_rows = min(WALKS_PER_CALL // len(wanted), MATRIX_CELLS // width)
    if table.is_sparse:  # one tile is all that is dense, and its rows cost only their cells
        tile_rows = max(tile_rows, min(2 * VECTOR // len(wanted), TILE_CELLS[1] // width))
    if table.is_sparse or (is_direct and (table.is_complete or not trees.most_forks)):  # no matrix
        most_rows = WALKS_PER_CALL // len(wanted)

    def walk_range(start: int, stop: int) -> None:
        if is_direct:
            lanes = np.empty(LANES_SHAPE, np.int64)
            start = walk_cells(trees, wanted[0], table.cells, start, stop, lanes, sums, reached)
            if start == stop:
                return
        span = start, stop - start, min(tile_rows, stop - start)
        if table.is_sparse:
            source, matrix = table.cells, np.zeros((span[2], width))
        else:
            source, matrix = DENSE, _matrix(trees, table, start, stop)
        step = max(1, WALKS_PER_CALL // (stop - start))
        for first in range(0, len(wanted), step):
            check_cancelled()
            part = wanted[first : first + step]
            _call(trees, source, matrix, span, part, sums[start:stop], reached[start:stop])

    n_tasks = -(-n_rows // (max(tile_rows, most_rows) * threads)) * threads
    parallel_ranges(walk_range, n_rows, -(-n_rows // n_tasks), threads)


def _call(
    trees: Compact,
    cells: Cells,
    matrix: np.ndarray,
    span: tuple[int, int, int],
    part: range,
    sums: np.ndarray,
    reached: np.ndarray,
) -> None:
    """`span` is the first row, the number of rows, and how many make a tile."""
    walk_rows(
        trees,
        cells,
        (matrix.ctypes.data, matrix.itemsize, *span),
        (part.start, part.stop),
        np.empty(LANES_SHAPE, np.int64),
        np.empty(span[2] * row_stride(trees, True) + VECTOR, np.uint32),
        np.empty((trees.most_forks, 2)) if trees.most_forks else NO_FORKS,
        sums,
        reached,
    )


def _matrix(trees: Compact, table: Table, start: int, stop: int) -> np.ndarray:
    """The trees' columns of these rows, C-ordered: the caller's own memory if it is laid out so."""
    values, width = table.values, len(trees.columns)
    if isinstance(values, np.ndarray) and values.flags.c_contiguous and width == table.n_features:
        return values[start:stop] if table.rows is None else values.take(table.rows[start:stop], 0)
    matrix = np.empty((stop - start, width))
    _fill_matrix(table.cells, start, trees.column_of, matrix)
    return matrix


@kernel
def _fill_matrix(cells: Cells, start: int, slots: np.ndarray, matrix: np.ndarray) -> None:
    for first in range(0, len(matrix), BATCH):
        read_rows(cells, start + first, min(BATCH, len(matrix) - first), slots, matrix[first:])
