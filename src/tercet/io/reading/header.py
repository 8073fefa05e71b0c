"""Which of a sheet's or a text file's first rows names the columns.

Titles, export details and group names may lie above it. It is the row that has the most words,
among the wide rows that come before the first row of data.
"""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tercet.io.reading.cells import Request
from tercet.io.reading.messages import ReadError, counted, note, quoted
from tercet.io.reading.names import loose
from tercet.io.reading.text import is_gap_word

SAMPLE_ROWS = 100
SAMPLE_COLUMNS = 200
MOST_TITLES = 10  # that are as wide as a table of text
UNLIKELY, IMPLAUSIBLE = 0.05, 0.005  # chances that a row is data: for a warning, and for an error
FIGURE = re.compile(r"\W{0,3}\d[\d\W]*([eE][-+]?\d+)?")  # a number or a date, roughly


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(str.strip, self.cells))

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


def is_figure(cell: str) -> bool:
    return FIGURE.fullmatch(cell.strip()[:100]) is not None


def _is_word(cell: str) -> bool:
    return not is_gap_word(cell) and not is_figure(cell)


def _holds_figures(column: Sequence[str]) -> bool:
    is_plain = "".join(column).replace(".", "").replace("-", "").isdecimal()
    return is_plain or sum(map(is_figure, column)) > sum(map(_is_word, column))


def find_header(records: Sequence[Record], request: Request, word: str) -> Record | None:
    """None if the user says that there is no header. `word` is "line" or "row"."""
    filled = [record for record in records if not record.is_empty]
    if not filled:
        raise ReadError("The file is empty")
    line = request.options.header
    if line == 0:
        return None
    if line is None:
        line = _line_with_names(filled, request.known_names) or _guess_line(filled, word)
        if titles := [record for record in filled if record.line < line]:
            note(
                f"Took {word} {line} as the header, and skipped {counted(len(titles), word)} above "
                f"it ({quoted(titles[0].filled[0])}); --header chooses another"
            )
    for record in filled:
        if record.line == line:
            return record
    raise ReadError(f"--header names {word} {line}, where no row with text starts")


def _line_with_names(records: Sequence[Record], names: Sequence[str]) -> int | None:
    known = set(map(loose, names))
    for record in records[:30] if known else ():
        if len(record.cells) >= len(known) and known <= set(map(loose, record.cells)):
            return record.line
    return None


def _guess_line(records: Sequence[Record], word: str) -> int:
    rows = _wide_rows(records)
    body = rows[len(rows) // 2 :] if len(rows) > 1 else []
    columns = list(zip(*(row.cells for row in body), strict=True))
    numeric = [j for j, c in enumerate(columns) if _holds_figures(c)]

    def is_data(row: Record) -> bool:
        cells = [row.cells[j] for j in numeric]
        return any(map(is_figure, cells)) and not any(map(_is_word, cells))

    if not numeric:
        above = _above_text(rows)
    elif is_data(rows[0]):
        above = rows[:1] if _is_numbered(rows[0], rows[1:], numeric) else []
    else:
        above = list(itertools.takewhile(lambda row: not is_data(row), rows))
    if not above:
        raise ReadError(
            f"{word.capitalize()} {rows[0].line} looks like data, not like column names: pass "
            f"--header 0 if the file has no header, or --header with its {word} number"
        )
    # Of equal rows, take the first after the last gap: details come before it, units after.
    gaps = [row.line for before, row in itertools.pairwise(above) if row.line > before.line + 1]
    gaps = [row.line for row in above if row.line in gaps and all(map(_is_word, row.filled))]
    header = max(above, key=lambda row: (_name_count(row), row.line in gaps[-1:]))
    if not numeric:
        _question_next_row(rows[rows.index(header) :], word)
    return header.line


def _above_text(rows: Sequence[Record]) -> list[Record]:
    """The rows before the data, in a table with no numbers to show where that starts."""
    if _recurs(rows[0], rows[1:]) > len(rows[0].cells) / 2:
        return []
    count = 1
    while count < MOST_TITLES and _chance_of_data(rows[count:]) < IMPLAUSIBLE:
        count += 1
    return list(rows[:count])


def _question_next_row(rows: Sequence[Record], word: str) -> None:
    """Among text, nothing later would notice that the true header was read as a row."""
    if (chance := _chance_of_data(rows[1:])) < UNLIKELY:
        first, second = rows[0].line, rows[1].line
        doubt = (
            f"{word.capitalize()}s {first} and {second} both look like column names: pass "
            f"--header {second} if {word} {first} is a title, --header {first} if {word} {second} "
            f"is data, or --skip {second}"
        )
        if chance < IMPLAUSIBLE:
            raise ReadError(doubt)
        note(f"Took {word} {first} as the header. {doubt}")


def _chance_of_data(rows: Sequence[Record]) -> float:
    """How often a row of data would be as unlike the others as the first of these rows is.

    Where few of a column's values, or of their shapes, occur just once, a new one is a surprise.
    """
    chance = 1.0
    for column in zip(*(row.cells for row in rows), strict=True):
        cells = [cell.strip() for cell in column]
        if cells[0] and cells[0] in cells[1:]:
            return 1.0
        if cells[0]:
            chance *= min(_chance_if_new(cells), _chance_if_new(list(map(_shape, cells))))
    return chance


def _chance_if_new(values: list[str]) -> float:
    counts = collections.Counter(values)
    return list(counts.values()).count(1) / len(values) if counts[values[0]] == 1 else 1.0


def _shape(cell: str) -> str:
    """The same for all plain words, for all e-mail addresses, or for all codes with digits."""
    return "@" * ("@" in cell) + "/" * ("/" in cell) + "0" * any(map(str.isdigit, cell[:100]))


def _name_count(row: Record) -> int:
    """Names differ from each other, where merged group titles and units repeat."""
    return len({cell for cell in row.filled if not is_figure(cell)})


def _wide_rows(records: Sequence[Record]) -> list[Record]:
    """The rows that fill more than half of the table's width, padded to one length."""
    rows = [Record(line, cells[:SAMPLE_COLUMNS]) for line, cells in records]
    width = max(len(row.cells) for row in rows)
    counts = [len(row.filled) for row in rows]
    typical = sorted(counts)[len(counts) * 3 // 4]
    wide = [row for row, count in zip(rows, counts, strict=True) if count > typical / 2]
    return [Record(line, cells + [""] * (width - len(cells))) for line, cells in wide]


def _recurs(row: Record, below: Sequence[Record]) -> int:
    """How many of a row's words come again in their own column."""
    words = [(j, cell) for j, cell in enumerate(row.cells) if _is_word(cell)]
    repeats = [other for other in below if other.cells != row.cells]
    return sum(any(other.cells[j] == cell for other in repeats) for j, cell in words)


def _is_numbered(row: Record, below: Sequence[Record], numeric: list[int]) -> bool:
    """Whether a row of numbers is a header, such as 0, 1, 2 or country, 2023, 2024."""
    cells = [row.cells[j].strip() for j in numeric if row.cells[j].strip()]
    if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in itertools.pairwise(cells)}
    is_labelled = cells[0] == "0" or any(map(_is_word, row.cells))
    return steps == {1} and is_labelled and not _recurs(row, below)
