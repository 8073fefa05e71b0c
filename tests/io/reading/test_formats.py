"""Workbooks, Parquet, ARFF and LIBSVM text."""

import gzip
import io
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.datasets import dump_svmlight_file

from tercet.io.reading.messages import ReadError, ReadWarning
from tests.io.reading.spreadsheets import ods, xlsx

EXACT_ROWS = [
    ["Report"],
    [],
    ["tiny", "zip", "ok", "when", "mixed", "comma"],
    [1.23456789012345e-7, "01234", True, datetime(2024, 2, 1, 3, 4), 1.234, "1,5"],
    [1 / 3, 10115, False, date(2024, 3, 1), "n/a", "2,25"],
]
BOOKS = {
    "xlsx": xlsx(data=EXACT_ROWS),
    "ods": ods(EXACT_ROWS),
    # Written by xlwt, with dates that count from 1904.
    "xls": Path(__file__).with_name("exact_rows.xls").read_bytes(),
}


@pytest.mark.parametrize("name", BOOKS)
def test_a_workbook_keeps_its_values_exactly(read, name):
    with pytest.warns(ReadWarning, match="Took row 3 as the header"):
        frame = read(BOOKS[name])
    assert frame.columns == EXACT_ROWS[2]
    assert frame.rows() == [
        (1.23456789012345e-7, "01234", True, datetime(2024, 2, 1, 3, 4), 1.234, 1.5),
        (1 / 3, "10115", False, datetime(2024, 3, 1), None, 2.25),
    ]


@pytest.mark.parametrize("name", BOOKS)
def test_a_workbook_that_is_cut_short(read, name):
    with pytest.raises(ReadError, match="not a readable workbook"):
        read(BOOKS[name][: len(BOOKS[name]) // 2])


def test_times_in_an_ods_file(read):
    rows = [["shift", "start"], [1, timedelta(hours=3, minutes=4)], [2, timedelta(hours=23)]]
    assert read(ods(rows))["start"].to_list() == ["03:04:00", "23:00:00"]
    with pytest.warns(ReadWarning, match="past 24 hours"):
        assert read(ods([*rows, [3, timedelta(hours=30)]]))["start"][2] is None


def test_a_far_cell_in_an_ods_file_is_refused(read):
    with pytest.raises(ReadError, match="not a readable workbook"):
        read(ods([["a"], [1]], farthest=1))


def test_numbers_that_a_workbook_holds_as_text_may_have_either_mark(read):
    assert read(xlsx(data=[["a", "b"], ["3.750", "1,5"]])).row(0) == (3750, 1.5)
    with pytest.raises(ReadError, match="--decimal"):
        read(xlsx(data=[["a", "b"], ["3.750", "x"]]))


def test_a_sheet_of_notes_is_passed_over(read):
    with pytest.warns(ReadWarning, match="Read the sheet 'data'"):
        assert read(xlsx(notes=[["Read me"]], data=[["a", "b"], [1, 2]])).shape == (1, 2)


def test_sheets(read):
    book = xlsx(empty=[], first=[["a"], [1]], second=[["b"], [2]])
    with pytest.warns(ReadWarning, match="Read the sheet 'first'"):
        assert read(book).columns == ["a"]
    assert read(book, sheet="SECOND").columns == read(book, sheet=3).columns == ["b"]
    with pytest.raises(ReadError, match="--sheet takes 'empty', 'first', 'second'"):
        read(book, sheet="third")


def test_a_workbook_names_the_row_of_a_fault(read):
    book = xlsx(data=[[], ["a", "b"], [1, 2], [3, 4], [5, 6], ["Total", 12]])
    with pytest.raises(ReadError, match="Row 6 looks like a row of totals"):
        read(book)
    assert read(book, skip=[6]).height == 3


def test_parquet_keeps_its_types(read):
    frame = pl.DataFrame(
        {
            "code": ["12", "13"],
            "small": pl.Series([1.5, -999], dtype=pl.Float32),
            "level": pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])),
            "when": [datetime(2024, 1, 1)] * 2,
            "day": [20240131, 20240201],
        }
    )
    file = io.BytesIO()
    frame.write_parquet(file)
    assert_frame_equal(read(file.getvalue()), frame)
    assert_frame_equal(read(gzip.compress(file.getvalue())), frame)
    changed = read(file.getvalue(), types={"code": "number", "day": "date"}, missing=["-999", "b"])
    assert changed.row(1) == (13, None, None, datetime(2024, 1, 1), date(2024, 2, 1))


ARFF = r"""% A comment
@RELATION things
@attribute 'the size' REAL
@attribute grade {1, 2, 'très bon'}
@attribute remark string
@attribute day date "yyyy-MM-dd"
@data
1.234, 2, 'it\'s, here', 2024-01-31 % another
?,'très bon',"?",?
{2 sparse}
"""


def test_arff(read):
    assert read(ARFF).to_dict(as_series=False) == {
        "the size": [1.234, None, 0],
        "grade": ["2", "très bon", "1"],
        "remark": ["it's, here", "?", "sparse"],
        "day": [date(2024, 1, 31), None, None],
    }
    with pytest.raises(ReadError, match="Line 11 has 2 values for 4 attributes"):
        read(ARFF + "1,2\n")


@pytest.mark.parametrize(
    ("form", "cell", "expected"),
    [
        ("MM/dd/yyyy", "01/02/2024", date(2024, 1, 2)),
        ("'dd/MM/yy' % a comment", "01/02/24", date(2024, 2, 1)),
        ("yyyy-dd-MM", "2024-01-02", date(2024, 2, 1)),
        ("yyyy", "2024", date(2024, 1, 1)),
        ('"EEE, d MMM yyyy h:mm a"', "'Tue, 2 Jan 2024 1:05 PM'", datetime(2024, 1, 2, 13, 5)),
        (
            "\"yyyyMMdd'T'HHmmss.SSSZ\"",
            "20240102T130500.250+0100",
            datetime(2024, 1, 2, 12, 5, 0, 250_000),
        ),
        ("", "2024-01-02T13:05:00", datetime(2024, 1, 2, 13, 5)),
    ],
)
def test_arff_dates_follow_their_declared_format(read, form, cell, expected):
    content = f"@relation r\n@attribute day date {form}\n@data\n{cell}\n?\n"
    assert read(content)["day"].to_list() == [expected, None]
    with pytest.raises(ReadError, match=r"(?i)line 6.*'soon'"):
        read(content + "soon\n")


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm(read, small_blocks, zero_based):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 99, (300, 6)) / 4 * (rng.random((300, 6)) < 0.4)
    X[:200, 5] = X[0] = 0
    y, file = rng.integers(2, size=300), io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based, comment="made for a test")
    frame = read(file.getvalue())
    np.testing.assert_array_equal(frame.drop("target").to_numpy(), X)
    np.testing.assert_array_equal(frame["target"], y)


def test_libsvm_names_the_line_of_a_fault(read):
    with pytest.raises(ReadError, match="Line 3 "):
        read("+1 1:0.5\n-1 2:1\n+1 3:x\n-1 1:2\n")


def test_other_formats_are_named(read):
    with pytest.raises(ReadError, match="JSON"):
        read('{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n')
