"""`tercet export`"""

from typing import Annotated

from typer import Option

from tercet.cli.arguments import ModelPath
from tercet.cli.terminal import tell


def export(
    model: ModelPath,
    *,
    onnx: Annotated[str, Option("--onnx", metavar="FILE", help="The ONNX file to write.")],
) -> None:
    """Write a saved model as ONNX.

    Its encoding of categories, dates and gaps is inside.
    """
    from tercet.cli.outputs import STANDARD_OUTPUT, check_output
    from tercet.cli.saved import SavedModel
    from tercet.io.atomic import atomic_write
    from tercet.io.onnx_export import to_onnx

    if onnx == STANDARD_OUTPUT:
        raise ValueError("--onnx needs the name of a file, such as model.onnx")
    check_output(onnx, model)
    try:
        exported = to_onnx(SavedModel.load(model).model)
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    with atomic_write(onnx) as file:
        file.write(exported.SerializeToString())
    inputs = ", ".join(value.name for value in exported.graph.input)
    outputs = ", ".join(value.name for value in exported.graph.output)
    tell(f"Wrote {onnx}. Inputs: {inputs}. Outputs: {outputs}.")
