"""What the boosting kernels read and write.

A *cell* is two int64: a sum of gradients, and a sum of Hessians above a row count. Both sums are
in fixed point, so they do not depend on the order of the rows, the threads or the workers.
A histogram is a run of *lines* of four cells: one bin of each of the four features in a *group*,
so that a split search adds whole lines. Line 0 holds totals.

A *crew* is the threads that grow one tree together. Its members share the rows or the features;
with several classes each thread may be a crew of its own.
"""

from typing import Any

import numpy as np

from tercet.data.byte_codes import SET_BYTES
from tercet.runtime.compiler import inline
from tercet.runtime.structs import Struct

GROUP = 4
LINE = 2 * GROUP
# Line 0: the sum of this member's rows, the sum of all rows, and two cells that nothing reads.
OWN_TOTAL, TOTAL, UNREAD = 0, 2, 4
PANEL = 2 * GROUP  # dense features whose bins are loaded together
PASS = 4 * PANEL  # and to a pass over the rows: their sums stay cached, and hide the rows' latency
ENTRY_RUN = 4  # a row's list of sparse cells is padded to a multiple of this
STRETCH = 16 * LINE  # the lines whose gains one bound covers
AHEAD = 16  # rows between a prefetch and its use
CHUNK = 1024  # rows that go through the histogram loops together
BLOCK = 1024  # rows whose losses are summed together, whatever the threads

SPLIT = np.dtype(
    [
        ("gain", "f8"),  # 0: no split
        ("feature", "i8"),
        ("cut", "i8"),  # the last bin that goes left
        ("missing_left", "i8"),
        ("left_gradient", "i8"),
        ("left_weight", "i8"),
        ("left_bins", "u1", SET_BYTES),  # of a category
    ]
)
GROWING_NODE = np.dtype(
    [
        *[(name, "i8") for name in ("gradient", "weight", "depth", "parent", "left", "seed")],
        ("slot", "i8"),  # of its histogram, or -1
        ("first_word", "i8"),
        ("n_words", "i8"),
        ("label", "i8"),  # what `label_of_row` holds for its rows
        ("position", "i8"),  # in the finished tree, or -1
        ("searchable", "i8"),
        *[(name, "f8") for name in ("value", "lowest", "highest")],
        # Its terms in a split's gain: see `prepare_gains`.
        *[(name, "f8") for name in ("both_curves", "mean", "score", "handicap", "least_product")],
        ("spare_rows", "i8"),
    ]
)
FINISHED_NODE = np.dtype([("left", "i8"), ("value", "f8"), ("rows", "f8")])
UNITS = np.dtype(
    [(name, "f8") for name in ("gradient", "hessian", "l1", "l2", "least_hessian", "noise")]
)


@inline
def cell_of_lane(lane: Any) -> Any:
    """Where a lane's cell starts in a line. This order needs no shuffle across 128-bit halves."""
    return (lane & 1) * 4 + (lane & 2)


class Features(Struct):
    n_bins: np.ndarray
    default_bin: np.ndarray
    is_category: np.ndarray
    output: np.ndarray  # the only output whose trees may use it, or -1
    usable: np.ndarray  # the features that may be split on
    dense: np.ndarray  # in falling order of bins
    monotonic: np.ndarray  # -1, 0 or 1
    column: np.ndarray  # the user's column that it comes from
    interactions: np.ndarray  # sets by columns: those that may share a path


class Rows(Struct):
    """Training rows, padding up to a whole word, then validation rows. Padding has weight 0."""

    columns: np.ndarray
    column_of: np.ndarray
    listed_start: np.ndarray
    listed_rows: np.ndarray
    listed_bins: np.ndarray
    targets: np.ndarray  # in regression
    labels: np.ndarray  # in classification
    weights: np.ndarray  # per repeat
    repeats: np.ndarray  # empty: all 1
    present: np.ndarray  # bit masks: not padding
    training: np.ndarray  # bit masks
    block_start: np.ndarray
    n_training_blocks: int
    count_bits: int


class Settings(Struct):
    loss: int
    loss_parameters: np.ndarray
    huber_quantile: float  # 0: delta is fixed
    searches_leaves: bool
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_rows: int
    min_hessian: float
    min_gain: float
    l1: float
    l2: float
    max_step: float
    subsample: float
    tree_share: float
    node_share: float
    random_share: float  # of the nodes, whose thresholds are drawn at random
    category_smoothing: float
    max_path_columns: int  # 0: any number
    is_constrained: bool  # the plain gain formula does not apply
    seed: int


class Shared(Struct):
    features: Features
    rows: Rows
    settings: Settings
    signals: np.ndarray
    scores: np.ndarray  # outputs by rows
    slopes: np.ndarray  # outputs by rows by (gradient, Hessian)
    bag: np.ndarray  # bit masks: the rows that this round trains on
    block_sums: np.ndarray
    # Per output: |gradient|, Hessian and gradient^2. Then the training and the validation loss.
    sums: np.ndarray
    losses: np.ndarray  # per round of one call
    trees: np.ndarray  # FINISHED_NODE, per tree of one call
    splits: np.ndarray  # SPLIT, beside `trees`
    tree_sizes: np.ndarray
    # For line search, per output: positions by row, values by position, classic Hessians by row.
    leaf_of_row: np.ndarray
    leaf_values: np.ndarray
    hessians: np.ndarray
    batch: int  # nodes to expand for each reduce step
    outbox: np.ndarray  # histograms on their way to other workers
    reduce: int  # address of the callback, or 0 on one machine


class Crew(Struct):
    signals: np.ndarray
    shares_rows: bool
    pools: np.ndarray  # members by slots by histogram
    offers: np.ndarray  # SPLIT: members by two turns by nodes


class Member(Struct):
    """One thread's part of the work, and its scratch space."""

    crew: Crew
    rank: int
    histograms: np.ndarray  # its own part of the pools
    first_block: int
    last_block: int
    first_output: int
    output_step: int
    first_row: int  # of those that it sends down the trees
    last_row: int
    # Sparse features fill the first groups. Each row lists its cells that are not default bins.
    n_sparse_groups: int
    entry_start: np.ndarray
    entry_cell: np.ndarray
    # Dense features fill the other groups, afresh for each tree.
    lane_feature: np.ndarray  # -1: unused
    by_row: np.ndarray  # their bins, row after row
    group_start: np.ndarray
    counters: np.ndarray
    units: np.ndarray
    candidates: np.ndarray
    in_tree: np.ndarray
    in_node: np.ndarray
    shuffled: np.ndarray
    path_columns: np.ndarray
    # A node's rows are a run of (word, mask) pairs.
    words: np.ndarray
    masks: np.ndarray
    spare_column: np.ndarray
    label_of_row: np.ndarray
    label_answers: np.ndarray
    chunk_rows: np.ndarray
    nodes: np.ndarray
    splits: np.ndarray
    node_at: np.ndarray  # per position
    open_gains: np.ndarray  # per position
    slot_owner: np.ndarray
    jobs: np.ndarray  # (node whose rows to add up, sibling that holds the parent's sums or -1)
    stretch_sums: np.ndarray
    stretch_bounds: np.ndarray
    sorted_lines: np.ndarray
    sorted_bins: np.ndarray
    sort_keys: np.ndarray
    class_scratch: np.ndarray
    leaf_rows: np.ndarray
    leaf_ends: np.ndarray
    pairs: np.ndarray


# Positions in `Member.counters`.
N_GROUPS, N_DENSE, N_CANDIDATES, N_NODES, N_JOBS, N_PAIRS, TURN, SIGN = range(8)
