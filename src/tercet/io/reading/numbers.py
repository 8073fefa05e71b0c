"""Numbers as people write them: either decimal mark, grouped thousands, a currency or a unit."""

from typing import Any

import polars as pl

from tercet.io.reading.text import blank_out, is_gap, is_gap_word

GROUPED_BY_POINTS = r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}"  # 1.234, which has two readings
CURRENCY = r"(?:[A-Z]{0,2}\p{Sc})"
WRITTEN = (
    rf"^(?<bracket>\()?(?<sign>[-+])? ?(?<before>{CURRENCY})? ?(?<inner>-)?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
    rf"(?<after> ?(?:{CURRENCY}|[%‰°][CF]?|[a-zµ]{{1,3}})| \p{{L}}[\p{{L}}/²³]{{0,11}})?"
    r"(?<close>\))?$"
)
PLAIN_FORMS = dict(
    zip("０１２３４５６７８９．，－＋％−’\u00a0\u202f\u2009", "0123456789.,-+%-'   ", strict=True)
)


def plain_numbers(text: pl.Series, dtype: Any) -> pl.Series | None:
    """The quick way, for a column that has only gaps and numbers as programs write them."""
    numbers = text.cast(dtype, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    others = text.filter(numbers.is_null()).drop_nulls()
    return numbers if is_gap_word(others[0]) and is_gap(others.unique()).all() else None


def is_code(text: pl.Series) -> bool:
    """Whether a column holds digits that a number would lose, as 01234 does."""
    padded = text.filter(text.str.starts_with("0") & (text.str.len_bytes() > 1))
    return bool(padded.str.contains(r"^0[0-9]+$").any()) and not _has_fractions(text)


def is_long_code(text: pl.Series) -> bool:
    return bool(text.str.contains(r"^[0-9]{19,}$").any()) and not _has_fractions(text)


def _has_fractions(text: pl.Series) -> bool:
    return bool(text.str.contains(r"^-?[0-9]+[.,][0-9]").any())


def read_numbers(text: pl.Series) -> tuple[dict[str, pl.Series], str]:
    """The column's numbers under each decimal mark, with null where none fits, and their unit."""
    if text.str.contains("[^ -~]").any():
        text = text.str.replace_many(PLAIN_FORMS)
    if text.str.contains(r"^[-+]?[0-9.,]+$").all():
        return {mark: _parse(text, mark) for mark in ".,"}, ""
    fits = text.str.contains(WRITTEN)
    if not fits.any():
        return {}, ""
    parts = blank_out(text, ~fits).str.extract_groups(WRITTEN).struct.unnest()
    units = (parts["before"].fill_null("") + parts["after"].fill_null("")).str.strip_chars()
    unit, agrees = _common_unit(units, fits)
    is_bracketed = parts["bracket"].is_not_null()  # as accountants write a negative number
    agrees &= is_bracketed == parts["close"].is_not_null()
    is_negative = is_bracketed | parts["sign"].eq_missing("-") | parts["inner"].is_not_null()
    digits = blank_out(parts["digits"], ~agrees)
    signed = ("-" + digits).zip_with(is_negative, digits)
    return {mark: _parse(signed, mark) for mark in ".,"}, unit


def _common_unit(units: pl.Series, fits: pl.Series) -> tuple[str, pl.Series]:
    """The usual unit, and the cells that are in it. Only a currency may be left off some cells."""
    written = units.filter(fits)
    currencies = written.filter(written.str.contains(CURRENCY))
    unit = str((currencies if len(currencies) else written).mode().min())
    return unit, units.is_in([unit, ""] if len(currencies) else [unit])


def _parse(text: pl.Series, mark: str) -> pl.Series:
    group = "[,' ]" if mark == "." else "[.' ]"
    # In India, groups before the last have two digits.
    grouped = (
        f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    pattern = f"^[-+]?(?:(?:{grouped}|[0-9]*)(?:[{mark}][0-9]*)?(?:[eE].+)?|[iI].+)$"
    marks = {",": "", ".": "", "'": "", " ": "", mark: "."}
    plain = blank_out(text, ~text.str.contains(pattern)).str.replace_many(marks)
    whole = plain.cast(pl.Int64, strict=False)
    is_whole = whole.null_count() == plain.null_count()
    return whole if is_whole else plain.cast(pl.Float64, strict=False)
