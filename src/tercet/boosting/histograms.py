"""Summing a node's rows into a histogram, and histograms across threads and workers."""

from typing import Any

import numpy as np

from tercet.boosting.partition import IN_BAG, list_rows
from tercet.boosting.state import (
    GROUP,
    LINE,
    N_DENSE,
    N_GROUPS,
    N_JOBS,
    OWN_TOTAL,
    TOTAL,
    Member,
    Shared,
    cell_of_lane,
)
from tercet.runtime import simd
from tercet.runtime.callback import call_back
from tercet.runtime.compiler import helper, inline
from tercet.runtime.team import barrier

PANEL = 2 * GROUP  # features to a pass over the rows
# Adding this rounds a float below 2^51 to a whole number, and leaves that in the lowest bits.
ROUNDER = 1.5 * 2.0**52


@inline
def _pair(first: Any, second: Any) -> Any:
    return simd.with_lane(simd.splat(first, 2), 1, second)


@inline
def _add_to(histogram: np.ndarray, at: int, cells: Any) -> None:
    simd.store(histogram, at, simd.load(histogram, at, cells) + cells)


@helper
def _make_cells(fit: Shared, me: Member, slopes: np.ndarray, count: int, label: int) -> Any:
    """Turns the chunk's slopes into cells, and labels its rows. Returns the cells' sum."""
    units, bits = me.units[0], fit.rows.count_bits
    scale, shift = _pair(units.gradient, units.hessian), _pair(0, bits)
    rounder = simd.splat(ROUNDER, 2)
    # One more unit of Hessian for each row keeps every sum positive.
    bias = (simd.reinterpret(rounder, np.int64) << shift) - _pair(0, (1 << bits) + 1)
    total, by_row, repeats = simd.splat(0, 2), fit.rows.by_row, fit.rows.repeats
    for i in range(count):
        row = me.chunk_rows[i]
        simd.prefetch(by_row, (row, 0))
        me.label_of_row[row] = label
        exact = simd.convert(simd.load(slopes, (row, 0), 2), np.float64)
        rounded = simd.reinterpret(simd.multiply_add(exact, scale, rounder), np.int64)
        cell = (rounded << shift) - bias
        if len(repeats):
            cell *= np.int64(repeats[row])
        simd.store(me.chunk_cells, 2 * i, cell)
        total += cell
    return total


