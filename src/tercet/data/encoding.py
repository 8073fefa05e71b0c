"""From the caller's X to a table: learning a schema, or applying one."""

import datetime
import functools
import operator
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.cells import INFINITY, feature_oddities, oddities
from tercet.data.columns import (
    BOOLEAN,
    CATEGORY,
    DATE,
    NUMBER,
    RawColumn,
    as_category,
    library_of,
    read_column,
    seconds_of,
)
from tercet.data.containers import Input, open_input
from tercet.data.schema import (
    DATE_PARTS,
    DAY,
    Column,
    Schema,
    column_positions,
    date_part,
    loose_spelling,
    plain_level,
)
from tercet.data.table import Table
from tercet.runtime.structs import data_address
from tercet.runtime.threads import parallel_ranges

CELLS_PER_TASK = 1 << 20
BOOLEAN_WORDS = {"true": 1.0, "false": 0.0}


def learn_table(
    source: Input,
    categorical_features: Any = None,
    rows: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> Table:
    """A table under a new schema. With `rows`, it is as if the others were absent."""
    names, count = source.names, source.n_columns
    marked = set()
    if categorical_features is not None:
        marked = set(column_positions(categorical_features, names, count, "categorical_features"))
    if source.columns is None and not marked:
        described = tuple(Column(name, NUMBER) for name in names or source.numbered or ())
        numbers = source.numbers
        if rows is not None:
            numbers = [v[rows] for v in numbers] if isinstance(numbers, list) else numbers[rows]
        return refuse_infinity(Table(Schema(count, described, bool(names)), numbers), n_jobs)
    if sparse.issparse(source.numbers):
        raise ValueError("categorical_features needs dense input, but X is sparse")
    labels = names or source.numbered or [f"x{j}" for j in range(count)]
    raws = _raw_columns(source, labels)
    if rows is not None:
        raws = [RawColumn(raw.kind, raw.values[rows], raw.levels) for raw in raws]
    raws = [as_category(raw, labels[j]) if j in marked else raw for j, raw in enumerate(raws)]
    schema = Schema(count, tuple(map(_describe, labels, raws, strict=True)), bool(names))
    return refuse_infinity(_encode_columns(schema, raws), n_jobs)


def encode_table(
    schema: Schema, X: Any, n_jobs: int | None = None, model: str = "Tercet", scan: bool = True
) -> Table:
    """A table under a known schema. Named columns must be the schema's, in its order.

    With `scan=False`, a caller whose results show any infinity must call `refuse_infinity` then.
    """
    source = open_input(X)
    if schema.named and source.names is not None and source.names != schema.names:
        raise ValueError(_name_mismatch(schema.names, source.names))
    if not schema.named and (source.numbered or (schema.described and library_of(X) == "pandas")):
        given = source.numbered or [f"x{j}" for j in range(source.n_columns)]
        if given != schema.names and sorted(given) == sorted(schema.names):
            raise ValueError(_name_mismatch(schema.names, given))
    if source.n_columns != schema.n_columns:
        raise ValueError(
            f"X has {source.n_columns} features, but {model} is expecting "
            f"{schema.n_columns} features as input."
        )
    if source.columns is None and schema.is_numeric:
        table = Table(schema, source.numbers)
    elif sparse.issparse(source.numbers):
        raise ValueError(f"X is sparse, but {model} was fitted on categories or dates")
    else:
        table = _encode_columns(schema, _raw_columns(source, schema.names))
    return refuse_infinity(table, n_jobs) if scan else table


def _name_mismatch(expected: list[str], given: list[str]) -> str:
    # The wording is the one that scikit-learn's estimator checks look for.
    message = ""
    for title, names in [
        ("Feature names unseen at fit time", set(given) - set(expected)),
        ("Feature names seen at fit time, yet now missing", set(expected) - set(given)),
    ]:
        if names:
            shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
            message += f"{title}:\n" + "".join(f"- {name}\n" for name in shown)
    return "The feature names should match those that were passed during fit.\n" + (
        message or "Feature names must be in the same order as they were in fit.\n"
    )


def _raw_columns(source: Input, names: list[str]) -> list[RawColumn]:
    columns = source.numbers if source.columns is None else source.columns
    return list(
        map(read_column, columns if isinstance(columns, list) else columns.T, names, strict=True)
    )


def _describe(name: str, raw: RawColumn) -> Column:
    if raw.kind == DATE:
        has_hours = (raw.values % DAY > 0).any()
        return Column(name, DATE, parts=DATE_PARTS if has_hours else DATE_PARTS[:-1])
    if raw.levels is None:
        return Column(name, raw.kind)
    used = np.zeros(len(raw.levels) + 1, bool)
    used[raw.values] = True
    levels = {plain_level(raw.levels[code]) for code in np.flatnonzero(used[:-1])}
    return Column(name, CATEGORY, tuple(sorted(levels, key=lambda v: (isinstance(v, str), v))))


def _encode_columns(schema: Schema, raws: list[RawColumn]) -> Table:
    features: list[np.ndarray] = []
    unseen = {}
    for column, raw in zip(schema.columns, raws, strict=True):
        if column.kind == CATEGORY and not column.levels:  # such as a row id that is left out
            features.append(np.full(len(raw.values), np.nan, np.float32))
        elif column.kind == CATEGORY:
            raw = _without_spare_levels(as_category(raw, column.name))
            codes = np.array([*map(column.code_of, raw.levels or ()), np.nan])
            unknown = codes < 0
            if unknown.any() and (count := int(unknown[raw.values].sum())):
                unseen[column.name] = count
            codes[unknown] = np.nan
            exact = np.float32 if len(column.levels) < 2**24 else np.float64
            features.append(codes.astype(exact).take(raw.values))
        elif column.kind == DATE:
            seconds = _ordered_values(column, raw)
            features += [date_part(seconds, part) for part in column.parts]
        else:
            features.append(_ordered_values(column, raw))
    table = Table(schema, features)
    table.unseen = unseen
    return table


def _without_spare_levels(raw: RawColumn) -> RawColumn:
    """Spares a few rows the look-up of thousands of declared levels."""
    if raw.levels is None or len(raw.levels) <= len(raw.values):
        return raw
    codes = raw.values.tolist()
    levels = [raw.levels[max(code, 0)] for code in codes]
    return RawColumn(CATEGORY, np.where(raw.missing, -1, np.arange(len(codes))), levels)


def _ordered_values(column: Column, raw: RawColumn) -> np.ndarray:
    """The floats of a number, boolean or date column, which may now arrive as text."""
    if raw.levels is not None:
        floats = np.full(len(raw.levels) + 1, np.nan)
        for code in np.unique(raw.values[raw.values >= 0]):
            floats[code] = _parse(column, raw.levels[code])
        return floats[raw.values]
    if (raw.kind == DATE) != (column.kind == DATE) and not raw.missing.all():
        raise ValueError(
            f"Column {column.name!r} held {column.kind}s in fit, but now holds {raw.kind}s"
        )
    return raw.values.astype(np.float64, copy=False) if column.kind == DATE else raw.values


def _parse(column: Column, value: Any) -> float:
    try:
        if column.kind == DATE:
            return seconds_of(datetime.datetime.fromisoformat(str(value).strip()))
        if column.kind == BOOLEAN and loose_spelling(value) in BOOLEAN_WORDS:
            return BOOLEAN_WORDS[loose_spelling(value)]
        return float(value)
    except TypeError, ValueError:
        raise ValueError(
            f"Column {column.name!r} held {column.kind}s in fit, but now holds {value!r}"
        ) from None


def _oddities(table: Table, n_jobs: int | None) -> int:
    values = table.values.data if table.is_sparse else table.values
    if isinstance(values, np.ndarray) and values.flags.forc:
        address, size = data_address(values), values.itemsize
        found = parallel_ranges(
            lambda start, stop: oddities(address + start * size, stop - start, size),
            values.size,
            CELLS_PER_TASK,
            n_jobs,
        )
    else:
        step = max(1, CELLS_PER_TASK // max(1, table.n_rows))
        found = parallel_ranges(
            functools.partial(feature_oddities, table.cells), table.n_features, step, n_jobs
        )
    return functools.reduce(operator.or_, found)


def refuse_infinity(table: Table, n_jobs: int | None) -> Table:
    """The same table, which now knows whether it is complete."""
    found = _oddities(table, n_jobs)
    table.is_complete = not found
    if found & INFINITY:
        index = next(j for j in range(table.n_features) if np.isinf(table.feature(j)).any())
        raise ValueError(
            f"Column {table.schema.source_of(index).name!r} of X contains infinity: "
            "replace it with a large number, or with NaN for a missing value"
        )
    return table
