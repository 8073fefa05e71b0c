"""`--report`: checking its path, and gathering what the page tells of the command itself."""

import contextlib
import hashlib
import os
import shlex
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tercet.cli.fitting import Fitted
from tercet.cli.outputs import STANDARD_OUTPUT, check_output
from tercet.cli.terminal import one_line
from tercet.cli.training import Training


class Command(NamedTuple):
    arguments: Sequence[str]
    data: str
    seed: int
    warnings: Sequence[str]


def check_report_path(path: str, data: str, out: str) -> None:
    if path in (STANDARD_OUTPUT, ""):
        raise ValueError("A report cannot be printed: give --report a file name")
    if os.path.realpath(path) == os.path.realpath(out):
        raise ValueError(f"--report and --out both name {path}: give each a file of its own")
    check_output(path, data)


@contextlib.contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """Yields a list that gains each warning's text, once. They are still shown."""
    noted: list[str] = []
    show = warnings.showwarning

    def note_and_show(message: Any, *details: Any, **more: Any) -> None:
        if (text := one_line(message)) not in noted:
            noted.append(text)
        show(message, *details, **more)

    warnings.showwarning = note_and_show
    try:
        yield noted
    finally:
        warnings.showwarning = show


def report_on(
    command: Command, training: Training, fitted: Fitted, summary: Mapping[str, Any], path: str
) -> None:
    from tercet.report.page import write_report
    from tercet.report.run import Run

    run = Run(
        model=fitted.model,
        ingested=fitted.data,
        groups=training.groups,
        held_out=fitted.held_out,
        seed=command.seed,
        summary=summary,
        spellings=training.spellings,
        dropped=training.roles.dropped,
        warnings=command.warnings,
        source="standard input" if command.data == "-" else os.path.basename(command.data),
        digest=_digest(command.data),
        command=shlex.join(["tercet", *command.arguments]),
    )
    write_report(run, path)


def _digest(data: str) -> str | None:
    """None for a pipe, which cannot be read twice."""
    if data == "-" or not os.path.isfile(path := os.path.expanduser(data)):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
