"""What all plots share: axes, colours, and text that is drawn just as the user wrote it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from rich.cells import cell_len, set_cell_size

from tercet.core.estimator import Estimator
from tercet.trees.conditions import printable

PALETTE = (
    *("#2a6fbb", "#e07b22", "#1f9e78", "#c2447a", "#7d5bbe"),
    *("#b39a00", "#3ab0d6", "#8c5a3c", "#74a82e", "#5d6877"),
)
BLUE, ORANGE = PALETTE[:2]
INK, GREY, FAINT = "#1d2733", "#7b8694", "#e4e8ed"
# Matplotlib's own font has no Chinese, Japanese or Korean.
FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)


Style = dict[str, Any]  # keyword arguments of an artist


def colour(position: int) -> str:
    return PALETTE[position % len(PALETTE)]


def new_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2), grid: str = "") -> Axes:
    """The caller's axes, or a figure of `size` inches. `grid` is "x", "y" or "both"."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    if grid:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(True, axis=grid, color=FAINT)  # type: ignore[arg-type]
        ax.set_axisbelow(True)
    return ax


@functools.cache
def _installed_fallbacks() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in FALLBACK_FONTS if name in installed]


def plain() -> Style:
    """Text properties under which a dollar sign starts no formula, and Chinese has a font."""
    families = [*rcParams["font.family"], *_installed_fallbacks()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def shortened(value: Any, width: int = 40) -> str:
    """One printable line, as wide as `width` Latin letters at most."""
    text = printable(value)
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def readable(value: float | None, digits: int = 4, sign: str = "") -> str:
    """A number for reading: that many significant digits, or all of its whole part."""
    if value is None or math.isnan(value):
        return "–"
    if abs(value) < 1e12 and (abs(value) >= 10 ** (digits - 1) or value == int(value)):
        return f"{value:{sign},.0f}"
    return f"{value:{sign}#.{digits}g}".rstrip(".")


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Labels the heights 0, 1, 2... from the top down."""
    ax.set_yticks(range(len(names)), names, **plain())
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any], **options: Any) -> None:
    # Named afterwards, because Matplotlib may drop a label that starts with an underscore.
    legend = ax.legend(handles, ["name"] * len(handles), fontsize="small", **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name), **plain())


def require_fitted(model: Any) -> None:
    if not isinstance(model, Estimator):
        raise TypeError(f"This plot needs a fitted Tercet model, not a {type(model).__name__}")
    model._require_fitted()
