"""`predict` and `evaluate`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from tercet import C45Classifier, load, read_table, save

PREDICT = "predict model.tercet"


def penguins():
    return pl.read_csv("penguins.csv", infer_schema=False)


def test_predictions_are_the_model_s_own(fitted):
    fitted(f"{PREDICT} penguins.csv --out out.csv")
    fitted(f"{PREDICT} penguins.csv --out out.parquet")
    model, X = load("model.tercet"), read_table("penguins.csv").drop("species")
    for written in pl.read_csv("out.csv"), pl.read_parquet("out.parquet"):
        np.testing.assert_array_equal(written["prediction"], model.predict(X))
        np.testing.assert_array_equal(written.drop("prediction"), model.predict_proba(X))


def test_columns_are_matched_by_name_in_any_case_and_order(fitted):
    frame = penguins().drop("species").with_columns(pl.col("island", "sex").str.to_uppercase())
    frame = frame.select(reversed(frame.columns)).rename(str.upper)
    frame.with_columns(extra=pl.lit("01/02/2024")).write_csv("new.csv", separator=";")
    result = fitted(f"{PREDICT} new.csv")
    assert result.out == fitted(f"{PREDICT} penguins.csv").out and not result.err


def test_batches_change_nothing(fitted, monkeypatch):
    whole = fitted(f"{PREDICT} penguins.csv --keep year").out
    monkeypatch.setattr("tercet.io.reading.blocks.BLOCK_BYTES", 1000)
    monkeypatch.setattr("tercet.cli.saved.OUTPUT_CELLS", 21)
    assert fitted(f"{PREDICT} penguins.csv --keep year").out == whole


def test_a_missing_column_is_named(fitted):
    penguins().drop("island").write_csv("new.csv")
    assert "'island'" in fitted(f"{PREDICT} new.csv", fails=True).err


def test_a_column_that_was_empty_in_training_may_hold_anything(tercet):
    penguins().with_columns(remark=None).write_csv("train.csv")
    penguins().with_columns(remark=pl.lit("late")).write_csv("new.csv")
    tercet("fit train.csv --target species --model c45")
    assert tercet(f"{PREDICT} new.csv").out == tercet(f"{PREDICT} train.csv").out


def test_unseen_categories_are_counted(fitted):
    penguins().with_columns(pl.col("island").replace("Torgersen", "Atlantis")).write_csv("new.csv")
    result = fitted(f"{PREDICT} new.csv")
    assert len(result.rows) == 344 and "'island': 52 rows with a category unseen" in result.err


def test_a_file_without_rows_gives_the_header(fitted):
    penguins().clear().write_csv("new.csv")
    assert fitted(f"{PREDICT} new.csv").out == "prediction,p_Adelie,p_Chinstrap,p_Gentoo\n"


def test_one_row_is_read_as_the_training_file_was(tercet):
    rows = ["zip;day;size;y"]
    for k in range(40):
        rows.append(f"{k % 2}1234;{k % 28 + 1:02}/{k % 2 + 1:02}/2024;{k % 2}000,5;{'ab'[k % 2]}")
    Path("train.csv").write_text("\n".join(rows))
    Path("one.csv").write_text("zip;day;size\n11234;01/02/2024;1.000\n")
    for others in "--drop day --drop size", "--drop zip --drop size", "--drop zip --drop day":
        tercet(f"fit train.csv --target y --model c45 {others}")
        result = tercet(f"{PREDICT} one.csv")
        assert result.rows[0]["prediction"] == "b" and not result.err


def test_a_date_order_that_changes_between_batches_is_refused(tercet, monkeypatch):
    Path("train.csv").write_text("day,y\n" + "31/01/2024,a\n28/02/2024,b\n" * 5)
    Path("new.csv").write_text("day\n" + "01/02/2024\n" * 200 + "01/31/2024\n")
    tercet("fit train.csv --target y --model c45")
    monkeypatch.setattr("tercet.io.reading.blocks.BLOCK_BYTES", 1000)
    assert "--date-order mdy" in tercet(f"{PREDICT} new.csv", fails=True).err
    assert len(tercet(f"{PREDICT} new.csv --date-order mdy").rows) == 201


def test_another_unit_is_refused(tercet):
    Path("train.csv").write_text("size,y\n" + "1 kg,a\n9 kg,b\n" * 5)
    Path("new.csv").write_text("size\n900 g\n")
    tercet("fit train.csv --target y --model c45")
    assert "'kg'" in tercet(f"{PREDICT} new.csv", fails=True).err


def test_kept_columns_are_copied_as_written(fitted):
    penguins().head(2).with_columns(id=pl.Series(["1.50", "007.0"])).write_csv("new.csv")
    assert [row["id"] for row in fitted(f"{PREDICT} new.csv --keep ID").rows] == ["1.50", "007.0"]


@pytest.mark.parametrize("labels", [("+1", "-1"), ("TRUE", "FALSE"), ("-", "+"), ("01", "02")])
def test_labels_come_back_as_written(tercet, labels):
    Path("data.csv").write_text("x,y\n" + f"0,{labels[0]}\n1,{labels[1]}\n" * 5)
    tercet("fit data.csv --target y --model c45")
    rows = tercet(f"{PREDICT} data.csv").rows
    assert (rows[0]["prediction"], rows[1]["prediction"]) == labels
    assert float(rows[0][f"p_{labels[0]}"]) == 1
    assert tercet("evaluate model.tercet data.csv --json").json["scores"]["accuracy"]["model"] == 1


def test_a_model_saved_from_python(tercet):
    X = np.arange(20.0).reshape(10, 2)
    save(C45Classifier().fit(X, [3] * 5 + [7] * 5), "model.tercet")
    Path("new.csv").write_text("a,b,y\n0,1,3\n18,19,7\n")
    assert "2 columns without names" in tercet(f"{PREDICT} new.csv", fails=True).err
    assert "--target" in tercet("evaluate model.tercet new.csv", fails=True).err
    scores = tercet("evaluate model.tercet new.csv --target y --json").json["scores"]
    assert scores["accuracy"] == {"model": 1, "baseline": 0.5}
    assert "C45Classifier" in tercet("show model.tercet").out


def test_evaluate_agrees_with_scikit_learn(fitted):
    scores = fitted("evaluate model.tercet penguins.csv --json").json["scores"]
    frame = read_table("penguins.csv")
    y, model = frame["species"].to_numpy(), load("model.tercet")
    probabilities = model.predict_proba(frame.drop("species"))
    assert scores["log_loss"]["model"] == pytest.approx(metrics.log_loss(y, probabilities))
    expected = metrics.roc_auc_score(y, probabilities, multi_class="ovr")
    assert scores["roc_auc"]["model"] == pytest.approx(expected)


def test_evaluate_counts_strange_and_absent_answers(fitted):
    answers = pl.Series(["ADELIE", "Adelie", None, "Emperor"])
    penguins()[[0, 0, 0, 0]].with_columns(species=answers).write_csv("new.csv")
    result = fitted("evaluate model.tercet new.csv --json")
    assert result.json["rows"] == 3 and result.json["rows_without_target"] == 1
    assert result.json["scores"]["accuracy"]["model"] == pytest.approx(2 / 3)
    assert "'Emperor'" in result.err


def fit_steps(tercet, separator, row):
    """A tree that predicts i from the cell row(i), for i up to 59."""
    lines = [f"x{separator}y", *(f"{row(i)}{separator}{i}" for i in range(60))]
    Path("train.csv").write_text("\n".join(lines))
    tercet("fit train.csv --target y --model cart")


def predict_text(tercet, content):
    Path("new.csv").write_text(content)
    return tercet(f"{PREDICT} new.csv")


@pytest.mark.parametrize("content", ["x\n1\n\n3\n\n", 'x\n1\n""\n3\n""\n', "x,z\n1,a\n,\n3,b\n,\n"])
def test_empty_rows_get_predictions_too(tercet, content):
    fit_steps(tercet, ",", str)
    first, gap, third, last = (row["prediction"] for row in predict_text(tercet, content).rows)
    assert (first, third) == ("1.0", "3.0") and gap == last


@pytest.mark.parametrize(
    ("content", "expected"),
    [("x\n1,5\n", "1.0"), ("x;z\n1.500;a\n", "59.0"), ("x,z\n1.500,a\n", "1.0")],
)
def test_decimal_commas_carry_over_only_to_files_like_the_training_file(tercet, content, expected):
    fit_steps(tercet, ";", "{},5".format)
    assert predict_text(tercet, content).rows == [{"prediction": expected}]


def test_a_lost_percent_sign_gets_a_warning(tercet):
    fit_steps(tercet, ",", "{}%".format)
    assert "no % sign" in predict_text(tercet, "x\n0.12\n").err
    assert not predict_text(tercet, "x\n12%\n").err


@pytest.mark.parametrize("labels", [("0.50", "2"), ("31/01/2024", "01/02/2024"), ("1.1", "1.1a")])
def test_classes_are_recognised_as_the_training_file_spells_them(tercet, labels):
    Path("train.csv").write_text("x,y\n" + "".join(f"{i},{labels[i > 9]}\n" for i in range(20)))
    tercet("fit train.csv --target y --model cart --task classification")
    scores = tercet("evaluate model.tercet train.csv --json").json["scores"]
    assert scores["accuracy"]["model"] == 1
