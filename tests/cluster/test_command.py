"""`tercet fit --cluster`, against the same rows in one file."""

import numpy as np
import pandas as pd
import pytest

from tercet import load
from tests.cli.conftest import tercet  # noqa: F401
from tests.cluster.samples import assert_same_trees, mixed_table


@pytest.fixture
def run(tercet, client):  # noqa: F811
    def command(line, cluster=client.scheduler.address, fails=False):
        return tercet(line, *["--cluster", cluster] * bool(cluster), fails=fails)

    return command


def write_parts(folder, frame):
    """CSV and Parquet, sorted by label, in two column orders, with an empty file and strangers."""
    (folder / "parts" / "more").mkdir(parents=True)
    frame.to_csv(folder / "whole.csv", index=False)
    frame[:40].to_csv(folder / "parts/a.csv", index=False)
    frame[:0].to_csv(folder / "parts/b.csv", index=False)
    frame[40:2000].iloc[:, ::-1].to_csv(folder / "parts/c.csv.gz", index=False)
    frame[2000:].to_parquet(folder / "parts/more/d.parquet")
    (folder / "parts/_SUCCESS").touch()
    (folder / "parts/notes.md").write_text("Three files")


def test_a_folder_gives_the_model_of_one_file(run, tmp_path):
    X, y = mixed_table(3)
    frame = X.assign(size=X["size"].round(4), label=y.mask(y.index == 7), w=y.index % 3)
    write_parts(tmp_path, frame)
    options = "--target label --weight w --model boosting --set n_estimators=5 --json"
    found = run(f"fit parts {options}")
    expected = run(f"fit whole.csv {options} --out whole.tercet", None).json
    assert_same_trees(load("model.tercet"), load("whole.tercet"))
    assert "notes.md" in found.err and "a.csv: Left out 1 row" in found.err
    summary = found.json
    assert summary.keys() == expected.keys()
    for name in "rows", "rows_without_target", "classes", "task":
        assert summary[name] == expected[name]
    assert summary["baseline_prediction"] == pytest.approx(expected["baseline_prediction"])
    assert summary["scored_rows"] == pytest.approx(400, rel=0.2)
    assert summary["scores"]["log_loss"] == pytest.approx(expected["scores"]["log_loss"], rel=0.1)
    assert len(run("predict model.tercet parts/a.csv", None).rows) == 40


def test_a_group_is_held_out_from_every_file(run, tmp_path):
    random = np.random.default_rng(0)
    places, levels = random.random(20), random.normal(size=20)
    for name in "ab":
        frame = pd.DataFrame({"shop": range(20), "x": places, "y": levels})
        pd.concat([frame] * 10).to_csv(tmp_path / f"shops-{name}.csv", index=False)
    line = "fit shops-*.csv --target y --model forest --set n_estimators=3 --json"
    assert run(f"{line} --drop shop").json["scores"]["r2"]["model"] > 0.99
    grouped = run(f"{line} --group shop").json
    assert grouped["scored_rows"] == 80 and grouped["scores"]["r2"]["model"] < 0.5


def test_the_automatic_model_on_a_local_cluster(run):
    result = run("fit penguins.csv --target species --set max_models=2", "local")
    assert "Read 344 rows" in result.out and "Leaderboard" in result.out
    assert load("model.tercet").score_ < 0.5


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ("zip,y\n01234,1\n04321,2\n", "", "--type 'zip=text'"),
        ("zip,y\n5 kg,1\n6 kg,2\n", "", "has the unit"),
        ("code,y\n5,1\n6,2\n", "", "Only one of"),
        ("zip,y\ninf,1\n6,2\n", "", "t2.csv: Column 'zip' is infinite on line 2"),
        ("", "--model svm", "cannot be trained on a cluster"),
        ("", "--report r.html", "omit it with --cluster"),
        ("", "--out t2.csv", "is an input"),
    ],
)
def test_mistakes(run, tmp_path, second, options, message):
    unit = " lb" * ("kg" in second)
    (tmp_path / "t1.csv").write_text(f"zip,y\n12345{unit},1\n54321{unit},2\n")
    (tmp_path / "t2.csv").write_text(second)
    assert message in run(f"fit t?.csv --target y --model linear {options}", fails=True).err
