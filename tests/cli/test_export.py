import csv
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tercet import read_table
from tests.io.onnx_export.running import onnxruntime, run


def test_the_file_predicts_as_the_command_does(fitted):
    assert "Outputs: label, probabilities" in fitted("export model.tercet --onnx model.onnx").err
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    frame = read_table("penguins.csv").to_pandas()[[value.name for value in session.get_inputs()]]
    got = run(session, frame)
    _, *rows = csv.reader(fitted("predict model.tercet penguins.csv").out.splitlines())
    assert got["label"].tolist() == [row[0] for row in rows]
    np.testing.assert_allclose(got["probabilities"], np.array(rows)[:, 1:].astype(float), atol=1e-6)


@pytest.mark.parametrize(
    "output, cause",
    [("./model.tercet", "is an input"), ("-", "name of a file"), ("no/model.onnx", "folder")],
)
def test_bad_outputs(fitted, output, cause):
    before = Path("model.tercet").read_bytes()
    assert cause in fitted(f"export model.tercet --onnx {output}", fails=True).err
    assert Path("model.tercet").read_bytes() == before


def test_without_the_onnx_package_the_old_file_stays(fitted, monkeypatch):
    Path("model.onnx").write_text("old")
    monkeypatch.setitem(sys.modules, "onnx", None)
    failure = fitted("export model.tercet --onnx model.onnx", fails=True)
    assert 'pip install ".[onnx]"' in failure.err
    assert Path("model.onnx").read_text() == "old"
