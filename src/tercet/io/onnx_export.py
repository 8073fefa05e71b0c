"""A fitted model as an ONNX graph that reads the user's own columns and gives the same answers."""

import importlib.util
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.io.onnx_graph.answers import Choice
from tercet.io.onnx_graph.features import text_array
from tercet.io.onnx_graph.inputs import ROWS, declare_inputs, free_name
from tercet.io.onnx_graph.models import answers, converter_of
from tercet.io.onnx_graph.values import Kind, NotExportableError, Value, look_up

if TYPE_CHECKING:
    import onnx

DESCRIPTION = (
    "Inputs are float64, with NaN for a gap, or text. Booleans are 0 or 1, and dates are seconds "
    "since 1970 in UTC. A category must be spelt exactly as in training: any other is a gap. "
    "A classifier gives each row's label and, if it has them, probabilities in the order of "
    "tercet.classes; a regressor gives each row's value. Where an output `abstained` is true, a "
    "vote found no majority, and the label is void. The metadata tercet.inputs and tercet.outputs "
    "name them all."
)


def to_onnx(model: Any) -> "onnx.ModelProto":  # noqa: UP037 - help() would evaluate it
    """The model as ONNX, with the encoding of categories, dates and gaps inside.

    A model fitted on an array of numbers takes one float64 matrix, `X`. One fitted on a frame takes
    a vector for each column, under its name: strings for text, and float64 for all else. The
    outputs are `label` and perhaps `probabilities` or `abstained`, or else `value`. What cannot be
    exported exactly raises `NotExportableError`, a ValueError.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError(
            'ONNX export needs the onnx package: in Tercet\'s folder, run pip install ".[onnx]"',
            name="onnx",
        )
    from tercet.io.onnx_graph.proto import model_proto

    converter_of(model)
    model._require_fitted()
    inputs = declare_inputs(model.schema_)
    result = answers(model, inputs.features)
    outputs = _outputs(result)
    names = {role: free_name(role, inputs.values) for role in outputs}
    facts: dict[str, Any] = {"inputs": inputs.described, "outputs": names}
    if isinstance(result, Choice):
        facts["classes"] = result.classes.tolist()
    return model_proto(
        type(model).__name__,
        inputs.values,
        {names[role]: output for role, output in outputs.items()},
        DESCRIPTION,
        {f"tercet.{key}": json.dumps(fact) for key, fact in facts.items()},
    )


def _outputs(result: Choice | Value) -> dict[str, tuple[Value, Kind]]:
    if isinstance(result, Value):
        return {"value": (result.reshape(-1), Kind(np.float64, (ROWS,)))}
    labels, position, outputs = result.classes, result.position, {}
    if result.abstains and _sort_of([result.abstain_label]) == _sort_of(labels):
        labels, position = np.append(labels, result.abstain_label), result.predicted()[1]
    elif result.abstains:  # a tensor has one type, and no None
        outputs["abstained"] = result.abstains.reshape(-1), Kind(np.bool_, (ROWS,))
    labels = _typed_labels(labels)
    outputs = {
        "label": (look_up(labels, position.reshape(-1)), Kind(labels.dtype, (ROWS,)))
    } | outputs
    if result.probabilities:
        kind = Kind(np.float64, (ROWS, len(result.classes)))
        outputs["probabilities"] = result.probabilities, kind
    return outputs


def _typed_labels(labels: np.ndarray) -> np.ndarray:
    if _sort_of(labels) == "text":
        return text_array(labels.tolist(), "y")
    if labels.dtype.kind not in "biuf":
        raise NotExportableError(
            f"ONNX has no type for a label such as {labels[0]!r}: fit on text or numbers"
        )
    return labels


def _sort_of(labels: Any) -> str:
    if all(isinstance(label, str) for label in labels):
        return "text"
    kind = np.asarray(labels).dtype.kind
    return "number" if kind in "iuf" else kind
