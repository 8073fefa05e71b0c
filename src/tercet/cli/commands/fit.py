"""`tercet fit`"""

import enum
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from tercet.cli.arguments import AsJson, DataPath, reads_a_table
from tercet.cli.families import FAMILIES, FamilyName, make_estimator, parse_settings
from tercet.cli.terminal import one_line, say, say_json, tell

if TYPE_CHECKING:
    from tercet.io.reading.options import ReadOptions


class Task(enum.StrEnum):
    classification = "classification"
    regression = "regression"


@reads_a_table
def fit(
    context: Context,
    data: DataPath,
    *,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    model: Annotated[
        FamilyName, Option(metavar="NAME", help=f"One of {', '.join(FAMILIES)}.")
    ] = FamilyName["auto"],
    out: Annotated[str, Option(metavar="FILE", help="Where to save the model.")] = "model.tercet",
    report: Annotated[
        str | None, Option(metavar="FILE", help="Also write a report, as one HTML page.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="The automatic model's budget (default: 60).")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter of the model. Repeatable."),
    ] = None,
    task: Annotated[Task | None, Option(help="By default, the target's values decide.")] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it out. Repeatable.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Score on groups that training never saw.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="For all draws.")] = 0,
    cluster: Annotated[
        str | None,
        Option(metavar="local|ADDRESS", help="Train on Dask. DATA may be a folder or a glob."),
    ] = None,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Train a model, score it on held-out rows, and save it."""
    from tercet.cli import reporting, views
    from tercet.cli.fitting import fit_and_score, summarise
    from tercet.cli.outputs import check_model_path
    from tercet.cli.saved import SavedModel
    from tercet.cli.training import Roles, read_training

    parameters = parse_settings(settings or [])
    if time_limit is not None:
        if model != "auto":
            raise ValueError(f"--time-limit is for --model auto: omit it for --model {model}")
        parameters["time_limit"] = time_limit

    classify = None if task is None else task == Task.classification
    roles = Roles(target, weight, group, drop or ())
    if cluster is not None:
        _check_cluster(report, reading)
        from tercet.cli.clustering import Request, fit_on_cluster

        request = Request(cluster, data, roles, classify, reading, model, parameters, seed)
        estimator, summary = fit_on_cluster(request, out, as_json)
        _announce(estimator, summary, as_json)
        if as_json:
            say_json(summary | {"report": None})
        return
    check_model_path(out, data)
    if report is not None:
        reporting.check_report_path(report, data, out)
    with reporting.noted_warnings() as noted:
        training = read_training(data, roles, classify, reading)
        estimator = make_estimator(model, training.spread, seed, parameters)
        columns = views.describe_columns(training)
        if not as_json:
            say(views.columns_text(training, columns), views.task_text(training, task is None))
        fitted = fit_and_score(estimator, training, seed)

    summary = summarise(model, training, fitted.model, fitted.held_out)
    SavedModel(fitted.model, summary, training.habits, training.spellings).save(out)
    summary |= {"columns": columns, "seconds": fitted.seconds, "out": out}
    _announce(fitted.model, summary, as_json)
    if report is not None:
        command = reporting.Command(context.obj, data, seed, noted)
        reporting.report_on(command, training, fitted, summary, report)
        if not as_json:
            print(f"Wrote the report to {one_line(report)}")
    if as_json:
        say_json(summary | {"report": report})


def _check_cluster(report: str | None, reading: ReadOptions) -> None:
    if find_spec("distributed") is None:
        raise ValueError('--cluster needs Dask: in Tercet\'s folder, run pip install ".[dask]"')
    if report is not None or reading.ignore_case:
        option = "--ignore-case" if report is None else "--report"
        raise ValueError(f"{option} needs all rows on one machine: omit it with --cluster")


def _announce(model: Any, summary: dict[str, Any], as_json: bool) -> None:
    from tercet.cli import views

    if summary.get("interrupted"):
        tell("Interrupted: the best model so far is kept")
    if not as_json:
        say(views.leaderboard_text(model), views.held_out_text(summary))
        name, out, seconds = summary["estimator"], one_line(summary["out"]), summary["seconds"]
        print(f"Saved {name} to {out} ({seconds:.1f} s)")
