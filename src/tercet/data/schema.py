"""What a model knows of its input: the user's columns, and the features that they become.

A feature is one float per row, with NaN for a gap. A number or boolean is one feature. A category
is one feature too, the position of its value in `levels`. A date is several: see `DATE_PARTS`.
"""

import datetime
import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.columns import BOOLEAN, CATEGORY, DATE, NUMBER, date_text, seconds_of
from tercet.data.stored import Stored, require

DAY = 86_400
# All in UTC. "time" is seconds since 1970, "weekday" is 0 on Monday, "hour" has a fraction.
DATE_PARTS = ("time", "month", "day", "weekday", "hour")


def date_part(seconds: np.ndarray, part: str) -> np.ndarray:
    if part == "time":
        return seconds
    if part == "hour":
        return seconds % DAY / 3600
    days = np.floor(seconds / DAY)
    if part == "weekday":
        return (days + 3) % 7
    dates = np.nan_to_num(days).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    index = months.astype(np.int64) % 12 if part == "month" else (dates - months).astype(np.int64)
    return np.where(np.isnan(days), np.nan, index + 1)


def plain_level(value: Any) -> str | int | float:
    """A level as text, a boolean or a number, so that 10 and 10.0 are one level."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real):
        return int(value) if float(value).is_integer() else float(value)  # type: ignore[call-overload]
    if isinstance(value, datetime.date):
        return date_text(seconds_of(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def loose_spelling(value: Any) -> str:
    return str(value).strip().casefold()


@dataclass(frozen=True)
class Column(Stored):
    name: str
    kind: str
    levels: tuple[Any, ...] = ()  # of a category, sorted
    parts: tuple[str, ...] = ()  # of a date

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _loose_codes(self) -> dict[str, int]:
        codes: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            spelling = loose_spelling(level)
            codes[spelling] = -1 if spelling in codes else code
        return codes

    def code_of(self, value: Any) -> int:
        """A level's code, or -1. Other case or padding is accepted where only one level fits."""
        level = plain_level(value)
        code = self._codes.get(level)
        return self._loose_codes.get(loose_spelling(level), -1) if code is None else code

    def check_state(self) -> None:
        require(isinstance(self.name, str), "a column's name is not text")
        require(self.kind in (NUMBER, BOOLEAN, DATE, CATEGORY), "a column's kind is unknown")
        require(isinstance(self.levels, tuple) and isinstance(self.parts, tuple), "a bad column")
        require(all(isinstance(v, str | int | float) for v in self.levels), "a level is not plain")
        require(self.kind == CATEGORY or not self.levels, "only a category has levels")
        require(bool(self.parts) == (self.kind == DATE), "only a date has parts")
        require(set(self.parts) <= set(DATE_PARTS), "a date part is unknown")


@dataclass(frozen=True)
class Schema(Stored):
    """`n_columns` plain numbers called x0, x1..., or else the `described` columns."""

    n_columns: int
    described: tuple[Column, ...] = ()
    named: bool = False  # the names are the user's own, so input must carry the same

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.described or tuple(Column(f"x{j}", NUMBER) for j in range(self.n_columns))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether an array of floats is already this schema's features."""
        return all(column.kind in (NUMBER, BOOLEAN) for column in self.described)

    @cached_property
    def column_of_feature(self) -> np.ndarray:
        widths = [len(column.parts) or 1 for column in self.described]
        return np.repeat(np.arange(self.n_columns), widths or 1)

    @cached_property
    def n_features(self) -> int:
        return self.n_columns + sum(len(column.parts[1:]) for column in self.described)

    @cached_property
    def feature_names(self) -> list[str]:
        return [
            column.name if part == "time" else f"{column.name} ({part})"
            for column in self.columns
            for part in column.parts or ("time",)
        ]

    @cached_property
    def n_levels(self) -> np.ndarray:
        """Per feature: the number of levels of a category, and 0 for anything ordered."""
        levels = [len(column.levels) for column in self.described] or np.zeros(self.n_columns)
        return np.array(levels, np.int64)[self.column_of_feature]

    def source_of(self, feature: int) -> Column:
        return self.columns[self.column_of_feature[feature]]

    def sum_by_column(self, per_feature: np.ndarray, axis: int = -1) -> np.ndarray:
        """Adds up, along an axis of features, those that come from one column."""
        firsts = np.searchsorted(self.column_of_feature, np.arange(self.n_columns))
        return np.add.reduceat(per_feature, firsts, axis=axis)

    def positions(self, columns: Any, option: str) -> list[int]:
        """The columns that an option lists by name, by position or as a mask."""
        return column_positions(columns, self.names if self.named else None, self.n_columns, option)

    def check_state(self) -> None:
        require(type(self.n_columns) is int and 0 < self.n_columns < 2**27, "a bad column count")
        require(isinstance(self.described, tuple), "the columns are not a tuple")
        require(all(isinstance(column, Column) for column in self.described), "a bad column")
        require(len(self.described) in (0, self.n_columns), "the column count is wrong")


def column_positions(columns: Any, names: list[str] | None, count: int, option: str) -> list[int]:
    listed = [columns] if isinstance(columns, str | int) else list(columns)
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if len(listed) != count:
            raise ValueError(f"{option} is a mask of {len(listed)} values, for {count} columns")
        return np.flatnonzero(listed).tolist()
    positions = []
    for item in listed:
        if names and item in names:
            positions.append(names.index(item))
        elif isinstance(item, numbers.Integral) and 0 <= int(item) < count:
            positions.append(int(item))
        else:
            raise ValueError(f"{option} lists {item!r}, which is not a column of X")
    return positions
