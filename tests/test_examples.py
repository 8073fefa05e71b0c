"""Each example runs, and draws the picture that the docs show."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    picture = f"{script.stem}.png"
    assert capsys.readouterr().out and plt.imread(picture).std() > 0.05
    assert (ROOT / "docs" / "images" / picture).exists()
    assert f"(images/{picture})" in (ROOT / "docs" / "examples.md").read_text(encoding="utf-8")
