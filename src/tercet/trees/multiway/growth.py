"""Growing and pruning an ID3 or C4.5 tree in one depth-first walk, without recursion.

A node owns a run of entries (row, weight). A split sorts its run by branch, gaps last. Without
gaps a child works in place; with them it gets a copy of its part, plus its share of each gap.
The walk keeps its state in the nodes, so it can stop at any of them and carry on later.

When a node's children are done it may become a leaf, or be replaced by its heaviest child. To
judge that, all of its rows are sent down that child on `TRIAL`; if the child is raised, the same
rows go down again to `REPRUNE` it.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import ndtri

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.threads import check_cancelled
from tercet.trees.buffers import doubled
from tercet.trees.multiway.branches import sort_by_branch
from tercet.trees.multiway.pessimism import estimated_errors
from tercet.trees.multiway.scan import WEIGHT_TOLERANCE, term
from tercet.trees.multiway.search import Search, choose_split
from tercet.trees.multiway.state import (
    DESCENDING,
    GROW,
    NEW,
    NODE,
    ON_TRIAL,
    REPRUNE,
    TRIAL,
    Growth,
)

DONE = -1
CELLS_PER_CALL = 4_000_000
# C4.5 prefers the smaller tree unless the larger one is better by this many errors.
TRAINING_SLACK, ESTIMATE_SLACK = 1e-3, 0.1 + WEIGHT_TOLERANCE


@helper
def _weigh(growth: Growth, start: int, stop: int) -> tuple[float, float]:
    """Fills `totals`. Returns the weight of all classes, and of the heaviest."""
    totals, labels = growth.totals, growth.search.y
    for label in range(len(totals)):
        totals[label] = 0.0
    for at in range(start, stop):
        totals[labels[growth.entries[at].row]] += growth.entries[at].weight
    weight, heaviest = 0.0, 0.0
    for label in range(len(totals)):
        weight, heaviest = weight + totals[label], simd.maximum(heaviest, totals[label])
    return weight, heaviest


@helper
def _next_branch(growth: Growth, node: Any) -> tuple[int, int, int]:
    """Moves the cursor past one branch. Returns the branch, and the run of its child's entries."""
    entries, first, last, weight = growth.entries, node.cursor, node.cursor, 0.0
    branch = int(entries[first].branch)
    while last < node.gaps and entries[last].branch == branch:
        weight += entries[last].weight
        last += 1
    node.cursor = last
    if node.gaps == node.stop:
        return branch, first, last
    stop = node.free
    for at in range(first, last):
        entries[stop] = entries[at]
        stop += 1
    for at in range(node.gaps, node.stop):
        entries[stop].row = entries[at].row
        entries[stop].weight = entries[at].weight * (weight / node.known)
        stop += entries[stop].weight > 0
    return branch, node.free, stop


@helper
def _leaf_cost(growth: Growth, start: int, stop: int) -> float:
    scan = growth.search.scan
    cost = growth.leaf_penalty + term(scan, _weigh(growth, start, stop)[0])
    for label in range(len(growth.totals)):
        cost -= term(scan, growth.totals[label])
    return cost


@helper
def _raises_cost(growth: Growth, node: Any) -> bool:
    unsplit, split = _leaf_cost(growth, node.start, node.stop), 0.0
    while node.cursor < node.gaps:
        _, start, stop = _next_branch(growth, node)
        split += _leaf_cost(growth, start, stop)
    node.cursor = node.start
    return split > unsplit * (1 + 1e-12)


@helper
def _enter(growth: Growth, index: int) -> None:
    node = growth.nodes[index]
    run = growth.entries[node.start : node.stop]
    weight, heaviest = _weigh(growth, node.start, node.stop)
    node.leaf_mistakes = weight - heaviest
    if growth.confidence:
        node.leaf_errors = estimated_errors(weight, weight - heaviest, growth.confidence, growth.z)
    if node.mode != TRIAL:
        node.weight = weight
        for label in range(len(growth.totals)):
            growth.class_weights[index, label] = growth.totals[label]
    if node.mode == GROW and node.depth < growth.max_depth:
        node.feature, node.cut, node.threshold = choose_split(growth.search, run, growth.totals)
    node.stage, node.tree_errors, node.raised_errors, node.last_child = DESCENDING, 0.0, np.inf, 0
    if node.feature >= 0:
        n_known, node.known = sort_by_branch(growth.search, run, node.feature, node.cut)
        node.cursor, node.gaps = node.start, node.start + n_known
        if node.mode == GROW and growth.leaf_penalty and _raises_cost(growth, node):
            node.feature = -1


@helper
def _visit(growth: Growth, index: int, parent: int, mode: int, start: int, stop: int) -> int:
    node, above = growth.nodes[index], growth.nodes[parent]
    node.parent, node.mode, node.stage, node.depth = parent, mode, NEW, above.depth + 1
    node.start, node.stop, node.free = start, stop, simd.maximum(stop, above.free)
    return index


