"""Rows and columns that are not data: empty ones, and totals below the table."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from tercet.io.reading.cells import Cells
from tercet.io.reading.messages import ReadError, counted, note, quoted
from tercet.io.reading.text import PADDING

TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|итого|合计|总计|合計) ?:?",
    re.IGNORECASE,
)
AVERAGE = re.compile(r"(average|mean|avg) ?:?", re.IGNORECASE)
FOOTER_ROWS = 3


def only_data(batches: Iterator[Cells], keep_totals: bool) -> Iterator[Cells]:
    """The batches of a file that people edit: without empty rows, and with its end checked."""
    held, n_empty = None, 0
    for parsed in batches:
        cells = _without_empty_rows(parsed)
        if len(cells.lines):
            # Empty rows at the end move no row of output, so they are not worth a word.
            n_empty += int((parsed.lines <= cells.lines[-1]).sum()) - len(cells.lines)
            if held is not None and len(held.lines):
                yield held
        if held is None or len(cells.lines):
            held = cells
    assert held is not None
    if n_empty:
        note(f"Left out {counted(n_empty, 'row')} with only empty cells")
    if not keep_totals:
        _refuse_labelled_totals(held)
    yield _without_empty_end(held)


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return (column.str.strip_chars(PADDING) == "").fill_null(True)


def _without_empty_rows(cells: Cells) -> Cells:
    """In a table of one column, an empty row is a missing value, and stays."""
    if cells.frame.width < 2:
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


def _total_error(cells: Cells, row: int, sign: str) -> ReadError:
    return ReadError(
        f"{cells.place(row).capitalize()} looks like a row of totals ({sign}): pass "
        f"--skip {cells.lines[row]} to leave it out, or --keep-totals if it is data"
    )


def _refuse_labelled_totals(cells: Cells) -> None:
    height = cells.frame.height
    for row in range(max(2, height - FOOTER_ROWS), height):
        values = cells.frame.slice(row, 1)
        texts = {c.name: (c[0] or "").strip() for c in values if c.dtype == pl.String}
        for name, text in texts.items():
            # Average is also an ordinary grade, so it counts only beside an empty cell.
            is_label = TOTAL.fullmatch(text) or (AVERAGE.fullmatch(text) and "" in texts.values())
            if (
                is_label
                and cells.frame.get_column(name).str.contains(text, literal=True).sum() == 1
            ):
                raise _total_error(cells, row, f"it says {quoted(text)}")


def refuse_summed_totals(cells: Cells, typed: pl.DataFrame) -> None:
    """The last row is a total if each of its numbers is the sum of those above."""
    if typed.height < 4:
        return
    filled = [column for column in typed if column.dtype.is_numeric() and column[-1]]
    for column in filled:
        above = column[:-1].cast(pl.Float64)
        if not math.isclose(column[-1], above.sum(), rel_tol=1e-4) or (above != 0).sum() < 3:
            return
    has_gap = any(column[-1:].has_nulls() for column in typed)
    if len(filled) + has_gap >= 2:
        raise _total_error(cells, typed.height - 1, "its numbers are the sums of their columns")
