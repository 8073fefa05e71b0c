import csv
import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from tercet.cli.main import run

PENGUINS = Path(__file__).resolve().parents[2] / "examples" / "penguins.csv"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def tercet(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder that holds penguins.csv."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, tmp_path)

    def command(line, *more, fails=False):
        result = Result(run([*line.split(), *more]), *capsys.readouterr())
        assert bool(result.status) == fails, result.err
        if fails:
            errors = [line for line in result.err.splitlines() if not line.startswith("warning: ")]
            assert len(errors) == 1 and errors[0].startswith("error: ")
        return result

    return command


@pytest.fixture
def fitted(tercet):
    """With a tree for penguins.csv in model.tercet."""
    tercet("fit penguins.csv --target species --model c45")
    return tercet
