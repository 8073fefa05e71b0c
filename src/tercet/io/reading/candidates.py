"""What one column of text could be, judged from all of its cells and from nothing else."""

from dataclasses import dataclass

import polars as pl

from tercet.data.columns import BOOLEAN, CATEGORY, DATE, NUMBER
from tercet.io.reading import numbers
from tercet.io.reading.dates import MONTH_START, WEEKDAY, are_dotted_months, plain_dates, read_dates
from tercet.io.reading.options import ReadOptions
from tercet.io.reading.text import Distinct, blank_out, is_gap

BOOLEAN_WORDS = {"true": True, "false": False}
EXPECTED_BOOLEANS = BOOLEAN_WORDS | {"1": True, "0": False, "1.0": True, "0.0": False}
ANY_STYLE = ""
# By the kind that is expected. True and false can stand for numbers.
KINDS_TRIED = {
    None: [NUMBER, DATE, BOOLEAN],
    NUMBER: [NUMBER, BOOLEAN],
    DATE: [DATE],
    BOOLEAN: [BOOLEAN],
}
HEAD_ROWS = 200
MAY_HAVE_KIND = (
    rf"(?i)^(?:\W*(?:\d|[a-z]{{1,2}}\p{{Sc}})|{WEEKDAY}(?:\d|{MONTH_START})|(?:true|false)$)"
)


@dataclass(frozen=True)
class Candidate:
    """A style is a decimal mark or a date order. There are several where the cells fit them all."""

    kind: str
    by_style: dict[str, pl.Series]
    text: pl.Series | None = None  # the tidy cells, where some are not of this kind
    strays: pl.Series | None = None  # the rows of those cells
    unit: str = ""


def examine(column: pl.Series, kind: str | None, options: ReadOptions) -> Candidate:
    """The reading that fits the most cells, of the given kind or of any."""
    if column.dtype != pl.String:
        return _typed(column)
    if kind is None and are_dotted_months(column):
        kind = DATE
    if kind in (None, NUMBER) and not options.missing and (plain := _plain(column, kind)):
        return plain
    if kind in (None, DATE) and not options.missing and (dates := plain_dates(column)) is not None:
        return Candidate(DATE, {ANY_STYLE: dates})
    distinct = Distinct(column, options.missing)
    text = Candidate(CATEGORY, {ANY_STYLE: distinct.spread(distinct.values)})
    if kind == CATEGORY or (kind is None and _is_surely_text(distinct.values)):
        return text
    present = blank_out(distinct.values, is_gap(distinct.values))
    found, readings, unit = _best_kind(present, kind, options)
    fewest = min(values.null_count() for values in readings.values())
    if kind is None and fewest == len(present) > present.null_count():
        return text
    best = {style: v for style, v in readings.items() if v.null_count() == fewest}
    first = next(iter(best.values()))
    if len(best) > 1 and all(values.equals(first) for values in best.values()):
        best = {ANY_STYLE: first}
    by_style = {style: distinct.spread(values) for style, values in best.items()}
    if fewest == present.null_count():
        return Candidate(found, by_style, unit=unit)
    strays = distinct.spread(present.is_not_null() & first.is_null()).arg_true()
    return Candidate(found, by_style, text.by_style[ANY_STYLE], strays, unit)


def _typed(column: pl.Series) -> Candidate:
    if column.dtype.is_float():
        return Candidate(NUMBER, {".": column})
    kinds = {pl.Boolean: BOOLEAN, pl.Date: DATE, pl.Datetime: DATE}
    kind = NUMBER if column.dtype.is_numeric() else kinds.get(column.dtype.base_type(), CATEGORY)
    return Candidate(kind, {ANY_STYLE: column})


def _plain(column: pl.Series, kind: str | None) -> Candidate | None:
    """Most columns of numbers need no pattern. The first rows only tell which way to try."""
    head = column.head(HEAD_ROWS)
    for dtype, style in (pl.Int64, ANY_STYLE), (pl.Float64, "."):
        if numbers.plain_numbers(head, dtype) is None:
            continue
        values = numbers.plain_numbers(column, dtype)
        if values is None or values.null_count() == len(values):
            continue
        if dtype == pl.Int64:
            return (
                None
                if kind is None and numbers.is_code(column)
                else Candidate(NUMBER, {style: values})
            )
        if _proves_point(head) or _proves_point(column):
            return Candidate(NUMBER, {style: values})
    return None


def _proves_point(text: pl.Series) -> bool:
    is_doubtful = text.str.contains(f"^{numbers.GROUPED_BY_POINTS}$")
    return bool((text.str.contains(r"[0-9]\.[0-9]") & ~is_doubtful).any())


def _is_surely_text(text: pl.Series) -> bool:
    if text.str.contains(MAY_HAVE_KIND).any():
        return numbers.is_code(text) or numbers.is_long_code(text)
    # NA alone may be a country, so only a column of blanks is taken for numbers.
    return text.null_count() < len(text)


def _best_kind(
    text: pl.Series, kind: str | None, options: ReadOptions
) -> tuple[str, dict[str, pl.Series], str]:
    nothing = {ANY_STYLE: pl.repeat(None, len(text), dtype=pl.Float64, eager=True)}
    best, fewest = (kind or NUMBER, nothing, ""), len(text)
    for tried in KINDS_TRIED[kind]:
        if fewest == text.null_count():
            break
        unit = ""
        if tried == NUMBER:
            readings, unit = numbers.read_numbers(text)
        elif tried == DATE:
            readings = read_dates(text, kind == DATE, options.date_order)
        else:
            words = EXPECTED_BOOLEANS if kind else BOOLEAN_WORDS
            lowered = text.str.to_lowercase()
            readings = {ANY_STYLE: lowered.replace_strict(words, default=None)}
        if (gaps := min((v.null_count() for v in readings.values()), default=fewest)) < fewest:
            best, fewest = (tried, readings, unit), gaps
    return best
