"""An open file of any format, as cells. The format is told by the content, not by the name."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tercet.io.reading import arff, libsvm, rows, totals
from tercet.io.reading.cells import Cells, Request, join
from tercet.io.reading.delimited import read_delimited
from tercet.io.reading.messages import ReadError
from tercet.io.reading.options import LAYOUT_OPTIONS, ReadOptions
from tercet.io.reading.parquet import read_parquet
from tercet.io.reading.source import COPY_BYTES, File, as_utf8, open_source, peek
from tercet.io.reading.workbook import read_workbook

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class TableFile:
    file: File
    parser: Callable[[File, Request], Iterator[Cells]]

    def batches(self, request: Request) -> Iterator[Cells]:
        """At least one batch, each of bounded size (but a workbook is a single batch)."""
        self.file.seek(0)
        batches = self.parser(self.file, request)
        if self.parser not in (read_delimited, read_workbook):
            return batches
        if not request.keeps_empty_rows:
            batches = rows.without_empty_rows(batches)
        return batches if request.options.keep_totals else totals.with_end_checked(batches)

    def whole(self, request: Request) -> Cells:
        parts = list(self.batches(request))
        if any(part.frame.dtypes != parts[0].frame.dtypes for part in parts):
            # A column began as plain numbers and went on as something else: all its text is needed.
            parts = list(self.batches(replace(request, as_written=lambda name: True)))
        return rows.without_empty_margins(join(parts))


@contextlib.contextmanager
def open_table(path: str | os.PathLike[str], options: ReadOptions) -> Iterator[TableFile]:
    with open_source(path) as file:
        start = peek(file, 4)
        if start == b"PAR1":
            options.require_only(set(), "Parquet")
            yield TableFile(file, read_parquet)
        elif start in WORKBOOK_SIGNATURES:
            options.require_only({"sheet", "header", "skip"}, "a workbook")
            yield TableFile(file, read_workbook)
        else:
            with as_utf8(file, options.encoding) as text:
                yield TableFile(text, _text_parser(peek(text, COPY_BYTES), options))


def _text_parser(start: bytes, options: ReadOptions) -> Callable[[File, Request], Iterator[Cells]]:
    start = start.removeprefix(b"\xef\xbb\xbf")
    if arff.SIGNATURE.match(start):
        options.require_only({"encoding", "skip"}, "ARFF")
        return arff.read_arff
    if libsvm.SIGNATURE.match(start):
        options.require_only({"encoding", "skip"}, "LIBSVM text")
        return libsvm.read_libsvm
    if start.lstrip().startswith((b'{"', b'[{"', b"[\n", b"{\n", b"<?xml", b"<!DOCTYPE", b"<html")):
        raise ReadError("The file is JSON, XML or a web page: save the table as CSV or Parquet")
    options.require_only(LAYOUT_OPTIONS - {"sheet"}, "a text file")
    return read_delimited
