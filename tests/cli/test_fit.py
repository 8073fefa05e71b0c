from contextlib import nullcontext
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tercet import C45Classifier, load, read_table
from tercet.cli.families import FAMILIES

FIT = "fit penguins.csv --target species"


def write(name="data.csv", **columns):
    pl.DataFrame(columns).write_csv(name)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_classifies(tercet, family):
    limit = "--set max_models=2" * (family == "auto")
    scores = tercet(f"{FIT} --model {family} --json {limit}").json["scores"]
    assert scores["accuracy"]["model"] > 0.9
    assert scores["accuracy"]["baseline"] == pytest.approx(152 / 344, abs=0.03)
    rows = tercet("predict model.tercet penguins.csv").rows
    assert len(rows) == 344
    assert list(rows[0]) == ["prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert "bill_length_mm" in tercet("show model.tercet").out


@pytest.mark.parametrize("family", [name for name in FAMILIES if FAMILIES[name].regressor])
def test_every_family_regresses(tercet, family):
    limit = "--set max_models=2" * (family == "auto")
    result = tercet(f"fit penguins.csv --target body_mass_g --model {family} --json {limit}")
    assert result.json["task"] == "regression" and result.json["rows"] == 342
    assert result.json["scores"]["r2"]["model"] > 0.55
    assert "Left out 2 rows with no 'body_mass_g'" in result.err


def test_the_report_names_columns_and_scores(tercet):
    lines = [line.split() for line in tercet(f"{FIT} --model c45 --drop YEAR").out.splitlines()]
    assert ["bill_depth_mm", "number", "2", "13.1", "to", "21.5"] in lines
    assert ["metric", "model", "constant", "baseline"] in lines
    assert "year" not in load("model.tercet").feature_names_in_


def test_the_saved_model_is_fitted_on_all_rows(tercet):
    tercet("fit penguins.csv --target Species --model c45 --set min_samples_leaf=5")
    frame = read_table("penguins.csv")
    own = C45Classifier(min_samples_leaf=5).fit(frame.drop("species"), frame["species"])
    assert own.to_text().strip() in tercet("show model.tercet").out


@pytest.mark.parametrize("rows", [400, 6000])
def test_scores_on_noise_are_at_chance(tercet, rows):
    rng = np.random.default_rng(0)
    write(x=rng.random(rows), y=rng.integers(2, size=rows))
    summary = tercet("fit data.csv --target y --model cart --json").json
    assert abs(summary["scores"]["accuracy"]["model"] - 0.5) < 0.08
    assert tercet("evaluate model.tercet data.csv --json").json["scores"]["accuracy"]["model"] == 1


def test_groups_are_kept_apart(tercet):
    rng = np.random.default_rng(0)
    person = np.arange(1000) // 10
    write(person=person, x=rng.random(100)[person], y=rng.integers(2, size=100)[person])

    leaky = tercet("fit data.csv --target y --model cart --drop person --json").json
    apart = tercet("fit data.csv --target y --model cart --group person --json").json
    assert leaky["scores"]["accuracy"]["model"] > 0.95
    assert apart["scores"]["accuracy"]["model"] < 0.7
    assert list(load("model.tercet").feature_names_in_) == ["x"]


def test_weights_count_in_fitting_and_scoring(tercet):
    write(x=[1] * 40, y=["a"] * 25 + ["b"] * 10 + ["c"] * 5, w=[1] * 25 + [10] * 10 + [0] * 5)
    summary = tercet("fit data.csv --target y --weight w --model c45 --json").json
    assert summary["classes"] == ["a", "b"] and summary["scored_rows"] == 35
    assert summary["scores"]["accuracy"]["model"] == pytest.approx(0.8)
    assert tercet("predict model.tercet data.csv").rows[0]["prediction"] == "b"


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([0, 1] * 30, "classification"),
        ([1.0, 2.0, 3.0] * 20, "classification"),
        ([True, False] * 30, "classification"),
        (list(range(60)), "regression"),
        ([0.5, 1.5] * 30, "regression"),
    ],
)
def test_the_target_decides_the_task(tercet, y, task):
    write(x=range(60), y=y)
    assert tercet("fit data.csv --target y --model cart --json").json["task"] == task
    other = ({"classification", "regression"} - {task}).pop()
    assert (
        tercet(f"fit data.csv --target y --model cart --json --task {other}").json["task"] == other
    )
    assert tercet("evaluate model.tercet data.csv --json").json["rows"] == 60


