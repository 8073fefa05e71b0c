"""The `tercet` command. A command's module imports its work only when it runs, so help is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tercet
from tercet.cli.commands import evaluate, explain, export, fit, predict, show, warmup
from tercet.cli.failures import run_guarded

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
    app.command()(command)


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
    sys.exit(run(sys.argv[1:]))
