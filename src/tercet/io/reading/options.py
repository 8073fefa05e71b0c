"""The choices that settle what a file leaves open. Each is also a command-line option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from tercet.data.columns import CATEGORY, DATE, NUMBER
from tercet.io.reading.messages import ReadError, listed, quoted

KIND_OF_TYPE = {"number": NUMBER, "text": CATEGORY, "category": CATEGORY, "date": DATE}
CHOICES = {"ragged": ("skip", "pad"), "decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd")}
# Options that say how cells are laid out, which only some formats leave open.
LAYOUT_OPTIONS = {"encoding", "separator", "no_quotes", "ragged", "sheet", "header", "skip"}


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    separator: str | None = None
    no_quotes: bool = False
    ragged: str | None = None
    sheet: str | int | None = None  # a name, or a number from 1
    header: int | None = None  # its line, from 1; 0 if there is none
    skip: Sequence[int] = ()
    rename_duplicates: bool = False
    keep_totals: bool = False
    missing: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    ignore_case: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ReadError(f"{_flag(name)} takes one of {listed(choices)}")
        for name, kind in self.types.items():
            if kind not in KIND_OF_TYPE:
                raise ReadError(f"--type for {quoted(name)} must be number, text or date")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise ReadError("--separator takes one ASCII character other than a quote")
        if self.header is not None and self.header < 0:
            raise ReadError("--header takes a line number, or 0 for a file with no header")
        if isinstance(self.missing, str):
            raise ReadError(f"missing takes a list, such as [{quoted(self.missing)}]")

    def require_only(self, applicable: set[str], format_name: str) -> None:
        for option in fields(self):
            is_idle = option.name in LAYOUT_OPTIONS - applicable
            if is_idle and getattr(self, option.name) not in (option.default, []):
                raise ReadError(f"{_flag(option.name)} does not apply to {format_name}: omit it")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
