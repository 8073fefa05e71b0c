"""A tree from left to right: a column of boxes per depth, and a band of height per subtree.

Bands never cross, and a column is as wide as its widest text, so no two boxes can overlap.
Lengths are in points at `FONT_SIZE`, and the text is scaled to whatever room the axes have.
"""

import collections
import itertools
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from tercet.core.rules import NONE, integer, one_of
from tercet.plot.canvas import (
    BLUE,
    GREY,
    INK,
    Style,
    colour,
    new_axes,
    plain,
    require_fitted,
    shortened,
)
from tercet.trees.printing import SHARED_GAPS_NOTE, Branch, Outline

FONT_SIZE, LINE, PADDING, ROW_GAP, COLUMN_GAP = 9, 11.5, 4, 4, 22
LETTERS_PER_LINE, MOST_LINES = 34, 3
READABLE_ENDS, READABLE_DEPTH, MOST_ENDS = 40, 8, 600
# Small text is drawn a little wider than in proportion.
WIDTH_ALLOWANCE = 1.08


@dataclass
class _Box:
    branch: Branch
    lines: list[str]  # the condition, then the answer
    children: list[_Box] = field(default_factory=list)
    band: float = 0.0  # the height of its subtree
    top: float = 0.0  # of the band

    @property
    def height(self) -> float:
        return len(self.lines) * LINE + 2 * PADDING

    @property
    def middle(self) -> float:
        return self.top + self.band / 2


class _Scaler(Artist):
    """Sizes the text at each drawing, so that it stays in its boxes when the axes are resized."""

    zorder = -1

    def __init__(self, texts: list[Text]) -> None:
        super().__init__()
        self.texts = texts
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        origin, corner = self.get_transform().transform([(0, 0), (1, 1)])
        scale = np.abs(corner - origin).min() / renderer.points_to_pixels(1)
        for text in self.texts:
            text.set_fontsize(FONT_SIZE * min(scale, 1.5))


def tree(model: Any, index: int = 0, *, max_depth: Any = "auto", ax: Axes | None = None) -> Axes:
    """Draws a decision tree, or tree number `index` of a forest, booster or bagged model.

    Each box has the condition that leads to it, and what it predicts. `max_depth` is a number,
    None for the whole tree, or "auto" for as many levels as stay readable.
    """
    (one_of("auto") | NONE | integer(0)).check("max_depth", max_depth)
    outline, title = _outline(model, index)
    if max_depth == "auto":
        max_depth = readable_depth(outline, READABLE_ENDS, READABLE_DEPTH)
    boxes = _stacked_boxes(outline, max_depth)
    widths = _column_widths(boxes)
    width, height = widths.sum() + COLUMN_GAP * (len(widths) - 1), boxes[0].band
    notes = [title] * bool(title) + [SHARED_GAPS_NOTE] * outline.shares_gaps
    inches = max(width / 72, 5.5 * bool(notes)) + 0.2, height / 72 + 0.2 + 0.25 * len(notes)
    ax = new_axes(ax, inches)
    ax.set(xlim=(-2, width + 2), ylim=(height + 2, -2))
    ax.set_axis_off()
    if notes:
        ax.set_title("\n".join(notes), loc="left", fontsize=FONT_SIZE, **plain())
    _draw(ax, outline, boxes, widths)
    return ax


def readable_depth(outline: Outline, most_ends: int, deepest: int) -> int:
    """The greatest depth, from 1 to `deepest`, at which the tree has at most `most_ends` ends."""
    for depth in range(2, deepest + 1):
        ends = (branch for branch in outline.branches(depth) if branch.is_end)
        if any(itertools.islice(ends, most_ends, None)):
            return depth - 1
    return deepest


def _outline(model: Any, index: int) -> tuple[Outline, str]:
    require_fitted(model)
    name, classes = type(model).__name__, getattr(model, "classes_", None)
    if hasattr(model, "estimators_"):
        integer(0, len(model.estimators_) - 1).check("index", index)
        return _outline(model.estimators_[index], 0)[0], f"Tree {index} of {name}"
    if getattr(model, "forest_", None) is None:
        raise TypeError(f"{name} is not made of trees, so there is none to draw")
    integer(0, model.forest_.n_trees - 1).check("index", index)
    if not hasattr(model, "base_score_"):
        return Outline(model.forest_, model.schema_, classes), ""
    title = f"Tree {index} of {name}: what it adds to the score"
    if classes is not None:
        output = model.forest_.tree_output[index] if len(classes) > 2 else 1
        title += f" of {shortened(classes[output])}"
    return Outline(model.forest_, model.schema_, None, index), title


