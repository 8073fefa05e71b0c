"""Growing one tree, best split first. Every member of the crew takes the same decisions.

A node is *expanded* when its rows are split and its children searched, and *accepted* when the
split joins the tree. On a cluster several nodes are expanded at once, ahead of their turn, to save
round trips. They are accepted in the same order as ever, so the tree is the same.
"""

from typing import Any

import numpy as np

from tercet.boosting.features import plan_tree
from tercet.boosting.gains import best_value, bound_children, curvature, row_count
from tercet.boosting.histograms import build_histogram, combine, reduce_histograms
from tercet.boosting.partition import ALL_ROWS, OUT_OF_BAG, gather_all_rows, label_rows, split_rows
from tercet.boosting.search import beats, search_node
from tercet.boosting.state import N_JOBS, N_NODES, TOTAL, TURN, Member, Shared
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.random import signed_bits
from tercet.runtime.team import barrier

ROUNDING_GAIN = 1e-11  # as a share of the parent's score
LANES = 8


@inline
def _unit(total: float, bits: int) -> float:
    """The greatest power of two that keeps `total` under 2^bits.

    The odd factor moves round totals away from the step, where summing order could decide.
    """
    exponent = (simd.reinterpret(total * 1.0137 + 1e-60, np.int64) >> 52) - 1022
    return simd.reinterpret(1023 + bits - exponent << 52, np.float64)


@helper
def _set_units(fit: Shared, me: Member, output: int) -> None:
    units, settings = me.units[0], fit.settings
    units.gradient = _unit(fit.sums[3 * output], 50)
    units.hessian = _unit(fit.sums[3 * output + 1], 62 - fit.rows.count_bits)
    units.l1, units.l2 = settings.l1 * units.gradient, simd.rint(settings.l2 * units.hessian)
    units.least_hessian = settings.min_hessian * units.hessian
    # The gain that a split finds by chance. Four bits of it do not depend on the summing order.
    noise = 1.0137 * fit.sums[3 * output + 2] / (fit.sums[3 * output + 1] + 1e-60)
    noise = simd.reinterpret(simd.reinterpret(noise, np.int64) >> 48 << 48, np.float64)
    units.noise = noise * units.gradient * units.gradient / units.hessian


@helper
def _describe(fit: Shared, me: Member, node: Any, gradient: int, weight: int) -> None:
    units, settings = me.units[0], fit.settings
    node.gradient, node.weight = gradient, weight
    curve = max(curvature(fit, me, weight), 1.0)
    node.value = best_value(float(gradient), curve, units.l1, node.lowest, node.highest)
    node.searchable = (
        (node.depth < settings.max_depth)
        & (row_count(fit, weight) >= 2 * settings.min_rows)
        & (weight >> fit.rows.count_bits >= 2 * units.least_hessian)
    )


@helper
def _add_node(me: Member, parent: int, seed: int) -> int:
    index = me.counters[N_NODES]
    me.counters[N_NODES] += 1
    node = me.nodes[index]
    node.parent, node.left, node.slot, node.position, node.label = parent, 0, -1, -1, index
    node.seed, me.splits[index].gain = signed_bits(seed), 0.0
    node.depth, node.lowest, node.highest = 0, -np.inf, np.inf
    if parent >= 0:
        above = me.nodes[parent]
        node.depth, node.lowest, node.highest = above.depth + 1, above.lowest, above.highest
    return index


@helper
def _release_slot(me: Member, index: int) -> None:
    if me.nodes[index].slot >= 0:
        me.slot_owner[me.nodes[index].slot] = -1
        me.nodes[index].slot = -1


@helper
def _give_slot(me: Member, index: int) -> None:
    """Gives a node a free histogram, or else that of the node least likely to be split."""
    chosen, least = 0, np.inf
    for slot in range(len(me.slot_owner)):
        owner = me.slot_owner[slot]
        if owner < 0:
            chosen = slot
            break
        if 0 < me.splits[owner].gain < least:  # a node that awaits its search has no gain yet
            chosen, least = slot, me.splits[owner].gain
    if me.slot_owner[chosen] >= 0:
        _release_slot(me, me.slot_owner[chosen])
    me.slot_owner[chosen], me.nodes[index].slot = index, chosen


@helper
def _add_job(me: Member, built: int, subtracted: int) -> None:
    # A node that will not be searched needs no histogram: its rows can leave its sibling's.
    if subtracted < 0 or me.nodes[built].searchable or me.crew.shares_rows:
        _give_slot(me, built)
    me.jobs[me.counters[N_JOBS], 0], me.jobs[me.counters[N_JOBS], 1] = built, subtracted
    me.counters[N_JOBS] += 1


