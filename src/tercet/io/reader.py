"""Reads a table as people really save it, and never misreads one silently.

A format's parser gives cells (`reading.table_file`), and whole columns of cells decide what they
mean (`reading.columns`). What could mean two things raises `ReadError`, with the option to pass.
"""

import os
from typing import Any

import polars as pl

from tercet.io.reading import libsvm, rows, totals
from tercet.io.reading.cells import Cells, Request
from tercet.io.reading.columns import ColumnReader
from tercet.io.reading.for_model import ModelInput
from tercet.io.reading.limits import check_columns, check_growth
from tercet.io.reading.names import loose
from tercet.io.reading.options import ReadOptions
from tercet.io.reading.table_file import open_table


def read_table(path: str | os.PathLike[str], *, model: Any = None, **options: Any) -> pl.DataFrame:
    """Reads CSV, TSV, xlsx, Parquet, ARFF or LIBSVM text, packed or not. "-" is standard input.

    With a fitted `model`, the result has that model's columns, in its order and of its kinds.
    The options are those of the command line, where `--date-order` is `date_order` here:

    - layout: `encoding`, `separator`, `no_quotes`, `sheet`, `header` (its line, or 0 for none),
      `skip` (line numbers), `ragged` ("skip" or "pad"), `rename_duplicates`, `keep_totals`
    - values: `missing` (words for a gap), `types` (from a name to "number", "text" or "date"),
      `decimal` ("." or ","), `date_order` ("dmy", "mdy" or "ymd"), `ignore_case`
    """
    chosen = ReadOptions(**options)
    with open_table(path, chosen) as table:
        if model is not None:
            model_input = ModelInput(model.schema_, chosen, {})
            X = model_input.read(table.whole(model_input.request))[0]
            return X if isinstance(X, pl.DataFrame) else _dense(X)
        cells = table.whole(plain_request(chosen))
    frame = typed_columns(cells, cells.frame.columns, ColumnReader(chosen))
    if cells.sparse is None:
        return frame
    features = libsvm.feature_columns(cells.sparse, libsvm.first_index(cells.sparse))
    return _dense(features).hstack(frame)


def plain_request(options: ReadOptions, *as_written: str) -> Request:
    """For a file that no model describes."""
    spelt = set(map(loose, [*options.types, *as_written]))
    return Request(options, as_written=lambda name: loose(name) in spelt)


def typed_columns(cells: Cells, names: list[str], reader: ColumnReader) -> pl.DataFrame:
    frame = reader.read(cells, names)
    if cells.is_free_form:
        rows.refuse_repeated_header(cells, frame)
        rows.note_footnotes(cells)
        if not reader.options.keep_totals:
            totals.refuse_subtotals(cells, frame)
            totals.refuse_summed_ends(cells, frame)
    return frame


def _dense(features: Any) -> pl.DataFrame:
    height, width = features.shape
    check_columns(width)
    check_growth(height * width, features.nnz, "cells", "`tercet fit` keeps such a file sparse")
    return pl.DataFrame(features.toarray(), [f"x{j}" for j in range(width)], orient="row")
