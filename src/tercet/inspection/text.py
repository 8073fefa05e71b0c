"""Results as short text."""

import datetime
from collections.abc import Iterable
from typing import Any

from tercet.trees.conditions import printable

MOST_LINES = 30


def short(value: Any) -> str:
    """One of the user's values. None is a gap."""
    if value is None:
        return "missing"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return str(value)


def listing(title: str, lines: Iterable[tuple[str, str]]) -> str:
    """A title, and then names beside their figures."""
    pairs = list(lines)
    shown = [(printable(name), figures) for name, figures in pairs[:MOST_LINES]]
    width = max((len(name) for name, _ in shown), default=0)
    more = [f"  and {len(pairs) - len(shown)} more"] * (len(pairs) > len(shown))
    return "\n".join([title, *(f"  {name:{width}}  {figures}" for name, figures in shown), *more])
