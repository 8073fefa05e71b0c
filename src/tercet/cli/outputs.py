"""Writing results: never over an input, never half a file, and never a formula."""

import contextlib
import errno
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from tercet.cli.terminal import CONTROLS, inert
from tercet.io.atomic import atomic_write

FORMULA = r"^[\t\r]|^[\s\x00]*[-+=@＝＋－＠]"
# A spreadsheet leaves these alone: bare signs, and signed numbers.
HARMLESS = r"^ *(?:[-+/]+|[=@]|[-+][.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%?) *$"
UNWRITTEN_FORMATS = (".xlsx", ".xls", ".json", ".gz", ".zip", ".tercet")
TABLE_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx")
STANDARD_OUTPUT = "-"
Write = Callable[[pl.DataFrame], None]


def check_output(path: str, *inputs: str) -> None:
    """Refuses at once what would otherwise fail, or do harm, after all the work."""
    for source in inputs:
        if _is_same_file(path, source):
            name = "Standard output" if path == STANDARD_OUTPUT else path
            raise ValueError(f"{name} is an input of this command: choose another output")
    if path == STANDARD_OUTPUT:
        return
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise ValueError(f"{path}: its folder does not exist; create it, or choose another path")
    if not os.path.exists(path) or os.path.isfile(path):
        places = [folder, path] if os.path.exists(path) else [folder]
        if not all(os.access(place, os.W_OK) for place in places):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)


def check_model_path(path: str, *inputs: str) -> None:
    if path == STANDARD_OUTPUT:
        raise ValueError("A model cannot be printed: give --out a file name")
    check_output(path, *inputs)
    if path.lower().endswith(TABLE_FORMATS):
        raise ValueError(
            f"--out is where fit saves the model, and {path} is a table's name: use "
            "model.tercet, and then 'tercet predict'"
        )


def _is_same_file(path: str, source: str) -> bool:
    try:
        output = os.stat(sys.stdout.fileno() if path == STANDARD_OUTPUT else path)
        given = os.stat(sys.stdin.fileno() if source == "-" else os.path.expanduser(source))
    except OSError:
        return False
    return stat.S_ISREG(output.st_mode) and os.path.samestat(output, given)


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


@contextlib.contextmanager
def table_writer(path: str) -> Iterator[Write]:
    """Yields a function that appends rows: CSV on standard output, or as the path's suffix says."""
    if path == STANDARD_OUTPUT:
        yield _csv_writer(sys.stdout.buffer, ",", is_shown=True)
        return
    suffix = Path(path).suffix.lower()
    if suffix in UNWRITTEN_FORMATS:
        raise ValueError(f"--out cannot write {suffix} files: use .csv, .tsv or .parquet")
    with atomic_write(path) as file:
        if is_parquet(path):
            yield from _parquet_writer(file)
        else:
            yield _csv_writer(
                file, "\t" if suffix == ".tsv" else ",", not os.path.isfile(file.name)
            )


def _csv_writer(file: IO[bytes], separator: str, is_shown: bool) -> Write:
    is_first = True

    def write(frame: pl.DataFrame) -> None:
        nonlocal is_first
        if is_first:
            names = {str(j): [name] for j, name in enumerate(frame.columns)}
            _write_rows(file, pl.DataFrame(names), separator, is_shown)
            is_first = False
        _write_rows(file, frame, separator, is_shown)

    return write


def _write_rows(file: IO[bytes], frame: pl.DataFrame, separator: str, is_shown: bool) -> None:
    safe = pl.DataFrame({str(j): _as_cells(column, is_shown) for j, column in enumerate(frame)})
    # Through Python, so that a full disk or a closed pipe is an ordinary OSError.
    file.write(safe.write_csv(include_header=False, separator=separator).encode())
    file.flush()


def _as_cells(column: pl.Series, is_shown: bool) -> pl.Series:
    """A formula gets a leading apostrophe. Where a terminal may show it, text is made inert."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String).alias("")
    else:
        text = pl.Series(
            [None if value is None else str(value) for value in column.to_list()], dtype=pl.String
        )
    is_formula = (text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)).fill_null(False)
    if is_formula.any():
        text = ("'" + text).zip_with(is_formula, text)
    if is_shown and text.str.contains(CONTROLS).any():
        text = text.map_elements(inert, pl.String)
    return text


def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    """Batches wait on disk, because a Parquet file cannot be appended to."""
    with tempfile.TemporaryDirectory() as folder:
        parts: list[Path] = []

        def write(frame: pl.DataFrame) -> None:
            parts.append(Path(folder, str(len(parts))))
            frame.write_ipc(parts[-1])

        yield write
        try:
            pl.scan_ipc(parts).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(f"The Parquet file could not be written: {error}") from None
