"""The seconds that `--report` adds to `tercet fit`, imports included. Each case is a new process.

python -m benchmarks.report FOLDER TABLE:MODEL...

The tables are the folder's Parquet files, cut to 50,000 rows. The automatic model gets 5 seconds.
"""

import contextlib
import io
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from tercet.cli import reporting
from tercet.cli.main import run

ROWS = 50_000


def measure(source, model):
    report_on, seconds = reporting.report_on, []

    def timed(*arguments):
        began = time.perf_counter()
        report_on(*arguments)
        seconds.append(time.perf_counter() - began)

    reporting.report_on = timed
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        (table := pl.read_parquet(source).head(ROWS)).write_parquet("data.parquet")
        command = f"fit data.parquet --target target --model {model} --report report.html"
        with contextlib.redirect_stdout(io.StringIO()):
            run((command + " --time-limit 5" * (model == "auto")).split())
        size = Path("report.html").stat().st_size / 1000
    shape = f"{table.height:,} × {table.width - 1}"
    print(f"| {source.stem} | {shape} | {model} | {seconds[0]:.1f} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    print("| table | shape | model | seconds added | kB |\n|---|---|---|---|---|", flush=True)
    for case in sys.argv[2:]:
        name, model = case.split(":")
        source = Path(sys.argv[1], f"{name}.parquet").resolve()
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(source, model))
        process.start()
        process.join()
