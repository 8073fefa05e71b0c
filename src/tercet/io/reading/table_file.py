"""An open file of any format, as cells. The format is told by the content, not by the name."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tercet.io.reading import arff, libsvm, rows
from tercet.io.reading.cells import Cells, Request, join
from tercet.io.reading.delimited import read_delimited
from tercet.io.reading.messages import ReadError, counted, listed, note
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
        held, empty_lines, n_empty = None, [], 0
        for parsed in self.parser(self.file, request):
            cells = parsed
            if self.parser in (read_delimited, read_workbook):
                cells = rows.without_empty_rows(parsed)
            if cells is not parsed and len(cells.lines):
                # Empty rows at the end move no row of output, so they are not worth a word.
                before_end = parsed.lines.filter(parsed.lines < cells.lines[-1])
                gone = before_end.filter(~before_end.is_in(cells.lines.implode()))
                empty_lines, n_empty = [*empty_lines, *gone.head(1)][:1], n_empty + len(gone)
            if held is not None and len(cells.lines):
                yield held
            if held is None or len(cells.lines):
                held = cells
        assert held is not None
        if n_empty:
            place = f"{held.line_word} {listed(empty_lines)}"
            note(f"Left out {counted(n_empty, 'empty row')}, the first on {place}")
        if self.parser in (read_delimited, read_workbook):
            held = rows.without_empty_end(held)
            if not request.options.keep_totals:
                rows.refuse_labelled_totals(held)
        yield held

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
