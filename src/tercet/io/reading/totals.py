"""Rows of totals, which would pass for data: at either end of a table, or after each group."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tercet.io.reading.cells import Cells
from tercet.io.reading.messages import ReadError, quoted
from tercet.io.reading.rows import NOTE_ROWS, filled_rows

TOTAL_WORDS = [
    *("total", "totals", "subtotal", "subtotals", "sum", "totale", "subtotale", "totaal"),
    *("summe", "zwischensumme", "gesamt", "ergebnis", "teilergebnis", "gesamtergebnis"),
    *("итог", "Итог", "итого", "合计", "总计", "小计", "汇总", "合計", "小計", "總計"),
]
AVERAGE_WORDS = ["average", "mean", "avg"]
TOTAL = re.compile(f"(?:grand |sub[- ]|sous-)?(?:{'|'.join(TOTAL_WORDS)}) ?:?", re.IGNORECASE)
AVERAGE = re.compile(f"(?:{'|'.join(AVERAGE_WORDS)}) ?:?", re.IGNORECASE)
LABEL_WORDS = TOTAL_WORDS + AVERAGE_WORDS
GROUP_LABEL = f"(?i)(?:^|[^a-z])(?:{'|'.join(LABEL_WORDS)})(?:$|[^a-z])"
FOOTER_ROWS = 3
# Subtotals recur, so the start of a table shows them.
SEARCHED_ROWS, SEARCHED_COLUMNS, SEARCHED_GROUPS = 100_000, 50, 10
# The share of a row's numbers that must be sums. Beside a label there may be a year or a price.
LABELLED_SHARE, UNLABELLED_SHARE = 0.25, 0.9
MOST_LISTED = 20


def _total_error(cells: Cells, rows: Sequence[int], sign: str) -> ReadError:
    skips = " ".join(f"--skip {cells.lines[row]}" for row in rows[:MOST_LISTED])
    first = cells.place(rows[0]).capitalize()
    if len(rows) == 1:
        return ReadError(
            f"{first} looks like a row of totals ({sign}): pass {skips} to leave it out, or "
            "--keep-totals if it is data"
        )
    cure = "remove them" + f", or pass {skips}" * (len(rows) <= MOST_LISTED)
    return ReadError(
        f"{first} and {len(rows) - 1:,} more look like subtotals ({sign}): {cure}; or pass "
        "--keep-totals if they are data"
    )


def with_end_checked(batches: Iterator[Cells]) -> Iterator[Cells]:
    """The same batches. The last comes only once it is known not to end in labelled totals."""
    held = next(batches)
    for cells in batches:
        if len(cells.lines):
            if len(held.lines):
                yield held
            held = cells
    _refuse_labelled_end(filled_rows(held))
    yield held


def _refuse_labelled_end(cells: Cells) -> None:
    height = cells.frame.height
    columns = [column for column in cells.frame if column.dtype == pl.String]
    for row in range(max(2, height - FOOTER_ROWS), height):
        texts = [(column[row] or "").strip() for column in columns]
        for column, text in zip(columns, texts, strict=True):
            # Average is also an ordinary grade, so it counts only beside an empty cell.
            is_label = TOTAL.fullmatch(text) or (AVERAGE.fullmatch(text) and "" in texts)
            if is_label and column.str.contains(text, literal=True).sum() == 1:
                raise _total_error(cells, [row], f"it says {quoted(text)}")


def refuse_summed_ends(cells: Cells, typed: pl.DataFrame) -> None:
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
                raise _total_error(cells, [row], "its numbers are the sums of their columns")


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


def refuse_subtotals(cells: Cells, typed: pl.DataFrame) -> None:
    """A label such as "North total", or an empty cell, marks the suspects.

    Either may be data, so it takes both together, or numbers that sum the rows in between.
    """
    names, known = cells.frame.columns[:SEARCHED_COLUMNS], set(typed.columns)
    first = [
        (typed if n in known else cells.frame).get_column(n).head(SEARCHED_ROWS) for n in names
    ]
    numeric = [column for column in first if column.dtype.is_numeric()]
    others = [column for column in first if not column.dtype.is_numeric()]
    marks = [text.str.contains(GROUP_LABEL) for text in others if _may_hold_labels(text)]
    labelled = [mark.arg_true().to_list() for mark in marks if mark.any()]
    blank = [column.is_null().arg_true().to_list() for column in others if column.has_nulls()]
    for rows in labelled:
        if len(rows) > 1 and rows in blank:
            raise _total_error(cells, rows, "they have such a label, and empty cells")
    for suspects, share in (labelled, LABELLED_SHARE), (blank, UNLABELLED_SHARE):
        for rows in suspects:
            if numeric and _sum_their_groups(numeric, rows, share):
                raise _total_error(cells, rows, "with the sums of the rows above or below")


def _may_hold_labels(column: pl.Series) -> bool:
    """Spares most columns the pattern, which is slow to compile."""
    is_text = column.dtype == pl.String
    return is_text and column.str.contains_any(LABEL_WORDS, ascii_case_insensitive=True).any()


def _sum_their_groups(columns: list[pl.Series], rows: list[int], share: float) -> bool:
    """Whether that share of these rows' numbers are sums: all of the run above, or all below."""
    end = rows[SEARCHED_GROUPS] if len(rows) > SEARCHED_GROUPS else SEARCHED_ROWS
    rows = rows[:SEARCHED_GROUPS]
    numbers = np.array([column.head(end).cast(pl.Float64).to_numpy() for column in columns]).T
    numbers[~np.isfinite(numbers)] = 0
    claimed = numbers[rows]
    numbers[rows] = 0
    with np.errstate(all="ignore"):
        sums, n_terms = (np.add.reduceat(part, [0, *rows]) for part in (numbers, numbers != 0))
        for side in slice(None, -1), slice(1, None):
            # Equal to a single term, a number proves nothing either way.
            is_telling = (claimed != 0) & (n_terms[side] > 1)
            agrees = np.isclose(claimed, sums[side], rtol=1e-3, atol=0)[is_telling]
            if agrees.sum() > 1 and agrees.mean() >= share:
                return True
    return False
