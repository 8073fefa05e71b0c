"""The page's charts, each an SVG image in a data URL.

Their text stays text, so the browser's fonts draw it in any script. Titles and legends are left to
the page, where they can wrap.
"""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from rich.cells import cell_len
from sklearn import metrics

from tercet.auto.scoring import HeldOut
from tercet.data.columns import CATEGORY, NUMBER
from tercet.inspection.dependence import PartialDependence
from tercet.inspection.rows import some_of
from tercet.plot.canvas import BLUE, GREY, INK, Style, new_axes, shortened
from tercet.plot.dependence import LEVEL_LETTERS, TALLEST_COUNT, draw_dependence
from tercet.report.run import Run

MOST_DOTS, ROWS_PER_BIN, MOST_BINS = 1200, 30, 10
SOFT_INK = "#55606e"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tercet",  # or the ids would be random
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "lines.markersize": 5,
    "axes.edgecolor": "#b9c1cb",
    "axes.formatter.limits": (-4, 7),
    **dict.fromkeys(["axes.labelcolor", "xtick.color", "ytick.color", "text.color"], SOFT_INK),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 0),
}
GUIDE: Style = {"color": GREY, "lw": 0.9, "ls": "dashed", "zorder": 1.8}
IDEAL: Style = GUIDE | {"color": INK, "zorder": 3}


@dataclass(frozen=True)
class Chart:
    title: str
    url: str
    hint: str = ""
    legend: Sequence[tuple[str, str, float]] = ()  # a colour, a class and its score