@helper
def _descend(growth: Growth, index: int) -> int:
    """Visits the next branch's child. A branch that had no rows so far gets a new leaf."""
    nodes, node = growth.nodes, growth.nodes[index]
    branch, start, stop = _next_branch(growth, node)
    before = node.last_child
    child = nodes[before].sibling if before else node.first_child
    while child and nodes[child].branch < branch:
        before, child = child, nodes[child].sibling
    if not child or nodes[child].branch != branch:
        after, child = child, growth.n_nodes[0]
        growth.n_nodes[0] += 1
        nodes[child].feature, nodes[child].branch, nodes[child].sibling = -1, branch, after
        if before:
            nodes[before].sibling = child
        else:
            node.first_child = child
    node.last_child = child
    return _visit(growth, child, index, node.mode, start, stop)


@helper
def _heaviest_child(nodes: np.ndarray, node: Any) -> int:
    """Of equals, the last."""
    heaviest = child = node.first_child
    while child:
        if nodes[child].weight >= nodes[heaviest].weight - WEIGHT_TOLERANCE:
            heaviest = child
        child = nodes[child].sibling
    return heaviest


@helper
def _raise(nodes: np.ndarray, node: Any) -> None:
    raised, child = nodes[_heaviest_child(nodes, node)], node.first_child
    while child:
        nodes[child].weight, child = 0.0, nodes[child].sibling
    node.feature, node.cut, node.threshold = raised.feature, raised.cut, raised.threshold
    node.first_child, node.mode, node.stage = raised.first_child, REPRUNE, NEW


@helper
def _prune(growth: Growth, index: int) -> int:
    """Takes one step for a split whose children are done. Returns the node to go on with."""
    nodes, node = growth.nodes, growth.nodes[index]
    if node.stage == DESCENDING and growth.raises_subtrees:
        heaviest = _heaviest_child(nodes, node)
        if nodes[heaviest].feature >= 0:
            node.stage = ON_TRIAL
            return _visit(growth, heaviest, index, TRIAL, node.start, node.stop)
    if node.leaf_errors <= simd.minimum(node.tree_errors, node.raised_errors) + ESTIMATE_SLACK:
        node.feature = -1
    elif node.raised_errors <= node.tree_errors + ESTIMATE_SLACK:
        _raise(nodes, node)
    else:
        return _leave(growth, index)
    return index


@helper
def _leave(growth: Growth, index: int) -> int:
    node, parent = growth.nodes[index], growth.nodes[growth.nodes[index].parent]
    if index == 0:
        return DONE
    errors = node.tree_errors if node.feature >= 0 else node.leaf_errors
    if parent.stage == ON_TRIAL:
        parent.raised_errors = errors
        return node.parent
    parent.tree_errors += errors
    if parent.mode == GROW:  # a split that pruning removed keeps its `first_child`
        parent.mistakes += node.mistakes if node.first_child else node.leaf_mistakes
    return node.parent


@inline
def _is_useless(growth: Growth, node: Any) -> bool:
    """Whether C4.5 drops a new subtree, pruned or not, for making no fewer training errors."""
    is_new = growth.search.is_c45 and node.mode == GROW
    return is_new and node.mistakes >= node.leaf_mistakes - TRAINING_SLACK


@kernel
def _walk(growth: Growth, index: int, budget: int) -> int:
    """Returns `DONE`, or the node at which time or room ran out."""
    search = growth.search
    while index != DONE and budget > 0:
        node = growth.nodes[index]
        size = node.stop - node.start
        if growth.n_nodes[0] == len(growth.nodes) or node.free + size > len(growth.entries):
            break
        if node.stage == NEW:
            searched = size * search.cells_per_row + len(search.candidates)
            budget -= searched if node.mode == GROW else size
            _enter(growth, index)
        elif node.feature >= 0 and node.cursor < node.gaps:
            index = _descend(growth, index)
        elif node.feature >= 0 and _is_useless(growth, node):
            node.feature, node.first_child = -1, 0
        elif node.feature >= 0 and growth.confidence and node.mode != TRIAL:
            index = _prune(growth, index)
        else:
            index = _leave(growth, index)
    return index


def grow(
    search: Search,
    entries: np.ndarray,
    n_classes: int,
    max_depth: int | None,
    leaf_penalty: float,
    confidence: float | None,
    raises_subtrees: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, root first and some no longer in the tree, and their weights by class."""
    nodes = np.zeros(256, NODE)
    nodes["feature"][0], nodes["stop"][0], nodes["free"][0] = -1, len(entries), len(entries)
    growth = Growth(
        search,
        doubled(entries),
        nodes,
        np.ones(1, np.int64),
        np.zeros((len(nodes), n_classes)),
        np.empty(n_classes),
        len(entries) if max_depth is None else min(max_depth, len(entries)),
        leaf_penalty,
        confidence or 0,
        -ndtri(confidence or 0.5),
        raises_subtrees,
    )
    index = 0
    while (index := _walk(growth, index, CELLS_PER_CALL)) != DONE:
        check_cancelled()
        node, short = growth.nodes[index], []
        if growth.n_nodes[0] == len(growth.nodes):
            short += ["nodes", "class_weights"]
        if node["free"] + node["stop"] - node["start"] > len(growth.entries):
            short += ["entries"]
        longer: dict[str, Any] = {name: doubled(getattr(growth, name)) for name in short}
        growth = dataclasses.replace(growth, **longer)
    return growth.nodes[: growth.n_nodes[0]], growth.class_weights[: growth.n_nodes[0]]
