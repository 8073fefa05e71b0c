"""`tercet predict`"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from tercet.cli.arguments import DataPath, ModelPath, reads_a_table

if TYPE_CHECKING:
    from tercet.io.reading.options import ReadOptions


@reads_a_table
def predict(
    model: ModelPath,
    data: DataPath,
    *,
    out: Annotated[
        str, Option(metavar="FILE", help="A .csv, .tsv or .parquet file; - for stdout.")
    ] = "-",
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column to the output.")
    ] = None,
    reading: ReadOptions,
) -> None:
    """Write a prediction, and each class's probability, for every row."""
    from tercet.cli.outputs import check_output, is_parquet, table_writer
    from tercet.cli.predicting import prediction_frames
    from tercet.cli.saved import SavedModel

    check_output(out, model, data)
    saved = SavedModel.load(model)
    with table_writer(out) as write:
        for frame in prediction_frames(saved, data, reading, keep or [], not is_parquet(out)):
            write(frame)
