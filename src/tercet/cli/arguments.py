"""Arguments and options that several commands share."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Annotated, Any

import typer

ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A saved .tercet file.")]
DataPath = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="CSV, TSV, xlsx, Parquet, ARFF or LIBSVM, packed or not; - for stdin."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

# The fields of `ReadOptions`: each one's type, flag, placeholder and help.
READING_OPTIONS: dict[str, tuple[Any, str, str | None, str]] = {
    "types": (list[str], "--type", "COLUMN=TYPE", "Read a column as number, text or date."),
    "missing": (list[str], "--missing", "TEXT", "Read this text as a gap, in every column."),
    "decimal": (str, "--decimal", ".|,", "The decimal mark, where 1.234 could be either."),
    "date_order": (str, "--date-order", "dmy|mdy|ymd", "The order in a date such as 01/02/03."),
    "ignore_case": (bool, "--ignore-case", None, "Merge categories that differ only in case."),
    "header": (int, "--header", "LINE", "The line that names the columns; 0 if none does."),
    "skip": (list[int], "--skip", "LINE", "Leave out this line, such as units or totals."),
    "keep_totals": (bool, "--keep-totals", None, "Keep a row that looks like totals."),
    "ragged": (str, "--ragged", "skip|pad", "Skip rows of the wrong length, or pad short ones."),
    "rename_duplicates": (bool, "--rename-duplicates", None, "Number repeated column names."),
    "sheet": (str, "--sheet", "NAME", "The workbook's sheet, by name or number."),
    "separator": (str, "--separator", "CHAR", "The character between cells, or 'tab'."),
    "no_quotes": (bool, "--no-quotes", None, "Quotes are plain text, and enclose nothing."),
    "encoding": (str, "--encoding", "NAME", "The text's encoding, such as cp1252 or gbk."),
}


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the reading options. It receives them as one `ReadOptions`, `reading`."""
    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
    own = [p for p in signature.parameters.values() if p.name != "reading"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(flag, metavar=metavar, help=text)],
        )
        for name, (kind, flag, metavar, text) in READING_OPTIONS.items()
    ]

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> None:
        from tercet.io.reading.options import ReadOptions

        given = {name: v for name in READING_OPTIONS if (v := arguments.pop(name)) is not None}
        given["types"] = dict(_type_pair(pair) for pair in given.get("types", ()))
        if given.get("separator") in ("tab", "\\t"):
            given["separator"] = "\t"
        command(reading=ReadOptions(**given), **arguments)

    with_reading.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    with_reading.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
    return with_reading


def _type_pair(pair: str) -> tuple[str, str]:
    name, equals, kind = pair.rpartition("=")
    if not equals:
        raise ValueError(f"--type takes COLUMN=TYPE, such as --type {pair}=text")
    return name, kind.strip().lower()
