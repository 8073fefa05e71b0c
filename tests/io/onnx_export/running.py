"""Running an exported model as a user would, from its metadata alone."""

import json
import warnings

import numpy as np
import onnx
import pandas as pd
import pytest

from tercet import to_onnx

onnxruntime = pytest.importorskip("onnxruntime", reason="it has no build for this Python")


def session_of(exported):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def fact(session, name):
    return json.loads(session.get_modelmeta().custom_metadata_map[f"tercet.{name}"])


def as_numbers(column):
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    return column.to_numpy(np.float64, na_value=np.nan)


def feed(session, X):
    inputs = fact(session, "inputs")
    if "column" not in inputs[0]:
        return {"X": np.asarray(X, np.float64)}
    values = {}
    for entry, typed, (_, column) in zip(
        inputs, session.get_inputs(), pd.DataFrame(X).items(), strict=True
    ):
        if typed.type == "tensor(string)":
            texts = [entry["gap"] if pd.isna(value) else str(value) for value in column]
            values[entry["input"]] = np.array(texts, object)
        else:
            values[entry["input"]] = as_numbers(column)
    return values


def run(session, X):
    names = fact(session, "outputs")
    return dict(zip(names, session.run(list(names.values()), feed(session, X)), strict=True))


def assert_same(model, X):
    """Labels must be equal, and numbers close. Returns the exported model."""
    session = session_of(exported := to_onnx(model))
    # Tercet may evaluate a kernel in float32.
    has_kernel = repr(model).count("SV") > repr(model).count("LinearSVC")
    tolerance = 1e-4 if has_kernel or hasattr(model, "leaderboard_") else 1e-9
    for rows in X, X[:1]:
        with warnings.catch_warnings(action="ignore"):
            predicted = model.predict(rows)
            expected = {"label" if hasattr(model, "classes_") else "value": predicted}
            if hasattr(model, "predict_proba"):
                expected["probabilities"] = model.predict_proba(rows)
        got = run(session, rows)
        assert got.keys() == expected.keys()
        for name, values in expected.items():
            assert got[name].shape == values.shape
            if name == "label":
                np.testing.assert_array_equal(got[name], values)
            else:
                np.testing.assert_allclose(got[name], values, rtol=tolerance, atol=tolerance)
    return exported