@inline
def _add_panel(
    fit: Shared, me: Member, histogram: np.ndarray, count: int, lane: int, width: int
) -> None:
    places = simd.load(me.lane_byte, lane, PANEL)
    first, second = (
        histogram[me.group_start[lane // GROUP] :],
        histogram[me.group_start[lane // GROUP + 1] :],
    )
    by_row, rows, cells = fit.rows.by_row, me.chunk_rows, me.chunk_cells
    for i in range(count):
        bins, cell = by_row[rows[i]], simd.load(cells, 2 * i, 2)
        for j in range(width):
            at = LINE * np.int64(bins[simd.lane(places, j)]) + cell_of_lane(j % GROUP)
            _add_to(first if j < GROUP else second, at, cell)


@helper
def _add_dense(fit: Shared, me: Member, histogram: np.ndarray, count: int) -> None:
    stop = GROUP * me.n_sparse_groups + me.counters[N_DENSE]
    for lane in range(GROUP * me.n_sparse_groups, stop, PANEL):
        # A constant width unrolls the loop over features.
        width = stop - lane
        if width >= 8:
            _add_panel(fit, me, histogram, count, lane, 8)
        elif width == 7:
            _add_panel(fit, me, histogram, count, lane, 7)
        elif width == 6:
            _add_panel(fit, me, histogram, count, lane, 6)
        elif width == 5:
            _add_panel(fit, me, histogram, count, lane, 5)
        elif width == 4:
            _add_panel(fit, me, histogram, count, lane, 4)
        elif width == 3:
            _add_panel(fit, me, histogram, count, lane, 3)
        elif width == 2:
            _add_panel(fit, me, histogram, count, lane, 2)
        else:
            _add_panel(fit, me, histogram, count, lane, 1)


@helper
def _add_sparse(me: Member, histogram: np.ndarray, count: int) -> None:
    starts, places = me.entry_start, me.entry_cell
    for i in range(count):
        row, cell = me.chunk_rows[i], simd.load(me.chunk_cells, 2 * i, 2)
        for entry in range(starts[row], starts[row + 1]):
            _add_to(histogram, np.int64(places[entry]), cell)


@helper
def _fill_default_bins(fit: Shared, me: Member, histogram: np.ndarray, total: Any) -> None:
    """A sparse feature's default bin holds whatever its other bins do not."""
    for group in range(me.n_sparse_groups):
        start, listed = me.group_start[group], simd.splat(0, LINE)
        for at in range(start, me.group_start[group + 1], LINE):
            listed += simd.load(histogram, at, LINE)
        simd.store(me.sorted_lines, 0, listed)
        for lane in range(GROUP):
            feature = me.lane_feature[GROUP * group + lane]
            if feature >= 0:
                at = start + LINE * fit.features.default_bin[feature] + cell_of_lane(lane)
                simd.store(histogram, at, total - simd.load(me.sorted_lines, cell_of_lane(lane), 2))


@helper
def build_histogram(fit: Shared, me: Member, index: int, output: int) -> None:
    """From this member's rows of the node that are in the bag. Labels those rows too."""
    node, histogram, total = me.nodes[index], me.histograms[me.nodes[index].slot], simd.splat(0, 2)
    for at in range(me.group_start[me.counters[N_GROUPS]]):
        histogram[at] = 0
    pair, stop = node.first_word, node.first_word + node.n_words
    while pair < stop:
        pair, count = list_rows(fit, me, pair, stop, IN_BAG)
        total += _make_cells(fit, me, fit.slopes[output], count, node.label)
        _add_dense(fit, me, histogram, count)
        if me.n_sparse_groups:
            _add_sparse(me, histogram, count)
    _fill_default_bins(fit, me, histogram, total)
    simd.store(histogram, OWN_TOTAL, total)
    simd.store(histogram, TOTAL, total)


@inline
def own_groups(me: Member) -> tuple[int, int, int]:
    """The range of the groups that this member searches."""
    if me.crew.shares_rows:
        return me.rank, me.counters[N_GROUPS], len(me.crew.signals)
    return 0, me.counters[N_GROUPS], 1


@helper
def combine(me: Member, target: np.ndarray, keep: bool, source: np.ndarray, subtract: bool) -> None:
    """Over this member's groups: target = (target if keep else 0) plus or minus source."""
    first, last, step = own_groups(me)
    for group in range(first, last, step):
        for at in range(me.group_start[group], me.group_start[group + 1], LINE):
            old = simd.load(target, at, LINE) if keep else simd.splat(0, LINE)
            new = simd.load(source, at, LINE)
            simd.store(target, at, old - new if subtract else old + new)


@helper
def reduce_histograms(fit: Shared, me: Member) -> None:
    """Completes the jobs' histograms with the rows of other threads, then of other workers."""
    crew, n_jobs = me.crew, me.counters[N_JOBS]
    barrier(crew.signals, me.rank)
    for job in range(n_jobs):
        histogram = me.histograms[me.nodes[me.jobs[job, 0]].slot]
        for other in range(len(crew.signals)):
            if other != me.rank:
                theirs = crew.pools[other, me.nodes[me.jobs[job, 0]].slot]
                combine(me, histogram, True, theirs, False)
                _add_to(histogram, TOTAL, simd.load(theirs, OWN_TOTAL, 2))
        if fit.reduce:
            combine(me, fit.outbox[job], False, histogram, False)
            simd.store(fit.outbox[job], TOTAL, simd.load(histogram, TOTAL, 2))
    if not fit.reduce:
        return
    barrier(crew.signals, me.rank)
    if me.rank == 0:
        call_back(fit.reduce, n_jobs)
    barrier(crew.signals, me.rank)
    for job in range(n_jobs):
        histogram = me.histograms[me.nodes[me.jobs[job, 0]].slot]
        combine(me, histogram, False, fit.outbox[job], False)
        simd.store(histogram, TOTAL, simd.load(fit.outbox[job], TOTAL, 2))
