"""Altered files must be refused or harmless. Bounds checks turn an overrun into a failure here."""

import os

import numpy as np
import pandas as pd
import pytest

import tercet
from tests.io.model_tampering import fuzz
from tests.listed import for_each

pytestmark = pytest.mark.kernels
ROUNDS = int(os.environ.get("TERCET_FUZZ_ROUNDS", 10))


@for_each()
def test_no_altered_file_makes_a_kernel_overrun(listed, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    X["d"] = rng.choice(list("pqrs"), 60)
    y = X["a"] + (X["d"] == "p")
    X.loc[::7, "b"] = np.nan
    model = listed.make(n_jobs=1).fit(X, np.digitize(y, [0, 1]) if listed.classifies else y)
    tercet.save(model, tmp_path / "m.tercet")
    assert fuzz(tmp_path / "m.tercet", X, 0, ROUNDS) == []


def test_an_automatic_model_with_warped_columns(tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 3))
    y = np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5])
    model = tercet.AutoClassifier(cv=2, max_models=3, time_limit=600, n_jobs=1).fit(X, y)
    assert any(member.parts[0].warp for member in model.members_)
    tercet.save(model, tmp_path / "m.tercet")
    assert fuzz(tmp_path / "m.tercet", X, 0, ROUNDS) == []
