"""The memory that the grower's kernels work in.

A *key* is a row's rank in one feature (see `data.ranks`). A *cut* c sends the rows with key >= c,
the *upper* side, to the right. A split's *gain* is the fall in weighted impurity.
"""

import numpy as np

from tercet.data.cells import Cells
from tercet.data.ranks import Ranks
from tercet.runtime.structs import Struct
from tercet.trees.exact.row_keys import RowKeys

# Gini impurity of two classes is twice the squared error of their codes, so it runs as SQUARES.
SQUARES, ABSOLUTE, GINI, ENTROPY = range(4)
BLOCK, LANES = 8, 4  # keys and floats in a vector: the same on every CPU, so the trees are too
PADDING = 32  # whole vectors are read and written past the last row
NO_KEY, HUGE_KEY = -1, 2**31 - 1
NO_GAIN = -1.0
TIE = 2.0**-40  # as a share of the sums that a gain is computed from
TINY = 1e-300
CELLS_PER_ROW = 8  # the most that a histogram may have
EVERY_SUBSET_LEVELS = 8


def _record(integers: str, floats: str) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float64) for name in floats.split()])


# A node that waits to be split. `feature` is -1 unless the best one is known, `twin` is its index
# in a guide tree, and `priority` is infinite until its gain is known.
TASK = _record("node start stop depth seed feature twin", "priority")
# The node in hand. Residuals are taken from `center`, and lie between `lowest` and `highest`.
# Gains that differ by less than `tolerance` are ties. No leaf may weigh under `least_weight`.
FACTS = _record(
    "criterion by_class count n_slots by_rows n_present stamp",
    "weight center lowest highest impurity purity tolerance least_weight",
)
# The best split so far. `drawn` is a random threshold, or NaN.
# With NO_KEY for a `cut`, that threshold parts the rows.
BEST = _record("feature cut has_gaps gaps_left n_levels", "gain drawn")
PROGRESS = _record("tree pending splits_left n_nodes n_values n_sets n_open", "least_gain")
# An ordered split whose test is yet to be finished: the keys on each side of its cut.
OPEN_SPLIT = np.dtype([(name, np.int32) for name in ("node", "below", "above", "has_gaps")])


class Sample(Struct):
    """Rows as a search sees them. One may stand for several that share a key.

    `keys` is padded to a whole block with keys that are no higher than the lowest.
    """

    keys: np.ndarray
    pairs: np.ndarray  # weight, and weight times residual
    slots: np.ndarray  # the class, among those in the node; else 1 for a positive residual
    counts: np.ndarray  # of training rows, if there are size limits


class Levels(Struct):
    """For the levels of a category in one node."""

    table: np.ndarray  # by key: the weight of each slot (or the pair), and last the count
    seen: np.ndarray
    keys: np.ndarray
    weights: np.ndarray
    position: np.ndarray
    order: np.ndarray  # a level's key in the order that is being tried
    owner: np.ndarray  # per row of the merged sample: its level
    best_keys: np.ndarray
    best_side: np.ndarray  # by key


class Stash(Struct):
    """For the stored cells of a sparse table in one node."""

    place: np.ndarray  # per table row: `stamp` plus its position in the node
    start: np.ndarray  # per feature
    count: np.ndarray
    present: np.ndarray  # the features that have cells
    positions: np.ndarray
    keys: np.ndarray


class Scratch(Struct):
    """One thread's memory. Histograms, bitmaps and tables are left zeroed after each use."""

    facts: np.ndarray
    best: np.ndarray
    tasks: np.ndarray
    # Two copies, which alternate by depth. A node's rows are adjacent.
    rows: np.ndarray  # the table row, plus its count of training rows times 2^32
    targets: np.ndarray  # weight and y
    whole: Sample  # the node's rows
    merged: Sample  # zeros, or the rows of a level, merged
    focused: Sample  # stretches that cannot hold the best cut merged
    levels: Levels
    stash: Stash
    pool: np.ndarray  # 0, 1, 2...: features are drawn from it
    stream: np.ndarray
    slot_of: np.ndarray  # per class
    totals: np.ndarray  # weight per slot
    running: np.ndarray  # per slot
    close_keys: np.ndarray
    bitmap: np.ndarray
    offsets: np.ndarray
    cells: np.ndarray
    histogram: np.ndarray
    gains: np.ndarray
    sums: np.ndarray
    alive: np.ndarray
    links: np.ndarray
    costs: np.ndarray


class Rules(Struct):
    criterion: int
    n_classes: int  # 0 in regression
    max_features: int
    random_cuts: bool
    most_rows_together: int  # of a node that tries several features at once: see `random_cuts`
    least_evidence: float  # below it, a category is searched in a random order: see `subsets`
    max_depth: int
    max_splits: int  # if not 0, the best splits come first
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_gain_share: float
    is_limited: bool  # whether min_leaf or min_weight_share can forbid a cut
    keeps_draws: bool
    rows_repeat: bool  # whether a table row occurs twice
    # Weights and y are multiplied by these powers of 2, so that no square leaves the float range.
    weight_scale: float
    y_scale: float


class Batch(Struct):
    """The trees of one call: what they learn from, and the arrays that they are written to."""

    order: np.ndarray  # the dataset's rows, as `Scratch.rows` has them
    y: np.ndarray
    weights: np.ndarray  # trees by rows; 0 leaves a row out
    seeds: np.ndarray
    # To regrow trees: their roots, and per node the feature and left child, or -1 in a leaf.
    guide_start: np.ndarray
    guide_feature: np.ndarray
    guide_left: np.ndarray
    progress: np.ndarray
    nodes: np.ndarray
    cover: np.ndarray
    gains: np.ndarray  # per node, and in the end per split, as a share of its tree's weight
    impurity: np.ndarray  # of each root
    values: np.ndarray
    draws: np.ndarray  # per row of values: one training target of that leaf
    pure_row: np.ndarray  # per class: the row of values that its pure leaves share, or -1
    tree_start: np.ndarray
    set_start: np.ndarray
    set_codes: np.ndarray
    open_splits: np.ndarray


class Grower(Struct):
    cells: Cells
    ranks: Ranks
    by_row: RowKeys
    rules: Rules
    scratch: Scratch
