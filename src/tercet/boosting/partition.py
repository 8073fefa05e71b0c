"""Which rows a node holds: a run of (word, mask) pairs, one for each 64 rows that has any.

A split tests 64 bins at once, so it costs the lesser of the node's rows and a 64th of all rows.
Only the smaller child's rows are ever listed one by one. A left child's pairs overwrite its
parent's, and a right child's go to the first free place.
"""

from typing import Any

import numpy as np

from tercet.boosting.state import AHEAD, CHUNK, N_NODES, N_PAIRS, Member, Shared
from tercet.data.binned import WORD
from tercet.data.byte_codes import at_most, in_set
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline

IN_BAG, OUT_OF_BAG, ALL_ROWS = range(3)
STRIDE = 4


@helper
def gather_all_rows(fit: Shared, me: Member, root: Any) -> None:
    first, last = me.first_row // WORD, me.last_row // WORD
    root.first_word, root.n_words, me.counters[N_PAIRS] = 0, last - first, last - first
    for word in range(first, last):
        me.words[word - first], me.masks[word - first] = word, fit.rows.present[word]
    labels = me.label_of_row
    for row in range(me.first_row, me.last_row):
        labels[row] = 0


@helper
def _spell_out(fit: Shared, me: Member, feature: int) -> None:
    """Writes a listed feature's bins to `spare_column`."""
    rows, spare, default = fit.rows, me.spare_column, fit.features.default_bin[feature]
    for row in range(me.first_row, me.last_row):
        spare[row] = default
    for entry in range(rows.listed_start[feature], rows.listed_start[feature + 1]):
        spare[rows.listed_rows[entry]] = rows.listed_bins[entry] ^ default


@helper
def _close_up(me: Member) -> None:
    """Moves the unsplit nodes' pairs together. Together they are never more than the rows."""
    end = 0
    for opener in range(0, me.counters[N_NODES], 2):  # the root and each right child opened a place
        owner = opener
        while me.nodes[owner].left:
            owner = me.nodes[owner].left
        node = me.nodes[owner]
        for pair in range(node.n_words):
            me.words[end + pair] = me.words[node.first_word + pair]
            me.masks[end + pair] = me.masks[node.first_word + pair]
        node.first_word, end = end, end + node.n_words
    me.counters[N_PAIRS] = end


@helper
def split_rows(fit: Shared, me: Member, parent: Any, split: Any, left: Any, right: Any) -> None:
    place, by_set = fit.rows.column_of[split.feature], fit.features.is_category[split.feature]
    if place < 0:
        _spell_out(fit, me, split.feature)
    column = me.spare_column if place < 0 else fit.rows.columns[place]
    words, masks, cut, missing_left = me.words, me.masks, split.cut, split.missing_left
    first = left_end = parent.first_word
    right.first_word = right_end = me.counters[N_PAIRS]
    for pair in range(first, first + parent.n_words):
        word, mask = words[pair], masks[pair]
        if by_set:
            goes_left = 0
            for at in range(0, WORD, 16):
                bins = simd.load(column, word * WORD + at, 16)
                goes_left |= simd.mask_bits(in_set(split.left_bins, bins)) << at
        else:
            goes_left = simd.mask_bits(
                at_most(simd.load(column, word * WORD, WORD), cut, missing_left)
            )
        goes_left &= mask
        words[left_end], masks[left_end] = word, goes_left
        words[right_end], masks[right_end] = word, mask ^ goes_left
        left_end += goes_left != 0
        right_end += goes_left != mask
    left.first_word, left.n_words = first, left_end - first
    right.n_words, me.counters[N_PAIRS] = right_end - right.first_word, right_end
    if right_end + (me.last_row - me.first_row) // WORD >= len(words):
        _close_up(me)


@helper
def list_rows(fit: Shared, me: Member, pair: int, stop: int, which: int) -> tuple[int, int]:
    """Fills `chunk_rows` from the pairs. Returns the next pair and the number of rows."""
    out, count = me.chunk_rows, 0
    flip, keep_all = -np.int64(which == OUT_OF_BAG), -np.int64(which == ALL_ROWS)
    while pair < stop and count <= CHUNK - WORD:
        word = me.words[pair]
        mask = me.masks[pair] & (fit.bag[word] ^ flip | keep_all)
        pair, at, count = pair + 1, count, count + simd.popcount(mask)
        if mask == -1:
            simd.store(out, at, simd.iota(WORD) + word * WORD)
            continue
        # Writing past the last row spares most words a mispredicted branch.
        while True:
            for step in range(STRIDE):
                out[at + step] = word * WORD + simd.trailing_zeros(mask)
                mask &= mask - 1
            at += STRIDE
            if mask == 0:
                break
    simd.store(out, count, simd.splat(np.int32(0), AHEAD))  # valid rows for the prefetches
    return pair, count


@inline
def label_chunk(me: Member, count: int, label: int) -> None:
    for i in range(count):
        me.label_of_row[me.chunk_rows[i]] = label


@helper
def label_rows(fit: Shared, me: Member, node: Any, which: int) -> None:
    pair, stop = node.first_word, node.first_word + node.n_words
    while pair < stop:
        pair, count = list_rows(fit, me, pair, stop, which)
        label_chunk(me, count, node.label)
