"""What a branch asks of one feature, and how that reads in the user's own names."""

import calendar
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.data.columns import BOOLEAN, DATE
from tercet.data.schema import DAY, Schema

WHOLE_DATE_PARTS = ("month", "day", "weekday")


@dataclass(frozen=True)
class Condition:
    """low < value <= high, or a code among `codes`. With `missing`, a gap meets it too."""

    feature: int
    low: float = -math.inf
    high: float = math.inf
    codes: frozenset[int] | None = None
    missing: bool = False

    def within(self, outer: Condition | None) -> Condition:
        """Both conditions at once. They must concern one feature."""
        if outer is None:
            return self
        sets = [codes for codes in (self.codes, outer.codes) if codes is not None]
        return Condition(
            self.feature,
            max(self.low, outer.low),
            min(self.high, outer.high),
            frozenset.intersection(*sets) if sets else None,
            self.missing and outer.missing,
        )

    def describe(self, schema: Schema) -> str:
        name = printable(schema.feature_names[self.feature])
        if self.low >= self.high or self.codes == frozenset():
            return f"{name} is missing" if self.missing else f"{name} matches nothing"
        if self.codes is not None:
            text = _describe_set(name, self.codes, schema.source_of(self.feature).levels)
        elif (self.low, self.high) == (-math.inf, math.inf):
            return f"{name} is {'anything' if self.missing else 'present'}"
        else:
            text = self._describe_range(name, schema)
        return f"{text} or missing" if self.missing else text

    def _describe_range(self, name: str, schema: Schema) -> str:
        if schema.source_of(self.feature).kind == BOOLEAN:
            fitting = [truth for truth in (False, True) if self.low < truth <= self.high]
            if len(fitting) == 1:
                return f"{name} = {fitting[0]}"
        low, high = (_bound(schema, self.feature, end) for end in (self.low, self.high))
        if self.low == -math.inf:
            return f"{name} <= {high}"
        return f"{name} > {low}" if self.high == math.inf else f"{low} < {name} <= {high}"


def printable(value: Any) -> str:
    """Quoted where it would be invisible, break a line or steer a terminal."""
    text = str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def _describe_set(name: str, codes: frozenset[int], levels: tuple[Any, ...]) -> str:
    negated = 0 < len(levels) - len(codes) < len(codes)
    listed = frozenset(range(len(levels))) - codes if negated else codes
    names = [printable(levels[code]) for code in sorted(listed)]
    if len(names) == 1:
        return f"{name} {'!=' if negated else '='} {names[0]}"
    members = ", ".join(repr(text) if "," in text else text for text in names)
    return f"{name} {'not in' if negated else 'in'} {{{members}}}"


def _bound(schema: Schema, feature: int, value: float) -> str:
    column = schema.source_of(feature)
    if column.kind != DATE or math.isinf(value):
        return _number(value)
    first = np.searchsorted(schema.column_of_feature, schema.column_of_feature[feature])
    part = column.parts[feature - first]
    if part == "time" and "hour" not in column.parts:
        return str(np.datetime64(math.floor(value / DAY), "D"))
    if part == "time":
        moment = np.datetime64(round(value * 1e6), "us")
        return str(moment).replace("T", " ").rstrip("0").rstrip(".")
    if part == "weekday":
        return calendar.day_name[math.floor(value) % 7]
    return _number(math.floor(value) if part in WHOLE_DATE_PARTS else value)


def _number(value: float) -> str:
    """Every digit that counts, without the noise of binary fractions."""
    exact = f"{value:.15g}"
    from_float32 = (math.frexp(value)[0] * 2**32).is_integer()
    is_noisy = len(exact.lstrip("-0.")) > 14 and abs(value) < 2**24
    return f"{value:.7g}" if from_float32 and is_noisy else exact
