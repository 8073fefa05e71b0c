"""Summing a node's rows into a histogram, and histograms across threads and workers."""

from typing import Any

import numpy as np

from tercet.boosting.partition import IN_BAG, label_chunk, list_rows
from tercet.boosting.state import (
    AHEAD,
    ENTRY_RUN,
    GROUP,
    LINE,
    N_DENSE,
    N_GROUPS,
    N_JOBS,
    OWN_TOTAL,
    PANEL,
    PASS,
    SIGN,
    TOTAL,
    Member,
    Shared,
    cell_of_lane,
)
from tercet.runtime import simd
from tercet.runtime.callback import call_back
from tercet.runtime.compiler import helper, inline
from tercet.runtime.team import barrier

# Adding this rounds a float below 2^51 to a whole number, and leaves that in the lowest bits.
ROUNDER = 1.5 * 2.0**52


@inline
def _pair(first: Any, second: Any) -> Any:
    return simd.with_lane(simd.splat(first, 2), 1, second)


@inline
def _add_to(histogram: np.ndarray, at: int, cells: Any) -> None:
    simd.store(histogram, at, simd.load(histogram, at, cells) + cells)


@inline
def _units(fit: Shared, me: Member) -> tuple[Any, Any]:
    """For `_cell`: the scale and the bias, which give the cells the sign of this pass."""
    shift, sign = _pair(0, fit.rows.count_bits), me.counters[SIGN]
    # The row counts 1, and one more unit of Hessian keeps every sum positive.
    extra = _pair(0, sign * ((1 << fit.rows.count_bits) + 1))
    bias = (simd.reinterpret(simd.splat(ROUNDER, 2), np.int64) << shift) - extra
    return _pair(sign * me.units[0].gradient, sign * me.units[0].hessian), bias


@inline
def _cell(fit: Shared, slopes: np.ndarray, row: int, scale: Any, bias: Any) -> Any:
    shift, rounder = _pair(0, fit.rows.count_bits), simd.splat(ROUNDER, 2)
    exact = simd.convert(simd.load(slopes, 2 * row, 2), np.float64)
    cell = (simd.reinterpret(simd.multiply_add(exact, scale, rounder), np.int64) << shift) - bias
    return cell * np.int64(fit.rows.repeats[row]) if len(fit.rows.repeats) else cell


@inline
def _add_panel(histogram: np.ndarray, starts: Any, bins: int, cell: Any, width: int) -> None:
    """Adds a row's cell for `width` features, whose bins are the bytes of one number."""
    for j in range(width):
        start = simd.lane(starts, j // GROUP)
        group = simd.array_at(
            simd.convert(histogram.ctypes.data, np.int64) + 8 * start,
            len(histogram) - start,
            np.int64,
        )
        _add_to(group, LINE * (bins >> 8 * j & 255) + cell_of_lane(j % GROUP), cell)


@inline
def _add_rows(
    fit: Shared,
    me: Member,
    slopes: np.ndarray,
    histogram: np.ndarray,
    count: int,
    byte: int,
    width: int,
    is_wide: bool,
) -> Any:
    """One pass over the chunk, for `width` features. Returns the rows' total.

    A wide pass takes whole groups. A narrow one takes one panel, whose width must be a constant.
    """
    rows, by_row, stride = me.chunk_rows, me.by_row[byte:], me.counters[N_DENSE]
    starts = me.group_start[me.n_sparse_groups + byte // GROUP :]
    (scale, bias), total = _units(fit, me), simd.splat(0, 2)
    first_starts = simd.load(starts, 0, 2)
    for i in range(count):
        row, later = rows[i], rows[i + AHEAD]
        simd.prefetch(by_row, later * stride)
        simd.prefetch(slopes, 2 * later)
        # One load for eight bins: a load between each two stores costs a fifth more.
        bins = simd.load_as(by_row, row * stride, np.int64)
        cell = _cell(fit, slopes, row, scale, bias)
        total += cell
        _add_panel(histogram, first_starts, bins, cell, PANEL if is_wide else width)
        if is_wide:
            simd.prefetch(by_row, later * stride + width - 1)
            for panel in range(1, width // PANEL):
                bins = simd.load_as(by_row, row * stride + PANEL * panel, np.int64)
                _add_panel(histogram, simd.load(starts, 2 * panel, 2), bins, cell, PANEL)
            if width % PANEL:
                bins = simd.load_as(by_row, row * stride + width - GROUP, np.int64)
                _add_panel(histogram, simd.load(starts, width // GROUP - 1, 2), bins, cell, GROUP)
    return total


@helper
def _add_dense(
    fit: Shared, me: Member, slopes: np.ndarray, histogram: np.ndarray, count: int
) -> Any:
    byte, total = 0, simd.splat(0, 2)
    while byte < me.counters[N_DENSE]:
        # Constant widths unroll the loops over features.
        width = min(PASS, me.counters[N_DENSE] - byte)
        if width >= 2 * PANEL:
            width -= width % GROUP
            total = _add_rows(fit, me, slopes, histogram, count, byte, width, True)
        elif width >= PANEL:
            width = PANEL
            total = _add_rows(fit, me, slopes, histogram, count, byte, PANEL, False)
        elif width == 7:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 7, False)
        elif width == 6:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 6, False)
        elif width == 5:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 5, False)
        elif width == 4:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 4, False)
        elif width == 3:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 3, False)
        elif width == 2:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 2, False)
        else:
            total = _add_rows(fit, me, slopes, histogram, count, byte, 1, False)
        byte += width
    return total


