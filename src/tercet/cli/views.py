"""Columns, scores and leaderboards as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from tercet.cli.saved import SavedModel
from tercet.cli.terminal import figure, table
from tercet.cli.training import Training
from tercet.io.reading.messages import counted, listed

MOST_COLUMNS_SHOWN = 100
STYLE_REMARKS = {
    ",": "decimal comma",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
}


def describe_columns(training: Training) -> list[dict[str, Any]]:
    part_of, habits = training.roles.by_column(), training.habits
    described = []
    for column in training.frame:
        kind, values = _kind_and_values(column)
        unit, style = habits["units"].get(column.name), habits["styles"].get(column.name)
        remarks = [values, unit and f"in {unit}", STYLE_REMARKS.get(style)]
        described.append(
            {
                "name": column.name,
                "role": part_of.get(column.name, "feature"),
                "kind": kind,
                "missing": column.null_count(),
                "values": ", ".join(filter(None, remarks)),
            }
        )
    return described


def _kind_and_values(column: pl.Series) -> tuple[str, str]:
    present, dtype = column.drop_nulls(), column.dtype
    if present.is_empty():
        return "empty", ""
    if dtype == pl.Boolean:
        return "boolean", f"{present.sum():,} true"
    if dtype.is_numeric():
        ends: list[Any] = [present.min(), present.max()]
        return "number", " to ".join(f"{end:.6g}" if dtype.is_float() else str(end) for end in ends)
    if dtype.is_temporal():
        kind = "date" if dtype in (pl.Date, pl.Datetime) else "number"
        return kind, " to ".join(present.sort()[[0, -1]].dt.to_string())
    levels = present.unique().sort()
    more = ", ..." if len(levels) > 3 else ""
    return "category", f"{counted(len(levels), 'level')}: {listed(levels.head(3).to_list())}{more}"


def columns_text(training: Training, columns: Sequence[Mapping[str, Any]]) -> str:
    height, width = training.X.shape
    rows = [
        [
            c["name"],
            c["kind"] + f" ({c['role']})" * (c["role"] != "feature"),
            c["missing"],
            c["values"],
        ]
        for position, c in enumerate(columns)
        if position < MOST_COLUMNS_SHOWN or c["role"] != "feature"
    ]
    lines = [
        f"Read {counted(height, 'row')} and {counted(width, 'feature')}",
        table(["column", "read as", "missing", "values"], rows, "<<><"),
    ]
    if len(rows) < len(columns):
        lines.append(f"... and {len(columns) - len(rows):,} more, which --json lists")
    return "\n".join(lines)


def task_text(training: Training, was_guessed: bool) -> str:
    y = training.y
    if not training.classify:
        return f"Task: regression of {y.name!r}"
    hint = "; --task regression treats them as amounts" * (was_guessed and y.dtype.is_numeric())
    return f"Task: classification of {y.name!r}, {y.n_unique()} classes{hint}"


def scores_text(title: str, scores: Mapping[str, Mapping[str, float]]) -> str:
    rows = [[name, figure(s["model"]), figure(s["baseline"])] for name, s in scores.items()]
    return f"{title}\n{table(['metric', 'model', 'constant baseline'], rows, '<>>')}"


def held_out_text(summary: Mapping[str, Any]) -> str:
    title = f"Scores on {counted(summary['scored_rows'], 'row')}, each held out from training"
    if summary["group"]:
        title += f" with all of its {summary['group']!r}"
    return scores_text(title, summary["scores"])


def leaderboard_text(model: Any) -> str:
    if not hasattr(model, "leaderboard_"):
        return ""
    return f"Leaderboard ({model.metric_})\n{model.leaderboard_}"


def model_text(saved: SavedModel) -> str:
    text = type(saved.model).__name__
    if summary := saved.summary:
        text += f" of {summary['target']!r}, fitted on {counted(summary['rows'], 'row')}"
    if saved.classes is not None:
        text += f"\nClasses: {listed([saved.spelt(label) for label in saved.classes.tolist()], 30)}"
    return text


def schema_text(model: Any) -> str:
    schema, unused = model.schema_, set(getattr(model, "id_columns_", ()))
    if not schema.described:
        return f"{counted(schema.n_columns, 'column')} of numbers, without names"
    rows = [
        [c.name, c.kind, "not used: it looks like an id" if c.name in unused else listed(c.levels)]
        for c in schema.described
    ]
    return table(["column", "kind", "levels"], rows, "<<<")


def settings_text(model: Any) -> str:
    settings = [[name, repr(value)] for name, value in model.get_params(deep=False).items()]
    return table(["setting", "value"], settings, "<<")
