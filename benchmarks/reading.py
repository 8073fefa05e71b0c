"""`read_table` against `polars.read_csv`, on generated CSV files.

A case is a kind of file and its megabytes, such as mixed-1000. The harness calls reading "fit".
"""

import atexit
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import tercet
from benchmarks.harness import Contestant, main

ROWS = 100_000
COLOURS = pl.Series(["red", "green", "light blue", "yellow", "grey"])


def columns(kind, rng):
    floats = {f"f{j}": (rng.normal(size=ROWS) * 10 ** (j % 3)).round(5) for j in range(10)}
    integers = {f"i{j}": rng.integers(10 ** (j % 5 + 1), size=ROWS) for j in range(20)}
    levels = {f"c{j}": COLOURS.gather(rng.integers(5, size=ROWS)) for j in range(3)}
    mixed = floats | dict(list(integers.items())[:5]) | levels
    if kind == "text":
        seconds = pl.Series(rng.integers(10**9, 2 * 10**9, size=ROWS))
        when = pl.from_epoch(seconds).dt.to_string("%Y-%m-%d %H:%M:%S")
        return mixed | {"when": when, "name": "Smith, J" + seconds.cast(pl.String)}
    return {"mixed": mixed, "floats": floats, "integers": integers}[kind]


def write_file(case):
    kind, megabytes = case.split("-")
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path, rng = Path(folder.name, "table.csv"), np.random.default_rng(0)
    with path.open("wb") as file:
        while file.tell() < int(megabytes) * 10**6:
            pl.DataFrame(columns(kind, rng)).write_csv(file, include_header=not file.tell())
    return path


def csv(case, options):
    path = write_file(case)
    # Only the row count is kept, so that one reader's frame does not crowd the next.
    return {
        "tercet": Contestant(lambda: tercet.read_table(path).height, quality=float),
        "polars": Contestant(lambda: pl.read_csv(path, try_parse_dates=True).height, quality=float),
    }


if __name__ == "__main__":
    main({"csv": (["mixed-1000", "floats-1000", "integers-1000", "text-1000"], csv)})
