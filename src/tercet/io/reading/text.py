"""Cells as text: tidying them, the words for a gap, and levels that are spelt in two ways."""

import unicodedata
from collections.abc import Sequence

import polars as pl

from tercet.io.reading.messages import note, quoted

# These are gaps among numbers, dates and booleans. In a column of text they are levels.
GAP_WORDS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>"}
    | {"null", "none", "\\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
PADDING = " \t\r\n\0\u00a0\u2007\u202f\u3000\u200b\ufeff"
UNTIDY = r"^$|^ | $|[^ -~]"
MOST_LEVELS_COMPARED = 20_000


class Distinct:
    """A column's tidy values, each just once if many repeat, which saves most of the work."""

    def __init__(self, column: pl.Series, missing: Sequence[str]) -> None:
        head = column.head(2000)
        self._column = column
        self._repeats = len(column) > len(head) > 2 * head.n_unique()
        self._written = column.unique().drop_nulls() if self._repeats else column
        self.values = _tidy(self._written, missing)

    def spread(self, results: pl.Series) -> pl.Series:
        """From a result for each of `values` to one for each row."""
        if results is self._written:
            return self._column
        if self._repeats:
            results = results.gather(self._column.cast(pl.Enum(self._written)).to_physical())
        return results.alias(self._column.name)


def _tidy(text: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Without padding, with accents in one form, and with null for a blank or a `missing` word."""
    if not missing and not text.str.contains(UNTIDY).any():
        return text
    text = text.str.strip_chars(PADDING).str.normalize("NFC")
    return blank_out(text, text.is_in(["", *missing]))


def blank_out(values: pl.Series, mask: pl.Series) -> pl.Series:
    return values.set(mask.fill_null(False), None)


def is_gap(text: pl.Series) -> pl.Series:
    return text.str.strip_chars(PADDING).str.to_lowercase().is_in(list(GAP_WORDS)).fill_null(True)


def is_gap_word(cell: str) -> bool:
    return cell.strip(PADDING).lower() in GAP_WORDS


def reconcile_spellings(column: pl.Series, merge: bool) -> pl.Series:
    """Levels such as Paris and PARIS become the commoner one, or stay apart with a warning.

    Case can carry meaning (aa, Aa and AA are three genotypes), so merging is never the default.
    """
    # Names and ids are too many to compare, and too rare for it to matter.
    is_long = not merge and len(column) > MOST_LEVELS_COMPARED
    if is_long and column.head(2 * MOST_LEVELS_COMPARED).n_unique() > MOST_LEVELS_COMPARED:
        return column
    levels = column.unique().drop_nulls().to_list()
    if len(set(map(_plain_spelling, levels))) == len(levels):
        return column
    counts = column.alias("level").value_counts().drop_nulls()
    commonest: dict[str, str] = {}
    odd = {
        level: usual
        for level in counts.sort("count", "level", descending=[True, False])["level"]
        if (usual := commonest.setdefault(_plain_spelling(level), level)) != level
    }
    if merge:
        return column.replace(odd)
    rarer, usual = map(quoted, next(iter(odd.items())))
    note(
        f"Column {quoted(column.name)} holds both {usual} and {rarer}, which are kept apart; "
        "--ignore-case makes them one"
    )
    return column


def _plain_spelling(level: str) -> str:
    return unicodedata.normalize("NFKC", level).lower().rstrip(".")
