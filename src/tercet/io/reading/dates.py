"""Dates in their usual spellings, with or without a time. A time with a zone becomes UTC."""

import re
from typing import Any

import polars as pl

from tercet.io.reading.text import is_gap

MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(MONTHS.split(), 1)
    for length in (3, 4, None)
}
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
TIME = (
    r"(?:(?:t|,? +)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?<fraction>[.,]\d+)?)?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<east>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?"
)
YEAR, DAY = r"(?<y>\d{4}|\d\d)", r"(?<d>\d\d?)(?:st|nd|rd|th)?"
FULL_YEAR = r"(?<y>(?:19|20)\d\d)"
MONTH_START = "|".join(name[:3] for name in MONTHS.split())
MONTH_NAME = rf"(?<m>(?:{MONTH_START})[a-z]*)\.?"
PLAIN_SPELLINGS = [
    r"(?<y>\d{4}) ?[-/.年] ?(?<m>\d\d?) ?[-/.月] ?(?<d>\d\d?)日?",
    rf"{DAY}\.?[- /]?{MONTH_NAME},?[- /]?{YEAR}",
    rf"{MONTH_NAME}[- ]{DAY},?[- ]{YEAR}",
    rf"{FULL_YEAR}[- /]{MONTH_NAME}[- /]{DAY}",
    # A month stands for its first day.
    rf"{FULL_YEAR}[-/m](?<m>0[1-9]|1[0-2])(?<d>)",
    rf"{FULL_YEAR}年(?<m>\d\d?)月?(?<d>)",
    rf"{FULL_YEAR}[- /]{MONTH_NAME}(?<d>)",
    rf"(?<m>0?[1-9]|1[0-2])[-/.]{FULL_YEAR}(?<d>)",
    rf"{MONTH_NAME}(?:[-/]|,? )?(?<y>\d{{4}})(?<d>)",
    rf"{MONTH_NAME}(?:[-/]| ?['’])(?<y>\d\d)(?<d>)",
]
# As a spreadsheet shows a month, Jan-24. Written by hand, it may be a day with no year.
MONTH_OR_DAY = rf"(?i)^{MONTH_NAME}[-/](?:0[1-9]|[12][0-9]|3[01])$"
DOTTED_MONTH = r"^(?:0[1-9]|1[0-2])\.(?:19|20)[0-9][0-9]$"
COMPACT = r"(?<y>\d{4})(?<m>\d\d)(?<d>\d\d)"
SPELLINGS_BY_ORDER = {
    "dmy": [
        rf"(?<d>\d\d?)[-/](?<m>\d\d?)[-/]{YEAR}",
        r"(?<d>\d\d?)\. ?(?<m>\d\d?)\. ?(?<y>\d{4})",
        r"(?<d>\d\d)\.(?<m>\d\d)\.(?<y>\d\d)",  # with single digits, it would be a version number
    ],
    "mdy": [rf"(?<m>\d\d?)[-/](?<d>\d\d?)[-/]{YEAR}", r"(?<m>\d\d?)\.(?<d>\d\d?)\.(?<y>\d{4})"],
    "ymd": [r"(?<y>\d\d)-(?<m>\d\d)-(?<d>\d\d)"],
}
SHORT_YEAR_FIRST = r"(?<y>\d\d)[/.](?<m>\d\d?)[/.](?<d>\d\d?)"  # too rare to suspect unasked
ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:(?P<mark>[ T])[\d:.]+(?P<zone>Z?))?")
MAY_BE_DATE = (
    r"(?i)\d[-/.] ?\d\d? ?[-/.] ?\d|^\d{4}[-/年m]\d|^\d\d?[-/]\d{4}$"
    rf"|(?:{MONTH_START})\D{{0,8}}\d|^\d{{4}}[- /](?:{MONTH_START})"
)
SERIAL, SERIAL_OF_1970 = r"^[0-9]{5}(\.[0-9]+)?$", 25_569  # days, as a spreadsheet counts them
YEAR_1000 = -30_610_224_000 * 10**6  # in microseconds since 1970
FIRST_SHORT_YEAR = 69  # as in POSIX: 68 is 2068, and 69 is 1969


