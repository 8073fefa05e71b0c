"""Files that a release saved must open in every later one, and give the answers they gave then.

The files in `released/` are never rewritten. `python -m tests.io.test_released_files` adds one for
each listed estimator that has none in the current format.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tercet
from tercet.io.model_container import VERSION
from tercet.io.model_file import load_with_about
from tests.contract.samples import mixed_sample, outputs
from tests.listed import all_listed

FOLDER = Path(__file__).parent / "released"
FILES = sorted(FOLDER.glob("version-*/*.tercet"))


def with_dates(X):
    return X.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) % 40, "D"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_gives_its_old_answers(path):
    model, about = load_with_about(path)
    found = outputs(model, with_dates(pd.DataFrame(about["rows"])))
    # Kernel models may work in float32, whose rounding differs between CPUs.
    np.testing.assert_allclose(found, about["answers"], atol=1e-4)


def test_every_estimator_has_a_released_file():
    names = {path.stem.partition("-")[0] for path in FILES}
    assert {name for name in tercet.__all__ if isinstance(getattr(tercet, name), type)} <= names


def add_missing_files():
    folder = FOLDER / f"version-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for listed in all_listed():
        if not (path := folder / f"{listed}.tercet").exists():
            X, y = mixed_sample(listed, rows=60)
            y[::4] = y[::4][::-1].copy()  # noise keeps boosted models small
            if listed.classifies:
                y = np.where(X["w[kg]"] > 1, "big", np.where(y, "yes", "no"))
            model, rows = listed.make().fit(with_dates(X), y), X[:12]
            answers = outputs(model, with_dates(rows)).tolist()
            plain = rows.astype(object).where(rows.notna(), None).to_dict("list")
            tercet.save(model, path, about={"rows": plain, "answers": answers})


if __name__ == "__main__":
    add_missing_files()
