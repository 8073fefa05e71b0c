"""A folder or glob of files as one table on a cluster.

A worker types each file as `tercet fit` would. Only facts about it come back, and files that were
read in ways that do not fit together are an error.
"""

import glob
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from distributed import Client

from tercet.cli import target
from tercet.cli.training import Roles, read_rows
from tercet.cluster.relay import warned, with_warnings
from tercet.cluster.workers import results
from tercet.data.columns import CATEGORY, read_column
from tercet.io.reading.messages import ReadError, counted, listed, note, quoted
from tercet.io.reading.options import ReadOptions

SUFFIXES = {".parquet", ".pq", ".csv", ".tsv"}
FEW_KEYS = 1000
REPEATS_THAT_TELL = 2 * target.FEW_CLASSES  # more rows of a value never change the guessed task

_catching = threading.Lock()  # warnings are caught for the whole process


@dataclass(frozen=True)
class Facts:
    roles: Roles
    n_rows: int
    rows_without_target: int
    kinds: dict[str, str | None]  # None for a column of gaps
    gaps: dict[str, int]
    habits: dict[str, Any]
    spellings: dict[str, str]
    targets: pl.Series  # enough of them to tell classes from numbers
    least_keys: np.ndarray


@dataclass(frozen=True)
class Folder:
    """Per file, the future of (X, y, weights, keys). A key is random, but alike within a group."""

    files: list[Any]
    facts: Facts


def list_files(pattern: str) -> list[str]:
    """Absolute paths, since the workers have working folders of their own."""
    path = Path(pattern).expanduser()
    if not path.is_dir():
        matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)
        found = [Path(match) for match in matches if os.path.isfile(match)]
    else:
        # Writers of such folders keep their own notes in names that start with _ or a dot.
        shown = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file() and not any(p[0] in "._" for p in file.relative_to(path).parts)
        ]
        found = [file for file in shown if SUFFIXES & set(map(str.lower, file.suffixes))]
        if found and (others := [file.name for file in sorted(set(shown) - set(found))]):
            note(f"Left out {counted(len(others), 'file')}, not Parquet or CSV: {listed(others)}")
    if not found:
        raise ValueError(f"{pattern}: no Parquet or CSV file is there; check the path")
    return sorted(str(file.absolute()) for file in found)


def _read(path: str, asked: Roles, options: ReadOptions, seed: int, number: int) -> tuple[Any, Any]:
    rows = read_rows(path, asked, options)
    frame, roles = rows.frame, rows.roles
    if not isinstance(rows.X, pl.DataFrame):
        raise ValueError("--cluster reads Parquet and CSV files, not LIBSVM text")
    y = frame.get_column(roles.target)
    keys = np.random.default_rng([seed, number]).integers(2**64, size=len(y), dtype=np.uint64)
    if roles.group:
        keys = frame.get_column(roles.group).cast(pl.String).hash(seed).to_numpy()
    weights = frame.get_column(roles.weight).cast(pl.Float64).to_numpy() if roles.weight else None
    tally = y.alias("value").value_counts().head(target.MAX_CLASSES + 1)
    repeats = tally.get_column("count").clip(upper_bound=REPEATS_THAT_TELL).to_numpy()
    is_few = tally.height <= target.MAX_CLASSES
    facts = Facts(
        roles,
        frame.height,
        rows.rows_without_target,
        {column.name: _kind(column) for column in frame},
        {column.name: column.null_count() for column in frame},
        rows.habits,
        target.spellings(y, rows.written_target) if is_few else {},
        tally.get_column("value").gather(np.repeat(np.arange(tally.height), repeats)).alias(y.name),
        pl.Series(keys).unique().bottom_k(FEW_KEYS).to_numpy(),
    )
    return (rows.X.to_pandas(), y, weights, keys), facts


def _kind(column: pl.Series) -> str | None:
    first = column.drop_nulls().head(1)
    return read_column(first, column.name).kind if len(first) else None


def _read_noting(path: str, *arguments: Any) -> tuple[Any, Any]:
    try:
        with _catching:
            (rows, facts), notes = with_warnings(_read, path, *arguments)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return rows, (facts, [type(note)(f"{os.path.basename(path)}: {note}") for note in notes])


def _agreed(paths: Sequence[str], answers: Sequence[dict[str, Any]], what: str) -> dict[str, Any]:
    """By column, the one answer of all the files that have any."""
    agreed: dict[str, tuple[str, Any]] = {}
    for path, own in zip(paths, answers, strict=True):
        for name, answer in own.items():
            where, first = agreed.setdefault(name, (path, answer)) if answer else (path, answer)
            if answer != first:
                is_text = what == "kind" and CATEGORY in (answer, first)
                cure = f", or pass --type {quoted(f'{name}=text')}" if is_text else ""
                raise ReadError(
                    f"Column {quoted(name)} has the {what} {first!r} in {where}, but {answer!r} "
                    f"in {path}: write it one way{cure}"
                )
    return {name: answer for name, (_, answer) in agreed.items()}


def _merge(paths: Sequence[str], facts: Sequence[Facts]) -> Facts:
    first = facts[0]
    for path, own in zip(paths, facts, strict=True):
        if odd := sorted(own.kinds.keys() ^ first.kinds.keys()):
            raise ReadError(f"Only one of {paths[0]} and {path} has the column {listed(odd)}")
    kinds = _agreed(paths, [own.kinds for own in facts], "kind")
    habits = {
        "styles": _agreed(paths, [own.habits["styles"] for own in facts], "style"),
        "units": _agreed(paths, [own.habits["units"] for own in facts], "unit"),
        "empty": [name for name in first.kinds if name not in kinds],
    }
    targets = [own.targets.to_frame() for own in facts if own.n_rows]
    if sum(own.n_rows for own in facts) < 2:
        name = quoted(first.roles.target)
        raise ValueError(f"Fitting needs at least two rows with a value for {name}")
    return Facts(
        first.roles,
        sum(own.n_rows for own in facts),
        sum(own.rows_without_target for own in facts),
        {name: kinds.get(name) for name in first.kinds},
        {name: sum(own.gaps[name] for own in facts) for name in first.kinds},
        first.habits | habits,
        {label: text for own in reversed(facts) for label, text in own.spellings.items()},
        pl.concat(targets, how="vertical_relaxed").to_series(),
        np.unique(np.concatenate([own.least_keys for own in facts]))[:FEW_KEYS],
    )


def read_folder(
    client: Client, paths: Sequence[str], asked: Roles, options: ReadOptions, seed: int
) -> Folder:
    reads = [
        client.submit(partial(_read_noting, path, asked, options, seed, number), pure=False)
        for number, path in enumerate(paths)
    ]
    facts = list(map(warned, results(client, client.map(itemgetter(1), reads))))
    kept = [read for read, own in zip(reads, facts, strict=True) if own.n_rows]
    return Folder(client.map(itemgetter(0), kept), _merge(paths, facts))
