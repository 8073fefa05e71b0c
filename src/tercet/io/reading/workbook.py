"""One sheet of a workbook, as the text of its cells, so that it is typed as a CSV file is."""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import polars as pl

from tercet.io.reading.cells import Cells, Request, line_numbers
from tercet.io.reading.header import SAMPLE_ROWS, Record, find_header
from tercet.io.reading.limits import MAX_SHEET_CELLS, check_growth
from tercet.io.reading.messages import ReadError, listed, note, quoted
from tercet.io.reading.names import column_names, loose
from tercet.io.reading.source import COPY_BYTES, File

FAR_COLUMN = re.compile(rb"""\sr=["']([A-Z]{2,3})\d""")
FAR_ROW = re.compile(rb"""\sr=["'][A-Z]+(\d{4,9})""")
ODS_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"
LONG_TIME = re.compile(rb'time-value="(?:-|PT0*(?:2[4-9]|[3-9][0-9]|[1-9][0-9]{2}))')
VIEWS: tuple[fastexcel.DType, ...] = "string", "float", "boolean"
DAMAGE = (fastexcel.FastExcelError, pl.exceptions.PanicException, zipfile.BadZipFile, zlib.error)


def read_workbook(file: File, request: Request) -> Iterator[Cells]:
    options, data = request.options, file.read()
    try:
        if data.startswith(b"PK"):
            _check_size(data)
        book = fastexcel.read_excel(data)
        name = _choose_sheet(book, options.sheet)
        sheet, stores_fractions = _sheet_text(book, name)
        if ODS_TYPE in data[:100]:
            sheet = _with_times(sheet, _view(book, name, "duration"))
            _note_long_times(data)
    except ReadError:
        raise
    except (*DAMAGE, EOFError, RuntimeError, ValueError) as error:
        raise ReadError(
            f"The file is not a readable workbook ({quoted(error)}): "
            "save it again, or unpack it if it is a zip archive"
        ) from None
    cells = Cells(sheet, line_numbers(1, sheet.height), "row")
    cells = cells.filter(~cells.lines.is_in(list(options.skip)))
    top = cells.frame.head(SAMPLE_ROWS + (options.header or 0)).fill_null("").rows()
    records = [Record(line, list(row)) for line, row in zip(cells.lines, top, strict=False)]
    header = find_header(records, request, "row")
    labels = header.cells if header else [""] * sheet.width
    cells = cells.filter(cells.lines > (header.line if header else 0))
    names = column_names(labels, options.rename_duplicates)
    unnamed = [name for name, label in zip(names, labels, strict=True) if not label.strip()]
    frame = pl.DataFrame(dict(zip(names, cells.frame, strict=True)))
    with_points = set(itertools.compress(names, stores_fractions))
    yield Cells(
        frame, cells.lines, "row", unnamed=unnamed, with_points=with_points, is_free_form=True
    )


def _check_size(data: bytes) -> None:
    """A sheet is loaded as one rectangle, so a single far cell could take all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        check_growth(sum(m.file_size for m in members), len(data), "bytes", "save it as CSV")
        for member in members:
            if "worksheets/" in member.filename:
                with archive.open(member) as sheet:
                    _check_extent(sheet)


def _check_extent(sheet: File) -> None:
    width, height, text = 26, 999, b""
    while chunk := sheet.read(COPY_BYTES):
        text = text[-32:] + chunk
        for letters in set(FAR_COLUMN.findall(text)):
            width = max(width, sum((c - 64) * 26**k for k, c in enumerate(reversed(letters))))
        height = max([height, *map(int, set(FAR_ROW.findall(text)))])
    if width * height > MAX_SHEET_CELLS:
        raise ReadError(
            f"A sheet spans {height:,} rows and {width:,} columns, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells: delete stray cells far from the table, or save it as CSV"
        )


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | int | None) -> str:
    names = book.sheet_names
    if wanted is not None:
        by_name = {loose(name): name for name in names}
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        choices = by_name | by_number if isinstance(wanted, int) else by_number | by_name
        if (name := choices.get(loose(str(wanted)))) is None:
            raise ReadError(f"There is no sheet {quoted(wanted)}: --sheet takes {listed(names)}")
        return name
    # A sheet of notes, in a single column, may come before the table.
    chosen = None
    for name in names:
        outline = book.load_sheet(name, header_row=None, n_rows=1, dtypes="string")
        if outline.visible == "visible" and outline.width > (0 if chosen is None else 1):
            chosen = name
            if outline.width > 1:
                break
    if chosen is None:
        raise ReadError("The file is empty")
    if others := [name for name in names if name != chosen]:
        note(f"Read the sheet {quoted(chosen)}; --sheet chooses {listed(others)}")
    return chosen


def _view(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    """Every cell of a sheet as this type, or null."""
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _sheet_text(book: fastexcel.ExcelReader, name: str) -> tuple[pl.DataFrame, list[bool]]:
    """The cells, and for each column whether it stores a fraction as a number, not as text.

    fastexcel rounds numbers when it makes text of them, so they are read again as floats. Text
    such as 1.234 passes as a float too, but only a true number passes as a boolean.
    """
    text, numbers, flags = (_view(book, name, dtype) for dtype in VIEWS)
    columns, stores_fractions = [], []
    for written, exact, flag in zip(text, numbers, flags, strict=True):
        was_rounded = (written.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(was_rounded, written))
        stores_fractions.append(bool((flag.is_not_null() & (exact % 1 != 0)).any()))
    return pl.DataFrame(columns), stores_fractions


def _with_times(text: pl.DataFrame, durations: pl.DataFrame) -> pl.DataFrame:
    """fastexcel makes no text of the times in an ods file."""
    times = durations.select((pl.datetime(1970, 1, 1) + pl.all()).dt.to_string("%T").name.keep())
    return pl.DataFrame(list(map(pl.Series.fill_null, text, times, strict=True)))


def _note_long_times(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if LONG_TIME.search(archive.read("content.xml")):
            note(
                "Durations that are negative or past 24 hours are read as missing: save it as xlsx"
            )
