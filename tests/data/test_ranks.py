"""Rank encoding against `np.unique`."""

import ctypes

import numpy as np
import pytest
from scipy import sparse

from tercet.data.dataset import ingest
from tercet.data.ranked import ranked
from tercet.data.ranks import KEY_BYTES, KEYS

pytestmark = pytest.mark.kernels


def awkward_table(n_rows):
    rng = np.random.default_rng(n_rows)
    columns = [
        rng.normal(size=n_rows),
        rng.integers(3, size=n_rows),
        rng.integers(300, size=n_rows) * 3,
        rng.integers(-5, 5, size=n_rows) * -0.5,
        1 + rng.integers(50, size=n_rows) * 2.0**-52,
        rng.choice([1e300, -1e300, 5e-324, 0], n_rows),
        np.where(rng.random(n_rows) < 0.3, np.nan, rng.integers(256, size=n_rows)),
        np.full(n_rows, np.nan),
        rng.random(n_rows) * (rng.random(n_rows) < 0.3),
    ]
    return np.column_stack(columns)


def all_keys(table):
    if not table.ranks.is_sparse:
        return np.column_stack(
            [
                np.frombuffer(ctypes.string_at(address, table.ranks.n_rows * width), f"<u{width}")
                for address, width in table.ranks.layout[:, [KEYS, KEY_BYTES]].tolist()
            ]
        )
    entries, zero = table.ranks.by_row, table.ranks.zero_key
    keys = np.tile(zero, (table.ranks.n_rows, 1))
    keys[np.repeat(np.arange(len(keys)), np.diff(entries.start)), entries.index] = entries.key
    return keys


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 2, 700, 70_000])
def test_keys_are_positions_among_distinct_values(container, n_rows):
    X = awkward_table(n_rows)
    table = ranked(ingest(container(X), np.zeros(n_rows), classify=False))
    for column, keys, values in zip(X.T, all_keys(table).T, table.values, strict=True):
        known = np.append(column, 0) if table.ranks.is_sparse else column
        np.testing.assert_array_equal(values, np.unique(known[~np.isnan(known)]))
        np.testing.assert_array_equal(np.append(values, np.nan)[keys], column)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_bins_keep_the_order_and_share_the_rows_evenly(container):
    X = awkward_table(1600)
    table = ranked(ingest(container(X), np.zeros(len(X)), classify=False), max_bins=16)
    keys = all_keys(table)
    assert table.n_values.max() == 16
    assert (np.bincount(keys[:, 0]) == 100).all()
    assert table.n_values[1] == 3
    assert (keys[:, 8] == 0).sum() == (X[:, 8] == 0).sum()
    for column, found, values in zip(X.T, keys.T, table.values, strict=True):
        expected = np.searchsorted(values, column, "right") - 1
        np.testing.assert_array_equal(found, np.where(np.isnan(column), len(values), expected))


def test_views_share_their_root_s_ranks():
    data = ingest(awkward_table(20), np.zeros(20), classify=False)
    assert ranked(data.take(np.arange(5))) is ranked(data.with_weights(np.arange(20.0)))
