"""Columns as bars: how much each matters overall, and what each adds to one row's prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tercet.core.rules import integer
from tercet.inspection import permutation
from tercet.inspection.contributions import Explainer
from tercet.inspection.explanation import Explanation
from tercet.inspection.rows import rows_for
from tercet.plot.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    name_rows,
    new_axes,
    plain,
    readable,
    require_fitted,
    shortened,
)


def importances(
    source: Any, X: Any = None, y: Any = None, *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Draws the `top` columns that matter most.

    `source` is a result of `tercet.importances` or `tercet.explain`; or a model, with held-out X
    and y to shuffle; or a tree model alone, for its `feature_importances_`.
    """
    integer(1).check("top", top)
    if X is not None or y is not None:
        source = permutation.importances(source, X, y)
    names, sizes, spreads, measure = _sizes(source)
    order = np.argsort(-sizes, kind="stable")[:top]
    ax = new_axes(ax, _size_for(len(order)), grid="x")
    errors = None if spreads is None else spreads[order]
    ax.barh(range(len(order)), sizes[order], 0.68, color=BLUE, xerr=errors, error_kw={"lw": 1})
    name_rows(ax, [shortened(names[column]) for column in order])
    ax.set_xlabel(measure, **plain())
    if len(order) < len(sizes):
        ax.set_title(f"The top {len(order)} of {len(sizes):,} columns", loc="left", size="small")
    return ax


def _sizes(source: Any) -> tuple[Any, np.ndarray, np.ndarray | None, str]:
    if isinstance(source, permutation.Importances):
        measure = f"how much shuffling worsens {source.metric} (± standard deviation)"
        return source.columns, source.mean, source.std, measure
    if isinstance(source, Explanation):
        return source.columns, source.mean_absolute, None, f"mean |contribution| ({source.scale})"
    require_fitted(source)
    if not hasattr(source, "feature_importances_"):
        raise ValueError(f"{type(source).__name__} keeps no importances: pass held-out X and y")
    return source.schema_.names, source.feature_importances_, None, "share of the splits' gain"


def explanation(
    source: Any,
    X: Any = None,
    *,
    row: int = 0,
    output: Any = None,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draws the steps from the base value to one row's output, the largest first.

    `source` is a result of `tercet.explain`, or a model with its X. With several classes, `output`
    names one; the default is the class that the row is given.
    """
    integer(1).check("top", top)
    result, row = (source, row) if X is None else (_explained_row(source, X, row), 0)
    if not isinstance(result, Explanation):
        raise TypeError("explanation needs a result of tercet.explain, or a model and its X")
    integer(0, len(result.values) - 1).check("row", row)
    position = result.leading_output(row) if output is None else output_position(result, output)
    values = result.values[row].reshape(len(result.columns), -1)[:, position]
    order = np.argsort(-np.abs(values), kind="stable")
    named = order if len(order) <= top + 1 else order[:top]
    shown, steps = result.shown(row), values[named]
    names = [f"{shortened(result.columns[j], 30)} = {shortened(shown[j], 22)}" for j in named]
    if len(rest := order[len(named) :]):
        names, steps = [*names, f"{len(rest):,} other columns"], np.r_[steps, values[rest].sum()]
    ax = new_axes(ax, _size_for(len(steps) + 2), grid="x")
    _waterfall(ax, float(np.ravel(result.base_values[row])[position]), steps, names)
    label = f" of {shortened(result.outputs[position])}" * (result.outputs != (result.scale,))
    ax.set_xlabel(result.scale + label, **plain())
    return ax


def _explained_row(model: Any, X: Any, row: int) -> Explanation:
    """As `explain(model, X)` compares it, without the cost of all the other rows."""
    (rows,) = rows_for(model, X)
    integer(0, rows.n_rows - 1).check("row", row)
    return Explainer(model, rows)(rows.take(np.array([row])))


def output_position(result: Any, output: Any) -> int:
    if str(output) not in result.outputs:
        raise ValueError(f"output must be one of {list(result.outputs)}, not {output!r}")
    return result.outputs.index(str(output))


def _waterfall(ax: Axes, base: float, steps: np.ndarray, names: list[str]) -> None:
    levels, rows = base + np.r_[0, np.cumsum(steps)], np.arange(len(steps) + 2)
    ax.use_sticky_edges = False
    ax.margins(x=0.16)
    ax.barh(rows[1:-1], steps, 0.68, levels[:-1], color=np.where(steps > 0, ORANGE, BLUE).tolist())
    ax.vlines(levels, rows[:-1], rows[1:], color=GREY, lw=0.8, zorder=0.9)
    ax.plot(levels[[0, -1]], rows[[0, -1]], "o", color=INK)
    texts = [readable(base), *(readable(step, 3, "+") for step in steps), readable(levels[-1])]
    rights = [base, *np.maximum(levels[:-1], levels[1:]), levels[-1]]
    for height, right, text in zip(rows, rights, texts, strict=True):
        ax.annotate(text, (right, height), (6, 0), textcoords="offset points", va="center", size=9)
    name_rows(ax, ["base value", *names, "this row"])


def _size_for(n_bars: int) -> tuple[float, float]:
    return 7, 1.1 + 0.29 * n_bars
