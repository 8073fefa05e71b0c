"""Setting a grown tree's leaves by line search: for classic boosting, and for losses with kinks.

A quantile leaf takes that quantile of its residuals, and a Huber leaf Friedman's step from their
median. A smooth loss takes one Newton step, which is exact for squared error.
"""

import numpy as np

from tercet.boosting.gains import best_value, bound_children, row_count
from tercet.boosting.gradients import HUBER, QUANTILE
from tercet.boosting.state import Member, Shared
from tercet.data.binned import WORD
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.demand import on_demand
from tercet.runtime.random import scramble
from tercet.runtime.team import barrier

DELTA_SAMPLE = 4096


@helper
def weighted_quantile(
    pairs: np.ndarray, spare: np.ndarray, start: int, stop: int, level: float
) -> float:
    """Of the (value, weight) pairs from `start` to `stop`, by selection. Spoils both arrays."""
    wanted = 0.0
    for i in range(start, stop):
        wanted += pairs[i, 1]
    wanted *= level
    while True:
        pivot = pairs[start + np.int64(scramble(start + stop) >> np.uint64(1)) % (stop - start), 0]
        # The weight below the pivot, and the weight below the next float.
        above = simd.reinterpret(
            simd.reinterpret(pivot + 0.0, np.int64) + (1 if pivot >= 0 else -1), np.float64
        )
        low, high = start, stop
        sums, limits = simd.splat(0.0, 2), simd.with_lane(simd.splat(pivot, 2), 1, above)
        for i in range(start, stop):
            pair = simd.load(pairs, 2 * i, 2)
            value, weight = simd.lane(pair, 0), simd.lane(pair, 1)
            simd.store(spare, 2 * low, pair)
            simd.store(spare, 2 * high - 2, pair)
            low, high = low + (value < pivot), high - (value > pivot)
            values, weights = simd.splat(value, 2), simd.splat(weight, 2)
            sums += simd.select(values < limits, weights, 0.0)
        below, up_to = simd.lane(sums, 0), simd.lane(sums, 1)
        if wanted <= below and low > start:
            stop = low
        elif wanted > up_to and high < stop:
            start, wanted = high, wanted - up_to
        else:
            return pivot
        pairs, spare = spare, pairs


@inline
def _repeats(fit: Shared, row: int) -> float:
    return float(fit.rows.repeats[row]) if len(fit.rows.repeats) else 1.0


