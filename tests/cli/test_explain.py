from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tercet import explain, load, read_table
from tercet.cli import explaining, saved


def from_python(**options):
    model = load("model.tercet")
    X = read_table("penguins.csv")[model.schema_.names]
    return explain(model, X, **{name: X[rows] for name, rows in options.items()})


def test_one_row_is_what_python_gives(fitted, monkeypatch):
    monkeypatch.setattr(saved, "OUTPUT_CELLS", 100)  # several batches
    shown, expected = (
        fitted("explain model.tercet penguins.csv --row 200 --json").json,
        from_python(),
    )
    k = expected.outputs.index(shown["class"])
    assert (shown["place"], shown["prediction"]) == ("line 202", shown["class"])
    by_name = {entry["column"]: entry["contribution"] for entry in shown["columns"]}
    assert_allclose([by_name[name] for name in expected.columns], expected.values[200, :, k])
    assert shown["base"] + sum(by_name.values()) == pytest.approx(shown["output"])
    text = fitted("explain model.tercet penguins.csv --row 200 --top 2").out
    assert f"probability of {shown['class']}" in text and "other columns" in text


def test_the_summary_averages_all_rows_or_a_sample(fitted, monkeypatch):
    monkeypatch.setattr(saved, "OUTPUT_CELLS", 100)
    columns = fitted("explain model.tercet penguins.csv --json").json["columns"]
    sizes = [entry["mean_absolute_contribution"] for entry in columns]
    assert_allclose(sizes, np.sort(from_python().mean_absolute)[::-1])
    monkeypatch.setattr(explaining, "SUMMARY_ROWS", 50)
    assert "50 of the 344 rows" in fitted("explain model.tercet penguins.csv").out


def test_all_contributions_are_written_against_a_background(fitted, monkeypatch):
    monkeypatch.setattr(explaining, "CELLS_PER_STEP", 1000)
    Path("few.csv").write_text("\n".join(Path("penguins.csv").read_text().splitlines()[:11]))
    fitted("explain model.tercet penguins.csv --out why.parquet --background few.csv")
    written, expected = pl.read_parquet("why.parquet"), from_python(background=slice(10))
    last = written.filter(pl.col("class") == expected.outputs[2])
    assert last["row"].to_list() == list(range(344))
    assert_allclose(last[list(expected.columns)], expected.values[:, :, 2], atol=1e-12)


def test_names_stay_text_and_never_clash(tercet):
    lines = [f"{i},{'ab'[i % 2]}\x1b[31m,{i + i % 2 * 9}" for i in range(40)]
    Path("odd.csv").write_text("\n".join(["base,=cmd(),y", *lines]))
    tercet("fit odd.csv --target y --model svm --task regression")
    assert tercet("explain model.tercet odd.csv --out -").out.startswith(
        "_row,_base,_output,base,'=cmd()"
    )
    assert "\x1b" not in tercet("explain model.tercet odd.csv --row 0").out


def test_sparse_files(tercet):
    Path("few.svm").write_text("\n".join(f"{i % 2} {1 + i % 2}:1 {3 + i % 9}:2" for i in range(60)))
    tercet("fit few.svm --target target --model svm")
    assert tercet("explain model.tercet few.svm --json").json["rows"] == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--row 344", "has 344 rows, counted from 0"),
        ("--out penguins.csv", "is an input"),
        ("--out why.csv --row 1", "omit"),
    ],
)
def test_mistakes_get_one_line(fitted, arguments, message):
    assert message in fitted(f"explain model.tercet penguins.csv {arguments}", fails=True).err
