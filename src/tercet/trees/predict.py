"""A forest's summed answers, by the quicker way: replaying small trees, or walking down them."""

import weakref

import numpy as np

from tercet.data.table import Table
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import parallel_ranges
from tercet.trees.forest import Forest
from tercet.trees.replay import TILE, Script, can_replay, replay, write_script
from tercet.trees.walk import add_predictions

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
) -> None:
    """Adds the trees' answers, in order, to a C-ordered float64 array of rows by outputs."""
    if table.n_rows >= FIRST_BATCH_ROWS and forest not in _scripts:
        _scripts[forest] = write_script(forest, table.schema) if can_replay(forest) else None
    script = _scripts.get(forest) if table.n_rows >= LATER_BATCH_ROWS else None
    trees = first_tree, forest.n_trees if last_tree is None else last_tree
    # A few trees do not repay the binning of every column that the whole forest tests.
    if script is None or 4 * (trees[1] - trees[0]) < min(forest.n_trees, len(script.coder.feature)):
        return add_predictions(forest, table, out, n_jobs, *trees)
    cells, n_columns = table.cells, len(script.coder.feature)

    def run(start: int, stop: int) -> None:
        tile = aligned_zeros((n_columns + 1, TILE), np.uint8)
        sums = aligned_zeros((out.shape[1] + 1, TILE), np.float64)
        replay(script, cells, (start, stop), trees, tile, sums, out)

    steps_per_row = 1 + len(script.steps) + 64 * n_columns
    parallel_ranges(
        run, table.n_rows, TILE * (1 + STEPS_PER_TASK // (TILE * steps_per_row)), n_jobs
    )
