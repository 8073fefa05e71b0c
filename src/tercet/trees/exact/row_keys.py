"""A second copy of a large table's keys, row by row.

A small node's rows lie far apart, so each key of a column costs a cache line. Row by row, the same
lines serve every feature of the node's whole subtree.
"""

import numpy as np

from tercet.data.ranks import KEY_BYTES, Ranks, key_bytes
from tercet.runtime import simd
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import CACHE_LINE, Struct

CACHED_BYTES = 1 << 23  # a table up to this size needs no copy
SUBTREE_BYTES = 1 << 23
SPARSEST_SHARE = 16  # a node with more than 1 in this many rows shares lines within a column
TILE_ROWS = 256


class RowKeys(Struct):
    keys: np.ndarray  # bytes
    offsets: np.ndarray  # of each feature in a row, and then a row's length
    most_rows: int  # of a node that reads them


NO_ROW_KEYS = RowKeys(np.empty(0, np.uint8), np.empty(0, np.int64), 0)


def row_keys(ranks: Ranks) -> RowKeys:
    offsets = np.append(0, np.cumsum(ranks.layout[:, KEY_BYTES]))
    length = int(offsets[-1])
    if ranks.n_rows * length <= CACHED_BYTES:
        return NO_ROW_KEYS
    most_rows = min(ranks.n_rows // SPARSEST_SHARE, SUBTREE_BYTES // max(length, CACHE_LINE))
    copy = RowKeys(np.empty(ranks.n_rows * length + 3, np.uint8), offsets, most_rows)
    _transpose(ranks, copy)
    return copy


@kernel
def _transpose(ranks: Ranks, copy: RowKeys) -> None:
    length = copy.offsets[-1]
    for first in range(0, ranks.n_rows, TILE_ROWS):
        for feature in range(len(ranks.layout)):
            column, width, _ = key_bytes(ranks, feature)
            for row in range(first, simd.minimum(first + TILE_ROWS, ranks.n_rows)):
                at = row * length + copy.offsets[feature]
                if width == 1:
                    copy.keys[at] = column[row]
                elif width == 2:
                    simd.store(copy.keys, at, simd.load(column, 2 * row, 2))
                else:
                    simd.store(copy.keys, at, simd.load(column, 4 * row, 4))