@helper
def _expand(fit: Shared, me: Member, index: int, is_last: bool) -> None:
    """Splits a node's rows, and queues the histograms that its children need."""
    parent, split = me.nodes[index], me.splits[index]
    first = parent.left = _add_node(me, index, parent.seed + 1)
    left, right = me.nodes[first], me.nodes[_add_node(me, index, parent.seed + 2)]
    _describe(fit, me, left, split.left_gradient, split.left_weight)
    _describe(fit, me, right, parent.gradient - left.gradient, parent.weight - left.weight)
    sign, middle = fit.features.monotonic[split.feature], (left.value + right.value) / 2
    bound_children(parent, left, right, sign, middle)
    split_rows(fit, me, parent, split, left, right)

    right_is_smaller = row_count(fit, right.weight) < row_count(fit, left.weight)
    small, large = first + right_is_smaller, first + 1 - right_is_smaller
    me.nodes[large].label = parent.label
    slot = parent.slot
    _release_slot(me, index)
    if is_last or not (left.searchable or right.searchable):
        label_rows(fit, me, me.nodes[small], ALL_ROWS)
        return
    if fit.settings.subsample < 1 or fit.rows.n_training_blocks + 1 < len(fit.rows.block_start):
        label_rows(fit, me, me.nodes[small], OUT_OF_BAG)
    if slot >= 0:
        me.slot_owner[slot], me.nodes[large].slot = large, slot
    else:
        _add_job(me, large, -1)
    _add_job(me, small, large if slot >= 0 else -1)


@helper
def _adopt_best_offer(fit: Shared, me: Member, index: int, place: int) -> None:
    offers, node, units, best = me.crew.offers, me.nodes[index], me.units[0], 0
    for member in range(1, len(offers)):
        offer = offers[member, place]
        if beats(offer.gain, offer.feature, offers[best, place]):
            best = member
    me.splits[index] = offers[best, place]
    least = fit.settings.min_gain * units.gradient * units.gradient / units.hessian
    if me.splits[index].gain <= max(least, ROUNDING_GAIN * abs(node.gradient * node.value)):
        me.splits[index].gain = 0.0
        _release_slot(me, index)


@helper
def _run_jobs(fit: Shared, me: Member, output: int) -> None:
    """Builds the queued histograms, and finds the best split of each of their nodes."""
    crew, jobs, n_jobs = me.crew, me.jobs, me.counters[N_JOBS]
    for job in range(n_jobs):
        build_histogram(fit, me, jobs[job, 0], jobs[job, 1], output)
    if crew.shares_rows:
        reduce_histograms(fit, me)
    # Offers alternate between two halves, as a quick member may write while a slow one reads.
    first = me.counters[TURN] = crew.offers.shape[1] // 2 - me.counters[TURN]
    for job in range(n_jobs):
        built, subtracted = jobs[job, 0], jobs[job, 1]
        slot = me.nodes[built].slot
        if built == 0:
            _describe(
                fit, me, me.nodes[0], me.histograms[slot, TOTAL], me.histograms[slot, TOTAL + 1]
            )
        search_node(fit, me, built, crew.offers[me.rank, first + 2 * job])
        if subtracted >= 0:
            if slot >= 0:
                combine(
                    me, me.histograms[me.nodes[subtracted].slot], True, me.histograms[slot], True
                )
            search_node(fit, me, subtracted, crew.offers[me.rank, first + 2 * job + 1])
    barrier(crew.signals, me.rank)
    for place in range(2 * n_jobs):
        if jobs[place // 2, place % 2] >= 0:
            _adopt_best_offer(fit, me, jobs[place // 2, place % 2], first + place)
    me.counters[N_JOBS] = 0


@helper
def _expand_ahead(fit: Shared, me: Member, leaves_left: int) -> None:
    """Expands the nodes likeliest to be accepted later, while there is room for wasted ones."""
    for _ in range(min(fit.batch, leaves_left // 2) - 1):
        chosen, most = -1, 0.0
        for index in range(me.counters[N_NODES]):
            if me.nodes[index].left == 0 and me.splits[index].gain > most:
                chosen, most = index, me.splits[index].gain
        if chosen < 0 or me.counters[N_NODES] + 2 * leaves_left > len(me.nodes):
            return
        _expand(fit, me, chosen, False)


@inline
def _best_open(gains: np.ndarray, size: int) -> int:
    most = simd.splat(0.0, LANES)
    for at in range(0, size, LANES):
        most = simd.maximum(simd.load_first(gains, at, LANES, size - at), most)
    position, target = 0, simd.max_lanes(most)
    while gains[position] != target:
        position += 1
    return position if target > 0 else -1


@helper
def _place(me: Member, index: int, position: int) -> None:
    me.nodes[index].position, me.node_at[position] = position, index
    me.open_gains[position] = me.splits[index].gain


@helper
def grow_tree(fit: Shared, me: Member, tree: int, output: int) -> int:
    """Leaves the tree in `me.nodes`, with each row's label. Returns its number of nodes."""
    seed = signed_bits(fit.settings.seed - 1 - tree)
    _set_units(fit, me, output)
    plan_tree(fit, me, output, seed)
    me.counters[N_NODES] = 0
    for slot in range(len(me.slot_owner)):
        me.slot_owner[slot] = -1
    _add_job(me, _add_node(me, -1, seed - 1), -1)
    gather_all_rows(fit, me, me.nodes[0])
    _run_jobs(fit, me, output)
    _place(me, 0, 0)
    size = 1
    for leaves_left in range(fit.settings.max_leaves - 1, 0, -1):
        position = _best_open(me.open_gains, size)
        if position < 0:
            break
        index = me.node_at[position]
        if me.nodes[index].left == 0:
            _expand(fit, me, index, leaves_left == 1)
            _expand_ahead(fit, me, leaves_left)
            if me.counters[N_JOBS]:
                _run_jobs(fit, me, output)
        me.open_gains[position] = 0
        _place(me, me.nodes[index].left, size)
        _place(me, me.nodes[index].left + 1, size + 1)
        size += 2
    return size
