"""CSV and its kin, a block at a time.

Polars parses a block that has one complete row on every line. It pads short rows silently and
knows no line numbers, so any other block goes to Python's `csv`, which can say what is wrong.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tercet.io.reading.blocks import Block, read_blocks
from tercet.io.reading.cells import Cells, Request, line_numbers, text_frame
from tercet.io.reading.header import SAMPLE_ROWS, Record, find_header
from tercet.io.reading.limits import check_columns
from tercet.io.reading.messages import ReadError, counted, listed, note
from tercet.io.reading.names import column_names
from tercet.io.reading.numbers import GROUPED_BY_POINTS, plain_numbers
from tercet.io.reading.options import ReadOptions
from tercet.io.reading.separator import (
    SEPARATOR_LINE,
    commonest_width,
    find_separator,
    split_records,
)
from tercet.io.reading.source import File

PLAIN_FLOAT = re.compile(r"(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?)?")


@dataclass(frozen=True)
class Layout:
    options: ReadOptions
    separator: str
    names: list[str]
    unnamed: list[str]
    width: (
        int  # of a row: the header may have a separator at its end that rows lack, or the reverse
    )
    floats: set[str]  # columns that Polars may parse as numbers straight away

    def cells(self, frame: pl.DataFrame, lines: pl.Series) -> Cells:
        return Cells(frame, lines, unnamed=self.unnamed, separator=self.separator)


def read_delimited(file: File, request: Request) -> Iterator[Cells]:
    blocks = read_blocks(file)
    layout, first = _find_layout(next(blocks, Block(b"", 1)), request)
    for block in itertools.chain([first], blocks):
        yield _parse_regular(block, layout) or _parse_any(block, layout)


def _find_layout(block: Block, request: Request) -> tuple[Layout, Block]:
    """The layout, and what is left of the block below the header."""
    options = request.options
    top = max(1, options.header or 1)
    lines = list(block.cut(top + SAMPLE_ROWS)[0].lines(set(options.skip)))
    separator, start = options.separator, top
    if lines and (stated := SEPARATOR_LINE.fullmatch(lines[0][1])):
        separator, start = separator or stated[1], max(top, lines[0][0] + 1)
    lines = [line for line in lines if line[0] >= start]
    separator = separator or find_separator(lines, options.no_quotes)
    records = list(split_records(lines, separator, options.no_quotes, strict=False))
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
    floats = {
        name
        for name, column in zip(names, columns, strict=False)
        if _holds_floats(column) and not options.missing and not request.as_written(name)
    }
    return Layout(options, separator, names, unnamed, width, floats), block.cut(start)[1]


def _row_width(labels: list[str], records: list[Record]) -> int:
    width = commonest_width(records)[0]
    named = max(position for position, label in enumerate(labels, 1) if label.strip())
    return width if width >= named else len(labels)


def _holds_floats(column: tuple[str, ...]) -> bool:
    has_fraction = any("." in c and not re.fullmatch(GROUPED_BY_POINTS, c) for c in column)
    return has_fraction and all(map(PLAIN_FLOAT.fullmatch, column))


def _parse_regular(block: Block, layout: Layout) -> Cells | None:
    """None unless every line is sure to be one whole row."""
    options, names = layout.options, layout.names
    lines = range(block.first_line, block.first_line + block.n_lines)
    has_quotes = not options.no_quotes and b'"' in block.data
    if not lines or not block.has_one_line_end or any(line in lines for line in options.skip):
        return None
    if layout.separator == " " or (has_quotes and not _quotes_are_plain(block, layout.separator)):
        return None
    types = [pl.Float64 if name in layout.floats else pl.String for name in names]
    types += [pl.String] * (layout.width - len(names))
    frame = _parse_as(block, layout, types)
    if frame is None and layout.floats:
        frame = _parse_as(block, layout, [pl.String] * layout.width)
    if frame is None or frame.height != len(lines):
        return None
    columns = frame.get_columns()
    if any(column.null_count() < frame.height for column in columns[len(names) :]):
        return None
    if columns[-1].has_nulls() and not _rows_are_full(block, layout, frame):
        return None
    frame = pl.DataFrame(dict(zip(names, columns, strict=False)))
    return layout.cells(_with_floats(frame, layout), line_numbers(lines.start, len(lines)))


def _quotes_are_plain(block: Block, separator: str) -> bool:
    """Whether every quote belongs to a quoted cell on one line, where all parsers agree."""
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{mark}]*)'
    try:
        text = pl.Series([block.data]).cast(pl.String)
    except pl.exceptions.PolarsError:
        return False
    return text.str.contains(rf"\A(?:{cell}(?:{mark}|\r?\n))*{cell}\z").item()


def _parse_as(block: Block, layout: Layout, types: list) -> pl.DataFrame | None:
    try:
        return pl.read_csv(
            block.data,
            has_header=False,
            separator=layout.separator,
            quote_char=None if layout.options.no_quotes else '"',
            schema={str(position): dtype for position, dtype in enumerate(types)},
        )
    except (pl.exceptions.PolarsError, OSError):
        return None


def _rows_are_full(block: Block, layout: Layout, frame: pl.DataFrame) -> bool:
    """Polars refuses long rows, so the right number of separators means that none is short."""
    surplus = block.count(layout.separator) - frame.height * (layout.width - 1)
    if b'"' in block.data and pl.String in frame.dtypes:
        in_cells = pl.col(pl.String).str.count_matches(layout.separator, literal=True).sum()
        surplus -= sum(frame.select(in_cells).row(0))
    return surplus == 0


def _parse_any(block: Block, layout: Layout) -> Cells:
    options, count = layout.options, len(layout.names)
    rows, lines, left_out = [], [], []
    text = block.lines(set(options.skip))
    for record in split_records(text, layout.separator, options.no_quotes):
        line, cells = record
        is_long = len(cells) > count and any(map(str.strip, cells[count:]))
        if is_long or len(cells) not in (count, layout.width):
            if not record.filled:
                if count > 1:
                    continue
            elif options.ragged == "skip":
                left_out.append(line)
                continue
            elif is_long or options.ragged != "pad":
                raise _ragged(record, count, is_long)
            cells += [""] * count
        rows.append(cells[:count])
        lines.append(line)
    if left_out:
        note(f"Left out {counted(len(left_out), 'ragged row')}, on line {listed(left_out)}")
    frame = _with_floats(text_frame(rows, layout.names), layout)
    return layout.cells(frame, pl.Series(lines, dtype=pl.Int64))


def _ragged(record: Record, count: int, is_long: bool) -> ReadError:
    pad = "" if is_long else "--ragged pad to fill the row with gaps, "
    return ReadError(
        f"Line {record.line} has {counted(len(record.cells), 'cell')}, but the table has "
        f"{counted(count, 'column')}: correct it, or pass {pad}--skip {record.line}, or "
        "--ragged skip to leave out all such rows"
    )


def _with_floats(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The frame with the float columns that it would have had, but for gaps or odd lines."""
    columns = frame.get_columns()
    for position, column in enumerate(columns):
        is_pending = column.name in layout.floats and column.dtype == pl.String
        if is_pending and (floats := plain_numbers(column, pl.Float64)) is not None:
            columns[position] = floats
    return pl.DataFrame(columns)
