"""A file as the arguments of `fit`: which column plays which part, and which rows have a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tercet.cli import target
from tercet.cli.checks import check_weights, note_rows_without_target, refuse_infinity
from tercet.data.columns import CATEGORY, NUMBER
from tercet.io.reader import plain_request, typed_columns
from tercet.io.reading import libsvm
from tercet.io.reading.cells import Cells
from tercet.io.reading.columns import ColumnReader
from tercet.io.reading.for_model import habits_of
from tercet.io.reading.messages import counted, listed, note, quoted
from tercet.io.reading.names import match_columns
from tercet.io.reading.options import ReadOptions
from tercet.io.reading.table_file import open_table


@dataclass(frozen=True)
class Roles:
    """Columns that are not features."""

    target: str
    weight: str | None = None
    group: str | None = None
    dropped: Sequence[str] = ()

    def by_column(self) -> dict[str, str]:
        named = {self.weight: "weight", self.group: "group", self.target: "target"}
        return dict.fromkeys(self.dropped, "dropped") | {n: r for n, r in named.items() if n}


@dataclass(frozen=True)
class Training:
    X: Any  # a Polars frame, or a CSR array
    y: pl.Series
    weights: pl.Series | None
    groups: np.ndarray | None  # a code for each row
    classify: bool
    roles: Roles  # as the file spells them
    frame: pl.DataFrame  # every column that was typed
    rows_without_target: int
    spellings: dict[str, str]
    habits: dict[str, Any]

    @property
    def spread(self) -> float | None:
        return None if self.classify else float(self.y.to_numpy().std())


@dataclass(frozen=True)
class TypedRows:
    """The rows of one file that have a target. They may be few, if other files have more."""

    X: Any
    frame: pl.DataFrame
    roles: Roles
    written_target: pl.Series
    rows_without_target: int
    habits: dict[str, Any]


def read_rows(path: str, asked: Roles, options: ReadOptions) -> TypedRows:
    with open_table(path, options) as table:
        cells = table.whole(plain_request(options, asked.target, asked.group or ""))
    roles = _resolve(asked, cells)
    expected = {roles.weight: NUMBER, roles.group: CATEGORY}
    reader = ColumnReader(options, {name: kind for name, kind in expected.items() if name})
    part_of = roles.by_column()
    names = [name for name in cells.frame.columns if part_of.get(name) != "dropped"]
    frame = typed_columns(cells, names, reader).rechunk()  # or each ingestion would copy it
    has_target = frame.get_column(roles.target).is_not_null()
    if left_out := len(has_target) - int(has_target.sum()):
        frame, cells = frame.filter(has_target), cells.filter(has_target)
        note_rows_without_target(left_out, roles.target)
    refuse_infinity(frame, cells)
    if roles.weight and frame.height:
        check_weights(frame.get_column(roles.weight), cells)
    X, written = _features(frame, cells, part_of), cells.frame.get_column(roles.target)
    return TypedRows(X, frame, roles, written, left_out, habits_of(reader, cells, frame))


def read_training(path: str, asked: Roles, classify: bool | None, options: ReadOptions) -> Training:
    """With `classify` None, the target's values decide."""
    rows = read_rows(path, asked, options)
    frame, roles = rows.frame, rows.roles
    if not frame.height + rows.rows_without_target:
        raise ValueError("The file has no rows of data")
    if frame.height < 2:
        raise ValueError(f"Fitting needs at least two rows with a value for {quoted(roles.target)}")
    y = frame.get_column(roles.target)
    classify = target.looks_like_classes(y) if classify is None else classify
    y = target.as_classes(y) if classify else target.as_numbers(y)
    return Training(
        rows.X,
        y,
        frame.get_column(roles.weight) if roles.weight else None,
        _group_codes(frame.get_column(roles.group)) if roles.group else None,
        classify,
        roles,
        frame,
        rows.rows_without_target,
        target.spellings(y, rows.written_target),
        rows.habits,
    )


def _resolve(asked: Roles, cells: Cells) -> Roles:
    def find(name: str, option: str) -> str:
        return match_columns([name], cells.frame.columns, option)[0]

    roles = Roles(
        libsvm.LABEL if cells.sparse is not None else find(asked.target, "--target"),
        asked.weight and find(asked.weight, "--weight"),
        asked.group and find(asked.group, "--group"),
        [find(name, "--drop") for name in asked.dropped],
    )
    if roles.target in (roles.weight, roles.group, *roles.dropped):
        raise ValueError(f"{quoted(roles.target)} is the target: name it in no other option")
    if roles.weight and roles.weight == roles.group:
        raise ValueError(f"{quoted(roles.weight)} cannot be both --weight and --group")
    return roles


def _features(frame: pl.DataFrame, cells: Cells, part_of: dict[str, str]) -> Any:
    if cells.sparse is not None:
        return libsvm.feature_columns(cells.sparse, libsvm.first_index(cells.sparse))
    columns = [column for column in frame if column.name not in part_of]
    if not columns:
        raise ValueError("No column is left to predict the target from")
    if nested := [column.name for column in columns if column.dtype.is_nested()]:
        raise ValueError(f"Lists and structs cannot be features: --drop {listed(nested)}")
    return pl.DataFrame(columns)


def _group_codes(groups: pl.Series) -> np.ndarray:
    if count := groups.null_count():
        note(f"The {counted(count, 'row')} with no {quoted(groups.name)} count as one group")
    return groups.rank("dense").fill_null(0).to_numpy()
