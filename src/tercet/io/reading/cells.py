"""What every format's parser is asked for, and what it hands back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from tercet.io.reading.options import ReadOptions


@dataclass(frozen=True)
class Request:
    options: ReadOptions
    known_names: Sequence[str] = ()  # a model's columns, which give the header away
    as_written: Callable[[str], bool] = lambda name: False  # columns needed as their text
    keeps_empty_rows: bool = False  # as predictions must, to line up with their rows


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of a file. A String column is as written, and has no type yet."""

    frame: pl.DataFrame
    lines: pl.Series  # where each row starts in the file, from 1
    line_word: str = "line"
    declared: Mapping[str, str] = field(default_factory=dict)  # kinds that the file itself states
    unnamed: Sequence[str] = ()  # columns with nothing in the header
    separator: str | None = None  # of delimited text
    with_points: Collection[str] = ()  # columns whose decimal mark the format fixes as a point
    is_free_form: bool = False  # delimited text or a sheet, where people add rows that are not data
    sparse: Any = None  # LIBSVM's features, as a CSR array whose columns are the indices

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"

    def filter(self, kept: pl.Series) -> Cells:
        return self.take(kept.arg_true().to_numpy())

    def take(self, rows: Any) -> Cells:
        """By a slice, or by an array of positions."""
        sparse = None if self.sparse is None else self.sparse[rows]
        return replace(self, frame=self.frame[rows], lines=self.lines[rows], sparse=sparse)


def line_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)


def text_frame(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame([pl.Series(n, c, pl.String) for n, c in zip(names, columns, strict=True)])


def join(parts: Sequence[Cells]) -> Cells:
    sparse = None
    if parts[0].sparse is not None:
        from scipy.sparse import vstack

        width = max(part.sparse.shape[1] for part in parts)
        for part in parts:
            part.sparse.resize(part.sparse.shape[0], width)
        sparse = vstack([part.sparse for part in parts], "csr")
    frame, lines = pl.concat(p.frame for p in parts), pl.concat(p.lines for p in parts)
    return replace(parts[0], frame=frame, lines=lines, sparse=sparse)
