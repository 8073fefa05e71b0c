"""The quick way through a block of delimited text: Polars, where it is sure to be right.

Polars pads short rows silently, is lenient with quotes and knows no line numbers. So its result is
taken only where every line is shown to be one whole row.
"""

from typing import Any

import numpy as np
import polars as pl

from tercet.io.reading.blocks import Block
from tercet.io.reading.cells import Cells, line_numbers
from tercet.io.reading.layout import Layout

QUOTE, LINE_FEED, RETURN, SPACE, ZERO = b'"\n\r 0'


def parse_regular(block: Block, layout: Layout) -> Cells | None:
    lines = range(block.first_line, block.first_line + block.n_lines)
    if not lines or any(line in lines for line in layout.options.skip):
        return None
    if not block.has_one_line_end or layout.separator == " " or _has_odd_quotes(block, layout):
        return None
    frame = _parse(block, layout)
    if frame is None or frame.height != len(lines):
        return None
    columns = frame.get_columns()
    if any(column.null_count() < frame.height for column in columns[len(layout.names) :]):
        return None
    if columns[-1].has_nulls() and not _rows_are_full(block, layout, frame):
        return None
    named = [column.alias(name) for name, column in zip(layout.names, columns, strict=False)]
    return layout.cells(named, line_numbers(lines.start, len(lines)))


def _has_odd_quotes(block: Block, layout: Layout) -> bool:
    """Whether some quote neither opens a cell, closes one, nor is doubled inside one."""
    if layout.options.no_quotes or QUOTE not in block.data:
        return False
    codes = np.frombuffer(block.data, np.uint8)
    quotes = np.flatnonzero(codes == QUOTE)
    # At either end of the block, clipping makes a quote its own neighbour.
    before = codes.take(quotes[::2] - 1, mode="clip")
    after = codes.take(quotes[1::2] + 1, mode="clip")
    is_edge = np.zeros(256, bool)
    is_edge[[ord(layout.separator), QUOTE, LINE_FEED, RETURN]] = True
    return len(quotes) % 2 == 1 or not (is_edge[before].all() and is_edge[after].all())


def _has_leading_zero(block: Block, separator: str) -> bool:
    """Whether any cell starts as 01234 does."""
    if block.data[:1] == b"0" and block.data[1:2].isdigit():
        return True
    for piece in block.pieces(overlap=2):
        before = piece[:-2]
        starts_cell = (before == ord(separator)) | (before == QUOTE) | (before == LINE_FEED)
        is_zero_first = (piece[1:-1] == ZERO) & (piece[2:] - ZERO < 10)
        if (starts_cell & is_zero_first).any():
            return True
        # Polars skips padding. A space after a digit is none: it comes before a time of day.
        spaces = np.flatnonzero((before == SPACE) & is_zero_first)
        if ((spaces == 0) | (piece[spaces - 1] - ZERO >= 10)).any():
            return True
    return False


def _parse(block: Block, layout: Layout) -> pl.DataFrame | None:
    as_text: list[Any] = [pl.String] * layout.width
    types = [layout.guesses.get(name, pl.String) for name in layout.names]
    types += as_text[len(types) :]
    if pl.Int64 in types and _has_leading_zero(block, layout.separator):
        types = [pl.String if dtype == pl.Int64 else dtype for dtype in types]
    for attempt in [types] if types == as_text else [types, as_text]:
        try:
            return pl.read_csv(
                block.data,
                has_header=False,
                separator=layout.separator,
                quote_char=None if layout.options.no_quotes else '"',
                schema={str(position): dtype for position, dtype in enumerate(attempt)},
            )
        except pl.exceptions.PolarsError, OSError:
            continue
    return None


def _rows_are_full(block: Block, layout: Layout, frame: pl.DataFrame) -> bool:
    """Polars refuses long rows, so the right number of separators means that none is short."""
    surplus = block.count(layout.separator) - frame.height * (layout.width - 1)
    if QUOTE in block.data and pl.String in frame.dtypes:
        in_cells = pl.col(pl.String).str.count_matches(layout.separator, literal=True).sum()
        surplus -= sum(frame.select(in_cells).row(0))
    return surplus == 0
