"""What all workers must agree on: the schema, the classes, and the kind of weights.

Each partition is described by itself, and the descriptions merge into that of the whole table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from tercet.cluster.partitions import Partition, Partitions
from tercet.cluster.workers import results
from tercet.data.columns import BOOLEAN, CATEGORY, NUMBER
from tercet.data.dataset import Dataset, ingest
from tercet.data.schema import Column, Schema
from tercet.data.table import Table
from tercet.data.targets import read_labels, read_numbers


@dataclass(frozen=True)
class Survey:
    counts: np.ndarray  # of the rows in each partition
    n_bytes: int
    schema: Schema
    is_sparse: bool
    classes: np.ndarray | None
    class_totals: np.ndarray  # of weight
    is_weighted: bool
    has_whole_weights: bool

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    def targets(self, rows: Partition) -> np.ndarray:
        if self.classes is None:
            return read_numbers(rows.y, rows.n_rows, "y")
        own, positions = read_labels(rows.y, rows.n_rows)
        return np.searchsorted(self.classes, own).astype(np.int32)[positions]

    def dataset(self, table: Table, y: np.ndarray, weights: np.ndarray | None) -> Dataset:
        """Some of the rows. They keep every class, and are weighted if any row anywhere is."""
        weights = weights if self.is_weighted else None
        repeats = weights if self.has_whole_weights else None
        return Dataset(table, y, self.classes, weights, repeats, source_length=len(y))

    def class_weight(self, option: Any) -> Any:
        """The option as a factor for each label, which means the same on any part of the rows."""
        if self.classes is None or option is None or option == "balanced_subsample":
            return option
        positions = np.arange(len(self.classes))
        one_each = Table(Schema(1), positions[:, None])
        totals = Dataset(one_each, positions, self.classes, self.class_totals)
        factors = totals.class_factors(option)
        if not factors.all():
            raise ValueError(
                "On a cluster, no class_weight may be 0: give that class's rows a sample_weight "
                "of 0, which leaves them out"
            )
        return dict(zip(self.classes.tolist(), factors.tolist(), strict=True))


def _describe(classify: bool, marks: Any, rows: Partition) -> tuple[Survey, list[bool]] | None:
    """The partition's own survey, and whether each column has any value there."""
    if not rows.n_rows:
        return None
    data = ingest(*rows[:3], classify=classify, categorical_features=marks, n_jobs=1)
    table, schema = data.table, data.table.schema
    firsts = np.searchsorted(schema.column_of_feature, range(len(schema.described)))
    is_filled = [not isinstance(table.values, list) or _has_value(table, f) for f in firsts]
    survey = Survey(
        counts=np.array([data.n_rows]),
        n_bytes=sizeof(tuple(rows)),
        schema=schema,
        is_sparse=table.is_sparse,
        classes=data.classes,
        class_totals=np.bincount(data.y, data.weights) if classify else np.zeros(0),
        is_weighted=data.weights is not None,
        has_whole_weights=data.weights is None or data.repeats is not None,
    )
    return survey, is_filled


def _has_value(table: Table, feature: int) -> bool:
    return not np.isnan(table.feature(feature)).all()


def _merge_column(seen: Sequence[Column]) -> Column:
    name, kinds = seen[0].name, {column.kind for column in seen}
    if kinds == {NUMBER, BOOLEAN}:
        return Column(name, NUMBER)
    if len(kinds) > 1:
        first, second = sorted(kinds)[:2]
        raise ValueError(
            f"Column {name!r} is a {first} in some partitions and a {second} in others: give it "
            "one type"
        )
    if kinds != {CATEGORY}:
        return max(seen, key=lambda column: len(column.parts))
    levels = set().union(*(column.levels for column in seen))
    return Column(name, CATEGORY, tuple(sorted(levels, key=lambda v: (isinstance(v, str), v))))


def _merge_schemas(schemas: Sequence[Schema], filled: Sequence[list[bool]]) -> Schema:
    first = schemas[0]
    if all(schema == first for schema in schemas):
        return first
    if any(schema.names != first.names for schema in schemas):
        raise ValueError("The partitions of X differ in their columns, or in the columns' order")
    columns = []
    for j, column in enumerate(first.columns):
        # A column of nothing but gaps has whatever kind its container suggests.
        seen = [s.columns[j] for s, f in zip(schemas, filled, strict=True) if not f or f[j]]
        columns.append(_merge_column(seen or [column]))
    return replace(first, described=tuple(columns))


def _merge_classes(parts: Sequence[Survey]) -> tuple[np.ndarray | None, np.ndarray]:
    own = [part.classes for part in parts if part.classes is not None]
    if not own:
        return None, np.zeros(0)
    if len({classes.dtype.kind in "OU" for classes in own}) > 1:
        raise ValueError("y is text in some partitions and numbers in others: give it one type")
    classes, positions = np.unique(np.concatenate(own), return_inverse=True)
    return classes, np.bincount(positions, np.concatenate([part.class_totals for part in parts]))


def survey_of(partitions: Partitions, classify: bool, categorical_features: Any) -> Survey:
    describing = partitions.each(partial(_describe, classify, categorical_features))
    described = results(partitions.client, describing)
    if not any(described):
        raise ValueError("X has no rows, or none with a positive sample_weight")
    parts, filled = zip(*filter(None, described), strict=True)
    if len({part.is_sparse for part in parts}) > 1:
        raise ValueError("Only some partitions of X are sparse: give them one format")
    return Survey(
        np.array([own[0].n_rows if own else 0 for own in described]),
        sum(part.n_bytes for part in parts),
        _merge_schemas([part.schema for part in parts], filled),
        parts[0].is_sparse,
        *_merge_classes(parts),
        any(part.is_weighted for part in parts),
        all(part.has_whole_weights for part in parts),
    )
