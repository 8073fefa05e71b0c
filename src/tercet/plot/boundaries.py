"""What a model predicts over the plane of two numeric columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy import sparse

from tercet.core.rules import integer
from tercet.data.columns import NUMBER
from tercet.data.table import Table
from tercet.data.targets import read_labels, read_numbers
from tercet.ensemble.members import class_positions
from tercet.inspection.rows import first_features
from tercet.linear.linear_svc import LinearSVC
from tercet.plot.canvas import (
    GREY,
    INK,
    PALETTE,
    Style,
    add_legend,
    colour,
    new_axes,
    plain,
    require_fitted,
    shortened,
)
from tercet.svm.svc import SVC

CELLS_PER_BATCH = 1 << 22
BORDER = 0.06  # around the rows, as a share of their range
MARKERS = "os^Dv"
DOT: Style = {"s": 22, "edgecolors": "white", "lw": 0.4}

Entry = tuple[Any, Any]  # of the legend: an artist and its name


class _Plane:
    """A grid over two features, with every other feature at its typical value."""

    def __init__(self, table: Table, features: list[int], resolution: int) -> None:
        self.table, self.features = table, features
        self.points = np.column_stack([table.feature(f) for f in features]).astype(np.float64)
        self.xs, self.ys = (_steps(values, resolution) for values in self.points.T)
        self.typical = np.array([_typical(table, f) for f in range(table.n_features)])

    def evaluate(self, method: Callable[[Table], np.ndarray]) -> np.ndarray:
        grid = np.stack(np.meshgrid(self.xs, self.ys), axis=-1).reshape(-1, 2)
        parts, step = [], max(1, CELLS_PER_BATCH // len(self.typical))
        for start in range(0, len(grid), step):
            rows = np.tile(self.typical, (len(part := grid[start : start + step]), 1))
            rows[:, self.features] = part
            parts.append(method(Table(self.table.schema, rows)))
        return np.concatenate(parts).reshape(len(self.ys), len(self.xs))

    def contour(self, ax: Axes, heights: np.ndarray, level: float, **style: Any) -> None:
        if heights.min() < level < heights.max():
            ax.contour(self.xs, self.ys, heights, [level], **style)


def decision_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[Any] | None = None,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Colours the plane of two columns by the prediction, under the rows of X (coloured by y).

    Other columns are held at their median or commonest value. A support vector machine also
    shows its support vectors and, with two classes, its margins.
    """
    require_fitted(model)
    integer(2, 5000).check("resolution", resolution)
    table = model._table(X)
    plane = _Plane(table, _two_features(table, columns), resolution)
    ax = new_axes(ax, (7, 4.6))
    if hasattr(model, "classes_"):
        entries = _draw_classes(ax, model, plane, y) + _draw_margins(ax, model, plane)
    else:
        entries = _draw_values(ax, model, plane, y)
    if len(vectors := _support_vectors(model, plane, y)):
        rings = _dots(ax, vectors, s=75, facecolors="none", edgecolors=INK, lw=0.8)
        entries.append((rings, "support vector"))
    if entries:
        add_legend(ax, *zip(*entries, strict=True), framealpha=0.9)
    ax.set(xlim=plane.xs[[0, -1]], ylim=plane.ys[[0, -1]])
    across, up = (shortened(table.schema.feature_names[f], 60) for f in plane.features)
    ax.set_xlabel(across, **plain())
    ax.set_ylabel(up, **plain())
    if table.schema.n_columns > 2:
        ax.set_title("Other columns at their median or commonest value", loc="left", size="small")
    return ax


def _two_features(table: Table, columns: Sequence[Any] | None) -> list[int]:
    schema = table.schema
    chosen = range(schema.n_columns) if columns is None else schema.positions(columns, "columns")
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError("A boundary is drawn over two different columns: pass columns=(a, b)")
    features = first_features(schema)[list(chosen)].tolist()
    for feature in features:
        column = schema.source_of(feature)
        if column.kind != NUMBER or np.isnan(table.feature(feature)).all():
            raise ValueError(f"Column {column.name!r} holds no numbers, and a boundary needs them")
    return features


def _steps(values: np.ndarray, count: int) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    border = BORDER * (high - low or abs(high) or 1)
    return np.linspace(low - border, high + border, count)


