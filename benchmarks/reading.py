"""`read_table` against the CSV readers of Polars and pandas, on generated files.

A case is a kind of file and its megabytes, such as mixed-1000. In the suite `tables`, 0.01 is
200 rows, 3 is about 20,000, and the kind `wide` has 1,000 columns. The harness calls reading "fit".
"""

import atexit
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import tercet
from benchmarks.harness import Contestant, main

COLOURS = pl.Series(["red", "green", "light blue", "yellow", "grey"])


def columns(kind, rows, rng):
    width = 1000 if kind == "wide" else 10
    floats = {f"f{j}": (rng.normal(size=rows) * 10 ** (j % 3)).round(5) for j in range(width)}
    integers = {f"i{j}": rng.integers(10 ** (j % 5 + 1), size=rows) for j in range(20)}
    levels = {f"c{j}": COLOURS.gather(rng.integers(5, size=rows)) for j in range(3)}
    mixed = floats | dict(list(integers.items())[:5]) | levels
    if kind == "text":
        seconds = pl.Series(rng.integers(10**9, 2 * 10**9, size=rows))
        when = pl.from_epoch(seconds).dt.to_string("%Y-%m-%d %H:%M:%S")
        return mixed | {"when": when, "name": "Smith, J" + seconds.cast(pl.String)}
    return {"mixed": mixed, "floats": floats, "wide": floats, "integers": integers}[kind]


def write_file(case):
    kind, megabytes = case.split("-")
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path, rng = Path(folder.name, "table.csv"), np.random.default_rng(0)
    rows = 100_000 if float(megabytes) >= 100 else 200
    with path.open("wb") as file:
        while file.tell() < float(megabytes) * 10**6:
            pl.DataFrame(columns(kind, rows, rng)).write_csv(file, include_header=not file.tell())
    return path


def csv(case, options):
    path, dates = write_file(case), ["when"] * case.startswith("text")
    # Only the row count is kept, so that one reader's frame does not crowd the next.
    return {
        "tercet": Contestant(lambda: tercet.read_table(path).height, quality=float),
        "polars": Contestant(lambda: pl.read_csv(path, try_parse_dates=True).height, quality=float),
        "pandas": Contestant(lambda: len(pd.read_csv(path, parse_dates=dates)), quality=float),
    }


if __name__ == "__main__":
    large = ["mixed-1000", "floats-1000", "integers-1000", "text-1000"]
    tables = ["mixed-0.01", "text-0.01", "wide-1", "mixed-3", "text-3", "wide-16"]
    main({"csv": (large, csv), "tables": (tables, csv)})
