import json
import shlex
import xml.etree.ElementTree as xml
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

from tercet.cli.families import FAMILIES
from tercet.cli.main import run

CLASSES, NUMBERS = "--target y --drop amount", "--target amount --drop y"
SECTIONS = ["scores", "leaderboard", "columns", "tree", "data", "reproduce"]


def sections(page):
    return [found["id"] for tag, found in page.tags if tag == "section"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_model_gets_a_whole_page(report, table, family, capsys):
    limit = " --time-limit 1" * (family == "auto")
    page = report(table, f"{CLASSES} --json --model {family}{limit}")
    accuracy = json.loads(capsys.readouterr().out)["scores"]["accuracy"]["model"]
    assert sections(page) == SECTIONS and f"right class {accuracy:.1%} of" in page.text
    assert list(page.charts)[:4] == ["ROC curve", "Precision and recall", "Calibration", "signal"]
    assert ("Combining" if family == "auto" else "Nothing was combined") in page.text


def test_regression_with_weights_groups_and_warnings(report, table):
    table = table.with_columns(
        w=pl.int_range(240) % 3, g=pl.int_range(240) // 8, amount=pl.col("amount").shift(1)
    )
    page = report(table, f"{NUMBERS} --model linear --weight w --group g")
    assert sections(page) == ["warnings", *SECTIONS]
    assert "Left out 1 row with no 'amount'" in page.text and "Dropped: y." in page.text
    assert "On 160 rows" in page.text and "any row of the same g" in page.text
    assert "Residuals" in page.charts


def test_a_model_without_probabilities_has_no_curves_of_them(report, table):
    page = report(table, f"{CLASSES} --model svm --set probability=false")
    assert "gives no probabilities" in page.text and next(iter(page.charts)) == "signal"


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1, 2], "y": ["a", "b"]},
        {"x": [1, 2, 3], "y": [0.5, 0.5, 0.5]},
        {"x": [1] * 12, "y": ["a"] * 11 + ["b"]},
        {"x": [f"level {k % 30}" for k in range(120)], "y": [f"c{k % 30}" for k in range(120)]},
    ],
)
def test_odd_tables(report, columns):
    family = "c45" if len(columns["x"]) > 100 else "forest"
    page = report(pl.DataFrame(columns), f"--target y --model {family}")
    assert (
        sections(page)[-6:] == SECTIONS and "nan" not in page.text.lower().replace("%", " ").split()
    )


def test_wide_sparse_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = (np.random.default_rng(0).random((300, 400)) < 0.02) * 1.0
    X[::2, 123] = 5
    dump_svmlight_file(X, X[:, 123] > 1, "rows.svm")
    assert run(["fit", "rows.svm", "--target=y", "--model=linear", "--report=r.html"]) == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert "that trees split on most" in page and 'alt="Chart: x123"' in page


def test_names_stay_text(report, awkward):
    page = report(awkward, "--model cart --target", awkward.columns[-1])
    assert not {"script", "u"} & {tag for tag, _ in page.tags}
    assert not any("onload" in found for _, found in page.tags)
    assert all(name in page.text for name in [*awkward.columns, *awkward[:, -1].unique()])
    drawn = "".join(xml.fromstring(page.charts[awkward.columns[2]]).itertext())
    assert "北京 $a$" in drawn and "</text><i>" in drawn
    links = [found.get("src") or found.get("href") for _, found in page.tags]
    assert all(link.startswith(("data:", "#")) for link in filter(None, links))


def test_the_command_reads_back_as_it_was_typed(report, table):
    name, target = "it's $(a) table.csv", "a; b `c`"
    page = report(table.rename({"y": target}), "--model cart --target", target, name=name)
    command = next(piece for piece in page.pieces if piece.startswith("tercet fit"))
    typed = ["fit", name, "--report", "report.html", "--model", "cart", "--target", target]
    assert shlex.split(command) == ["tercet", *typed] and "'a; b `c`'" in command


@pytest.mark.parametrize("path", ["data.csv", "link.csv", "./model.tercet", "-", "no/r.html", "."])
def test_a_bad_path_is_refused_before_any_work(table, tmp_path, monkeypatch, capsys, path):
    monkeypatch.chdir(tmp_path)
    table.write_csv("data.csv")
    Path("link.csv").symlink_to("data.csv")
    assert run(["fit", "data.csv", "--target=y", "--model=cart", f"--report={path}"]) == 1
    assert capsys.readouterr().err.startswith("error: ")
    assert pl.read_csv("data.csv").equals(table) and not Path("model.tercet").exists()


def test_a_failure_leaves_the_old_report_and_the_new_model(table, tmp_path, monkeypatch):
    def interrupt(run):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tercet.report.page.small_tree", interrupt)
    table.write_csv("data.csv")
    Path("r.html").write_text("old")
    assert run(["fit", "data.csv", "--target=y", "--model=cart", "--report=r.html"]) == 130
    assert Path("r.html").read_text() == "old" and Path("model.tercet").exists()
