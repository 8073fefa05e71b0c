"""Files past the limits are refused quickly, in a process with little memory and time."""

import gzip
import subprocess
import sys

import polars as pl
import pytest
import xlsxwriter

CAPPED_READER = """
import resource, sys
import tercet
from tercet.io.reading.messages import ReadError

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        print(tercet.read_table(path).shape)
    except ReadError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_refusals_under_a_cap(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(b"0,0\n" * (1 << 20)) * 100)
    (tmp_path / "wide").write_text(("a," * 200_000 + "\n") * 3)
    (tmp_path / "long").write_bytes(gzip.compress(b"a" * (1 << 20)) * 80)
    (tmp_path / "index").write_text("1 2000000000:1\n")
    with xlsxwriter.Workbook(tmp_path / "far") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    nothing = pl.repeat(None, 30_000_000, dtype=pl.Boolean)
    pl.LazyFrame().select(nothing.alias(str(j)) for j in range(10)).sink_parquet(
        tmp_path / "rows", row_group_size=1 << 23
    )
    paths = sorted(tmp_path.iterdir())
    command = [sys.executable, "-c", CAPPED_READER, *paths]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == len(paths) and all("limit" in line for line in lines), lines
