"""Each row's list of the histogram cells that its sparse features add to."""

import numpy as np

from tercet.boosting.layout import group_starts
from tercet.boosting.state import ENTRY_RUN, GROUP, LINE, UNREAD, Features, Rows, cell_of_lane
from tercet.data.binned import WORD
from tercet.runtime import simd
from tercet.runtime.compiler import inline, kernel

NO_CELLS = np.zeros(0, np.uint32)


@inline
def _append(ends: np.ndarray, cells: np.ndarray, row: int, cell: int) -> None:
    if len(cells):
        cells[ends[row]] = cell
    ends[row] += 1


@kernel
def _append_entries(
    rows: Rows,
    features: Features,
    chosen: np.ndarray,
    group_start: np.ndarray,
    ends: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Advances each row's end by its entries, and writes them if `cells` is not empty."""
    for lane in range(len(chosen)):
        feature, first = chosen[lane], group_start[lane // GROUP] + cell_of_lane(lane % GROUP)
        default, place = features.default_bin[feature], rows.column_of[feature]
        if place < 0:
            for entry in range(rows.listed_start[feature], rows.listed_start[feature + 1]):
                cell = first + LINE * (rows.listed_bins[entry] ^ default)
                _append(ends, cells, rows.listed_rows[entry], cell)
            continue
        for word in range(len(rows.training)):
            bins = simd.load(rows.columns, (place, word * WORD), WORD)
            mask = simd.mask_bits(bins != default) & rows.training[word]
            while mask:
                row, mask = word * WORD + simd.trailing_zeros(mask), mask & mask - 1
                _append(ends, cells, row, first + LINE * rows.columns[place, row])


def list_entries(
    rows: Rows, features: Features, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lists as CSR, for these sparse features in the first groups."""
    starts, cells = np.zeros(len(rows.weights) + 1 if len(chosen) else 0, np.int64), NO_CELLS
    if len(chosen):
        group_start = group_starts(features.n_bins[chosen])
        _append_entries(rows, features, chosen, group_start, starts[1:], cells)
        starts = (starts + -starts % ENTRY_RUN).cumsum()
        cells = np.full(starts[-1], UNREAD, np.uint32)
        cells[::2] += 2  # padding alternates between two cells, so that no addition waits
        _append_entries(rows, features, chosen, group_start, starts.copy(), cells)
    return starts, cells
