"""What the reader tells its user: an error where it cannot be sure, a warning where it chose."""

import warnings
from collections.abc import Sequence
from typing import Any


class ReadError(ValueError):
    """A file cannot be read, or could mean two things. The message says how to settle it."""


class ReadWarning(UserWarning):
    """The reader left something out or made a choice that the user should know of."""


def note(message: str) -> None:
    warnings.warn(message, ReadWarning, stacklevel=2)


def quoted(value: Any) -> str:
    """A cell or a name for a message: short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[Any], most: int = 5) -> str:
    shown = ", ".join(quoted(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
