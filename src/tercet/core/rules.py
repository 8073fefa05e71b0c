"""What values a parameter may take. Rules join with `|`."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        description = f"{self.description} or {other.description}"
        return Rule(description, lambda value: self.accepts(value) or other.accepts(value))

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}, not {value!r}")


def _is_a(value: Any, kind: type) -> bool:
    # The test against an abstract class is slow, and a plain int passes every one.
    return type(value) is int or (isinstance(value, kind) and not isinstance(value, bool))


def integer(low: int, high: float = math.inf) -> Rule:
    limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Rule(f"an integer {limits}", lambda v: _is_a(v, numbers.Integral) and low <= v <= high)


def number(low: float = -math.inf, high: float = math.inf, ends: str = "[)") -> Rule:
    """A number in an interval. `ends` has a square bracket for each end that is included."""

    def accepts(value: Any) -> bool:
        if not _is_a(value, numbers.Real):
            return False
        at_end = (value == low and ends[0] == "[") or (value == high and ends[1] == "]")
        return low < value < high or at_end

    return Rule(f"a number in {ends[0]}{low}, {high}{ends[1]}", accepts)


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices)


def instance(description: str, *kinds: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, kinds))


NONE = Rule("None", lambda value: value is None)
FLAG = instance("True or False", bool, np.bool_)
CALLABLE = Rule("a function", callable)
LIST = Rule("a list", lambda v: hasattr(v, "__len__") and not isinstance(v, str | dict))
POSITIVE = number(0, ends="()")
NOT_NEGATIVE = number(0)
SHARE = number(0, 1, "(]")
ESTIMATOR = Rule("an estimator", lambda v: hasattr(v, "fit") and not isinstance(v, type))

COMMON_RULES = {
    "n_jobs": NONE | Rule("a non-zero integer", lambda v: _is_a(v, numbers.Integral) and v != 0),
    "random_state": NONE
    | integer(0)
    | instance("a NumPy generator", np.random.RandomState, np.random.Generator),
    "verbose": FLAG | integer(0),
    "warm_start": FLAG,
    "categorical_features": NONE | LIST,
    "class_weight": NONE | one_of("balanced") | instance("a dict", dict),
}
