"""Columns that would make a score lie: row ids, and copies of the target."""

import re
from dataclasses import replace

import numpy as np

from tercet.data.columns import CATEGORY, NUMBER
from tercet.data.dataset import Dataset
from tercet.data.schema import Column
from tercet.data.table import Table

FEWEST_ROWS, SAMPLE_ROWS = 30, 5000
DISTINCT_SHARE = 0.95
DENSE_RANGE = 3  # chance never gives distinct integers that lie within so few times their number
ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|key|index|row)$)|[a-z]I[dD]$")
LEAK_SUSPECTS, LEAK_CORRELATION, LEAK_ERRORS = 3, 0.999, 0.02


class SuspectColumnWarning(UserWarning):
    """A column looks like a row id, or like a copy of the target."""


def find_ids(data: Dataset) -> list[int]:
    """Positions of columns that give nearly every row a label or a serial number of its own."""
    table, schema = data.table, data.table.schema
    if table.is_sparse or data.n_rows < FEWEST_ROWS:
        return []
    head = table.take(np.arange(FEWEST_ROWS)).matrix()
    is_distinct = (np.diff(np.sort(head, axis=0), axis=0) > 0).all(axis=0)
    is_serial = is_distinct & (head == np.rint(head)).all(axis=0)
    is_label = schema.n_levels >= DISTINCT_SHARE * data.n_rows
    found = [
        int(schema.column_of_feature[feature])
        for feature in np.flatnonzero(is_label | is_serial).tolist()
        if is_label[feature] or _numbers_rows(schema.source_of(feature), table.feature(feature))
    ]
    return found if len(found) < schema.n_columns else []


def _numbers_rows(column: Column, values: np.ndarray) -> bool:
    if column.kind != NUMBER or not (values == np.rint(values)).all():
        return False
    is_telling = ID_NAME.search(column.name) or np.ptp(values) < DENSE_RANGE * len(values)
    return bool(is_telling and np.diff(np.sort(values)).all())


def without_columns(data: Dataset, positions: list[int]) -> Dataset:
    """They stay in the schema as categories with no levels, so any value in them is a gap."""
    if not positions:
        return data
    table, schema = data.table, data.table.schema
    columns = [
        Column(c.name, CATEGORY) if j in positions else c for j, c in enumerate(schema.columns)
    ]
    gaps = np.full(data.n_rows, np.nan, np.float32)
    features = [
        gaps if column in positions else table.feature(feature)
        for feature, column in enumerate(schema.column_of_feature)
    ]
    blanked = Table(replace(schema, described=tuple(columns)), features)
    return replace(data, table=blanked, parent=None, rows=None)


def find_leaks(data: Dataset, importances: np.ndarray) -> list[int]:
    """Positions of columns that all but give the target away. Only the most used are examined."""
    if data.n_rows < FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(data.n_rows)[:SAMPLE_ROWS]
    table, y, schema = data.table.take(rows), data.y[rows], data.table.schema
    suspects = np.argsort(-importances, kind="stable")[:LEAK_SUSPECTS]
    tells = _tells_class if data.n_classes else _tells_number
    found = [f for f in suspects if importances[f] > 0 and np.ptp(y) and tells(table.feature(f), y)]
    return sorted(set(schema.column_of_feature[found].tolist()))


def _tells_class(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether, in the column's order, the class hardly ever changes."""
    ordered, counts = y[np.argsort(values, kind="stable")], np.bincount(y)
    changes = np.count_nonzero(ordered[1:] != ordered[:-1]) - (np.count_nonzero(counts) - 1)
    by_chance = len(y) - (counts**2).sum() / len(y)
    return bool(by_chance >= FEWEST_ROWS / 3 and changes <= LEAK_ERRORS * by_chance)


def _tells_number(values: np.ndarray, y: np.ndarray) -> bool:
    known = ~np.isnan(values)
    if known.mean() < 0.5 or not (np.ptp(values[known]) and np.ptp(y[known])):
        return False
    return abs(np.corrcoef(_ranks(values[known]), _ranks(y[known]))[0, 1]) >= LEAK_CORRELATION


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank. SciPy's `rankdata` takes longer to import than a small fit."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]
