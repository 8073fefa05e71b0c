"""From expressions to an `onnx.ModelProto`. Nothing else imports the optional `onnx` package."""

import collections
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tercet
from tercet.io.onnx_graph.values import CONSTANT, INPUT, Body, Kind, Node, Value, require_room

# The first versions in which trees and label encoders take float64.
OPSETS, IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
ML_OPERATORS = ("TreeEnsemble", "LabelEncoder")
LEAST_SPARSE_SIZE, MOST_SPARSE_SHARE = 1 << 14, 0.25


def _type(kind: Kind) -> onnx.TypeProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind.dtype))
    tensor = helper.make_tensor_type_proto(element, kind.shape)
    return helper.make_sequence_type_proto(tensor) if kind.is_sequence else tensor


def _needed(values: Iterable[Value]) -> list[Node]:
    """The nodes that these values depend on, each after its inputs."""
    found, pending = set(), [value.node for value in values]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [value.node for value in node.inputs if value]
            if body := node.attributes.get("body"):
                pending += [value.node for value in [*body.inputs, *dict(body.outputs)]]
    return sorted(found, key=lambda node: node.serial)


def _constant(array: np.ndarray) -> onnx.NodeProto:
    is_large = array.dtype == np.float64 and array.size >= LEAST_SPARSE_SIZE
    if not is_large or np.count_nonzero(array) > MOST_SPARSE_SHARE * array.size:
        return helper.make_node("Constant", [], [], value=numpy_helper.from_array(array))
    entries = map(numpy_helper.from_array, [array[array != 0], np.flatnonzero(array)])
    stored = helper.make_sparse_tensor(next(entries), next(entries), array.shape)
    return helper.make_node("Constant", [], [], sparse_value=stored)


class _Writer:
    """Names the nodes and writes them, equal ones once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.prefix = "t" + "_" * max(name.count("_") + 1 for name in taken)
        self.names: dict[Node, list[str]] = {}
        self.names_by_content: dict[tuple[Body | None, bytes], list[str]] = {}
        self.written: dict[Body | None, list[onnx.NodeProto]] = collections.defaultdict(list)
        self.n_bytes = 0

    def name(self, value: Value | None) -> str:
        return self.names[value.node][value.output] if value else ""

    def write(self, node: Node) -> None:
        names = [f"{self.prefix}{len(self.names)}_{k}" for k in range(node.n_outputs)]
        if node.operator == INPUT:
            self.names[node] = [node.attributes.get("name", names[0])]
            return
        # A runtime expands a sparse constant as it loads, under the same limit.
        array = node.attributes["array"] if node.operator == CONSTANT else np.empty(0)
        require_room(array.nbytes, "A table of the model")
        proto = _constant(array) if node.operator == CONSTANT else self._operation(node)
        content = proto.SerializeToString()
        key = node.body, hashlib.sha256(content).digest()
        self.names[node] = self.names_by_content.setdefault(key, names)
        if self.names[node] is names:
            proto.output.extend(names)
            self.written[node.body].append(proto)
            self.n_bytes += len(content) + sum(len(name) + 8 for name in names)
            require_room(self.n_bytes, "The graph")

    def _operation(self, node: Node) -> onnx.NodeProto:
        domain = "ai.onnx.ml" if node.operator in ML_OPERATORS else None
        proto = helper.make_node(
            node.operator, list(map(self.name, node.inputs)), [], domain=domain
        )
        proto.attribute.extend(self._attribute(*pair) for pair in node.attributes.items())
        return proto

    def _attribute(self, name: str, value: Any) -> onnx.AttributeProto:
        if isinstance(value, Body):
            value = self.graph("body", value.inputs, value.outputs, value)
        elif isinstance(value, np.dtype):
            value = helper.np_dtype_to_tensor_dtype(value)
        elif isinstance(value, np.ndarray) and value.dtype == np.int64:
            # The helper would inspect each of millions of numbers.
            kind = onnx.AttributeProto.INTS
            return onnx.AttributeProto(name=name, type=kind, ints=value.tolist())
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        return helper.make_attribute(name, value)

    def graph(
        self,
        name: str,
        inputs: Iterable[Value],
        outputs: Iterable[tuple[Value, Kind]],
        body: Body | None = None,
    ) -> onnx.GraphProto:
        typed = [(value, value.node.attributes["kind"]) for value in inputs]
        described = [
            [helper.make_value_info(self.name(value), _type(kind)) for value, kind in side]
            for side in (typed, outputs)
        ]
        return helper.make_graph(self.written.pop(body, []), name, described[0], described[1])


def model_proto(
    name: str,
    inputs: Mapping[str, Value],
    outputs: Mapping[str, tuple[Value, Kind]],
    description: str,
    metadata: dict[str, str],
) -> onnx.ModelProto:
    writer = _Writer([*inputs, *outputs])
    for node in _needed([*inputs.values(), *dict(outputs.values())]):
        writer.write(node)
    graph = writer.graph(name, inputs.values(), [])
    for output, (value, kind) in outputs.items():
        graph.node.append(helper.make_node("Identity", [writer.name(value)], [output]))
        graph.output.append(helper.make_value_info(output, _type(kind)))
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        producer_name="tercet",
        producer_version=tercet.__version__,
        doc_string=description,
    )
    helper.set_model_props(model, metadata)
    return model
