"""The kernel that grows a batch of trees, node by node, with no recursion.

Pending nodes form a stack. With a limit on the splits they form a heap: a node is first rated, put
back with its gain as its priority, and split when it comes up again.
"""

from typing import Any

import numpy as np

from tercet.runtime.compiler import helper, kernel
from tercet.runtime.demand import on_demand
from tercet.runtime.random import signed_bits
from tercet.trees.exact.criteria.classes import prepare_classes
from tercet.trees.exact.criteria.squares import prepare_residuals
from tercet.trees.exact.nodes import (
    count_rows,
    finish_splits,
    measure,
    partition,
    write_leaf,
    write_split,
)
from tercet.trees.exact.search import find_split
from tercet.trees.exact.state import GINI, Batch, Grower
from tercet.trees.forest import LEAF

DONE, PAUSED, NEEDS_VALUES, NEEDS_CODES = range(4)
WORK_PER_CALL = 1 << 24  # rows times features searched
WORK_PER_FEATURE = 64


@kernel
def grow(g: Grower, batch: Batch) -> int:
    """Carries on from where the last call stopped. Returns why it stops."""
    progress, tasks, work = batch.progress[0], g.scratch.tasks, 0
    task = tasks[len(tasks) - 1]  # the node in hand
    while work < WORK_PER_CALL:
        if progress.pending == 0:
            batch.tree_start[progress.tree] = progress.n_nodes
            if progress.tree == len(batch.seeds):
                finish_splits(g.ranks, batch)
                _share_gains(g, batch)
                return DONE
            _plant(g, batch)
        if progress.n_values == len(batch.values):
            return NEEDS_VALUES
        if batch.set_start[progress.n_sets] + len(g.scratch.levels.keys) > len(batch.set_codes):
            return NEEDS_CODES
        _pop(g, progress)
        work += _settle(g, batch, task) * (task.stop - task.start + WORK_PER_FEATURE)
    return PAUSED


@helper
def _plant(g: Grower, batch: Batch) -> None:
    s, rules, progress = g.scratch, g.rules, batch.progress[0]
    tree, n, total = progress.tree, 0, 0.0
    for i in range(len(batch.order)):
        weight = batch.weights[tree, i] * rules.weight_scale
        s.rows[0, n] = batch.order[i]
        s.targets[0, 2 * n], s.targets[0, 2 * n + 1] = weight, batch.y[i] * rules.y_scale
        n, total = n + (weight > 0), total + weight
    s.facts[0].criterion, s.facts[0].by_class = rules.criterion, rules.criterion >= GINI
    s.facts[0].least_weight = rules.min_weight_share * total
    progress.least_gain = rules.min_gain_share * total
    progress.splits_left = rules.max_splits or n
    twin = batch.guide_start[tree] if len(batch.guide_start) else -1
    _add_node(g, batch, 0, n, 0, batch.seeds[tree], twin)
    progress.tree += 1


@helper
def _share_gains(g: Grower, batch: Batch) -> None:
    n_splits = 0
    for tree in range(len(batch.seeds)):
        total = batch.cover[batch.tree_start[tree]] * g.rules.weight_scale
        batch.impurity[tree] /= total
        for node in range(batch.tree_start[tree], batch.tree_start[tree + 1]):
            batch.gains[n_splits] = batch.gains[node] / total
            n_splits += ~batch.nodes[node].test & LEAF


@helper
def _settle(g: Grower, batch: Batch, task: Any) -> int:
    """Makes a node a leaf or a split, or rates it. Returns the passes made over its rows."""
    s, rules, progress = g.scratch, g.rules, batch.progress[0]
    facts, best, n = s.facts[0], s.best[0], task.stop - task.start
    rows, targets = (
        s.rows[task.depth & 1, task.start :],
        s.targets[task.depth & 1, 2 * task.start :],
    )
    is_pure = measure(s, targets, n)
    batch.cover[task.node] = facts.weight / rules.weight_scale
    may_split = not is_pure and task.depth < rules.max_depth and progress.splits_left > 0
    if may_split and (rules.is_limited or rules.min_split > 2 or rules.least_evidence > 0):
        facts.count = count_rows(g, rows, n)
        may_split = facts.count >= rules.min_split and facts.weight >= 2 * facts.least_weight
    if task.twin >= 0:
        task.feature = batch.guide_feature[task.twin]
        may_split &= task.feature >= 0
    passes = 1
    if may_split:
        if facts.by_class:
            prepare_classes(s, targets, n)
        else:
            prepare_residuals(s, targets, n)
        if task.depth == 0:
            batch.impurity[progress.tree - 1] = facts.impurity
        passes += find_split(g, task, rows, n)
        may_split = best.gain >= 0 and best.gain + facts.tolerance >= progress.least_gain
    if not may_split:
        batch.gains[task.node] = 0.0
        write_leaf(g, batch, task, targets, n, is_pure)
    elif rules.max_splits and task.feature < 0:
        task.feature, task.priority = best.feature, best.gain
        s.tasks[progress.pending] = task
        _push(g, progress)
    else:
        middle = partition(s, task, write_split(g, batch, task, rows, n))
        batch.nodes[task.node].child = progress.n_nodes - task.node
        batch.gains[task.node] = best.gain
        progress.splits_left -= 1
        for side in range(2):
            start, stop = (middle, task.stop) if side else (task.start, middle)
            twin = batch.guide_left[task.twin] + side if task.twin >= 0 else -1
            _add_node(g, batch, start, stop, task.depth + 1, task.seed - 1 - side, twin)
    return passes


@helper
def _add_node(
    g: Grower, batch: Batch, start: int, stop: int, depth: int, seed: int, twin: int
) -> None:
    progress = batch.progress[0]
    task = g.scratch.tasks[progress.pending]
    task.node, task.start, task.stop, task.depth = progress.n_nodes, start, stop, depth
    task.seed, task.feature, task.twin, task.priority = signed_bits(seed), -1, twin, np.inf
    progress.n_nodes += 1
    _push(g, progress)


@helper
def _push(g: Grower, progress: Any) -> None:
    """Takes in the task that was written just past the pending ones."""
    if g.rules.max_splits:
        _sift_up(g.scratch.tasks, progress.pending)
    progress.pending += 1


@helper
def _pop(g: Grower, progress: Any) -> None:
    """Moves the next task to the end of the array."""
    progress.pending -= 1
    tasks = g.scratch.tasks
    if g.rules.max_splits:
        _move_first_to(tasks, progress.pending)
    tasks[len(tasks) - 1] = tasks[progress.pending]


@on_demand
def _sift_up(tasks: np.ndarray, at: int) -> None:
    while at and tasks[at].priority > tasks[at - 1 >> 1].priority:
        _swap(tasks, at, at - 1 >> 1)
        at = at - 1 >> 1


@on_demand
def _move_first_to(tasks: np.ndarray, size: int) -> None:
    """Leaves a heap of this size before it."""
    _swap(tasks, 0, size)
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and tasks[child + 1].priority > tasks[child].priority
        if tasks[child].priority <= tasks[at].priority:
            break
        _swap(tasks, at, child)
        at = child


@helper
def _swap(tasks: np.ndarray, first: int, second: int) -> None:
    spare = len(tasks) - 2
    tasks[spare] = tasks[first]
    tasks[first] = tasks[second]
    tasks[second] = tasks[spare]
