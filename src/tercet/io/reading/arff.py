"""Weka's ARFF, with dense or sparse rows. SciPy's reader lacks sparse rows, strings and Unicode."""

import datetime
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from tercet.data.columns import CATEGORY, DATE, NUMBER
from tercet.io.reading.blocks import read_blocks
from tercet.io.reading.cells import Cells, Request, text_frame
from tercet.io.reading.limits import check_columns, check_growth
from tercet.io.reading.messages import ReadError, counted, quoted
from tercet.io.reading.names import column_names
from tercet.io.reading.source import File, size_of

SIGNATURE = re.compile(rb"(?:\s*+%.*+)*+\s*+@relation\b", re.IGNORECASE)
QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]++)\s*+(\{{.*\}}|\w+)", re.IGNORECASE)
CELL = re.compile(rf""" *+((?:{QUOTED}|[^,\t%'"]|(?<=\w)')*+)(,|\t[\s,]*+|%.*|$)""")
KINDS = {"numeric": NUMBER, "real": NUMBER, "integer": NUMBER, "string": CATEGORY, "date": DATE}
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# A date's format is Java's: runs of one letter, and quoted text.
DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
DIRECTIVES = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A", "%": "%%"}
DIRECTIVES_BY_LETTER = dict(zip("yMdDEHhmsSaZXz", "YmdjaHIMSfpzzZ", strict=True))
BATCH_CELLS = 1 << 20
Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    name: str
    kind: str
    default: str | None  # what a sparse row means by leaving it out
    date_format: str = ""  # for `strptime`


def read_arff(file: File, request: Request) -> Iterator[Cells]:
    size, skip = size_of(file), set(request.options.skip)
    stripped = ((n, line.strip()) for block in read_blocks(file) for n, line in block.lines(skip))
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _read_attributes(lines)
    names = column_names([a.name for a in attributes], request.options.rename_duplicates)
    declared = {name: attribute.kind for name, attribute in zip(names, attributes, strict=True)}
    step = BATCH_CELLS // len(names)
    for done in itertools.count(0, step):
        batch = list(itertools.islice(lines, step))
        check_growth((done + len(batch)) * len(names), size, "cells", "save it as LIBSVM text")
        frame = text_frame([_read_row(number, line, attributes) for number, line in batch], names)
        numbers = pl.Series([number for number, _ in batch], dtype=pl.Int64)
        for index, attribute in enumerate(attributes):
            if form := attribute.date_format:
                dates = _in_iso_form(frame.to_series(index), form, numbers, request.options.missing)
                frame.replace_column(index, dates)
        yield Cells(frame, numbers, declared=declared, with_points=declared)
        if len(batch) < step:
            return


def _read_attributes(lines: Lines) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith(("@relation", "@input", "@output")):
            continue
        match = ATTRIBUTE.match(line)
        if match and match[2].startswith("{"):
            kind, default = CATEGORY, _value(_split(number, match[2][1:-1])[0])
        elif match and match[2].lower() in KINDS:
            kind = KINDS[match[2].lower()]
            default = "0" if kind == NUMBER else None
        else:
            raise ReadError(
                f"Line {number} is not a numeric, nominal, string or date attribute: {quoted(line)}"
            )
        form = _date_format(number, line[match.end() :]) if kind == DATE else ""
        attributes.append(Attribute(_value(match[1]) or "", kind, default, form))
        check_columns(len(attributes))
    raise ReadError("The ARFF file has no @data line")


def _date_format(number: int, declared: str) -> str:
    def directive(field: re.Match[str]) -> str:
        if field[1] is not None:
            return field[1].replace("%", "%%") or "'"
        if field[0] not in DIRECTIVES and field[2] not in DIRECTIVES_BY_LETTER:
            raise ReadError(f"Line {number}: the date format's {quoted(field[0])} is not supported")
        return DIRECTIVES.get(field[0]) or "%" + DIRECTIVES_BY_LETTER[field[2]]

    written = re.match(f"{QUOTED}|[^%]*", declared.strip())
    return DATE_FIELD.sub(directive, (written and _value(written[0].strip())) or "")


def _in_iso_form(cells: pl.Series, form: str, lines: pl.Series, gaps: Sequence[str]) -> pl.Series:
    def converted(number: int, cell: str | None) -> str | None:
        if not cell or cell in gaps:
            return None
        try:
            return datetime.datetime.strptime(cell, form).isoformat()
        except ValueError, re.error:
            raise ReadError(
                f"Line {number}: {quoted(cell)} is not in the date format of "
                f"{quoted(cells.name)}: correct it, or pass --skip {number}"
            ) from None

    return pl.Series(cells.name, list(map(converted, lines, cells, strict=True)), pl.String)


def _split(number: int, line: str) -> list[str]:
    cells, position = [], 0
    while match := CELL.match(line, position):
        cells.append(match[1].strip())
        if match[2][:1] in ("", "%"):
            return cells
        position = match.end()
    raise ReadError(f"Line {number} has a quote that is not closed: correct it, or --skip {number}")


def _value(cell: str) -> str | None:
    if cell[:1] in ("'", '"'):
        return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), cell[1:-1])
    return None if cell == "?" else cell


def _read_row(number: int, line: str, attributes: list[Attribute]) -> list[str | None]:
    cure = f"correct it, or pass --skip {number}"
    if not (line.startswith("{") and line.endswith("}")):
        row = [_value(cell) for cell in _split(number, line)]
        if len(row) != len(attributes):
            sizes = f"{counted(len(row), 'value')} for {counted(len(attributes), 'attribute')}"
            raise ReadError(f"Line {number} has {sizes}: {cure}")
        return row
    row = [attribute.default for attribute in attributes]
    for entry in filter(None, _split(number, line[1:-1])):
        index, _, cell = entry.partition(" ")
        if not (re.fullmatch("[0-9]{1,9}", index) and int(index) < len(row)):
            raise ReadError(f"Line {number}: {quoted(index)} is not an attribute's index: {cure}")
        row[int(index)] = _value(cell.strip())
    return row
