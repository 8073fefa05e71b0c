"""The rows and features, laid out for the kernels.

A dense feature is a byte in each row of `by_row`. A sparse one, mostly in its default bin, appears
only in the lists of the rows where it is not, so its cost follows those entries. One-hot columns
thereby cost as much as the one category that they spell out.
"""

import numpy as np
from scipy import sparse

from tercet.boosting.constraints import interaction_sets, monotonic_signs
from tercet.boosting.inputs import Inputs
from tercet.boosting.recipe import Recipe
from tercet.boosting.state import BLOCK, GROUP, LINE, Features, Rows
from tercet.data.binned import Binned, padded
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed
from tercet.runtime.structs import aligned_zeros

# In dense features' worth of time: one listed entry, and the mispredicted end of a row's list.
ENTRY_COST, LIST_COST = 2.0, 12
# Repeats are counted in full up to about this total. Beyond it they would crowd out the Hessian.
FULL_COUNT = 1 << 22
MAX_COUNT_BITS = 31
NO_REPEATS = np.zeros(0, np.float32)
NOTHING_LISTED = sparse.csc_array((0, 0), dtype=np.uint8)


def describe_features(inputs: Inputs, recipe: Recipe) -> tuple[Features, np.ndarray]:
    """The features, and the sparse ones among them in falling order of bins."""
    bins, schema = inputs.bins, inputs.schema
    column = schema.column_of_feature[inputs.source]
    monotonic = monotonic_signs(recipe.monotonic_cst, schema)[column]
    # A date's month or weekday would undo a constraint on the date.
    is_usable = bins.density > 0
    is_usable[1:] &= (column[1:] != column[:-1]) | (monotonic[1:] == 0)
    usable = is_usable.nonzero()[0]
    ordered = usable[np.lexsort((inputs.is_category[usable], -bins.n_bins[usable]))]
    saving = 1 - ENTRY_COST * bins.density[ordered]
    must_list = (inputs.binned.column_of[ordered] < 0).any()
    is_sparse = (saving > 0.2) & (must_list or saving[saving > 0.2].sum() > LIST_COST)
    features = Features(
        n_bins=bins.n_bins,
        default_bin=bins.default,
        is_category=inputs.is_category,
        output=inputs.output,
        usable=usable,
        dense=ordered[~is_sparse],
        monotonic=monotonic,
        column=column,
        interactions=interaction_sets(recipe.interaction_cst, schema)[0],
    )
    return features, ordered[is_sparse]


def group_starts(n_bins: np.ndarray) -> np.ndarray:
    """Where each group begins in a histogram, then its end, for features in falling order."""
    return LINE * np.concatenate([[1], n_bins[::GROUP]]).cumsum()


def per_row(parts: list[np.ndarray], dtype: type) -> np.ndarray:
    """The training and the validation rows' values, each padded with zeros to whole words."""
    out, start = aligned_zeros(sum(padded(len(part)) for part in parts), dtype), 0
    for part in parts:
        out[start : start + len(part)] = part
        start += padded(len(part))
    return out


def _row_masks(parts: list[Dataset], kept: int) -> np.ndarray:
    flags = per_row([np.full(part.n_rows, i < kept) for i, part in enumerate(parts)], bool)
    return np.packbits(flags, bitorder="little").view(np.int64)


def count_repeats(data: Dataset, min_rows: int, reduce: Reduce) -> tuple[np.ndarray | None, int]:
    """How many rows each row counts as, if the weights are whole, and the total on all workers."""
    n_rows, repeated, fractional = summed(
        [data.n_rows, data.repeats is not None, data.repeats is None and data.weights is not None],
        reduce,
    )
    if fractional or not repeated:
        return None, int(n_rows)
    most = min(max(min_rows, FULL_COUNT // n_rows), (2**MAX_COUNT_BITS - 1) // n_rows)
    repeats = np.ones(data.n_rows) if data.repeats is None else np.minimum(data.repeats, most)
    return repeats, int(summed(repeats.sum(), reduce)[0])


def lay_out_rows(
    binned: Binned,
    features: Features,
    parts: list[Dataset],
    counted: tuple[np.ndarray | None, int],
) -> Rows:
    """`parts` is the training set, and perhaps a validation set."""
    n_padded, n_training = binned.columns.shape[1], padded(parts[0].n_rows)
    repeats, total = counted
    if total >= 2**MAX_COUNT_BITS:
        raise ValueError(
            f"Boosting takes fewer than 2^{MAX_COUNT_BITS} rows, and these are {total}"
        )
    weights, counts = per_row([part.row_weights() for part in parts], np.float32), NO_REPEATS
    if repeats is not None:
        counts = per_row([repeats, *(np.ones(part.n_rows) for part in parts[1:])], np.float32)
        weights[: len(repeats)] = parts[0].row_weights() / repeats
    listed = NOTHING_LISTED if binned.listed is None else binned.listed
    training_starts = range(0, n_training, BLOCK)
    return Rows(
        columns=binned.columns,
        column_of=binned.column_of,
        listed_start=listed.indptr.astype(np.int64),
        listed_rows=listed.indices.astype(np.int32),
        listed_bins=listed.data,
        targets=per_row([part.y for part in parts if part.classes is None], np.float64),
        labels=per_row([part.y for part in parts if part.classes is not None], np.float32),
        weights=weights,
        repeats=counts,
        present=_row_masks(parts, 2),
        training=_row_masks(parts, 1),
        block_start=np.array([*training_starts, *range(n_training, n_padded, BLOCK), n_padded]),
        n_training_blocks=len(training_starts),
        count_bits=max(12, total.bit_length()),
    )
