"""The one boosting loop, as each thread of the team runs it."""

import numpy as np

from tercet.boosting.gains import row_count
from tercet.boosting.gradients import prepare_round
from tercet.boosting.grower import grow_tree
from tercet.boosting.line_search import choose_delta, search_leaves
from tercet.boosting.state import N_NODES, Member, Shared
from tercet.runtime import simd
from tercet.runtime.callback import call_back
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.team import barrier

REDUCE_SUMS = 0  # the callback's argument; any other is a number of histograms


@helper
def _leaf_value(fit: Shared, me: Member, output: int, index: int) -> float:
    node, limit = me.nodes[index], fit.settings.max_step
    if fit.settings.searches_leaves:
        step = fit.leaf_values[output, node.position]
    else:
        step = node.value * me.units[0].hessian / me.units[0].gradient
    return fit.settings.learning_rate * simd.minimum(simd.maximum(step, -limit), limit)


@helper
def _write_tree(fit: Shared, me: Member, output: int, place: int, size: int) -> None:
    units = me.units[0]
    fit.tree_sizes[place] = size
    for position in range(size):
        index = me.node_at[position]
        node, out = me.nodes[index], fit.trees[place, position]
        out.left = me.nodes[node.left].position if node.left else -1
        out.value, out.rows = _leaf_value(fit, me, output, index), row_count(fit, node.weight)
        fit.splits[place, position] = me.splits[index]
        fit.splits[place, position].gain *= units.hessian / units.gradient / units.gradient


@helper
def _answer_rows(fit: Shared, me: Member, output: int, adds_leaves: bool) -> None:
    """Adds each row's leaf value to its score, or else notes the leaf's position."""
    answers, labels = me.label_answers, me.label_of_row
    for index in range(me.counters[N_NODES]):
        node = me.nodes[index]
        if node.position < 0:  # expanded in vain: its rows stay in the leaf above
            answers[node.label] = answers[me.nodes[node.parent].label]
        else:
            answers[node.label] = (
                _leaf_value(fit, me, output, index) if adds_leaves else node.position
            )
    start, stop = fit.rows.block_start[me.first_block], fit.rows.block_start[me.last_block]
    if me.output_step > 1:
        start, stop = me.first_row, me.last_row
    if adds_leaves:
        scores = fit.scores[output]
        for row in range(start, stop):
            scores[row] += answers[labels[row]]
    else:
        for row in range(start, stop):
            fit.leaf_of_row[output, row] = np.int32(answers[labels[row]])


@helper
def _add_up_blocks(fit: Shared, place: int) -> None:
    n_training, n_sums = fit.rows.n_training_blocks, len(fit.sums)
    for index in range(n_sums):
        is_validation = index == n_sums - 1
        blocks, total = fit.block_sums[index - is_validation], 0.0
        for block in range(
            n_training * is_validation, len(blocks) if is_validation else n_training
        ):
            total += blocks[block]
        fit.sums[index] = total
    if fit.reduce:
        call_back(fit.reduce, REDUCE_SUMS)
    fit.losses[place, 0], fit.losses[place, 1] = fit.sums[n_sums - 2], fit.sums[n_sums - 1]


@helper
def _open_round(member: int, fit: Shared, me: Member, round_number: int, place: int) -> None:
    if fit.settings.huber_quantile:
        if member == 0:
            choose_delta(fit, me)
        barrier(fit.signals, member)
    prepare_round(fit, me, round_number)
    barrier(fit.signals, member)
    if member == 0:
        _add_up_blocks(fit, place)
    barrier(fit.signals, member)


@kernel
def run_trees(member: int, fit: Shared, me: Member, first: int, last: int, opens: bool) -> None:
    """Grows trees `first` to `last`, which may be none.

    If `opens`, each complete round is followed by the losses and the next round's slopes.
    """
    n_outputs, tree, place = len(fit.scores), first, 0
    while True:
        stop = min(last, (tree // n_outputs + 1) * n_outputs)
        for own in range(tree + me.first_output, stop, me.output_step):
            output = own % n_outputs
            size = grow_tree(fit, me, own, output)
            if fit.settings.searches_leaves:
                _answer_rows(fit, me, output, False)
                search_leaves(fit, me, output, size)
            if me.rank == 0:
                _write_tree(fit, me, output, own - first, size)
            _answer_rows(fit, me, output, True)
        tree = stop
        barrier(fit.signals, member)
        if opens and tree % n_outputs == 0:
            _open_round(member, fit, me, tree // n_outputs, place)
            place += 1
        if tree == last:
            return
