"""The real tables that lie beside a developer's checkout. Tests that need them skip elsewhere."""

from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_file(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
    return path


def real_table(name):
    """(X, y), as pandas objects."""
    frame = pd.read_parquet(shared_file(f"data/{name}.parquet"))
    return frame.drop(columns="target"), frame["target"]
