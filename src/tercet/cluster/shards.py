"""Dealing the rows: each worker gets an equal, consecutive run, whatever the partitions' sizes.

Rows are encoded where they lie, and for boosting binned there too, so only a byte a cell travels.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tercet.boosting.inputs import use_binned
from tercet.cluster.partitions import Partition, Partitions
from tercet.cluster.survey import Survey
from tercet.cluster.workers import Worker
from tercet.data.binned import Binned, apply_bins, padded
from tercet.data.bins import Bins, learn_bins, sample_rows
from tercet.data.dataset import Dataset
from tercet.data.encoding import encode_table
from tercet.data.table import Table
from tercet.runtime.structs import aligned_zeros


class Shard(NamedTuple):
    """Plain arrays, so that Dask can size it, move it and spill it."""

    values: Any  # a table's; once binned, only the categories, for their target statistics
    y: np.ndarray
    weights: np.ndarray | None
    column_of: np.ndarray | None = None  # this and the rest are those of `Binned`
    columns: Any = None
    listed: Any = None


def _encode(survey: Survey, rows: Partition, bins: Bins | None) -> Shard:
    table, y = encode_table(survey.schema, rows.X, 1), survey.targets(rows)
    if bins is None:
        return Shard(table.values, y, rows.weights)
    binned = apply_bins(table, bins, 1)
    codes = [table.feature(f) for f, levels in enumerate(survey.schema.n_levels) if levels]
    return Shard(codes, y, rows.weights, binned.column_of, binned.columns, binned.listed)


def _join_values(parts: Sequence[Any]) -> Any:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, "csr")
    if not any(isinstance(part, list) for part in parts):
        return np.concatenate(parts)
    by_feature = [part if isinstance(part, list) else part.T for part in parts]
    return [np.concatenate(pieces) for pieces in zip(*by_feature, strict=True)]


def _join(*parts: Shard) -> Shard:
    first, y = parts[0], np.concatenate([part.y for part in parts])
    weights = None if first.weights is None else np.concatenate([p.weights for p in parts])
    values = _join_values([part.values for part in parts])
    if first.column_of is None:
        return Shard(values, y, weights)
    columns = aligned_zeros((len(first.columns), padded(len(y))), np.uint8)
    np.concatenate([p.columns[:, : len(p.y)] for p in parts], axis=1, out=columns[:, : len(y)])
    listed = None if first.listed is None else sparse.vstack([p.listed for p in parts], "csc")
    return Shard(values, y, weights, first.column_of, columns, listed)


def dataset_of(shard: Shard, survey: Survey, bins: Bins | None = None) -> Dataset:
    schema, n_rows = survey.schema, len(shard.y)
    if bins is None:
        return survey.dataset(Table(schema, shard.values), shard.y, shard.weights)
    assert shard.column_of is not None
    codes, unread = iter(shard.values), np.broadcast_to(np.nan, n_rows)
    table = Table(schema, [next(codes) if levels else unread for levels in schema.n_levels])
    data = survey.dataset(table, shard.y, shard.weights)
    use_binned(data, bins, Binned(n_rows, shard.column_of, shard.columns, shard.listed))
    return data


def _locate(counts: np.ndarray, rows: np.ndarray | range) -> Iterator[tuple[int, Any]]:
    """The partitions that hold any of these ascending rows, and where in each they are."""
    ends = np.cumsum(counts).tolist()
    for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if isinstance(rows, range):
            if (first := max(start, rows.start)) < (last := min(end, rows.stop)):
                yield number, slice(first - start, last - start)
        elif len(own := rows[slice(*np.searchsorted(rows, [start, end]))]):
            yield number, own - start


def _pieces(partitions: Partitions, survey: Survey, rows: Any, bins: Any) -> list[Any]:
    encode = partial(_encode, survey)
    return [partitions.submit(encode, k, own, bins) for k, own in _locate(survey.counts, rows)]


def _bins_from(survey: Survey, max_bins: int, *pieces: Shard) -> Bins:
    sample = dataset_of(_join(*pieces), survey)
    return learn_bins(sample.table, sample.repeats, max_bins)


def agree_on_bins(partitions: Partitions, survey: Survey, max_bins: int) -> Any:
    """The future of the bins, learned on a worker from the rows that one machine would use."""
    pieces = _pieces(partitions, survey, sample_rows(survey.n_rows), None)
    return partitions.client.submit(partial(_bins_from, survey, max_bins), *pieces, pure=False)


def deal(partitions: Partitions, survey: Survey, crew: Sequence[Worker], bins: Any) -> list[Any]:
    """The future of each worker's shard. `bins` is a future, or None."""
    shards, client = [], partitions.client
    for rank, worker in enumerate(crew):
        rows = range(survey.n_rows * rank // len(crew), survey.n_rows * (rank + 1) // len(crew))
        pieces = _pieces(partitions, survey, rows, bins)
        shards.append(client.submit(_join, *pieces, workers=[worker.address], pure=False))
    partitions.release()
    return shards
