"""How a team's threads divide the work: by output, by rows or by features."""

from typing import Any

import numpy as np

from tercet.boosting import gradients
from tercet.boosting.entries import list_entries
from tercet.boosting.layout import group_starts
from tercet.boosting.state import (
    CHUNK,
    GROUP,
    GROWING_NODE,
    LINE,
    PANEL,
    SPLIT,
    STRETCH,
    UNITS,
    Crew,
    Features,
    Member,
    Shared,
)
from tercet.data.binned import WORD
from tercet.runtime.structs import aligned_zeros

BY_OUTPUT, BY_ROWS, BY_FEATURES = "output", "rows", "features"
POOL_BYTES = 256 << 20
VALIDATION_COST = 0.4  # of a validation row, against a training row


def choose_division(n_rows: int, n_dense: int, n_cells: int, n_outputs: int, size: int) -> str:
    is_balanced = n_outputs % size == 0 or n_outputs > 4 * size
    copies_fit = size * n_rows * (n_dense + 16) < POOL_BYTES  # each thread holds all the rows
    if size == 1 or (is_balanced and copies_fit):
        return BY_OUTPUT
    # Sharing rows spares each thread the others' partitioning, but histograms must be merged.
    return BY_ROWS if n_rows > 16 * n_cells + 20_000 else BY_FEATURES


def histogram_length(features: Features, listed: np.ndarray, step: int = 1) -> int:
    """Room for these sparse features, and for any member's dense ones."""
    dense = group_starts(features.n_bins[features.dense][::step])[-1]
    return int(group_starts(features.n_bins[listed])[-1] + dense)


def _block_bounds(fit: Shared, size: int) -> np.ndarray:
    starts = fit.rows.block_start
    costs = (starts[1:] - starts[:-1]).astype(float)
    costs[fit.rows.n_training_blocks :] *= VALIDATION_COST
    ends = costs.cumsum()
    return (ends - costs / 2).searchsorted(np.arange(size + 1) * ends[-1] / size)


def _form_crew(fit: Shared, size: int, shares_rows: bool, length: int) -> Crew:
    affordable = POOL_BYTES // (8 * length)
    slots = max(2 * fit.batch + 2, min(fit.settings.max_leaves * min(fit.batch, 2), affordable))
    return Crew(
        signals=aligned_zeros((size, 16), np.int64),
        shares_rows=shares_rows,
        pools=aligned_zeros((size, slots, length), np.int64),
        offers=aligned_zeros((size, 8 * fit.batch), SPLIT),
    )


def assign_members(fit: Shared, listed: np.ndarray, division: str, size: int) -> list[Member]:
    features, bounds, starts = fit.features, _block_bounds(fit, size), fit.rows.block_start
    step = size if division == BY_FEATURES else 1
    length = histogram_length(features, listed[::step], step)
    entries = [list_entries(fit.rows, features, listed[part::step].copy()) for part in range(step)]
    alone = division == BY_OUTPUT
    crews = [
        _form_crew(fit, 1 if alone else size, division == BY_ROWS, length)
        for _ in range(size if alone else 1)
    ]
    members = []
    for index in range(size):
        blocks = int(bounds[index]), int(bounds[index + 1])
        rows = starts[list(blocks)] if division == BY_ROWS else starts[[0, -1]]
        member = Member(
            crew=crews[index % len(crews)],
            rank=0 if alone else index,
            histograms=crews[index].pools[0] if alone else crews[0].pools[index],
            first_block=blocks[0],
            last_block=blocks[1],
            first_output=index if alone else 0,
            output_step=size if alone else 1,
            first_row=rows[0],
            last_row=rows[1],
            by_row=aligned_zeros(starts[-1] * len(features.dense[::step]) + PANEL, np.uint8),
            entry_start=entries[index % step][0],
            entry_cell=entries[index % step][1],
            **_lanes(features, listed[index % step :: step]),
            **_scratch(fit, int(rows[1] - rows[0]), crews[0].pools.shape[1]),
        )
        members.append(member)
    return members


def _lanes(features: Features, listed: np.ndarray) -> dict:
    starts = group_starts(features.n_bins[listed])
    n_lanes = len(listed) + len(features.dense) + 3 * PANEL
    lane_feature, group_start = aligned_zeros(n_lanes, np.int64), aligned_zeros(n_lanes, np.int64)
    lane_feature[:] = -1
    lane_feature[: len(listed)], group_start[: len(starts)] = listed, starts
    return {
        "n_sparse_groups": len(starts) - 1,
        "lane_feature": lane_feature,
        "group_start": group_start,
    }


def _scratch(fit: Shared, n_rows: int, n_slots: int) -> dict:
    n_features, all_rows = len(fit.features.n_bins), len(fit.rows.weights)
    n_positions = 2 * fit.settings.max_leaves
    n_nodes = n_positions * min(fit.batch, 2)
    searched_rows = all_rows * fit.settings.searches_leaves
    n_pairs = (n_rows // WORD + 1) * min(n_nodes // 2 + 2, 2 * WORD)
    shapes: dict[str, tuple[Any, Any]] = {
        "counters": (8, np.int64),
        "units": (1, UNITS),
        "candidates": (n_features + 1, np.int64),
        "in_tree": (n_features, bool),
        "in_node": (n_features, bool),
        "shuffled": (n_features, np.int64),
        "path_columns": (n_features + 1, np.int64),
        "words": (n_pairs, np.int32),
        "masks": (n_pairs, np.int64),
        "spare_column": (all_rows, np.uint8),
        "label_of_row": (all_rows, np.uint32),
        "label_answers": (n_nodes, np.float64),
        "chunk_rows": (CHUNK + WORD, np.int32),
        "nodes": (n_nodes, GROWING_NODE),
        "splits": (n_nodes, SPLIT),
        "node_at": (n_positions, np.int64),
        "open_gains": (n_positions, np.float64),
        "slot_owner": (n_slots, np.int64),
        "jobs": ((2 * fit.batch, 2), np.int64),
        "stretch_sums": ((256 * LINE // STRETCH, LINE), np.int64),
        "stretch_bounds": ((256 * LINE // STRETCH, GROUP), np.float64),
        "sorted_lines": (257 * LINE, np.int64),
        "sorted_bins": ((GROUP, 256), np.uint8),
        "sort_keys": (256 + LINE, np.float64),
        "leaf_rows": (searched_rows + 1, np.int32),
        "leaf_ends": (n_positions + 1, np.int64),
        "pairs": ((3, searched_rows, 2), np.float64),
        "class_scratch": ((len(fit.scores), gradients.LANES), np.float32),
    }
    return {name: aligned_zeros(shape, dtype) for name, (shape, dtype) in shapes.items()}
