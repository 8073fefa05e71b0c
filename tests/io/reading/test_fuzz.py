"""Seeded fuzzing. Set TERCET_FUZZ_ROUNDS for a longer run."""

import csv
import gzip
import io
import os
import random
from compression import zstd

import polars as pl
import pytest

from tercet.io.reading import delimited
from tercet.io.reading.messages import ReadError
from tests.io.reading.test_formats import ARFF, BOOKS
from tests.io.reading.test_layouts import CLEAN, SAME

pytestmark = pytest.mark.filterwarnings("ignore::tercet.io.reading.messages.ReadWarning")
ROUNDS = int(os.environ.get("TERCET_FUZZ_ROUNDS", 20))
PIECES = [*",;\t\"'\n\r .-0%{}:?\\\0é", '""', "\r\n", ",,", "1e999", "007", "Total", "1/2/2024"]


def parquet():
    file = io.BytesIO()
    pl.read_csv(CLEAN.encode()).write_parquet(file)
    return file.getvalue()


SEEDS = {
    "csv": CLEAN.encode(),
    "quoted": SAME["quotes"].encode(),
    "numbers": b"a,b,c\n" + b"1,2.5,30\n4,0.5,6\n" * 3,
    "titled": SAME["padded titles"].encode(),
    "arff": ARFF.encode(),
    "libsvm": b"+1 1:0.5 3:2\n-1 2:1\n+1 1:1 4:1e-3\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "zstd": zstd.compress(CLEAN.encode()),
    "xlsx": BOOKS["xlsx"],
    "ods": BOOKS["ods"],
    "parquet": parquet(),
}


def mutated(content, rng):
    for _ in range(rng.randint(1, 3)):
        at, piece = rng.randrange(len(content) + 1), rng.choice(PIECES).encode()
        content = rng.choice(
            [
                content[:at] + piece + content[at:],
                content[:at] + piece + content[at + len(piece) :],
                content[:at] + content[at + rng.randint(1, 5) :],
                content[:at] + piece + content[at:].replace(b",", piece + b",", 1),
                content[: max(at, len(content) - 20)],
            ]
        )
    return content


def outcome(read, content, **options):
    try:
        frame = read(content, **options)
    except ReadError as error:
        return str(error)
    return frame.schema, frame.rows()


@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_is_read_or_refused_with_a_message(read, name):
    rng = random.Random(name)
    for _ in range(ROUNDS):
        assert outcome(read, mutated(SEEDS[name], rng))


@pytest.mark.parametrize("name", ["csv", "quoted", "numbers"])
def test_polars_and_the_csv_module_agree(read, monkeypatch, name):
    rng = random.Random(name + "twice")
    for _ in range(ROUNDS):
        content = mutated(SEEDS[name], rng)
        quick = outcome(read, content, encoding="utf-8")
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "parse_regular", lambda block, layout: None)
            assert outcome(read, content, encoding="utf-8") == quick, content


@pytest.mark.parametrize("separator", ",;\t|")
def test_any_text_survives_a_round_trip(read, small_blocks, separator):
    rng = random.Random(separator)
    pieces = [*",;\t|\"\n'\\ é", '""', "word"]
    rows = [[f"<{''.join(rng.choices(pieces, k=3))}>" for _ in "abc"] for _ in range(10 * ROUNDS)]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([list("abc"), *rows])
    assert read(file.getvalue()).rows() == list(map(tuple, rows))
