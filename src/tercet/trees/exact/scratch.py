"""Allocating one thread's `Scratch`."""

import math
import mmap

import numpy as np

from tercet.data.ranks import N_VALUES, Ranks
from tercet.data.table import NO_INDICES, NO_INTEGERS
from tercet.trees.exact.state import (
    BEST,
    CELLS_PER_ROW,
    EVERY_SUBSET_LEVELS,
    FACTS,
    LANES,
    PADDING,
    TASK,
    Levels,
    Sample,
    Scratch,
    Stash,
)

FEW_CELLS = 1 << 14
NO_STASH = Stash(NO_INTEGERS, NO_INTEGERS, NO_INTEGERS, NO_INDICES, NO_INDICES, NO_INDICES)


def _levels(n_keys: int, n_slots: int, size: int) -> Levels:
    return Levels(
        table=np.zeros((n_keys, n_slots + 1)),
        seen=np.zeros(n_keys, np.uint8),
        keys=np.empty(n_keys, np.int32),
        weights=np.empty(n_keys),
        position=np.empty(n_keys),
        order=np.empty(n_keys, np.int32),
        owner=np.empty(size, np.int32),
        best_keys=np.empty(n_keys, np.int32),
        best_side=np.empty(n_keys, np.int32),
    )


def _sample(size: int) -> Sample:
    integers = np.empty((2, size), np.int32)
    return Sample(integers[0], np.empty(2 * size), integers[1], np.empty(size, np.int64))


NO_LEVELS, NO_SAMPLE = _levels(0, 0, 0), _sample(0)


def _lazy_zeros(size: int) -> np.ndarray:
    """`np.zeros` writes to every page of memory that it reuses."""
    if size < FEW_CELLS:
        return np.zeros(size)
    return np.frombuffer(mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY))


def new_scratch(ranks: Ranks, n_rows: int, n_classes: int, rows_repeat: bool) -> Scratch:
    """Sized for the worst case. Pages that no search touches never become resident."""
    n_features, n_slots = len(ranks.layout), max(2, n_classes)
    buckets = 8 * math.isqrt(n_rows) + 4 * PADDING
    size = n_rows + 2 * buckets + n_slots
    cells = CELLS_PER_ROW * (size + PADDING) + (n_slots << EVERY_SUBSET_LEVELS - 1)
    levels, has_levels = NO_LEVELS, ranks.n_levels.any()
    if has_levels:
        n_keys = ranks.layout[ranks.n_levels > 0, N_VALUES].max() + 2 * PADDING
        levels = _levels(n_keys, n_slots, size)
    return Scratch(
        facts=np.zeros(1, FACTS),
        best=np.zeros(2, BEST),
        tasks=np.empty(n_rows + 3, TASK),
        rows=np.zeros((2, n_rows + PADDING), np.int64),
        targets=np.empty((2, 2 * (n_rows + PADDING))),
        whole=_sample(size),
        merged=_sample(size) if has_levels or ranks.is_sparse else NO_SAMPLE,
        focused=_sample(size),
        levels=levels,
        stash=_stash(ranks, n_rows if rows_repeat else 0),
        pool=np.arange(n_features),
        stream=np.zeros(1, np.uint64),
        slot_of=np.zeros(n_slots, np.int32),
        totals=np.zeros(n_slots),
        running=np.zeros((n_slots, LANES)),
        close_keys=np.empty(size, np.int32),
        bitmap=np.zeros(size, np.int64),
        offsets=np.empty(cells, np.int32),
        cells=np.empty(size, np.int32),
        histogram=_lazy_zeros(cells),
        gains=np.empty(cells),
        sums=np.zeros((4, buckets)),
        alive=np.zeros(2 * buckets, np.uint8),
        links=np.empty((2, size), np.int32),
        costs=np.empty(size),
    )


def _stash(ranks: Ranks, repeated_rows: int) -> Stash:
    if not ranks.is_sparse:
        return NO_STASH
    n_features, starts = len(ranks.layout), ranks.by_row.start
    n_cells = max(repeated_rows and repeated_rows * np.diff(starts).max(), starts[-1])
    return Stash(
        place=np.zeros(ranks.n_rows, np.int64),
        start=np.zeros(n_features, np.int64),
        count=np.zeros(n_features, np.int64),
        present=np.empty(n_features + 1, np.int32),
        positions=np.empty(n_cells + 1, np.int32),
        keys=np.empty(n_cells + 1, np.int32),
    )