def _image(draw: Callable[[Axes], Any], across: str, up: str, left: float = 0.16) -> str:
    """The margins are fixed, because finding them would take as long as the drawing."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((3.4, 2.75))
        ax = new_axes(figure.add_axes((left, 0.16, 0.95 - left, 0.73)), grid="both")
        ax.locator_params(nbins=5)
        draw(ax)
        figure.text((left + 0.95) / 2, 0.02, across, ha="center")
        figure.text(0.01, 0.945, up)
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _as_percent(share: float, _: float) -> str:
    return f"{round(100 * share, 8) + 0:g}%"


def _unit_square(ax: Axes) -> None:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(_as_percent)


def _group_thousands(ax: Axes) -> None:
    for axis in ax.xaxis, ax.yaxis:
        low, high = axis.get_view_interval()
        if high - low > 3000 and max(-low, high) < 1e7:
            axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def class_charts(run: Run) -> list[Chart]:
    """ROC and precision-recall of each drawn class against the rest, and calibration."""
    held_out, weights = run.held_out, run.held_out.weights
    problems = {
        position: (is_it, held_out.predictions[:, position])
        for position in run.drawn_classes
        if (is_it := held_out.y == position).any() and not is_it.all()
    }

    def legend(score: Callable[..., float]) -> list[tuple[str, str, float]]:
        return [
            (run.colours[k], run.class_names[k], score(*problem, sample_weight=weights))
            for k, problem in problems.items()
        ]

    def roc(ax: Axes) -> None:
        _unit_square(ax)
        ax.plot([0, 1], [0, 1], **GUIDE)
        for k, problem in problems.items():
            ax.plot(*metrics.roc_curve(*problem, sample_weight=weights)[:2], color=run.colours[k])

    def precision_recall(ax: Axes) -> None:
        _unit_square(ax)
        for k, problem in problems.items():
            precision, recall, _ = metrics.precision_recall_curve(*problem, sample_weight=weights)
            ax.step(recall, precision, where="post", color=run.colours[k])
            if len(problems) == 1:
                ax.axhline(np.average(problem[0], weights=weights), **GUIDE)

    return [
        Chart(
            "ROC curve",
            _image(roc, "false alarms among the other rows", "rows of the class found"),
            "Nearer the top left is better. The figure is the area under the curve.",
            legend(metrics.roc_auc_score),
        ),
        Chart(
            "Precision and recall",
            _image(precision_recall, "rows of the class found (recall)", "precision"),
            "Nearer the top right is better. The figure is the average precision.",
            legend(metrics.average_precision_score),
        ),
        _calibration_chart(run),
    ]


def calibration(held_out: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """In bins of about equal size: the mean stated probability, and how often it came true.

    It is the probability of the second of two classes, or else of the likeliest.
    """
    probabilities, count = held_out.predictions, len(held_out.y)
    claimed = np.ones(count, int) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    stated = probabilities[np.arange(count), claimed]
    weights = np.ones(count) if held_out.weights is None else held_out.weights
    shares = np.linspace(0, 1, np.clip(count // ROWS_PER_BIN, 2, MOST_BINS) + 1)[1:-1]
    # A value that fills several bins, such as a tree's 0 or 1, gets one to itself.
    edges = np.quantile(stated, shares)
    ties = edges[1:][np.diff(edges) == 0]
    bins = np.searchsorted(edges, stated) + np.searchsorted(ties, stated, "right")
    totals, *sums = (np.bincount(bins, weights * v) for v in (1, stated, held_out.y == claimed))
    return sums[0][totals > 0] / totals[totals > 0], sums[1][totals > 0] / totals[totals > 0]


def _calibration_chart(run: Run) -> Chart:
    is_binary = len(run.class_names) == 2

    def draw(ax: Axes) -> None:
        _unit_square(ax)
        ax.plot([0, 1], [0, 1], **GUIDE)
        ax.plot(*calibration(run.held_out), "o-", color=run.colours[1] if is_binary else INK)

    claim = "stated probability of the class" if is_binary else "probability of the predicted class"
    hint = "On the diagonal, a stated 80% comes true 80% of the time."
    return Chart("Calibration", _image(draw, claim, "how often it came true"), hint)


def residual_charts(run: Run) -> list[Chart]:
    held_out = run.held_out
    predicted, residuals = held_out.predictions, held_out.y - held_out.predictions
    dots = some_of(len(predicted), MOST_DOTS, np.random.default_rng(run.seed))

    def scatter(heights: np.ndarray, slope: int) -> Callable[[Axes], None]:
        def draw(ax: Axes) -> None:
            ax.plot(predicted[dots], heights[dots], "o", color=BLUE, ms=3.2, mew=0, alpha=0.4)
            ends = np.array([predicted[dots].min(), predicted[dots].max()])
            ax.plot(ends, slope * ends, **IDEAL)
            _group_thousands(ax)

        return draw

    def histogram(ax: Axes) -> None:
        reach = np.quantile(np.abs(residuals), 0.99) or 1.0
        weights = np.ones(len(residuals)) if held_out.weights is None else held_out.weights
        shares = weights / weights.sum()
        heights, edges = np.histogram(residuals, 31, (-reach, reach), weights=shares)
        ax.stairs(heights, edges, fill=True, color=BLUE, alpha=0.8)
        ax.axvline(0, **IDEAL)
        ax.yaxis.set_major_formatter(_as_percent)
        _group_thousands(ax)

    sample = f" A sample of {len(dots):,} rows is drawn." * (len(dots) < len(predicted))
    return [
        Chart(
            "Actual against predicted",
            _image(scatter(held_out.y, 1), "predicted", "actual", 0.2),
            "A perfect model would put every row on the line." + sample,
        ),
        Chart(
            "Residuals",
            _image(scatter(residuals, 0), "predicted", "actual − predicted", 0.2),
            "A bend means a bias. A funnel means that some predictions are less sure than others.",
        ),
        Chart(
            "Size of the errors",
            _image(histogram, "actual − predicted", "share of rows"),
            "The largest 1% of the errors are left out.",
        ),
    ]


def dependence_charts(run: Run, curves: Sequence[PartialDependence]) -> list[Chart]:
    """All on one scale, so that a steeper line is a stronger effect."""
    if not curves:
        return []
    colours = {0: BLUE}
    if run.class_names:
        colours = {0: run.colours[1]} if len(run.class_names) == 2 else run.colours
    drawn = np.concatenate([c.average.reshape(len(c.grid), -1)[:, list(colours)] for c in curves])
    low, high = drawn.min(), drawn.max()
    border = 0.06 * (high - low or abs(high) or 1)

    def chart(curve: PartialDependence) -> Chart:
        is_category, measure = curve.kind == CATEGORY, f"mean {curve.scale}"

        def draw(ax: Axes) -> None:
            draw_dependence(ax, curve, colours)
            if is_category:
                ax.set_xlim(low - border, high + border)
                ax.locator_params("x", nbins=3)
            else:
                ax.set_ylim(low - border - TALLEST_COUNT * (high - low), high + border)
            if curve.scale == "probability":
                (ax.xaxis if is_category else ax.yaxis).set_major_formatter(_as_percent)
            if curve.kind in (NUMBER, CATEGORY):
                _group_thousands(ax)

        if is_category:
            letters = max(cell_len(shortened(level, LEVEL_LETTERS)) for level in curve.grid)
            return Chart(curve.column, _image(draw, measure, "", 0.1 + 0.021 * letters))
        return Chart(curve.column, _image(draw, "", measure, 0.2))

    return [chart(curve) for curve in curves]
