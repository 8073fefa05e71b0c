"""Batch prediction for small trees: replaying each tree's splits on 256 binned rows at once.

Every row starts in leaf 0. Split s moves the rows of one leaf that fail its test to leaf s + 1.
"""

import numpy as np

from tercet.data.byte_codes import at_most, code_value, code_values, in_set
from tercet.data.cells import INFINITY, Cells, oddities_at, read_feature
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.trees.script import Script

TILE = 256
SPAN = 128  # rows whose leaves stay in registers


@helper
def _bin_tile(
    script: Script, cells: Cells, start: int, count: int, values: np.ndarray, tile: np.ndarray
) -> None:
    coder = script.coder
    for column in range(len(coder.feature)):
        if cells.is_sparse:
            zero_bin = np.uint8(code_value(coder, column, 0.0))
            simd.store(tile, (column, 0), simd.splat(zero_bin, TILE))
        else:
            read_feature(cells, coder.feature[column], start, count, values)
            code_values(coder, column, values, count, tile[column])
    for i in range(count if cells.is_sparse else 0):
        for entry in range(cells.indptr[start + i], cells.indptr[start + i + 1]):
            feature = cells.indices[entry]
            for at in range(script.first_column[feature], script.first_column[feature + 1]):
                column = script.by_feature[at]
                tile[column, i] = code_value(coder, column, cells.data[entry])


@helper
def _find_leaves(script: Script, tree: int, tile: np.ndarray, row: int, out: np.ndarray) -> None:
    """For `SPAN` rows of the tile, from `row` on."""
    leaves, first = simd.splat(np.uint8(0), SPAN), script.step_start[tree]
    for index in range(first, script.step_start[tree + 1]):
        step = script.steps[index]
        if step.bin_set < 0:
            stays = at_most(simd.load(tile, (step.column, row), SPAN), step.cut, step.missing_left)
            leaves = simd.select(stays | (leaves != step.leaf), leaves, index + 1 - first)
            continue
        simd.store(out, row, leaves)
        for at in range(row, row + SPAN, 16):
            inside = in_set(script.bin_sets[step.bin_set], simd.load(tile, (step.column, at), 16))
            some = simd.load(out, at, 16)
            simd.store(out, at, simd.select(inside | (some != step.leaf), some, index + 1 - first))
        leaves = simd.load(out, row, SPAN)
    simd.store(out, row, leaves)


@kernel
def replay(
    script: Script,
    cells: Cells,
    rows: tuple[int, int],
    trees: tuple[int, int],
    tile: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    scans: bool,
) -> bool:
    """Adds the trees to these rows of `out`. `tile` and `sums` each have one spare row.

    `scans` is for C-ordered cells: it looks for infinity, in the pass that brings each tile into
    the cache. Returns whether there was any.
    """
    leaves, values, is_infinite = tile[-1], sums[-1], False
    for start in range(rows[0], rows[1], TILE):
        count = min(TILE, rows[1] - start)
        if scans:
            address, size = cells.address[0] + start * cells.stride[0], count * len(cells.address)
            is_infinite |= oddities_at(address, size, cells.itemsize[0]) & INFINITY != 0
        _bin_tile(script, cells, start, count, values, tile)
        for output in range(out.shape[1]):
            for i in range(count):
                sums[output, i] = out[start + i, output]
        for tree in range(trees[0], trees[1]):
            for row in range(0, count, SPAN):
                _find_leaves(script, tree, tile, row, leaves)
            for part in range(len(script.answers)):
                answers = script.answers[part][script.step_start[tree] + tree :]
                total = sums[script.tree_output[tree] + part]
                for at in range(0, count, 4):
                    found = simd.splat(0.0, 4)
                    for i in range(4):
                        found = simd.with_lane(found, i, answers[leaves[at + i]])
                    simd.store(total, at, simd.load(total, at, 4) + found)
        for output in range(out.shape[1]):
            for i in range(count):
                out[start + i, output] = sums[output, i]
    return is_infinite
