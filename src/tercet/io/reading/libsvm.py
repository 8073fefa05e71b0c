"""LIBSVM text: a label, then index:value for each feature that is not zero."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from tercet.io.reading.blocks import read_blocks
from tercet.io.reading.cells import Cells, Request
from tercet.io.reading.limits import MAX_SPARSE_COLUMNS, check_columns
from tercet.io.reading.messages import ReadError, quoted
from tercet.io.reading.source import File

LABEL = "target"
# Comments and rows of zeros may come before the first row that has a feature.
SIGNATURE = re.compile(
    rb"(?:\s*+(?:#.*+|[-+.\de]++ *+\r?\n))*+"
    rb"\s*+[-+.\de]++[ \t]++(?:qid:\d+ )?\d+:[-+.\de]++(?:\s|$)"
)


def read_libsvm(file: File, request: Request) -> Iterator[Cells]:
    for block in read_blocks(file):
        uncommented = ((n, t.partition("#")[0]) for n, t in block.lines(set(request.options.skip)))
        rows = {number: text.strip() for number, text in uncommented if text.strip()}
        try:
            features = _parse(list(rows.values()))
        except ValueError, OverflowError:
            raise _first_fault(list(rows.items())) from None
        check_columns(features.shape[1], MAX_SPARSE_COLUMNS)
        labels = pl.Series(LABEL, [text.split(None, 1)[0] for text in rows.values()], pl.String)
        lines = pl.Series(list(rows), dtype=pl.Int64)
        yield Cells(labels.to_frame(), lines, with_points=[LABEL], sparse=features)


def _parse(lines: list[str]) -> Any:
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("\n".join(lines).encode())
    return sparse.csr_array(load_svmlight_file(text, zero_based=True)[0])


def _first_fault(rows: list[tuple[int, str]]) -> ReadError:
    while len(rows) > 1:
        half = len(rows) // 2
        try:
            _parse([text for _, text in rows[:half]])
            rows = rows[half:]
        except ValueError, OverflowError:
            rows = rows[:half]
    number, text = rows[0]
    return ReadError(
        f"Line {number} is not a label followed by index:value pairs in rising order "
        f"({quoted(text)}): correct it, or pass --skip {number}"
    )


def first_index(features: Any) -> int:
    """Indices start at 1, unless the file uses 0."""
    return 0 if np.any(features.indices == 0) else 1


def feature_columns(features: Any, first: int, count: int | None = None) -> Any:
    """`count` columns from the index `first` on. Indices that the file never uses are zeros."""
    chosen = features[:, first:]
    if count is not None:
        chosen.resize(chosen.shape[0], count)
    return chosen
