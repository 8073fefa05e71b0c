"""Rows and columns that are not data: empty ones, a second header, and totals."""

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
FOOTER_ROWS, NOTE_ROWS = 3, 20


def with_end_checked(batches: Iterator[Cells]) -> Iterator[Cells]:
    """The same batches. The last comes only once it is known not to end in totals."""
    held = next(batches)
    for cells in batches:
        if len(cells.lines):
            if len(held.lines):
                yield held
            held = cells
    _refuse_labelled_totals(_without_empty_rows(held))
    yield held


def without_empty_rows(batches: Iterator[Cells]) -> Iterator[Cells]:
    held, n_empty = None, 0
    for parsed in batches:
        cells = _without_empty_rows(parsed)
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


def _total_error(cells: Cells, row: int, sign: str) -> ReadError:
    return ReadError(
        f"{cells.place(row).capitalize()} looks like a row of totals ({sign}): pass "
        f"--skip {cells.lines[row]} to leave it out, or --keep-totals if it is data"
    )


def _refuse_labelled_totals(cells: Cells) -> None:
    height = cells.frame.height
    columns = [column for column in cells.frame if column.dtype == pl.String]
    for row in range(max(2, height - FOOTER_ROWS), height):
        texts = {column.name: (column[row] or "").strip() for column in columns}
        for name, text in texts.items():
            # Average is also an ordinary grade, so it counts only beside an empty cell.
            is_label = TOTAL.fullmatch(text) or (AVERAGE.fullmatch(text) and "" in texts.values())
            if (
                is_label
                and cells.frame.get_column(name).str.contains(text, literal=True).sum() == 1
            ):
                raise _total_error(cells, row, f"it says {quoted(text)}")


def refuse_summed_totals(cells: Cells, typed: pl.DataFrame) -> None:
    """A row at either end is a total if each of its numbers is the sum of the other rows'."""
    numeric = [column for column in typed if column.dtype.is_numeric()]
    if typed.height < 4 or not numeric:
        return
    last = typed.height - 1
    # Notes may lie below the totals.
    footer = range(last, max(0, last - NOTE_ROWS), -1)
    bottom = next((row for row in footer if any(c[row] is not None for c in numeric)), last)
    for row in bottom, 0:
        if count := _count_sums(numeric, row):
            values = [column[row] for column in typed]
            is_named = any(isinstance(value, str) and TOTAL.match(value) for value in values)
            # One sum alone may be chance.
            if count > 1 or is_named or (row > 0 and None in values):
                raise _total_error(cells, row, "its numbers are the sums of their columns")


def _count_sums(columns: list[pl.Series], row: int) -> int:
    """How many numbers other than 0 the row has, or 0 unless each is the sum of its column."""
    count = 0
    for column in columns:
        if value := column[row]:
            others = float(column.cast(pl.Float64).sum()) - float(value)
            if not math.isclose(value, others, rel_tol=1e-4) or (column != 0).sum() < 4:
                return 0
            count += 1
    return count
