"""`tercet explain`"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from tercet.cli.arguments import AsJson, DataPath, ModelPath, reads_a_table
from tercet.cli.terminal import say, say_json

if TYPE_CHECKING:
    from tercet.io.reading.options import ReadOptions


@reads_a_table
def explain(
    model: ModelPath,
    data: DataPath,
    *,
    row: Annotated[
        int | None, Option(metavar="N", min=0, help="Explain this row; the first is 0.")
    ] = None,
    out: Annotated[
        str | None,
        Option(metavar="FILE", help="Write all rows' contributions: .csv, .tsv, .parquet or -."),
    ] = None,
    background: Annotated[
        str | None, Option(metavar="FILE", help="Compare with these rows, not the training rows.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="List this many columns (default: 20).")
    ] = None,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Show what each column adds, on average or in one row."""
    from tercet.cli import explaining, explanation_views
    from tercet.cli.outputs import check_output, table_writer
    from tercet.cli.saved import SavedModel

    if out is not None and (row is not None or top or as_json):
        raise ValueError("--out writes every row and column: omit it, or --row, --top and --json")
    if top and as_json:
        raise ValueError("--json lists every column: omit --top")
    if data == background == "-":
        raise ValueError("Standard input can be read only once: give --background a file")
    if out is not None:
        check_output(out, *filter(None, [model, data, background]))
    job = explaining.Job(SavedModel.load(model), data, background, reading)
    if out is not None:
        with table_writer(out) as write:
            for frame in job.frames():
                write(frame)
        return
    document = job.summary() if row is None else job.one_row(row)
    if as_json:
        say_json(document)
    else:
        view = explanation_views.summary_text if row is None else explanation_views.row_text
        say(*view(document, top or explanation_views.USUAL_COLUMNS))