@helper
def _add_sparse(
    fit: Shared, me: Member, slopes: np.ndarray, histogram: np.ndarray, count: int
) -> Any:
    (scale, bias), total = _units(fit, me), simd.splat(0, 2)
    rows, starts, places = me.chunk_rows, me.entry_start, me.entry_cell
    for i in range(count):
        row, cell = rows[i], _cell(fit, slopes, rows[i], scale, bias)
        total += cell
        if me.n_sparse_groups:
            simd.prefetch(places, starts[rows[i + AHEAD]])
            for entry in range(starts[row], starts[row + 1], ENTRY_RUN):
                first = simd.load_as(places, entry, np.int64)
                second = simd.load_as(places, entry + 2, np.int64)
                _add_to(histogram, first & 0xFFFFFFFF, cell)
                _add_to(histogram, first >> 32, cell)
                _add_to(histogram, second & 0xFFFFFFFF, cell)
                _add_to(histogram, second >> 32, cell)
    return total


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
                _add_to(histogram, at, total - simd.load(me.sorted_lines, cell_of_lane(lane), 2))


@helper
def build_histogram(fit: Shared, me: Member, index: int, sibling: int, output: int) -> None:
    """From this member's rows of the node that are in the bag. Labels those rows too.

    If the node has no slot, its rows are instead taken out of its sibling's histogram.
    """
    node, total = me.nodes[index], simd.splat(0, 2)
    owner = node if node.slot >= 0 else me.nodes[sibling]
    histogram, me.counters[SIGN] = me.histograms[owner.slot], 1 if node.slot >= 0 else -1
    if node.slot >= 0:
        for at in range(me.group_start[me.counters[N_GROUPS]]):
            histogram[at] = 0
    else:
        total = _pair(owner.gradient + node.gradient, owner.weight + node.weight)
    pair, stop, slopes = node.first_word, node.first_word + node.n_words, fit.slopes[output]
    while pair < stop:
        pair, count = list_rows(fit, me, pair, stop, IN_BAG)
        if index:  # the root's label is 0, as all rows' is at first
            label_chunk(me, count, node.label)
        added = _add_dense(fit, me, slopes, histogram, count)
        if me.n_sparse_groups or not me.counters[N_DENSE]:
            added = _add_sparse(fit, me, slopes, histogram, count)
        total += added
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
