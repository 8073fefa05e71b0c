"""From a run to its page. Every value passes through the template's escaping."""

import datetime
import math
import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import jinja2

import tercet
from tercet.core.metrics import get_metric
from tercet.io.atomic import atomic_write
from tercet.io.reading.messages import counted
from tercet.plot.canvas import figure, shortened
from tercet.report import charts
from tercet.report.comparison import compare
from tercet.report.confusion import confusion
from tercet.report.influence import measure_reliance, trace_dependence
from tercet.report.run import Run
from tercet.report.small_tree import small_tree
from tercet.trees.printing import SHARED_GAPS_NOTE

LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "polars")
METRIC_TITLES = {
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "r2": "R²",
    "f1": "F1",
    "brier": "Brier score",
}
SHARES = ("accuracy", "balanced_accuracy")


def write_report(run: Run, path: str) -> None:
    page = render(run)
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))  # a file's name may not be Unicode


def render(run: Run) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tercet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "beside": _beside,
        "counted": counted,
        "figure": figure,
        "metric_title": lambda name: METRIC_TITLES.get(name, name.replace("_", " ")),
        "percent": _percent,
        "place": _place,
        "score": _score,
        "short": shortened,
    }
    environment.tests["known"] = lambda value: value is not None and math.isfinite(value)
    return environment.get_template("page.html").render(_contents(run))


def _contents(run: Run) -> Mapping[str, Any]:
    held_out, tree, reliance = run.held_out, small_tree(run), measure_reliance(run)
    curves = [] if reliance is None else trace_dependence(run, reliance)
    if held_out.classes is None:
        fit_charts = charts.residual_charts(run)
    else:
        fit_charts = charts.class_charts(run) if held_out.has_probabilities else []
    return {
        "run": run,
        "summary": run.summary,
        "metrics": {name: get_metric(name, held_out.classes) for name in run.summary["scores"]},
        "confusion": None if held_out.classes is None else confusion(run),
        "fit_charts": fit_charts,
        "comparison": compare(run, tree.held_out),
        "reliance": reliance,
        "column_names": run.data.table.schema.names,
        "dependence_charts": charts.dependence_charts(run, curves),
        "tree": tree,
        "shared_gaps_note": SHARED_GAPS_NOTE,
        "settings": {name: repr(v) for name, v in run.model.get_params(deep=False).items()},
        "version": tercet.__version__,
        "versions": {"Python": platform.python_version()}
        | {name: metadata.version(name) for name in LIBRARIES},
        "today": datetime.date.today().isoformat(),
    }


def _score(value: float | None, metric: str, digits: int = 4) -> str:
    if metric in SHARES:
        return _percent(value)
    return figure(value and round(value, 4) + 0 if metric == "r2" else value, digits)


def _beside(value: float, largest: float) -> str:
    """With the decimals that give the largest figure of its column three digits."""
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    return f"{value:z,.{decimals}f}" if decimals < 9 and math.isfinite(value) else figure(value, 3)


def _percent(share: float | None, decimals: int = 1) -> str:
    """Never 0% or 100% for what is only nearly so."""
    if share is None or math.isnan(share):
        return "–"
    step = 10.0 ** -(decimals + 2)
    if 0 < share < step / 2:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if 1e-9 < 1 - share < step / 2 else f"{share:.{decimals}%}"


def _place(value: float, scale: tuple[float, float]) -> str:
    """Where a value lies on a scale, as a CSS length."""
    low, high = scale
    return f"{min(max((value - low) / (high - low), 0), 1) if high > low else 0.5:.2%}"