@on_demand
def choose_delta(fit: Shared, me: Member) -> None:
    """Huber's delta: a quantile of the residuals' sizes, over evenly spaced rows."""
    pairs, count, largest, rows = me.pairs[0], 0, 0.0, fit.rows
    n_rows = rows.block_start[rows.n_training_blocks]
    for row in range(0, n_rows, n_rows // DELTA_SAMPLE | 1):
        if rows.weights[row] > 0:
            pairs[count, 0] = abs(rows.targets[row] - fit.scores[0, row])
            pairs[count, 1] = rows.weights[row] * _repeats(fit, row)
            count, largest = count + 1, simd.maximum(largest, pairs[count, 0])
    delta = weighted_quantile(pairs, me.pairs[1], 0, count, fit.settings.huber_quantile)
    parameters = fit.settings.loss_parameters
    parameters[0] = delta if delta > 0 else largest
    if parameters[1] == 0:
        parameters[1] = parameters[0]


@helper
def _gather_leaves(fit: Shared, me: Member, output: int, size: int, first: int, last: int) -> None:
    """Groups the bag's rows in leaves `first` to `last` as pairs; `leaf_ends` says where each ends.

    A pair is (residual, weight), or for a smooth loss (gradient, Hessian).
    """
    leaves, ends, pairs, rows = fit.leaf_of_row[output], me.leaf_ends, me.pairs[0], fit.rows
    n_rows, chosen, count = rows.block_start[rows.n_training_blocks], me.leaf_rows, 0
    for row in range(n_rows):
        chosen[count] = row
        count += (
            fit.bag[row // WORD] >> (row & WORD - 1) & (leaves[row] >= first) & (leaves[row] < last)
        )
    for leaf in range(size + 1):
        ends[leaf] = 0
    for i in range(count):
        ends[leaves[chosen[i]] + 1] += 1
    for leaf in range(size):
        ends[leaf + 1] += ends[leaf]
    has_kinks = (fit.settings.loss == QUANTILE) | (fit.settings.loss == HUBER)
    for i in range(count):
        row = simd.convert(chosen[i], np.int64)
        at, repeats = ends[leaves[row]], _repeats(fit, row)
        ends[leaves[row]] = at + 1
        if has_kinks:
            pairs[at, 0], pairs[at, 1] = (
                rows.targets[row] - fit.scores[0, row],
                rows.weights[row] * repeats,
            )
        else:
            pairs[at, 0], pairs[at, 1] = (
                fit.slopes[output, row, 0] * repeats,
                fit.hessians[output, row] * repeats,
            )


@helper
def _best_leaf(fit: Shared, me: Member, start: int, stop: int) -> float:
    settings, pairs, parameter = fit.settings, me.pairs[0], fit.settings.loss_parameters[0]
    if settings.loss == QUANTILE:
        return weighted_quantile(pairs, me.pairs[1], start, stop, parameter)
    total = weight = median = 0.0
    if settings.loss == HUBER:
        for i in range(start, stop):
            simd.store(me.pairs, (2, i, 0), simd.load(pairs, (i, 0), 2))
        median = weighted_quantile(me.pairs[2], me.pairs[1], start, stop, 0.5)
    for i in range(start, stop):
        pull = simd.maximum(simd.minimum(pairs[i, 0] - median, parameter), -parameter) * pairs[i, 1]
        total += pull if settings.loss == HUBER else pairs[i, 0]
        weight += pairs[i, 1]
    if settings.loss == HUBER:
        return median + total / weight
    return best_value(total, weight + settings.l2 + 1e-150, settings.l1, -np.inf, np.inf)


@helper
def _restore_order(fit: Shared, me: Member, values: np.ndarray, size: int) -> None:
    """Clips the leaves so that they obey the monotonic constraints of the splits above them."""
    for left in range(size - 2, 0, -2):
        first, second = me.nodes[me.node_at[left]], me.nodes[me.node_at[left + 1]]
        share = row_count(fit, first.weight) / row_count(fit, first.weight + second.weight)
        values[me.nodes[first.parent].position] = (
            share * values[left] + (1 - share) * values[left + 1]
        )
    for left in range(1, size, 2):
        first, second = me.nodes[me.node_at[left]], me.nodes[me.node_at[left + 1]]
        parent = me.nodes[first.parent]
        sign = fit.features.monotonic[me.splits[first.parent].feature]
        middle = (values[left] + values[left + 1]) / 2
        bound_children(
            parent,
            first,
            second,
            sign,
            simd.minimum(simd.maximum(middle, parent.lowest), parent.highest),
        )
    for position in range(size):
        node = me.nodes[me.node_at[position]]
        values[position] = simd.minimum(simd.maximum(values[position], node.lowest), node.highest)


@on_demand
def search_leaves(fit: Shared, me: Member, output: int, size: int) -> None:
    """Fills `leaf_values[output]` by position. Each member takes an equal share of the rows."""
    signals, values = me.crew.signals, fit.leaf_values[output]
    first, last, passed, total = 0, 0, 0, row_count(fit, me.nodes[0].weight)
    for position in range(size):
        node = me.nodes[me.node_at[position]]
        rows = 0 if node.left else row_count(fit, node.weight)
        owner = (2 * passed + rows) * len(signals) // (2 * total + 1)
        first, last, passed = first + (owner < me.rank), last + (owner <= me.rank), passed + rows
    barrier(signals, me.rank)
    _gather_leaves(fit, me, output, size, first, last)
    start = 0
    for position in range(first, last):
        stop = me.leaf_ends[position]
        values[position] = _best_leaf(fit, me, start, stop) if stop > start else 0.0
        start = stop
    barrier(signals, me.rank)
    if fit.settings.is_constrained:
        if me.rank == 0:
            _restore_order(fit, me, values, size)
        barrier(signals, me.rank)
