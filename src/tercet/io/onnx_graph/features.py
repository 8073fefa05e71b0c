"""A schema's encoding as operations: from the caller's columns to rows by features, in float64."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tercet.data.columns import CATEGORY, DATE
from tercet.data.schema import DAY, Column, Schema
from tercet.ensemble.columns import narrowed_schema
from tercet.io.onnx_graph.values import NotExportableError, Value, op, side_by_side, where

# The calendar repeats every 400 years. Its years start in March here, so leap days come last.
DAYS_IN_CYCLE, DAYS_FROM_YEAR_ZERO = 146_097.0, 719_468.0


class Source(NamedTuple):
    """One of the caller's columns, as rows by 1."""

    value: Value
    is_text: bool = False


Sources = Callable[[int], Source]  # on demand, since a matrix may have a million columns


@dataclass(frozen=True)
class Features:
    schema: Schema
    matrix: Value
    source: Sources

    @classmethod
    def of_numbers(cls, schema: Schema, numbers: Value) -> Features:
        def source(column: int) -> Source:
            return Source(numbers.columns([column]))

        return cls(schema, numbers if schema.is_numeric else encode(schema, source), source)

    def under(self, schema: Schema) -> Features:
        """The same columns, for a member that may know other categories."""
        if schema == self.schema:
            return self
        if schema.n_columns != self.schema.n_columns or (
            schema.named and self.schema.named and schema.names != self.schema.names
        ):
            raise NotExportableError("A member was fitted on other columns than its ensemble")
        return Features(schema, encode(schema, self.source), self.source)

    def narrowed(self, columns: np.ndarray) -> Features:
        if len(columns) == self.schema.n_columns:
            return self
        matrix = self.matrix.columns(
            np.flatnonzero(np.isin(self.schema.column_of_feature, columns))
        )
        schema = narrowed_schema(self.schema, columns)
        return Features(schema, matrix, lambda column: self.source(int(columns[column])))

    def codes(self, features: Any) -> Value:
        """Of these categories, as int64 with -1 for a gap."""
        codes = self.matrix.columns(features)
        return where(op("IsNaN", codes), -1.0, codes).cast(np.int64)

    def repeated(self, row: Any) -> Value:
        """The same numbers for every row."""
        return op("Expand", np.asarray(row)[None], op("Shape", self.matrix.columns([0])))


def are_floats(levels: Iterable[Any]) -> bool:
    """Whether a float64 can stand for each, which it cannot for a long integer."""
    return all(not isinstance(level, str) and float(level) == level for level in levels)


def text_array(texts: Sequence[str], owner: str) -> np.ndarray:
    try:
        return np.array([text.encode() for text in texts], object)
    except UnicodeEncodeError as error:
        raise NotExportableError(f"{owner} holds {error.object!r}, which is not Unicode") from None


def encode(schema: Schema, source: Sources) -> Value:
    encoded = (_encode_column(column, source(j)) for j, column in enumerate(schema.columns))
    return side_by_side([feature for features in encoded for feature in features])


def _encode_column(column: Column, source: Source) -> list[Value]:
    if column.kind == CATEGORY:
        return [_codes(column, source)]
    if source.is_text:
        raise _read_in_two_ways(column)
    if column.kind == DATE:
        parts = _date_parts(source.value)
        return [parts[part] for part in column.parts]
    return [source.value]


def _read_in_two_ways(column: Column) -> NotExportableError:
    return NotExportableError(
        f"Column {column.name!r} is text to one member and numbers to another: fit all on one table"
    )


def _codes(column: Column, source: Source) -> Value:
    if not column.levels:
        return op("Expand", np.nan, op("Shape", source.value))
    if source.is_text:
        keys = text_array(list(map(str, column.levels)), f"Column {column.name!r}")
        if len(set(keys)) < len(keys):
            raise NotExportableError(
                f"Column {column.name!r} holds a number and a text that are spelt alike, and an "
                "ONNX input has one type: make the column all text, and fit again"
            )
    elif are_floats(column.levels):
        keys = np.array(column.levels, np.float64)
    else:
        raise _read_in_two_ways(column)
    return op(
        "LabelEncoder",
        source.value,
        keys_tensor=keys,
        values_tensor=np.arange(len(keys), dtype=np.float64),
        default_tensor=np.array([np.nan]),
    )


def _quotient(value: Value, divisor: float) -> Value:
    return op("Floor", value / float(divisor))


def _remainder(value: Value, divisor: float) -> Value:
    """With the divisor's sign, as in NumPy."""
    rest = op("Mod", value, float(divisor), fmod=1)
    return where(rest >= 0.0, rest, rest + float(divisor))


def _date_parts(seconds: Value) -> dict[str, Value]:
    """As `schema.date_part`. Whole numbers are exact in float64, which also carries the gaps."""
    days = _quotient(seconds, DAY)
    of_cycle = _remainder(days + DAYS_FROM_YEAR_ZERO, DAYS_IN_CYCLE)
    of_century = _quotient(_remainder(of_cycle * 4.0 + 3.0, DAYS_IN_CYCLE), 4)
    of_year = _quotient(_remainder(of_century * 4.0 + 3.0, 4 * 365 + 1), 4)
    fifths = of_year * 5.0 + 2.0  # from March on, every five months have 153 days
    return {
        "time": seconds,
        "month": _remainder(_quotient(fifths, 153) + 2.0, 12) + 1.0,
        "day": _quotient(_remainder(fifths, 153), 5) + 1.0,
        "weekday": _remainder(days + 3.0, 7),
        "hour": _remainder(seconds, DAY) / 3600.0,
    }
