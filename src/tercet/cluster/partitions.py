"""The arguments of `fit` as partitions on the workers, and how tasks reach their rows.

Rows of weight 0 are dropped as a partition is opened, so all positions count the others only.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.dataframe.dispatch import concat
from distributed import Client
from scipy import sparse

from tercet.data.columns import library_of
from tercet.data.targets import read_numbers

NAMES = "X", "y", "sample_weight", "groups"


class Partition(NamedTuple):
    """Consecutive rows, in the caller's own containers. Dask knows how to size a tuple."""

    X: Any
    y: Any
    weights: np.ndarray | None
    groups: Any

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    def take(self, rows: np.ndarray | slice) -> Partition:
        return Partition(*(None if v is None else getattr(v, "iloc", v)[rows] for v in self))


def _open(X: Any, y: Any, weights: Any, groups: Any) -> Partition:
    X = X.tocsr() if sparse.issparse(X) else X
    for name, column in zip(NAMES[1:], (y, weights, groups), strict=True):
        if column is not None:
            _check_alignment(X, column, name)
    if weights is None or not X.shape[0]:
        return Partition(X, y, None, groups)
    weights = read_numbers(weights, X.shape[0], "sample_weight")
    partition = Partition(X, y, weights, groups)
    return partition if weights.all() else partition.take(np.flatnonzero(weights))


def _check_alignment(X: Any, column: Any, name: str) -> None:
    cure = "take both from one Dask collection"
    if len(column) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but {name} has {len(column)}: {cure}")
    differs = library_of(X) == library_of(column) == "pandas" and not X.index.equals(column.index)
    if differs and X.index.isin(column.index).all():
        raise ValueError(f"X and {name} hold the same index in different orders: {cure}")


def join_partitions(parts: Sequence[Partition]) -> Partition:
    def joined(pieces: Sequence[Any]) -> Any:
        if pieces[0] is None:
            return None
        if sparse.issparse(pieces[0]):
            return sparse.vstack(pieces, "csr")
        if library_of(pieces[0]) == "pandas":
            return concat(list(pieces), ignore_order=True).reset_index(drop=True)
        return np.concatenate(pieces)

    return Partition(*map(joined, zip(*parts, strict=True)))


def _apply(function: Callable[..., Any], number: int, rows: Any, *arguments: Any) -> Any:
    try:
        partition, extras = _open(*arguments[: len(NAMES)]), arguments[len(NAMES) :]
        return function(partition if rows is None else partition.take(rows), *extras)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error


@dataclass(frozen=True)
class Partitions:
    client: Client
    futures: list[tuple[Any, ...]]  # per partition, a future or None for each of NAMES

    def submit(self, function: Callable[..., Any], number: int, rows: Any, *extras: Any) -> Any:
        """The future of function(these rows of one partition, *extras)."""
        task = partial(_apply, function, number, rows)
        return self.client.submit(task, *self.futures[number], *extras, pure=False)

    def each(self, function: Callable[..., Any], *extras: Any) -> list[Any]:
        return [self.submit(function, k, None, *extras) for k in range(len(self.futures))]

    def release(self) -> None:
        """Lets Dask free each partition as soon as the tasks submitted so far have read it."""
        self.futures.clear()


def _blocks(collection: Any, name: str, X: Any) -> list[Any]:
    """A lazy object for each partition. An array is first cut as X is, where that is known."""
    if isinstance(collection, list) and all(hasattr(part, "key") for part in collection):
        return collection
    are_arrays = isinstance(X, da.Array) and isinstance(collection, da.Array)
    if are_arrays and collection.shape == X.shape[:1] and not np.isnan(X.shape[0]):
        collection = collection.rechunk(X.chunks[:1])
    if not hasattr(collection, "to_delayed"):
        raise TypeError(
            f"{name} must be a Dask frame, series or array, not a {type(collection).__name__}: "
            "for data in memory, call the estimator's own fit"
        )
    # Optimised apart, X and y would each repeat a shuffle, and their rows could part ways.
    return list(np.ravel(whole_rows(collection).to_delayed(optimize_graph=False)))


def whole_rows(collection: Any) -> Any:
    is_cut = isinstance(collection, da.Array) and collection.numblocks[1:] > (1,)
    return collection.rechunk({1: -1}) if is_cut else collection


def load(client: Client, X: Any, y: Any, weights: Any = None, groups: Any = None) -> Partitions:
    """Starts to compute the partitions. Dask keeps them, on disk if memory is short."""
    given = zip(NAMES, (X, y, weights, groups), strict=True)
    blocks = {n: _blocks(v, n, X) for n, v in given if v is not None or n in NAMES[:2]}
    count = len(blocks["X"])
    for name, own in blocks.items():
        if len(own) != count:
            raise ValueError(
                f"X has {count} partitions, but {name} has {len(own)}: take both from one Dask "
                "collection"
            )
    futures = iter(client.compute([block for own in blocks.values() for block in own]))
    columns = [[next(futures) if name in blocks else None for _ in range(count)] for name in NAMES]
    return Partitions(client, list(zip(*columns, strict=True)))
