"""A table's values as bins, stored by column."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tercet.data.bins import Bins
from tercet.data.byte_codes import Coder, code_value, code_values
from tercet.data.cells import Cells, read_feature
from tercet.data.table import Table
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct, aligned_zeros
from tercet.runtime.threads import parallel_ranges

WORD = 64  # rows to a bit mask; columns are padded to whole words
TILE = 256
CELLS_PER_TASK = 1 << 17
LISTED_DENSITY = 1 / 32


def padded(n_rows: int) -> int:
    return -(-n_rows // WORD) * WORD


@dataclass(frozen=True, eq=False)
class Binned:
    """A feature has a whole column of bytes or, if it is rarely off its default bin, a list."""

    n_rows: int
    column_of: np.ndarray  # per feature: its row of `columns`, or -1
    columns: np.ndarray
    listed: sparse.csc_array | None  # rows by features: the bin, XOR the default bin

    def take(self, rows: np.ndarray) -> Binned:
        columns = aligned_zeros((len(self.columns), padded(len(rows))), np.uint8)
        np.take(self.columns, np.resize(rows, columns.shape[1]), axis=1, out=columns, mode="clip")
        listed = None if self.listed is None else sparse.csc_array(self.listed.tocsr()[rows])
        return Binned(len(rows), self.column_of, columns, listed)

    def followed_by(self, other: Binned) -> Binned:
        """These rows, padding up to a whole word, and then the other's."""
        columns, listed = np.hstack([self.columns, other.columns]), None
        if self.listed is not None:
            gap = sparse.csc_array((-self.n_rows % WORD, len(self.column_of)), dtype=np.uint8)
            listed = sparse.vstack([self.listed, gap, other.listed], format="csc")
        return Binned(padded(self.n_rows) + other.n_rows, self.column_of, columns, listed)


@kernel
def _bin_rows(
    cells: Cells, coder: Coder, start: int, stop: int, values: np.ndarray, columns: np.ndarray
) -> None:
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        for feature in range(len(columns)):
            read_feature(cells, feature, first, count, values)
            code_values(coder, feature, values, count, columns[feature][first:])


class _Entries(Struct):
    """A CSC matrix, with room for its listed bins."""

    start: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    listed: np.ndarray  # per entry: as in `Binned.listed`, and 0 in a whole column


@kernel
def _bin_zeros(coder: Coder, out: np.ndarray) -> None:
    for feature in range(len(out)):
        out[feature] = code_value(coder, feature, 0.0)


@kernel
def _bin_entries(
    coder: Coder, entries: _Entries, zeros: np.ndarray, column_of: np.ndarray, columns: np.ndarray
) -> None:
    for feature in range(len(zeros)):
        for entry in range(entries.start[feature], entries.start[feature + 1]):
            code = code_value(coder, feature, entries.values[entry])
            if column_of[feature] >= 0:
                columns[column_of[feature], entries.rows[entry]] = code
            else:
                entries.listed[entry] = code ^ zeros[feature]


def _bin_sparse(table: Table, bins: Bins, may_list: bool) -> Binned:
    csc, zero_bins = table.csc, np.empty(table.n_features, np.uint8)
    _bin_zeros(bins.coder, zero_bins)
    whole = (bins.density > LISTED_DENSITY) | (zero_bins != bins.default) | (not may_list)
    column_of = np.where(whole, whole.cumsum() - 1, -1)
    columns = aligned_zeros((int(whole.sum()), padded(table.n_rows)), np.uint8)
    columns[:] = zero_bins[whole, None]
    rows, offsets = csc.indices.astype(np.int32), np.zeros(csc.nnz, np.uint8)
    entries = _Entries(csc.indptr.astype(np.int64), rows, csc.data, offsets)
    _bin_entries(bins.coder, entries, zero_bins, column_of, columns)
    if whole.all():
        return Binned(table.n_rows, column_of, columns, None)
    listed = sparse.csc_array((offsets, rows, csc.indptr.copy()), csc.shape)
    listed.eliminate_zeros()
    return Binned(table.n_rows, column_of, columns, listed)


def apply_bins(
    table: Table, bins: Bins, n_jobs: int | None = None, like: Binned | None = None
) -> Binned:
    """`like` is other rows under these bins, whose choice of columns and lists is to be kept."""
    may_list = table.is_sparse if like is None else like.listed is not None
    if may_list and not table.is_sparse:
        table = Table(table.schema, sparse.csr_array(table.matrix()))
    if table.is_sparse:
        return _bin_sparse(table, bins, may_list)
    columns = aligned_zeros((table.n_features, padded(table.n_rows)), np.uint8)
    cells, coder = table.cells, bins.coder
    step = TILE * max(1, CELLS_PER_TASK // (TILE * table.n_features))
    parallel_ranges(
        lambda start, stop: _bin_rows(cells, coder, start, stop, np.zeros(TILE), columns),
        table.n_rows,
        step,
        n_jobs,
    )
    return Binned(table.n_rows, np.arange(table.n_features), columns, None)
