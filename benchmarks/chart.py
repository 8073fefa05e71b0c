"""Draws the README's chart from the headline table of docs/benchmarks.md.

python -m benchmarks.chart
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"


def headlines():
    section = (DOCS / "benchmarks.md").read_text("utf-8").split("## Headlines")[1].split("##")[0]
    return re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+)x \|", section, re.MULTILINE)


def draw():
    rows = headlines()[::-1]
    figure = Figure(figsize=(7.5, 0.9 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [work for work, _, _ in rows], [float(ratio) for _, _, ratio in rows], color="#3b6ea8"
    )
    axes.bar_label(bars, [f"{ratio}x {peer}" for _, peer, ratio in rows], padding=4, fontsize=9)
    axes.set(xscale="log", xlim=(1, 150), title="Times as fast as the fastest peer, in fitting")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    draw()
