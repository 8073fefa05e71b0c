"""Printing. Results go to standard output, all else to standard error, and data stays inert."""

import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

# Control characters but for tab and line feed, and the marks that reverse the direction of text.
CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def inert(text: str) -> str:
    return re.sub(CONTROLS, lambda match: ascii(match[0])[1:-1], text)


def one_line(value: Any) -> str:
    return inert(re.sub(r"\s*\n\s*|\t", " ", str(value).strip("\n")))


def say(*paragraphs: str) -> None:
    """Prints results, with an empty line after each paragraph."""
    for paragraph in filter(None, paragraphs):
        print(inert(paragraph), end="\n\n", flush=True)


def tell(message: str) -> None:
    print(one_line(message), file=sys.stderr, flush=True)


def say_json(document: Any) -> None:
    print(json.dumps(json_ready(document), indent=2))


def json_ready(value: Any) -> Any:
    """With null for NaN and infinity, which JSON lacks, and text for what it has no type for."""
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if hasattr(value, "tolist"):
        return json_ready(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def figure(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:z.4f}" if value == 0 or 0.01 <= abs(value) < 10 else f"{value:.4g}"


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], align: str) -> str:
    """`align` has < or > for each column."""
    from rich.cells import cell_len

    cells = [[one_line(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if side == "<" else padding + cell

    return "\n".join(
        "  ".join(map(padded, row, widths, align, strict=True)).rstrip() for row in cells
    )
