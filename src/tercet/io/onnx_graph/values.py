"""ONNX operations as expressions. Only what an output depends on ends up in the graph.

A Python float is a float64 constant and an int is an int64 one. ONNX never mixes the two.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MOST_BYTES = 2**31 - 2**20  # what Protocol Buffers can read, less room for names and metadata
INPUT, CONSTANT = "input", "constant"


class NotExportableError(ValueError):
    """No ONNX graph gives this model's predictions exactly."""


def require_room(n_bytes: int, what: str) -> None:
    if n_bytes > MOST_BYTES:
        raise NotExportableError(
            f"{what} would pass the 2 GB limit of an ONNX model: fit a smaller one, with fewer "
            "or smaller trees or fewer support vectors"
        )


@dataclass(frozen=True)
class Kind:
    """A tensor's type. A length is a number, or a name if it varies."""

    dtype: Any
    shape: tuple[int | str | None, ...]
    is_sequence: bool = False


@dataclass(eq=False)
class Node:
    operator: str
    inputs: Sequence[Value | None]
    attributes: dict[str, Any]
    n_outputs: int = 1
    body: Body | None = None  # the one that it is a part of
    serial: int = field(default_factory=itertools.count().__next__)


def _binary(operator: str) -> Callable[[Value, Any], Value]:
    return lambda self, other: op(operator, self, other)


@dataclass(frozen=True)
class Value:
    node: Node
    output: int = 0

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ["Add", "Sub", "Mul", "Div"])
    __le__, __gt__, __ge__ = map(_binary, ["LessOrEqual", "Greater", "GreaterOrEqual"])
    __and__, equals = map(_binary, ["And", "Equal"])

    def __neg__(self) -> Value:
        return op("Neg", self)

    def __matmul__(self, matrix: np.ndarray) -> Value:
        # ONNX Runtime folds a MatMul's neighbouring factors into one float32, but not a Gemm's.
        return op("Gemm", self, matrix)

    def cast(self, dtype: Any) -> Value:
        return op("Cast", self, to=np.dtype(dtype))

    def reshape(self, *shape: int) -> Value:
        return op("Reshape", self, list(shape))

    def columns(self, positions: Any) -> Value:
        return op("Gather", self, np.asarray(positions, np.int64), axis=1)

    def per_row(self, reduction: str) -> Value:
        """A column of each row's "Sum", "Min" or "Max"."""
        return op(f"Reduce{reduction}", self, [1])

    def argmax(self) -> Value:
        """A column of the position of each row's first maximum."""
        return op("ArgMax", self, axis=1)


class Body:
    """The subgraph of a loop: whatever is computed from its inputs."""

    def __init__(self, *kinds: Kind) -> None:
        self.inputs = [Value(Node(INPUT, [], {"kind": kind}, body=self)) for kind in kinds]
        self.outputs: list[tuple[Value, Kind]] = []


def graph_input(name: str, kind: Kind) -> Value:
    return Value(Node(INPUT, [], {"name": name, "kind": kind}))


def _as_value(item: Any) -> Value | None:
    if item is None or isinstance(item, Value):
        return item
    return Value(Node(CONSTANT, [], {"array": np.asarray(item)}))


def ops(operator: str, n_outputs: int, *inputs: Any, **attributes: Any) -> list[Value]:
    values = [_as_value(item) for item in inputs]
    body = next((value.node.body for value in values if value and value.node.body), None)
    node = Node(operator, values, attributes, n_outputs, body)
    return [Value(node, output) for output in range(n_outputs)]


def op(operator: str, *inputs: Any, **attributes: Any) -> Value:
    return ops(operator, 1, *inputs, **attributes)[0]


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    return op("Where", condition, chosen, otherwise)


def look_up(table: Any, positions: Value) -> Value:
    """table[positions], with -1 for the last entry."""
    return op("Gather", table, positions)


def side_by_side(parts: Sequence[Value]) -> Value:
    return parts[0] if len(parts) == 1 else op("Concat", *parts, axis=1)


def total(parts: Iterable[Value]) -> Value:
    """From left to right, as the estimators add, so that a tie stays a tie."""
    return functools.reduce(Value.__add__, parts)


def mean(parts: Sequence[Value]) -> Value:
    return total(parts) / float(len(parts))
