"""Splitting lines into cells with Python's `csv`, and finding the character to split on."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator, Sequence

from tercet.io.reading.header import Record, is_figure
from tercet.io.reading.limits import MAX_LINE_BYTES
from tercet.io.reading.messages import ReadError

SEPARATORS = "\t;|,"  # in a tie the earlier wins, since the later is likelier inside a cell
SEPARATOR_LINE = re.compile(r'"?sep=([!#-~\t])"?[\s,;|]*', re.IGNORECASE)
SCORED_ROWS, SCORED_CELLS = 30, 50
Lines = Sequence[tuple[int, str]]


def split_records(lines: Lines, separator: str, no_quotes: bool, strict: bool) -> list[Record]:
    try:
        return list(_records(lines, separator, no_quotes, strict))
    except ReadError:
        # `csv` accepts spaces before a quoted cell, but not after it.
        padding = re.compile(f'" +(?=[{re.escape(separator)}\n])')
        unpadded = [(number, padding.sub('"', line)) for number, line in lines]
        return list(_records(unpadded, separator, no_quotes, strict))


def _records(lines: Lines, separator: str, no_quotes: bool, strict: bool) -> Iterator[Record]:
    numbers: list[int] = []

    def feed() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(
        feed(),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if no_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )
    try:
        for cells in reader:
            yield Record(numbers[0], cells)
            numbers.clear()
    except csv.Error:
        raise ReadError(
            f"Line {numbers[0]} has a quote that does not enclose a whole cell: correct it, pass "
            f"--skip {numbers[0]}, or pass --no-quotes if quotes are plain text in this file"
        ) from None


def commonest_width(records: Sequence[Record]) -> tuple[int, int]:
    """The usual number of cells in a row, and how many rows have it. The wider wins a tie."""
    widths = collections.Counter(len(record.cells) for record in records if not record.is_empty)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_separator(lines: Lines, no_quotes: bool) -> str:
    """The one that splits the most rows alike, and leaves the fewest others inside cells."""

    def score(separator: str) -> float:
        records = split_records(lines, separator, no_quotes, strict=False)
        width, agreeing = commonest_width(records)
        split = [record for record in records if len(record.cells) > 1]
        if width < 2:
            # Titles may outnumber the rows of a tiny table.
            return 0.1 * sum(len(a.cells) == len(b.cells) for a, b in itertools.pairwise(split))
        cells = [cell for record in split[:SCORED_ROWS] for cell in record.cells[:SCORED_CELLS]]
        return agreeing * (1 + sum(map(_is_whole_cell, cells)) / len(cells))

    present = [mark for mark in SEPARATORS if any(mark in text for _, text in lines)]
    if present in ([], [","]):
        return ","
    scores = {separator: score(separator) for separator in present}
    best = max(present, key=scores.__getitem__)
    return best if scores[best] else ","


def _is_whole_cell(cell: str) -> bool:
    marks = set(cell).intersection(SEPARATORS)
    return not marks or (marks == {","} and is_figure(cell))
