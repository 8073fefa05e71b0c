"""The gain of one feature in one node of an ID3 or C4.5 tree.

The node's rows arrive as items (rank, class, weight), are merged into groups in order of rank, and
are scanned once. With f(x) = x·log2 x, a set of weight N has N·H = f(N) - Σ f(class weight), so
moving a group across a threshold changes one term on each side.
"""

import math
from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct
from tercet.trees.sorting import Sorter, new_sorter, set_item, sort_items

CANDIDATE = np.dtype(
    [
        ("gain", "f8"),  # in bits per unit of the node's weight
        ("split_entropy", "f8"),  # of the branches' shares, with the gaps as one more branch
        ("n_choices", "i8"),  # the thresholds that were allowed, or 1 for a category; 0: no split
        ("feature", "i8"),
        ("below", "i8"),  # the ranks on either side of the threshold
        ("above", "i8"),
    ]
)
CELLS_PER_ITEM = 6  # past this, sorting beats a histogram
WEIGHT_TOLERANCE = 1e-6


class Scan(Struct):
    sorter: Sorter
    histogram: np.ndarray  # zero between uses
    left: np.ndarray  # per class
    right: np.ndarray
    terms: np.ndarray
    whole_terms: np.ndarray  # f(0), f(1)...


def new_scan(most_items: int, n_classes: int, total_weight: float) -> Scan:
    whole = np.arange(min(int(total_weight), 2 * most_items) + 1.0)
    return Scan(
        new_sorter(most_items),
        np.zeros(CELLS_PER_ITEM * most_items),
        np.empty(n_classes),
        np.empty(n_classes),
        np.empty(n_classes),
        whole * np.log2(np.maximum(whole, 1)),
    )


@inline
def term(scan: Scan, weight: float) -> float:
    """f(weight)"""
    whole = np.int64(simd.minimum(weight, len(scan.whole_terms) - 1.0))
    if weight <= 0:
        return 0.0
    return scan.whole_terms[whole] if whole == weight else weight * math.log2(weight)


@helper
def group_items(scan: Scan, count: int, n_ranks: int, n_classes: int) -> int:
    """As `sort_items`, but merges equal ranks and classes where that is cheap. Returns how many."""
    if n_ranks * n_classes > CELLS_PER_ITEM * count:
        sort_items(scan.sorter, count, n_ranks)
        return count
    histogram, n_groups = scan.histogram, 0
    for i in range(count):
        item = scan.sorter.items[i]
        histogram[item.rank * n_classes + item.label] += item.weight
    for rank in range(n_ranks):
        for label in range(n_classes):
            weight = histogram[rank * n_classes + label]
            histogram[rank * n_classes + label] = 0
            set_item(scan.sorter.ordered, n_groups, rank, label, weight)
            n_groups += weight > 0
    return n_groups


@helper
def weigh_known(scan: Scan, groups: np.ndarray, n_classes: int) -> tuple[float, float]:
    """Starts a scan with every group on the right. Returns their weight N, and N·H."""
    for label in range(n_classes):
        scan.left[label] = scan.right[label] = 0.0
    for g in range(len(groups)):
        scan.right[groups[g].label] += groups[g].weight
    known, inner = 0.0, 0.0
    for label in range(n_classes):
        scan.terms[label] = term(scan, scan.right[label])
        known += scan.right[label]
        inner += scan.terms[label]
    return known, term(scan, known) - inner


@helper
def scan_thresholds(
    scan: Scan, groups: np.ndarray, known: float, least: float, tie: float, found: Any
) -> tuple[float, float]:
    """Finds the best threshold with `least` weight on each side; of those within `tie`, the first.

    Returns its Σ N·H less the unsplit N·H, and Σ f(N), both over the branches.
    """
    left, right, terms, whole = scan.left, scan.right, scan.terms, term(scan, known)
    best, best_sizes, weight_left, inner_change, n_choices = np.inf, 0.0, 0.0, 0.0, 0
    for g in range(len(groups) - 1):
        label, weight = groups[g].label, groups[g].weight
        left[label] += weight
        right[label] -= weight
        weight_left += weight
        both = term(scan, left[label]) + term(scan, right[label])
        inner_change += both - terms[label]
        terms[label] = both
        lighter = simd.minimum(weight_left, known - weight_left)
        if groups[g].rank != groups[g + 1].rank and lighter >= least - WEIGHT_TOLERANCE:
            n_choices += 1
            sizes = term(scan, weight_left) + term(scan, known - weight_left)
            change = sizes - whole - inner_change
            if change < best - tie:
                best, best_sizes = change, sizes
                found.below, found.above = groups[g].rank, groups[g + 1].rank
    found.n_choices = n_choices
    return best, best_sizes


@helper
def scan_levels(scan: Scan, groups: np.ndarray, least: float, found: Any) -> tuple[float, float]:
    """One branch per level, of which two must weigh `least`. Returns their Σ N·H and Σ f(N)."""
    sizes, inner, weight, first, n_heavy = 0.0, 0.0, 0.0, 0, 0
    for g in range(len(groups)):
        scan.left[groups[g].label] += groups[g].weight
        weight += groups[g].weight
        if g + 1 == len(groups) or groups[g].rank != groups[g + 1].rank:
            for member in range(first, g + 1):
                inner += term(scan, scan.left[groups[member].label])
                scan.left[groups[member].label] = 0
            sizes += term(scan, weight)
            n_heavy += weight >= least - WEIGHT_TOLERANCE
            weight, first = 0.0, g + 1
    found.n_choices = n_heavy >= 2
    return sizes - inner, sizes
