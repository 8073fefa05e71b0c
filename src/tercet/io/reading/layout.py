"""What the first lines of a delimited file say of the rest: separator, names and width."""

import bisect
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tercet.io.reading.blocks import Block
from tercet.io.reading.cells import Cells, Request
from tercet.io.reading.header import SAMPLE_ROWS, Record, find_header
from tercet.io.reading.limits import check_columns
from tercet.io.reading.names import column_names, loose
from tercet.io.reading.numbers import GROUPED_BY_POINTS, is_code, plain_numbers
from tercet.io.reading.options import ReadOptions
from tercet.io.reading.separator import (
    SEPARATOR_LINE,
    Lines,
    commonest_width,
    find_separator,
    split_records,
)

SAMPLE_CHARACTERS, FEWEST_LONG_LINES = 1 << 18, 12
# For a column's cells, each followed by a line feed.
PLAIN_NUMBERS = re.compile(
    r"(?:(?:-?+(?:0|[1-9][0-9]{0,17}+)(?:\.[0-9]++(?:[eE][-+]?[0-9]+)?+|[eE]-[0-9]+)?+)?+\n)*+"
)
DOUBTFUL_NUMBERS = re.compile(rf"(?:(?:{GROUPED_BY_POINTS}|-?[0-9]*)\n)*+")


@dataclass(frozen=True)
class Layout:
    options: ReadOptions
    separator: str
    names: list[str]
    unnamed: list[str]
    width: int  # of a row, which may end in a separator that the header lacks
    # Columns that begin as plain numbers. Parsing them as such saves most of the time, and it
    # is only a guess: a block where it would lose anything keeps the column as text.
    guesses: dict[str, Any]

    def cells(self, columns: list[pl.Series], lines: pl.Series) -> Cells:
        frame = pl.DataFrame([self._as_guessed(column) for column in columns])
        return Cells(
            frame, lines, unnamed=self.unnamed, separator=self.separator, is_free_form=True
        )

    def _as_guessed(self, column: pl.Series) -> pl.Series:
        dtype = self.guesses.get(column.name)
        if dtype is None or column.dtype == dtype or (dtype == pl.Int64 and is_code(column)):
            return column
        numbers = plain_numbers(column, dtype)
        return column if numbers is None else numbers


def find_layout(block: Block, request: Request) -> tuple[Layout, Block]:
    """The layout, and what is left of the block below the header."""
    options = request.options
    top = max(1, options.header or 1)
    lines: Lines = list(block.cut(top + SAMPLE_ROWS)[0].lines(set(options.skip)))
    separator, start = options.separator, top
    if lines and (stated := SEPARATOR_LINE.fullmatch(lines[0][1])):
        separator, start = separator or stated[1], max(top, lines[0][0] + 1)
    lines = _enough([line for line in lines if line[0] >= start])
    if separator is None and _is_lone_column_with_commas(lines, request.known_names):
        separator = ";"
    separator = separator or find_separator(lines, options.no_quotes)
    records = split_records(lines, separator, options.no_quotes, strict=False)
    width = commonest_width(records)[0]
    check_columns(width)
    header = find_header(records, request, "line")
    labels = [""] * width
    if header:
        labels, start = header.cells, header.line + 1 + "".join(header.cells).count("\n")
        records = [record for record in records if record.line >= start]
        width = _row_width(labels, records)
    labels = labels[:width]
    names = column_names(labels, options.rename_duplicates)
    unnamed = [name for name, label in zip(names, labels, strict=True) if not label.strip()]
    columns = zip(*(r.cells for r in records if len(r.cells) == width), strict=True)
    guesses = {
        name: dtype
        for name, column in zip(names, columns, strict=False)
        if not options.missing and not request.as_written(name) and (dtype := _guess(column))
    }
    return Layout(options, separator, names, unnamed, width, guesses), block.cut(start)[1]


def _enough(lines: Lines) -> Lines:
    """The sample, cut short where its lines are so long that a few tell all."""
    sizes = list(itertools.accumulate(len(text) for _, text in lines))
    return lines[: bisect.bisect(sizes, SAMPLE_CHARACTERS) + FEWEST_LONG_LINES]


def _is_lone_column_with_commas(lines: Lines, names: Sequence[str]) -> bool:
    """Whether a model's only column heads the file, above numbers such as 1,5."""
    is_lone = [loose(text.strip('"\n')) for _, text in lines[:1]] == list(map(loose, names))
    return is_lone and any(re.match(r"[-+.0-9]+,[0-9]", text) for _, text in lines)


def _row_width(labels: list[str], records: list[Record]) -> int:
    width = commonest_width(records)[0]
    named = max(position for position, label in enumerate(labels, 1) if label.strip())
    return width if width >= named else len(labels)


def _guess(column: tuple[str, ...]) -> Any:
    text = "\n".join(column) + "\n"
    if not any(column) or not PLAIN_NUMBERS.fullmatch(text):
        return None
    if not any(mark in text for mark in ".eE"):
        return pl.Int64
    return None if DOUBTFUL_NUMBERS.fullmatch(text) else pl.Float64
