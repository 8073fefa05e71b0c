"""What the criteria share: a sample's keys as bins, to be filled and scanned, or swept in order.

Bin 0 holds the highest keys, and `gains[b]` is for the cut below bin b. Rows of the lowest key are
never on an upper side, so they are left out. That spares the commonest value, often zero, from
waiting on its own sum.
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.trees.exact.state import BLOCK, LANES, NO_GAIN, Sample, Scratch

FIRST_CELL = 16  # the cells before it take the rows that are left out, and are never read
LIGHTEST_SIDE = 1e-12  # as a share of the node: below it, a side's sums are rounding error


@inline
def padded(count: int) -> int:
    return count + LANES - 1 & -LANES


@inline
def find_cells(
    s: Scratch, sample: Sample, keys: np.ndarray, n: int, low: int, high: int, shift: int, step: int
) -> None:
    """`cells` for the bins (high - key) >> shift. Each slot's bins start `step` cells further."""
    for i in range(0, n, BLOCK):
        block = simd.load(keys, i, BLOCK)
        cell = simd.load(sample.slots, i, BLOCK) * step + (high - block >> shift) + FIRST_CELL
        simd.store(s.cells, i, simd.select(block > low, cell, simd.iota(BLOCK)))


@inline
def accumulate(steps: Any, before: Any) -> tuple[Any, Any]:
    """Running sums, and the total so far in every lane."""
    sums = simd.prefix_sum(steps)
    return before + sums, before + simd.lane(sums, LANES - 1)


@helper
def sort_rows(s: Scratch, keys: np.ndarray, n: int, low: int, high: int) -> int:
    """Lists the rows in `cells`, highest key first. Returns how many are above the lowest."""
    starts, n_cuts = s.offsets, high - low
    for b in range(n_cuts + LANES):
        starts[b], s.gains[b] = 0, NO_GAIN
    for i in range(n):
        starts[high - keys[i] + 1] += 1
    for b in range(n_cuts):
        starts[b + 1] += starts[b]
    n_upper = simd.convert(starts[n_cuts], np.int64)
    for i in range(n):
        b = high - keys[i]
        s.cells[starts[b]] = i
        starts[b] += 1
    return n_upper


@helper
def gains_by_bin(s: Scratch, keys: np.ndarray, n_upper: int, low: int, high: int) -> float:
    """From `costs`, the gain once each sorted row is on the upper side. Returns the greatest."""
    for j in range(n_upper):  # the last row of a bin decides
        s.gains[high - keys[s.cells[j]]] = simd.maximum(s.costs[j], 0.0)
    top = simd.splat(0.0, LANES)
    for b in range(0, high - low, LANES):
        top = simd.maximum(simd.load(s.gains, b, LANES), top)
    return simd.max_lanes(top)
