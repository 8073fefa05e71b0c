"""Rows and columns that are not data: empty ones, notes, and a second header."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from tercet.io.reading.cells import Cells
from tercet.io.reading.messages import ReadError, counted, note
from tercet.io.reading.text import PADDING

NOTE_ROWS = 20  # the most that are looked for under a table


def without_empty_rows(batches: Iterator[Cells]) -> Iterator[Cells]:
    held, n_empty = None, 0
    for parsed in batches:
        cells = filled_rows(parsed)
        if len(cells.lines):
            # Empty rows at the end move no other row, so they are not worth a word.
            n_empty += int((parsed.lines <= cells.lines[-1]).sum()) - len(cells.lines)
            if held is not None and len(held.lines):
                yield held
        if held is None or len(cells.lines):
            held = cells
    assert held is not None
    if n_empty:
        note(f"Left out {counted(n_empty, 'row')} with only empty cells")
    yield _without_empty_end(held)


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return (column.str.strip_chars(PADDING) == "").fill_null(True)


def filled_rows(cells: Cells) -> Cells:
    """In a table of one column, an empty row is a missing value, and stays."""
    if cells.frame.width < 2 or any(
        c.dtype != pl.String and not c.has_nulls() for c in cells.frame
    ):
        return cells
    is_empty = pl.repeat(True, cells.frame.height, eager=True)
    for column in sorted(cells.frame, key=lambda column: column.dtype == pl.String):
        is_empty &= _is_blank(column)
        if not is_empty.any():
            return cells
    return cells.filter(~is_empty)


def _without_empty_end(cells: Cells) -> Cells:
    if cells.frame.width != 1:
        return cells
    is_filled = ~_is_blank(cells.frame.to_series())
    return cells.filter(is_filled.cum_max(reverse=True))


def without_empty_margins(cells: Cells) -> Cells:
    """Drops columns with neither a name nor a value, as a separator at each row's end makes."""
    empty = {name for name in cells.unnamed if _is_blank(cells.frame.get_column(name)).all()}
    if not empty or len(empty) == cells.frame.width:
        return cells
    return replace(cells, frame=pl.DataFrame([c for c in cells.frame if c.name not in empty]))


def note_footnotes(cells: Cells) -> None:
    """Padded to the table's width, a note at its end is a row whose other cells are gaps."""

    def is_note(row: int) -> bool:
        filled = [cell for cell in cells.frame.row(row) if cell not in (None, "")]
        return len(filled) == 1 and isinstance(filled[0], str) and " " in filled[0].strip()

    last = cells.frame.height - 1
    notes = list(itertools.takewhile(is_note, range(last, max(0, last - NOTE_ROWS), -1)))
    if notes and cells.frame.width > 2:
        skips = " ".join(f"--skip {cells.lines[row]}" for row in reversed(notes))
        note(f"The table ends in text with no other values: if that is a note, pass {skips}")


def refuse_repeated_header(cells: Cells, typed: pl.DataFrame) -> None:
    """As joining files leaves. In a column of numbers or dates, it is already stray text."""
    if typed.width < 2 or any(dtype != pl.String for dtype in typed.dtypes):
        return
    is_header = pl.repeat(True, typed.height, eager=True)
    for column in typed:
        is_header &= column.eq_missing(column.name)
        if not is_header.any():
            return
    row = is_header.arg_true()[0]
    raise ReadError(
        f"{cells.place(row).capitalize()} repeats the header: remove it, or pass "
        f"--skip {cells.lines[row]}"
    )