def _stacked_boxes(outline: Outline, max_depth: int | None) -> list[_Box]:
    """The boxes with their bands, each before its own children."""
    boxes: dict[int, _Box] = {}
    n_ends = 0
    for branch in outline.branches(max_depth):
        if (n_ends := n_ends + branch.is_end) > MOST_ENDS:
            raise ValueError(
                f"Over {MOST_ENDS} leaves cannot be read: lower max_depth, or use to_text"
            )
        boxes[branch.node] = _Box(branch, _lines(outline, branch))
        if branch.parent is not None:
            boxes[branch.parent].children.append(boxes[branch.node])
    for box in reversed(boxes.values()):
        box.band = max(box.height + ROW_GAP, sum(child.band for child in box.children))
    for box in boxes.values():
        top = box.middle - sum(child.band for child in box.children) / 2
        for child in box.children:
            child.top, top = top, top + child.band
    return list(boxes.values())


def _lines(outline: Outline, branch: Branch) -> list[str]:
    asked = textwrap.wrap(branch.text or "all rows", LETTERS_PER_LINE, break_on_hyphens=False)
    if len(asked) > MOST_LINES:  # the end of a condition holds its threshold
        asked[MOST_LINES - 1 :] = [f"… {asked[-1]}"]
    is_cut = branch.is_end and not outline.is_leaf(branch.node)
    return [*asked, outline.answer(branch.node) + " …" * is_cut]


def _weight_of_line(box: _Box, line: int) -> str:
    return "bold" if line < len(box.lines) - 1 else "normal"


def _column_widths(boxes: list[_Box]) -> np.ndarray:
    widths: dict[int, float] = collections.defaultdict(float)
    family = plain()["fontfamily"]
    for box in boxes:
        for line, text in enumerate(box.lines):
            font = FontProperties(family=family, weight=_weight_of_line(box, line), size=FONT_SIZE)
            width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
            widths[box.branch.depth] = max(widths[box.branch.depth], width)
    return np.array(list(widths.values())) * WIDTH_ALLOWANCE + 3 * PADDING


def _fills(outline: Outline, boxes: list[_Box]) -> list[Any]:
    """A class's colour, deeper where it is purer. For numbers, deeper where they are higher."""
    values = np.array([outline.value(box.branch.node) for box in boxes])
    if outline.classes is None:
        hues = [BLUE] * len(boxes)
        depths = (values[:, 0] - values[:, 0].min()) / (np.ptp(values[:, 0]) or 1)
    else:
        hues, even = [colour(best) for best in values.argmax(axis=1)], 1 / values.shape[1]
        depths = (values.max(axis=1) - even) / (1 - even or 1)
    return [to_rgba(hue, 0.04 + 0.4 * depth) for hue, depth in zip(hues, depths, strict=True)]


def _draw(ax: Axes, outline: Outline, boxes: list[_Box], widths: np.ndarray) -> None:
    lefts = np.r_[0, np.cumsum(widths + COLUMN_GAP)]
    texts, edges, thicknesses = [], [], []
    style: Style = plain() | {"color": INK, "size": FONT_SIZE, "va": "baseline", "in_layout": False}
    for box, fill in zip(boxes, _fills(outline, boxes), strict=True):
        depth, top = box.branch.depth, box.middle - box.height / 2
        shape = (lefts[depth], top), widths[depth], box.height, "round,pad=0,rounding_size=4"
        ax.add_artist(FancyBboxPatch(*shape, fc=fill, ec=GREY, lw=0.5, in_layout=False))
        for line, text in enumerate(box.lines):
            x, y = lefts[depth] + 1.5 * PADDING, top + PADDING + (line + 0.78) * LINE
            texts.append(ax.text(x, y, text, weight=_weight_of_line(box, line), **style))
        xs = lefts[depth + 1] - COLUMN_GAP * np.array([1, 0.5, 0.5, 0])
        for child in box.children:
            edges.append(np.c_[xs, [box.middle, box.middle, child.middle, child.middle]])
            share = outline.weight(child.branch.node) / (outline.weight(outline.root) or 1)
            thicknesses.append(0.6 + 3 * share)
    ax.add_collection(LineCollection(edges, colors=GREY, linewidths=thicknesses), autolim=False)
    ax.add_artist(_Scaler(texts))
