"""The mean prediction as one column is varied."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from tercet.core.rules import integer
from tercet.data.columns import CATEGORY, DATE
from tercet.inspection import dependence
from tercet.inspection.dependence import PartialDependence
from tercet.plot.bars import output_position
from tercet.plot.canvas import GREY, add_legend, colour, name_rows, new_axes, plain, shortened

LEVEL_LETTERS = 18
TALLEST_COUNT = 0.1  # as a share of the axes' height


def partial_dependence(
    source: Any,
    X: Any = None,
    column: Any = None,
    *,
    outputs: Sequence[Any] | None = None,
    individual: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draws a line over a number or a date, or a dot for each level of a category.

    `source` is a result of `tercet.partial_dependence`, or a model with X and a column. `outputs`
    lists the classes to draw. `individual` adds a faint line for each of that many rows.
    """
    integer(0).check("individual", individual)
    if (X is None) != (column is None) or (X is None) != isinstance(source, PartialDependence):
        raise TypeError("Pass a result of tercet.partial_dependence, or a model, X and a column")
    result = source if X is None else dependence.partial_dependence(source, X, column)
    names = result.outputs if outputs is None else outputs
    positions = [output_position(result, name) for name in names]
    is_category, count = result.kind == CATEGORY, len(result.grid)
    size = 6.4, max(2.4, 1 + 0.26 * count) if is_category else 4.2
    ax = new_axes(ax, size, grid="both" if is_category else "y")
    lines = draw_dependence(ax, result, {p: colour(p) for p in positions}, individual)
    measure = f"mean {result.scale}"
    if len(lines) > 1:
        add_legend(ax, lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    elif result.outputs != (result.scale,):
        measure += f" of {shortened(names[0])}"
    across, up = shortened(result.column, 60), measure
    ax.set_xlabel(up if is_category else across, **plain())
    ax.set_ylabel(across if is_category else up, **plain())
    return ax


def draw_dependence(
    ax: Axes, result: PartialDependence, colours: dict[int, str], individual: int = 0
) -> list[Any]:
    """A line for each output in `colours`, with no titles."""
    count, lines = len(result.grid), []
    averages = result.average.reshape(count, -1)
    rows = result.individual.reshape(-1, *averages.shape)[:individual]
    for output, hue in colours.items():
        if result.kind == CATEGORY:
            ax.plot(rows[..., output].T, range(count), "|", color=hue, alpha=0.25)
            lines += ax.plot(averages[:, output], range(count), "o", color=hue)
        else:
            ax.plot(result.grid, rows[..., output].T, color=hue, alpha=0.15, lw=0.7)
            marker = "o" if count < 8 else ""
            lines += ax.plot(result.grid, averages[:, output], color=hue, lw=2, marker=marker)
    if result.kind == CATEGORY:
        name_rows(ax, [shortened(level, LEVEL_LETTERS) for level in result.grid])
    else:
        _mark_rows(ax, result)
    if result.kind == DATE:
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return lines


def _mark_rows(ax: Axes, result: PartialDependence) -> None:
    """Strokes along the bottom show where the rows are, and so where the line can be trusted."""
    low, high = ax.get_ylim()
    ax.set_ylim(low - TALLEST_COUNT * (high - low), high)
    heights = TALLEST_COUNT * result.counts / max(1, np.max(result.counts))
    ax.vlines(result.grid, 0, heights, color=GREY, alpha=0.6, transform=ax.get_xaxis_transform())
