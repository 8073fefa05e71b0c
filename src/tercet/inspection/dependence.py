"""Partial dependence: a model's mean answer when one column is set to one value in every row."""

import itertools
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tercet.core.rules import LIST, NONE, integer
from tercet.data.columns import BOOLEAN, CATEGORY, DATE, NUMBER
from tercet.data.encoding import encode_table
from tercet.data.schema import Column, Schema, date_part
from tercet.data.table import Table
from tercet.data.targets import read_weights
from tercet.inspection.answers import answers, plainest_scale, shown_outputs, squeezed
from tercet.inspection.made_rows import MadeRows, decoded
from tercet.inspection.rows import check_common, first_features, generator, rows_for, some_of
from tercet.inspection.text import listing, short
from tercet.runtime.threads import check_cancelled, parallel_map, thread_count

TAIL = 0.02  # the grid leaves out this share at each end, or outliers would stretch it


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence:
    column: str
    kind: str  # "number", "category" or "date"
    grid: np.ndarray  # in the user's own values
    average: np.ndarray  # points, by outputs if several
    individual: np.ndarray  # rows by points, by outputs if several
    counts: np.ndarray  # per point: the rows of X that are at it, or nearest to it
    scale: str
    outputs: tuple[str, ...]

    def __repr__(self) -> str:
        figures = (" ".join(f"{v:10.4g}" for v in np.atleast_1d(point)) for point in self.average)
        of = "" if self.outputs == (self.scale,) else f" of {', '.join(self.outputs)}"
        lines = zip(map(short, self.grid.tolist()), figures, strict=True)
        return listing(f"Mean {self.scale}{of} by {self.column!r}", lines)


def partial_dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    sample_weight: Any = None,
    grid: Any = None,
    n_points: int = 30,
    max_rows: int | None = 1000,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> PartialDependence:
    """How the model's answer for the rows of X follows one column, given by name or position.

    `grid` lists the values to try. By default they are up to `n_points` of those in X: quantiles
    of a number or a date, or the commonest categories. Of more than `max_rows` rows, a random
    sample is used.
    """
    (NONE | LIST).check("grid", grid)
    integer(2).check("n_points", n_points)
    (NONE | integer(1)).check("max_rows", max_rows)
    check_common(n_jobs, random_state)
    random = generator(random_state)
    (rows,) = rows_for(model, X)
    if (weights := read_weights(sample_weight, rows.n_rows)) is not None:
        rows, weights = rows.take(np.flatnonzero(weights)), weights[weights > 0]
    schema, position = rows.schema, _position(rows.schema, column)
    described, first = schema.columns[position], int(first_features(schema)[position])
    kind = CATEGORY if described.kind == BOOLEAN else described.kind
    present = rows.feature(first).astype(np.float64)
    present = present[~np.isnan(present)]
    if grid is None and not len(present):
        raise ValueError(f"Column {described.name!r} holds no value that the model knows")
    points = _usual_points(present, kind, n_points) if grid is None else _encoded(described, grid)

    chosen, scale = some_of(rows.n_rows, max_rows, random), plainest_scale(model)
    mix, outputs = shown_outputs(model, scale)
    sample = rows if len(chosen) == rows.n_rows else rows.take(chosen)

    def answer(points: np.ndarray) -> list[np.ndarray]:
        tables = _with_each_value(sample, first, points)
        found = (answers(model, scale, MadeRows(table, rows.source)) for table in tables)
        return [np.einsum("rk,ko->ro", matrix, mix) for matrix in found]

    shares = np.array_split(points, min(len(points), thread_count(n_jobs)))
    individual = squeezed(np.stack([*itertools.chain(*parallel_map(answer, shares, n_jobs))], 1))
    average = np.average(individual, 0, None if weights is None else weights[chosen])
    curves = decoded(described, points), average, individual, _counts(present, points, kind)
    return PartialDependence(described.name, kind, *curves, scale, outputs)


def _with_each_value(table: Table, first: int, points: np.ndarray) -> Iterator[Table]:
    """With one value in all the rows of the column whose features start at `first`.

    The tables share one copy of the rows, so each is valid only until the next.
    """
    parts = table.schema.source_of(first).parts
    places: slice | np.ndarray = slice(None)
    if table.is_sparse:
        values = _with_constant(table.values, first, 1.0)
        cells, places = values.data[:, None], np.flatnonzero(values.indices == first)
    else:
        is_single = getattr(table.values, "dtype", None) == np.float32
        with np.errstate(over="ignore"):
            fits_single = is_single and (points.astype(np.float32) == points).all()
        values = table.matrix(np.float32 if fits_single else np.float64).copy()
        cells = values[:, first : first + (len(parts) or 1)]
    for point in points:
        check_cancelled()
        cells[places] = [date_part(np.array([point]), part)[0] for part in parts] or point
        # To XGBoost a stored 0 is a value, and only an absent one is what it was fitted on.
        is_absent = table.is_sparse and point == 0
        yield Table(table.schema, _with_constant(values, first, 0.0) if is_absent else values)


def _with_constant(matrix: Any, feature: int, value: float) -> Any:
    column = sparse.csr_array(np.full((matrix.shape[0], 1), value))
    return sparse.hstack([matrix[:, :feature], column, matrix[:, feature + 1 :]], "csr")


def _position(schema: Schema, column: Any) -> int:
    if isinstance(column, str) and column in schema.names:
        return schema.names.index(column)
    is_number = isinstance(column, numbers.Integral) and not isinstance(column, bool)
    if not (is_number and 0 <= column < schema.n_columns):
        raise ValueError(f"column must be the name or position of one column of X, not {column!r}")
    return int(column)


def _usual_points(present: np.ndarray, kind: str, n_points: int) -> np.ndarray:
    distinct, counts = np.unique(present, return_counts=True)
    if len(distinct) <= n_points or kind == CATEGORY:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:n_points]])
    shares = np.linspace(TAIL, 1 - TAIL, n_points)
    points = np.unique(np.quantile(present, shares, method="inverted_cdf"))
    if 2 * len(points) < n_points:  # a few values, such as 0, fill most of the rows
        points = np.union1d(points, np.quantile(distinct, shares[::2], method="inverted_cdf"))
    return points


def _encoded(column: Column, grid: Any) -> np.ndarray:
    values = np.asarray(grid)
    if values.ndim != 1 or not len(values):
        raise ValueError("grid must be a flat list of at least one value")
    cells = values if values.dtype.kind == "M" else np.array(list(grid), object)
    table = encode_table(Schema(1, (column,)), cells[:, None])
    points = table.feature(0).astype(np.float64)
    if table.unseen:
        unknown = next(v for v in cells[np.isnan(points)] if v is not None and v == v)
        raise ValueError(f"grid lists {unknown!r}, which is no category of {column.name!r}")
    return points


def _counts(present: np.ndarray, points: np.ndarray, kind: str) -> np.ndarray:
    if kind not in (NUMBER, DATE):
        return np.array([np.count_nonzero(present == point) for point in points])
    order = np.argsort(points)
    ascending = points[order]
    nearest = np.searchsorted(ascending[:-1] / 2 + ascending[1:] / 2, present)
    return np.bincount(order[nearest], minlength=len(points))