def plain_dates(text: pl.Series) -> pl.Series | None:
    """The quick way, for a column that has only blanks and dates in one ISO 8601 format."""
    first = ISO_MOMENT.fullmatch(next(iter(text.drop_nulls().head(1)), ""))
    if first is None:
        return None
    form = "%Y-%m-%d" + (f"{first['mark']}%T%.f{first['zone']}" if first["mark"] else "")
    moments = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    earliest: Any = moments.cast(pl.Int64).min()
    # Polars would take 01-02-03 for a day in the year 1.
    return None if moments.null_count() > text.null_count() or earliest < YEAR_1000 else moments


def read_dates(text: pl.Series, is_expected: bool, order: str | None) -> dict[str, pl.Series]:
    """The column's moments under each order of day and month, with null where none fits."""
    if not is_expected and not text.str.contains(MAY_BE_DATE).any():
        return {}
    if is_expected and text.str.contains(SERIAL).all():
        seconds = ((text.cast(pl.Float64) - SERIAL_OF_1970) * 86_400).round().cast(pl.Int64)
        return dict.fromkeys(SPELLINGS_BY_ORDER, (seconds * 10**6).cast(pl.Datetime))
    text = text.str.to_lowercase()
    plain = _fill(text, pl.repeat(None, len(text), dtype=pl.Datetime, eager=True), PLAIN_SPELLINGS)
    if is_expected:
        plain = _fill(text, plain, [COMPACT])
    readings = {name: _fill(text, plain, forms) for name, forms in SPELLINGS_BY_ORDER.items()}
    if order == "ymd":
        readings[order] = _fill(text, readings[order], [SHORT_YEAR_FIRST])
    return readings


def _fill(text: pl.Series, moments: pl.Series, spellings: list[str]) -> pl.Series:
    for spelling in spellings:
        pattern = f"^{WEEKDAY}{spelling}{TIME}$".replace(r"\d", "[0-9]")
        if moments.null_count() > text.null_count() and text.str.contains(pattern).any():
            parts = text.str.extract_groups(pattern).struct.unnest()
            moments = moments.fill_null(parts.select(_moment()).to_series())
    return moments


def _moment() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    century = pl.when(number("y") < FIRST_SHORT_YEAR).then(2000).otherwise(1900)
    year = number("y") + century * (pl.col("y").str.len_bytes() == 2)
    month, day = pl.col("m").replace(MONTH_NUMBERS), pl.col("d").replace("", "1")
    on_dial = number("hour") % 12 + 12 * (pl.col("half") == "pm").cast(pl.Int64)
    clock = on_dial.fill_null(number("hour")), number("minute"), number("second")
    written = pl.format("{}-{}-{} {}:{}:{}", year, month, day, *clock)
    local = written.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    fraction = pl.col("fraction").str.slice(1, 6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    offset = (number("hours") * 60 + number("minutes")) * (1 - 2 * pl.col("east").eq_missing("-"))
    return local + pl.duration(minutes=-offset, microseconds=fraction)


def are_dotted_months(text: pl.Series) -> bool:
    """Whether a column is all like 01.2024, which would also pass for a number."""
    cells = text.drop_nulls()
    if not (len(cells) and re.match(DOTTED_MONTH, cells[0])):
        return False
    return (cells.str.contains(DOTTED_MONTH) | is_gap(cells)).all() and cells.str.starts_with(
        "0"
    ).any()


def may_be_days(text: pl.Series) -> bool:
    """Whether every month such as Jan-24 could also be a day of a year that is left unsaid."""
    cells = text.str.strip_chars()
    fits = cells.str.contains(MONTH_OR_DAY)
    return fits.any() and not (cells.str.contains("[0-9]") & ~fits).any()


def narrowed(moments: pl.Series) -> pl.Series:
    """Plain dates, if no moment has a time of day."""
    return moments.cast(pl.Date) if (moments == moments.dt.truncate("1d")).all() else moments