def test_libsvm_stays_sparse(tercet):
    signs = np.arange(60) % 2 * 2 - 1
    Path("train.svm").write_text("".join(f"{s:+d} 1:{s} 500000:1\n" for s in signs))
    Path("new.svm").write_text("+1 1:1\n-1 1:-1 600000:2\n")
    tercet("fit train.svm --target label --model linear")
    assert [row["prediction"] for row in tercet("predict model.tercet new.svm").rows] == [
        "+1",
        "-1",
    ]


def test_the_automatic_model_names_suspect_columns(tercet):
    frame = read_table("penguins.csv")
    frame.with_row_index("id").with_columns(copy="species").write_csv("data.csv")
    result = tercet("fit data.csv --target species --time-limit 600 --set max_models=2")
    assert "'id'" in result.err and "'copy'" in result.err and "Leaderboard" in result.out
    frame.with_columns(copy="species").write_csv("new.csv")
    assert len(tercet("predict model.tercet new.csv").rows) == 344


@pytest.mark.parametrize("model", ["--set max_models=1", "--model cart"])
def test_a_class_of_weight_zero_is_left_out_of_the_scores(tercet, model):
    summary = tercet(f"{FIT} --json {model} --set class_weight={{'Gentoo':0}}").json
    assert summary["classes"] == ["Adelie", "Chinstrap"] and summary["scored_rows"] == 220
    assert summary["scores"]["accuracy"]["model"] > 0.9


def test_a_feature_cannot_be_the_answer_or_the_weight(fitted):
    for option in "--target", "--weight":
        line = f"evaluate model.tercet penguins.csv {option} year"
        assert "model's own features" in fitted(line, fails=True).err


def test_ctrl_c_saves_the_best_model_so_far(tercet, monkeypatch):
    def interrupt(*progress):
        raise KeyboardInterrupt

    monkeypatch.setattr("tercet.auto.estimators.progress", lambda *_: nullcontext(interrupt))
    assert "Interrupted" in tercet(FIT).err
    scores = tercet("evaluate model.tercet penguins.csv --json").json["scores"]
    assert scores["accuracy"]["model"] > 0.9


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit nowhere.csv --target y", "nowhere.csv: No such file"),
        ("fit . --target y", "Is a directory"),
        ("fit penguins.csv", "--target"),
        ("fit penguins.csv --target specis", "did you mean 'species'"),
        (f"{FIT} --model trees", "'trees' is not one of"),
        (f"{FIT} --modle cart", "--model"),
        (f"{FIT} --model c45 --set confidense=0.1", "did you mean 'confidence'"),
        (f"{FIT} --model c45 --set confidence=high", "confidence must be"),
        (f"{FIT} --model c45 --set confidence", "NAME=VALUE"),
        (f"{FIT} --model c45 --time-limit 3", "--time-limit is for --model auto"),
        (f"{FIT} --task regression", "--task classification"),
        (f"{FIT} --drop species", "is the target"),
        (f"{FIT} --weight body_mass_g", "line 5"),
        (f"{FIT} --out no/model.tercet", "folder does not exist"),
        (f"{FIT} --out new/", "name a file"),
        (f"{FIT} --out predictions.csv", "is a table's name"),
        (f"{FIT} --model bagging --set estimator__max_depth=2", "Invalid parameter"),
        (f"{FIT} -t", "-t. See 'tercet fit --help'"),
        (f"{FIT} --type year", "COLUMN=TYPE"),
        ("fit penguins.csv --target body_mass_g --model id3", "classes only"),
        ("predict penguins.csv penguins.csv", "penguins.csv"),
    ],
)
def test_a_mistake_gets_one_line(tercet, line, cause):
    assert cause in tercet(line, fails=True).err
    assert not Path("model.tercet").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y\n", "no rows"),
        ("x,y\n1,a\n2,a\n", "in every row"),
        ("y\n1\n2\n", "No column is left"),
        ("x,y\n1.5,a\ninf,b\n", "'x' is infinite on line 3"),
        ("x,y\n" + "".join(f"1,c{i}\n" for i in range(1001)), "limit is 1,000"),
    ],
    ids=range(5),
)
def test_unusable_data_gets_one_line(tercet, content, cause):
    Path("data.csv").write_text(content)
    assert cause in tercet("fit data.csv --target y --model c45", fails=True).err


def test_a_row_number_gets_a_warning(tercet):
    pl.read_csv("penguins.csv").with_row_index("").write_csv("indexed.csv")
    command = "fit indexed.csv --target species --model c45"
    assert "'column_1' looks like a row id" in tercet(command).err
    assert "row id" not in tercet(f"{command} --drop column_1").err
