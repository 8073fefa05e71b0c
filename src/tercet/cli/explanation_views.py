"""Explanations as paragraphs for a terminal, from the documents that `--json` prints."""

from typing import Any

from tercet.cli.terminal import figure, one_line, table
from tercet.io.reading.messages import counted

USUAL_COLUMNS = 20
BAR_LENGTH, LONGEST_VALUE = 20, 40
SAMPLED = "The contributions are estimates from sampling. Their sum is exact."


def _bar(value: float, largest: float, mark: str) -> str:
    return mark * round(BAR_LENGTH * abs(value) / largest) if largest else ""


def _signed(value: float) -> str:
    return "+" * bool(value > 0) + figure(value)


def _subject(scale: str, label: str | None) -> str:
    return scale if label is None else f"{scale} of {one_line(label)}"


def row_text(document: dict[str, Any], top: int) -> list[str]:
    entries = [(c["column"], c["text"], c["contribution"]) for c in document["columns"]]
    if rest := [value for *_, value in entries[top:]]:
        entries[top:] = [(f"({counted(len(rest), 'other column')})", "", sum(rest))]
    largest = max(abs(value) for *_, value in entries)
    lines = [
        ("(base)", "", figure(document["base"]), ""),
        *(
            (name, _cut(text), _signed(value), _bar(value, largest, "+" if value > 0 else "-"))
            for name, text, value in entries
        ),
        ("(total)", "", figure(document["output"]), ""),
    ]
    prediction = document["prediction"]
    predicted = one_line(prediction) if isinstance(prediction, str) else figure(prediction)
    return [
        f"Row {document['row']} ({document['place']} of the file): predicted {predicted}",
        f"Contributions to the {_subject(document['scale'], document['class'])}\n"
        + table(["column", "value", "contribution", ""], lines, "<<><"),
        "" if document["exact"] else SAMPLED,
    ]


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 3] + "..."


def summary_text(document: dict[str, Any], top: int) -> list[str]:
    entries = [(c["column"], c["mean_absolute_contribution"]) for c in document["columns"]]
    lines = [(name, figure(size), _bar(size, entries[0][1], "#")) for name, size in entries[:top]]
    classes = document["classes"] or [None]
    subject = _subject(document["scale"], classes[0] if len(classes) == 1 else "each class")
    rows = counted(document["rows"], "row")
    if document["rows_explained"] < document["rows"]:
        rows = f"{document['rows_explained']:,} of the {rows}, chosen at random"
    more = len(entries) - len(lines)
    return [
        f"How far each column moves the {subject}, on average over {rows}\n"
        + table(["column", "mean size", ""], lines, "<><")
        + (f"\nand {counted(more, 'more column')}: see --top" if more else ""),
        "" if document["exact"] else SAMPLED,
        "--row N explains one row, and --out FILE writes the contributions of all.",
    ]
