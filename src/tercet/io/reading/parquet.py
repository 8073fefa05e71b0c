"""Parquet, whose columns keep the types that the file gives them."""

from collections.abc import Iterator

import polars as pl

from tercet.data.columns import CATEGORY
from tercet.io.reading.cells import Cells, Request, line_numbers
from tercet.io.reading.limits import check_columns, check_growth
from tercet.io.reading.messages import ReadError, quoted
from tercet.io.reading.names import usable
from tercet.io.reading.source import File, size_of

BATCH_CELLS = 1 << 22


def read_parquet(file: File, request: Request) -> Iterator[Cells]:
    size = size_of(file)
    try:
        table = pl.scan_parquet(file)
        schema, height = table.collect_schema(), table.select(pl.len()).collect().item()
        check_columns(len(schema))
        check_growth(height * len(schema), size, "cells", "save it as CSV")
        declared = {usable(name): CATEGORY for name in schema if schema[name] == pl.String}
        step = BATCH_CELLS // max(1, len(schema))
        for start in range(0, max(1, height), step):
            frame = table.slice(start, step).collect()
            frame.columns = list(map(usable, frame.columns))
            yield Cells(frame, line_numbers(start + 1, frame.height), "row", declared)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ReadError(f"The Parquet file is damaged or cut short ({quoted(error)})") from None
