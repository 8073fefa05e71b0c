import base64
import html.parser
import itertools

import numpy as np
import polars as pl
import pytest

from tercet.cli.main import run


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.pieces = path, [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append(data)

    @property
    def charts(self):
        """Each chart's SVG, by title."""
        return {
            found["alt"].removeprefix("Chart: "): base64.b64decode(
                found["src"].split(",")[1]
            ).decode()
            for tag, found in self.tags
            if tag == "img"
        }


@pytest.fixture(autouse=True)
def steady_clock(monkeypatch):
    """So that a busy machine does not shorten the page."""
    monkeypatch.setattr("tercet.report.influence.perf_counter", itertools.count(0, 1e-4).__next__)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Fits on a frame, through the command line, and returns the page."""
    monkeypatch.chdir(tmp_path)

    def make(frame, options, *more, name="data.csv"):
        frame.write_csv(name)
        assert run(["fit", name, "--report", "report.html", *options.split(), *more]) == 0
        return Page(tmp_path / "report.html")

    return make


@pytest.fixture
def table():
    """`y` and `amount` follow `signal` and `kind`, and not `noise`."""
    rng = np.random.default_rng(0)
    signal, kind = rng.normal(size=240), rng.choice(["u", "v"], 240)
    amount = 2 * signal + (kind == "v") + rng.normal(size=240) / 2
    y = np.where(amount > 0.5, "yes", "no")
    columns = {"noise": rng.normal(size=240), "signal": signal, "kind": kind}
    return pl.DataFrame(columns | {"amount": amount, "y": y})


@pytest.fixture
def awkward(table):
    """With markup, formulas, Chinese and long words in its names, levels and classes."""
    return table.select(
        pl.col("noise").alias("w" * 70),
        pl.col("signal").alias("<script>x=1</script>"),
        pl.col("kind").replace({"u": "北京 $a$", "v": "</text><i>"}).alias('城市" onload="x'),
        pl.col("y").replace({"yes": "是 & <u>", "no": "{{ 7*7 }}"}).alias("</title>结果"),
    )
