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
    "tercet.classes; a regressor gives each row's value. The metadata tercet.inputs and "
    "tercet.outputs name them all."
)


def to_onnx(model: Any) -> "onnx.ModelProto":
    """The model as ONNX, with the encoding of categories, dates and gaps inside.

    A model fitted on an array of numbers takes one float64 matrix, `X`. One fitted on a frame takes
    a vector for each column, under its name: strings for text, and float64 for all else. The
    outputs are `label` and perhaps `probabilities`, or `value`. What cannot be exported exactly
    raises `NotExportableError`, a ValueError.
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
    labels = _labels(result)
    outputs = {"label": (look_up(labels, result.position.reshape(-1)), Kind(labels.dtype, (ROWS,)))}
    if result.probabilities:
        kind = Kind(np.float64, (ROWS, len(result.classes)))
        outputs["probabilities"] = result.probabilities, kind
    return outputs


def _labels(choice: Choice) -> np.ndarray:
    classes = choice.classes
    is_text = all(isinstance(label, str) for label in classes)
    if not is_text and classes.dtype.kind not in "biuf":
        raise NotExportableError(
            f"ONNX has no type for a label such as {classes[0]!r}: fit on text or numbers"
        )
    for label in choice.abstention:
        extra = np.array([label])
        if _sort_of(extra) != ("U" if is_text else _sort_of(classes)):
            raise NotExportableError(
                f"abstain_label={label!r} is not of the labels' type, and an ONNX output has one "
                "type: choose another with set_params(abstain_label=...)"
            )
        classes = np.concatenate([classes, extra])
    return text_array(classes.tolist(), "y") if is_text else classes


def _sort_of(labels: np.ndarray) -> str:
    return "number" if labels.dtype.kind in "iuf" else labels.dtype.kind
