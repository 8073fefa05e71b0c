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
from tercet.report import charts
from tercet.report.comparison import compare
from tercet.report.confusion import confusion
from tercet.report.filters import FILTERS
from tercet.report.influence import measure_reliance, trace_dependence
from tercet.report.run import Run
from tercet.report.small_tree import small_tree
from tercet.trees.printing import SHARED_GAPS_NOTE

LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "polars")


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
    environment.filters |= FILTERS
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
