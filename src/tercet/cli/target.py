"""What the target column asks for: classes or numbers, and how its classes are spelt."""

import polars as pl

from tercet.io.reading.messages import note, quoted
from tercet.io.reading.text import PADDING

MAX_CLASSES = 1000
SUSPECT_LABELS = ["?", "NA", "N/A", "#N/A", "NULL"]
# Whole numbers are classes if there are few of them, or a few more and none is rare.
FEW_CLASSES, SOME_CLASSES, ROWS_PER_CLASS = 10, 30, 5


def looks_like_classes(y: pl.Series) -> bool:
    if not y.dtype.is_numeric():
        return True
    count = y.n_unique()
    if count > SOME_CLASSES or not _is_whole(y):
        return False
    if count <= FEW_CLASSES:
        return count <= max(2, len(y) / 2)
    return bool((y.unique_counts() >= ROWS_PER_CLASS).all())


def _is_whole(y: pl.Series) -> bool:
    numbers = y.cast(pl.Float64)
    return y.dtype.is_integer() or bool(((numbers % 1 == 0) & (numbers.abs() < 2**53)).all())


def as_classes(y: pl.Series) -> pl.Series:
    """Whole numbers and booleans stay as they are, and all other labels become text."""
    name, count = quoted(y.name), y.n_unique()
    if count < 2:
        raise ValueError(f"The target {name} is {quoted(y[0])} in every row: nothing can be learnt")
    if count > MAX_CLASSES:
        cure = "--task regression" if y.dtype.is_numeric() else "another --target"
        raise ValueError(
            f"The target {name} has {count:,} classes, and the limit is {MAX_CLASSES:,}: use {cure}"
        )
    if y.dtype.is_numeric() and _is_whole(y):
        return y if y.dtype.is_integer() else y.cast(pl.Int64)
    if y.dtype == pl.Boolean:
        return y
    y = y.cast(pl.String)
    labels = y.unique().sort()
    for label in labels.filter(labels.is_in(SUSPECT_LABELS)):
        note(f"{quoted(label)} is a class of {name}; --missing {quoted(label)} leaves its rows out")
    return y


def as_numbers(y: pl.Series) -> pl.Series:
    if not (y.dtype.is_numeric() or y.dtype == pl.Boolean):
        raise ValueError(
            f"The target {quoted(y.name)} holds values such as {quoted(y[0])}, and regression "
            "needs numbers: use --task classification"
        )
    return y.cast(pl.Float64)


def spellings(y: pl.Series, written: pl.Series) -> dict[str, str]:
    """How the file first spells each class, where that is not how Python would: +1, or TRUE."""
    if written.dtype != pl.String or written.null_count() or not _is_number_or_flag(y):
        return {}
    firsts = y.arg_unique()
    pairs = zip(y.gather(firsts), written.gather(firsts).str.strip_chars(PADDING), strict=True)
    return {str(label): text for label, text in pairs if text not in (str(label), f"{label}.0")}


def _is_number_or_flag(y: pl.Series) -> bool:
    return y.dtype.is_integer() or y.dtype == pl.Boolean
