"""The forms in which a grower reads a table: ranks, a copy of them by row, or the values."""

import sys
from typing import NamedTuple

from tercet.data.cells import Cells
from tercet.data.dataset import Dataset
from tercet.data.ranked import RankedTable, ranked, unranked
from tercet.data.table import Table
from tercet.trees.exact.row_keys import NO_ROW_KEYS, RowKeys, row_keys

FEW_LEAVES = 256  # such a tree has no small nodes
# Past both sizes, each value that a large node reads is a cache miss, where keys share their lines.
FEW_ROWS, NARROW_ROW_BYTES = 1 << 13, 256
SCATTERED_ROWS = 256


class Source(NamedTuple):
    cells: Cells
    table: RankedTable
    by_row: RowKeys
    most_rows_together: int  # of a node that reads the values: see `random_cuts`


def open_source(
    data: Dataset, max_bins: int | None, most_leaves: int, can_use_values: bool, n_jobs: int | None
) -> Source:
    """Builds only what the trees will read, and shares it with other fits on the dataset."""
    table, together = data.root.table, 0
    if can_use_values and not (table.is_sparse or max_bins):
        together = _most_rows_together(table)
    small_nodes_use_keys = not together or not table.is_complete or table.schema.n_levels.any()
    if not small_nodes_use_keys and data.n_rows <= together:
        return Source(table.cells, unranked(table), NO_ROW_KEYS, together)
    keys, by_row = ranked(data, max_bins, n_jobs), NO_ROW_KEYS
    if small_nodes_use_keys and most_leaves > FEW_LEAVES:
        by_row = data.shared(("row keys", max_bins), lambda root: row_keys(keys.ranks))
    return Source(table.cells, keys, by_row, together)


def _most_rows_together(table: Table) -> int:
    is_near = table.n_rows <= FEW_ROWS or table.cells.stride[0] <= NARROW_ROW_BYTES
    return sys.maxsize if is_near else SCATTERED_ROWS
