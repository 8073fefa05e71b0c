"""`tercet evaluate`"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from tercet.cli.arguments import AsJson, DataPath, ModelPath, reads_a_table
from tercet.cli.terminal import say, say_json

if TYPE_CHECKING:
    from tercet.io.reading.options import ReadOptions


@reads_a_table
def evaluate(
    model: ModelPath,
    data: DataPath,
    *,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="By default, the one that fit was given.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Score a saved model on a file that has the true answers."""
    from tercet.cli.evaluating import predict_known_rows
    from tercet.cli.saved import SavedModel
    from tercet.cli.views import scores_text
    from tercet.io.reading.messages import counted

    saved = SavedModel.load(model)
    target = target or saved.summary.get("target")
    if target is None:
        raise ValueError(f"{model} was saved from Python, and names no target: pass --target")
    known, left_out = predict_known_rows(saved, data, reading, target, weight)
    count, scores = len(known.rows), known.scores()
    if as_json:
        say_json(
            {"target": target, "rows": count, "rows_without_target": left_out, "scores": scores}
        )
    else:
        say(scores_text(f"Scores on {counted(count, 'row')}", scores))
