"""The graph's inputs: one matrix of numbers, or a vector for each column."""

import itertools
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.data.columns import BOOLEAN, CATEGORY, DATE, NUMBER
from tercet.data.schema import Column, Schema
from tercet.io.onnx_graph.features import Features, Source, are_floats, encode
from tercet.io.onnx_graph.values import Kind, Value, graph_input

MATRIX, ROWS = "X", "rows"
UNUSABLE_IN_A_NAME = "^$|[\x00\ud800-\udfff]"
MEANINGS = {
    NUMBER: "number",
    BOOLEAN: "boolean, as 0 or 1",
    DATE: "date, as seconds since 1970 in UTC",
    CATEGORY: "category",
}


@dataclass(frozen=True)
class Inputs:
    values: dict[str, Value]
    features: Features
    described: list[dict[str, Any]]  # for the metadata


def free_name(name: str, taken: Container[str]) -> str:
    return next(free for k in itertools.count() if (free := name + "_" * k) not in taken)


def _is_text(column: Column) -> bool:
    return column.kind == CATEGORY and not (column.levels and are_floats(column.levels))


def declare_inputs(schema: Schema) -> Inputs:
    if schema.named or any(map(_is_text, schema.described)):
        return _vectors(schema)
    matrix = graph_input(MATRIX, Kind(np.float64, (ROWS, schema.n_columns)))
    described: dict[str, Any] = {"input": MATRIX, "holds": "a row of numbers", "gap": "NaN"}
    if not schema.is_numeric:
        described["holds"] = [MEANINGS[column.kind] for column in schema.columns]
    return Inputs({MATRIX: matrix}, Features.of_numbers(schema, matrix), [described])


def _vectors(schema: Schema) -> Inputs:
    values, sources, described, taken = {}, [], [], set(schema.names)
    for column in schema.columns:
        name, is_text = column.name, _is_text(column)
        if (usable := re.sub(UNUSABLE_IN_A_NAME, "_", name)) != name:
            taken.add(name := free_name(usable, taken))
        values[name] = graph_input(name, Kind(object if is_text else np.float64, (ROWS,)))
        sources.append(Source(values[name].reshape(-1, 1), is_text))
        gap = free_name("", set(column.levels)) if is_text else "NaN"
        described.append(
            {"input": name, "column": column.name, "holds": MEANINGS[column.kind], "gap": gap}
        )
    features = Features(schema, encode(schema, sources.__getitem__), sources.__getitem__)
    return Inputs(values, features, described)
