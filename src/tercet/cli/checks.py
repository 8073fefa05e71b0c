"""Faults in typed columns, reported by their line in the file rather than by position."""

import polars as pl

from tercet.io.reading.cells import Cells
from tercet.io.reading.messages import counted, note, quoted


def refuse_infinity(frame: pl.DataFrame, cells: Cells) -> None:
    for column in frame:
        if column.dtype.is_float() and (infinite := column.is_infinite()).any():
            row = infinite.arg_true()[0]
            raise ValueError(
                f"Column {quoted(column.name)} is infinite on {cells.place(row)}: correct it, or "
                f"pass --missing={column[row]} (as the file spells it) to read it as a gap"
            )


def check_weights(weights: pl.Series, cells: Cells) -> None:
    if not weights.dtype.is_numeric():
        raise ValueError(f"The --weight column {quoted(weights.name)} must hold numbers")
    if (is_bad := (weights < 0).fill_null(True)).any():
        raise ValueError(
            f"The --weight column {quoted(weights.name)} is empty or negative on "
            f"{cells.place(is_bad.arg_true()[0])}: give every row a weight of 0 or more"
        )


def note_rows_without_target(count: int, target: str) -> None:
    if count:
        note(f"Left out {counted(count, 'row')} with no {quoted(target)}")
