"""A forest's summed answers, by the quicker way: replaying small trees, or walking down them."""

import weakref

import numpy as np

from tercet.data.encoding import refuse_infinity
from tercet.data.table import Table
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_ranges
from tercet.trees.forest import Forest
from tercet.trees.replay import TILE, replay
from tercet.trees.script import Script, can_replay, write_script
from tercet.trees.walking.walk import add_predictions

# Below this, writing the script costs more than it saves.
FIRST_BATCH_ROWS = 512
LATER_BATCH_ROWS = 32
STEPS_PER_TASK = 1 << 24

_scripts: weakref.WeakKeyDictionary[Forest, Script | None] = weakref.WeakKeyDictionary()


def add_scores(
    forest: Forest,
    table: Table,
    out: np.ndarray,
    n_jobs: int | None = None,
    first_tree: int = 0,
    last_tree: int | None = None,
    scan: bool = False,
) -> None:
    """Adds the trees' answers, in order, to a C-ordered float64 array of rows by outputs.

    `scan` is for a table that has not yet been checked for infinity.
    """
    if table.n_rows >= FIRST_BATCH_ROWS and forest not in _scripts:
        _scripts[forest] = write_script(forest, table.schema) if can_replay(forest) else None
    script = _scripts.get(forest) if table.n_rows >= LATER_BATCH_ROWS else None
    trees = first_tree, forest.n_trees if last_tree is None else last_tree
    # A few trees do not repay the binning of every column that the whole forest tests.
    if script and 4 * (trees[1] - trees[0]) < min(forest.n_trees, len(script.coder.feature)):
        script = None
    if script is None:
        return add_predictions(forest, table, out, n_jobs, *trees, scan=scan)
    is_one_block = isinstance(table.values, np.ndarray) and table.values.flags.c_contiguous
    scans_tiles = scan and is_one_block and table.rows is None
    if scan and not scans_tiles:
        refuse_infinity(table, n_jobs)
    cells, n_columns = table.cells, len(script.coder.feature)

    def run(start: int, stop: int) -> bool:
        tile = aligned_zeros((n_columns + 1, TILE), np.uint8)
        sums = aligned_zeros((out.shape[1] + 1, TILE), np.float64)
        return replay(script, cells, (start, stop), trees, tile, sums, out, scans_tiles)

    steps_per_row = 1 + len(script.steps) + 64 * n_columns
    step = TILE * (1 + STEPS_PER_TASK // (TILE * steps_per_row))
    if any(parallel_ranges(run, table.n_rows, step, n_jobs)):
        refuse_infinity(table, n_jobs)
