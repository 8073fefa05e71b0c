"""From the `cv` and `groups` arguments to folds: pairs of rows to train on and rows to predict."""

import numbers
from typing import Any

import numpy as np

from tercet.core.rules import NONE, Rule, integer
from tercet.data.dataset import Dataset
from tercet.data.folds import assign_folds
from tercet.data.targets import read_labels

Fold = tuple[np.ndarray, np.ndarray]

CV = (
    NONE
    | integer(2)
    | Rule(
        "a splitter or a list of (train, test) positions",
        lambda v: not isinstance(v, str) and (hasattr(v, "split") or hasattr(v, "__iter__")),
    )
)


def read_groups(groups: Any, data: Dataset) -> np.ndarray | None:
    """A code for each row of the caller's input, so that it serves every view of the dataset."""
    return None if groups is None else read_labels(groups, data.source_length, "groups")[1]


def groups_of(data: Dataset, groups: np.ndarray) -> np.ndarray:
    """The groups of a view's rows, numbered from 0."""
    own = groups if data.source_rows is None else groups[data.source_rows]
    return (np.cumsum(np.bincount(own) > 0) - 1)[own]


def count_units(data: Dataset, groups: np.ndarray | None) -> int:
    """Of what the folds deal out whole: groups, or else rows."""
    return data.n_rows if groups is None else int(groups_of(data, groups).max()) + 1


def _assign_grouped_folds(data: Dataset, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Groups stay whole, and are dealt out by their rarest class and by size."""
    own = groups_of(data, groups)
    sizes = np.bincount(own)
    if len(sizes) < n_folds:
        raise ValueError(f"{n_folds} folds need as many groups, but there are {len(sizes)}")
    strata = np.zeros(len(sizes), np.int64)
    if data.n_classes:
        rarity = np.argsort(np.argsort(-np.bincount(data.y), kind="stable"))
        np.maximum.at(strata, own, rarity[data.y])
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes, -strata))
    turns = np.arange(len(sizes)) % (2 * n_folds)
    folds = np.empty(len(sizes), np.int64)
    folds[order] = np.minimum(turns, 2 * n_folds - 1 - turns)  # there and back evens out the sizes
    return folds[own]


def make_folds(
    data: Dataset, cv: Any, groups: np.ndarray | None, seed: int, most: int | None = None
) -> list[Fold]:
    """`cv` is a number of folds, a scikit-learn splitter, or pairs of positions in the input.

    Of a number of folds, only the first `most` are made.
    """
    if isinstance(cv, numbers.Integral):
        count = int(cv)
        if data.n_rows < count:
            raise ValueError(f"{count} folds need as many rows, but n_samples={data.n_rows}")
        if groups is None:
            fold_of = assign_folds(data, count, seed)
        else:
            fold_of = _assign_grouped_folds(data, groups, count, seed)
        return [
            (np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k))
            for k in range(count)[:most]
        ]
    own = None if groups is None else groups_of(data, groups)
    if hasattr(cv, "test_fold") or not hasattr(cv, "split"):
        listed = cv.split() if hasattr(cv, "split") else cv
        pairs = [(_within(data, train), _within(data, test)) for train, test in listed]
    else:
        y = data.y if data.classes is None else data.classes[data.y]
        pairs = list(cv.split(np.empty((data.n_rows, 0)), y, own))
    folds = [(train, test) for train, test in pairs if len(train) and len(test)]
    if not folds:
        raise ValueError("cv gives no fold with both rows to train on and rows to predict")
    for train, test in folds:
        if np.isin(test, train).any():
            raise ValueError("cv puts a row on both sides of a fold")
        if own is not None and np.isin(own[test], own[train]).any():
            raise ValueError("cv splits a group: pass a number of folds, or a splitter for groups")
    return folds


def _within(data: Dataset, positions: Any) -> np.ndarray:
    """The rows of a view that are at these positions of the caller's input."""
    chosen = np.zeros(data.source_length, bool)
    try:
        chosen[positions] = True
    except IndexError as error:
        raise ValueError(f"cv lists a row that X does not have: {error}") from None
    return np.flatnonzero(chosen if data.source_rows is None else chosen[data.source_rows])
