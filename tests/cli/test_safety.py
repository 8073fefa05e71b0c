"""Outputs do no harm: to files, to spreadsheets, or to the terminal."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

COMMAND = [sys.executable, "-m", "tercet"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")


def test_no_command_overwrites_its_input(fitted):
    os.symlink("penguins.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line in [
        "fit penguins.csv --target species --out ./penguins.csv",
        "predict model.tercet penguins.csv --out link.csv",
        "predict model.tercet penguins.csv --out model.tercet",
    ]:
        assert "is an input" in fitted(line, fails=True).err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_late_failure_leaves_the_old_output(fitted, monkeypatch):
    monkeypatch.setattr("tercet.io.reading.blocks.BLOCK_BYTES", 1000)
    Path("new.csv").write_text(Path("penguins.csv").read_text() + "cut,off\n")
    Path("out.csv").write_text("old")
    assert "Line 346" in fitted("predict model.tercet new.csv --out out.csv", fails=True).err
    assert Path("out.csv").read_text() == "old" and len(os.listdir()) == 4


def test_formulas_are_neutralised(tercet):
    formulas = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", " =A1", "\t=A1"]
    plain = ["-", "+1", "-2.5e3", "a=b", "+/-"]
    cells = formulas + plain
    labels = ["=HYPERLINK(1)", "-"] * 6
    pl.DataFrame({"=id": cells, "x": [0, 1] * 5 + [0], "y": labels[:11]}).write_csv("data.csv")
    tercet("fit data.csv --target y --model c45 --drop =id")
    rows = tercet("predict model.tercet data.csv --keep =id").rows
    assert [row["'=id"] for row in rows] == [f"'{cell}" for cell in formulas] + plain
    assert [row["prediction"] for row in rows[:2]] == ["'=HYPERLINK(1)", "-"]


def test_control_characters_do_not_reach_the_terminal(tercet):
    red, bell = "\x1b[31mred", "b\x07\x9b\u202e"
    columns = {f"x{red}": [red, bell] * 5, f"y{red}": [bell, red] * 5}
    pl.DataFrame(columns).write_csv("data.csv")
    results = [
        tercet("fit data.csv --model c45 --target", f"y{red}"),
        tercet("fit data.csv --model c45 --json --target", f"y{red}"),
        tercet("fit data.csv --target", red, fails=True),
        tercet("show model.tercet"),
        tercet("predict model.tercet data.csv --keep", f"x{red}"),
    ]
    for result in results:
        shown = result.out + result.err
        assert "red" in shown and shown.replace("\n", "").isprintable()
    tercet("predict model.tercet data.csv --out out.csv")
    assert pl.read_csv("out.csv")["prediction"][1] == red


@on_linux
def test_a_full_disk(fitted):
    for line in (
        "predict model.tercet penguins.csv",
        "fit penguins.csv --target species --model c45",
    ):
        assert "No space left" in fitted(f"{line} --out /dev/full", fails=True).err


@on_linux
def test_standard_input_and_a_closed_pipe(fitted):
    header, rows = Path("penguins.csv").read_bytes().split(b"\n", 1)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", "model.tercet", "-"], **pipes) as process:
        process.stdin.write(header + b"\n" + rows * 50)
        process.stdin.close()
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


@on_linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_the_old_output(fitted, number):
    Path("out.csv").write_text("old")
    command = [*COMMAND, "predict", "model.tercet", "-", "--out", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while len(os.listdir()) == 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert Path("out.csv").read_text() == "old" and len(os.listdir()) == 3
