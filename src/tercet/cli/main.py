"""The `tercet` command. A command's module imports its work only when it runs, so help is quick."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

import tercet
from tercet.cli import startup
from tercet.cli.commands import evaluate, explain, export, fit, predict, show, warmup
from tercet.cli.failures import run_guarded


def _started_lightly(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def started(**arguments: Any) -> None:
        startup.import_scikit_learn_lightly()
        command(**arguments)

    return started


app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    show.show,
    export.export,
    explain.explain,
    warmup.warmup,
):
    app.command()(_started_lightly(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tercet {tercet.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train, score and apply models on tables.

    Start with: tercet fit data.csv --target COLUMN
    """


def run(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    typed = tuple(arguments) or ("--help",)  # commands get it as the context's object
    return run_guarded(lambda: app(typed, prog_name="tercet", standalone_mode=False, obj=typed))


def main() -> None:
    startup.collect_garbage_seldom()
    status = run(sys.argv[1:])
    startup.spare_the_last_collection()
    sys.exit(status)