def _typical(table: Table, feature: int) -> float:
    values = table.feature(feature)
    if not len(values := values[~np.isnan(values)]):
        return np.nan
    if table.schema.n_levels[feature]:
        return float(np.bincount(values.astype(np.int64)).argmax())
    return float(np.quantile(values, 0.5, method="lower"))


def _dots(ax: Axes, points: np.ndarray, **style: Any) -> Any:
    return ax.scatter(points[:, 0], points[:, 1], zorder=3, **style)


def _draw_classes(ax: Axes, model: Any, plane: _Plane, y: Any) -> list[Entry]:
    known = model.classes_.tolist()
    position = {label: index for index, label in enumerate(known)}

    def positions(table: Table) -> np.ndarray:  # a vote may abstain, which is no class
        return np.array([position.get(label, -1) for label in model.predict(table).tolist()])

    regions = plane.evaluate(positions)
    tints = to_rgba_array([*map(colour, range(len(known))), "white"], 0.17)
    extent = plane.xs[0], plane.xs[-1], plane.ys[0], plane.ys[-1]
    ax.imshow(tints[regions], extent=extent, origin="lower", aspect="auto")
    if not _has_margins(model):
        for index in np.unique(regions):
            plane.contour(ax, (regions == index) * 1.0, 0.5, colors=GREY, linewidths=0.7)
    if y is None:
        _dots(ax, plane.points, s=10, color=GREY)
        swatch: Style = {"marker": "s", "ls": "", "alpha": 0.4}
        return [(Line2D([], [], color=colour(k), **swatch), label) for label, k in position.items()]
    labels, codes = read_labels(y, len(plane.points))
    entries = []
    for code, label in enumerate(labels.tolist()):
        index = position.setdefault(label, len(position))
        marker = MARKERS[(index + index // len(PALETTE)) % len(MARKERS)]
        dots = _dots(ax, plane.points[codes == code], color=colour(index), marker=marker, **DOT)
        entries.append((dots, label))
    return entries


def _draw_values(ax: Axes, model: Any, plane: _Plane, y: Any) -> list[Entry]:
    surface = ax.contourf(plane.xs, plane.ys, plane.evaluate(model.predict), 14, cmap="viridis")
    ax.figure.colorbar(surface, ax=ax, label="prediction")
    style: Style = {"color": GREY}
    if y is not None:
        style = {"c": read_numbers(y, len(plane.points), "y"), "norm": surface.norm}
    _dots(ax, plane.points, **DOT, **style)
    return []


def _has_margins(model: Any) -> bool:
    return isinstance(model, SVC | LinearSVC) and len(model.classes_) == 2


def _draw_margins(ax: Axes, model: Any, plane: _Plane) -> list[Entry]:
    if not _has_margins(model):
        return []
    # Calibration turns the decision value d into slope * d + offset. The margins are at d = ±1.
    sigmoids = getattr(model, "sigmoids_", None)
    slope, offset = (1, 0) if sigmoids is None else sigmoids[0]
    scores = plane.evaluate(model.decision_function)
    plane.contour(ax, scores, 0, colors=INK, linewidths=1.3)
    for level in offset - slope, offset + slope:
        plane.contour(ax, scores, level, colors=INK, linewidths=0.8, linestyles="dashed")
    return [(Line2D([], [], color=INK, lw=0.8, ls="dashed"), "margin")]


def _support_vectors(model: Any, plane: _Plane, y: Any) -> np.ndarray:
    """Their two coordinates, in the columns' own units."""
    if isinstance(model, LinearSVC) and _has_margins(model) and y is not None:
        labels, codes = read_labels(y, len(plane.points))
        signs = 2 * class_positions(labels, model.classes_)[codes] - 1
        return plane.points[signs * model.decision_function(plane.table) <= 1 + model.tol]
    if not hasattr(model, "support_vectors_") or (design := model.design_) is None:
        return np.empty((0, 2))
    vectors = model.support_vectors_[:, design.first_output[plane.features]]
    vectors = vectors.toarray() if sparse.issparse(vectors) else vectors
    if design.scale is not None:
        vectors = vectors * design.scale[plane.features]
    return vectors if design.centre is None else vectors + design.centre[plane.features]
