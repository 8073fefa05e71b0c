"""CSV and its kin, a block at a time.

Polars parses the blocks that are regular. Any other goes to Python's `csv`, which is slower, but
copes with more and can say on which line a fault is.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

from tercet.io.reading.blocks import Block, read_blocks
from tercet.io.reading.cells import Cells, Request, text_frame
from tercet.io.reading.header import Record
from tercet.io.reading.layout import Layout, find_layout
from tercet.io.reading.messages import ReadError, counted, listed, note
from tercet.io.reading.regular import parse_regular
from tercet.io.reading.separator import split_records
from tercet.io.reading.source import File
from tercet.runtime.threads import parallel_map

BLOCKS_AT_ONCE = 2


def read_delimited(file: File, request: Request) -> Iterator[Cells]:
    blocks = read_blocks(file)
    layout, first = find_layout(next(blocks, Block(b"", 1)), request)
    current = [first]
    while current:
        # The next blocks are read while these are parsed.
        jobs: list[Callable[[], Any]] = [lambda: list(itertools.islice(blocks, BLOCKS_AT_ONCE))]
        jobs += [partial(parse_regular, block, layout) for block in current]
        upcoming, *parsed = parallel_map(lambda job: job(), jobs)
        for block, cells in zip(current, parsed, strict=True):
            yield cells or _parse_any(block, layout)
        current = upcoming


def _parse_any(block: Block, layout: Layout) -> Cells:
    options, count = layout.options, len(layout.names)
    rows, lines, left_out = [], [], []
    text = list(block.lines(set(options.skip)))
    for record in split_records(text, layout.separator, options.no_quotes, strict=True):
        line, cells = record
        is_long = len(cells) > count and any(map(str.strip, cells[count:]))
        if is_long or len(cells) not in (count, layout.width):
            if record.is_empty:
                if count > 1:
                    continue
            elif options.ragged == "skip":
                left_out.append(line)
                continue
            elif is_long or options.ragged != "pad":
                raise _ragged(record, count, is_long)
            cells += [""] * count
        rows.append(cells[:count])
        lines.append(line)
    if left_out:
        note(f"Left out {counted(len(left_out), 'ragged row')}, on line {listed(left_out)}")
    columns = text_frame(rows, layout.names).get_columns()
    return layout.cells(columns, pl.Series(lines, dtype=pl.Int64))


def _ragged(record: Record, count: int, is_long: bool) -> ReadError:
    pad = "" if is_long else "--ragged pad to fill the row with gaps, "
    return ReadError(
        f"Line {record.line} has {counted(len(record.cells), 'cell')}, but the table has "
        f"{counted(count, 'column')}: correct it, or pass {pad}--skip {record.line}, or "
        "--ragged skip to leave out all such rows"
    )
