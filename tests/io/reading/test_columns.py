"""What a column's cells mean."""

from datetime import date, datetime
from types import SimpleNamespace

import polars as pl
import pytest

from tercet.data.dataset import ingest
from tercet.io.reading.messages import ReadError, ReadWarning


def table(cells, separator="\t"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}k\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "?", "NA", "N/A", "", "#DIV/0!", "2"], [1, None, None, None, None, None, 2]),
        (["1.5", "NaN", "1e3", "-.5"], [1.5, None, 1000, -0.5]),
        (["10.2024", "11.2024"], [10.2024, 11.2024]),
        (["1,5", "2", "-0,125"], [1.5, 2, -0.125]),
        (["1,234,567", "12,000", "5"], [1234567, 12000, 5]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["12,34,567", "1'000.5"], [1234567, 1000.5]),
        (["$1,200.50", "($3.25)", "-$1", "0"], [1200.5, -3.25, -1, 0]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["12%", "−3.5%"], [12, -3.5]),
        (["１２．５", "3"], [12.5, 3]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["", ""], [None, None]),
    ],
)
def test_values(read, cells, expected):
    assert read(table(cells))["x"].to_list() == expected


@pytest.mark.filterwarnings("ignore::tercet.io.reading.messages.ReadWarning")
@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "None", "DE", "?"],
        ["NA", "NA"],
        ["01234", "10115"],
        ["123456789012345678901234", "123456789012345678901235"],
        ["1.2.10", "1.3.11"],
        ["1st", "2nd", "3rd", "3rd", "3rd"],
        ["12 kg", "500 g", "3 kg"],
        ["0", "1", "2", "3+"] * 5,
        ["A/5 21171", "PC 17599", "STON/O2", "C 123", "113803", "373450", "330877", "17463", "349"],
        ["may", "march"],
        ["Market-24", "Decor-12"],
        ["24-Jan", "3-Feb"],
    ],
)
def test_text_stays_text(read, cells):
    assert read(table(cells))["x"].to_list() == cells


@pytest.mark.parametrize(("late", "first", "last"), [("0.5", 7, 0.5), ("007", "7", "007")])
def test_the_whole_column_decides(read, small_blocks, late, first, last):
    column = read(table(["7"] * 3000 + [late]))["x"]
    assert (column[0], column[-1]) == (first, last)


def test_a_column_that_turns_to_text_keeps_its_first_cells_as_written(read, small_blocks):
    assert read(table(["1.50"] * 500 + ["low", "high"] * 500))["x"][0] == "1.50"


def test_stray_text_among_numbers(read):
    content = table([*range(40), "about 12", *range(40)])
    with pytest.raises(ReadError, match=r"'x' holds numbers, but line 42 .*--missing 'about 12'"):
        read(content)
    assert read(content, missing=["about 12"])["x"].null_count() == 1
    assert read(content, types={"X": "text"})["x"][40] == "about 12"
    with pytest.warns(ReadWarning, match="1 such cell"):
        assert read(content, types={"x": "number"})["x"].null_count() == 1


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_doubtful_decimal_mark(read, cell, point, comma):
    content = table([cell, "5"], ";")
    with pytest.raises(ReadError, match=r"'x', line 2.*--decimal"):
        read(content)
    assert read(content, decimal=".")["x"][0] == point
    assert read(content, decimal=",")["x"][0] == comma
    assert read(f"x;y\n{cell};0,5\n")["x"][0] == comma


def test_the_separator_suggests_the_decimal_mark(read, recwarn):
    assert read(table(["1.234"], ","))["x"][0] == 1.234 and not recwarn
    with pytest.warns(ReadWarning, match="read as 1.234; --decimal ,"):
        assert read(table(["1.234"], "\t"))["x"][0] == 1.234
    with pytest.warns(ReadWarning, match="read as 1234"):
        assert read(table(['"1,234"'], ","))["x"][0] == 1234


def test_serial_numbers_are_dates_only_on_request(read):
    assert read(table(["45322.5"]))["x"][0] == 45322.5
    assert read(table(["45322.5"]), types={"x": "date"})["x"][0] == datetime(2024, 1, 31, 12)


def test_two_decimal_marks_in_one_column(read):
    with pytest.raises(ReadError, match="line 4 has '2,5'"):
        read(table(["1.5", "3.25", "2,5"]))


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-01-31", "2024/1/31", "2024.01.31", "2024年1月31日", "31/01/2024", "1/31/2024"],
        *["31.01.2024", "31.01.24", "1/31/24", "31 Jan 2024", "31-JAN-24", "31JAN2024"],
        *["January 31, 2024", "Wed, 31st January 2024", "2024-01-31 00:00:00"],
    ],
)
def test_dates(read, cell):
    assert read(table([cell, "NA"]))["x"].to_list() == [date(2024, 1, 31), None]


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-01-31 13:05:00", "2024-01-31T13:05:00.000Z", "2024-01-31T14:35:00+01:30"],
        *[
            "2024-01-31 08:05:00-05",
            "1/31/2024 1:05 PM",
            "31.01.2024 13:05",
            "2024-01-31 13:05 UTC",
        ],
    ],
)
def test_times(read, cell):
    assert read(table([cell]))["x"].to_list() == [datetime(2024, 1, 31, 13, 5)]


def test_day_or_month_first(read):
    content = table(["01/01/2024", "01/02/2024"])
    with pytest.raises(ReadError, match=r"line 3.*01 February 2024 or 02 January.*--date-order"):
        read(content)
    assert read(content, date_order="dmy")["x"][1] == date(2024, 2, 1)
    assert read(content, date_order="mdy")["x"][1] == date(2024, 1, 2)
    assert read(table(["01/02/2024"] * 3000 + ["13/02/2024"]))["x"][0] == date(2024, 2, 1)
    assert read("x,y\n01/02/2024,12/31/2024\n")["x"][0] == date(2024, 1, 2)
    with pytest.raises(ReadError, match="--date-order ymd"):
        read(table(["24-01-31"]))


def test_an_impossible_date(read):
    with pytest.raises(ReadError, match="holds dates, but line 4 has '2024-02-30'"):
        read(table(["2024-02-28", "2024-02-29", "2024-02-30"]))


def test_levels_in_another_case(read):
    content = table(["Paris", "PARIS", "Paris"])
    with pytest.warns(ReadWarning, match="'Paris' and 'PARIS'.*--ignore-case"):
        assert read(content)["x"].n_unique() == 2
    assert read(content, ignore_case=True)["x"].to_list() == ["Paris"] * 3


def test_a_model_types_a_file_of_one_row(read):
    X = pl.DataFrame(
        {
            "zip": ["01234", "10115"],
            "size": [1.5, 2],
            "day": [date(2024, 1, 1)] * 2,
            "floor": [1, 2],
        }
    )
    schema = ingest(X, [0, 1], classify=True, categorical_features=["floor"]).table.schema
    model = SimpleNamespace(schema_=schema)
    frame = read("Extra,FLOOR,day,Size,zip\nx,2.0,20240131,007,10115\n", model=model)
    assert frame.columns == X.columns and frame.row(0) == ("10115", 7, date(2024, 1, 31), 2)
    with pytest.raises(ReadError, match="needs the column 'size'"):
        read("floor,day,zip\n1,2024-01-01,10115\n", model=model)
    with pytest.raises(ReadError, match="'size' holds numbers, but line 2 has 'big'"):
        read("floor,day,zip,size\n1,2024-01-01,10115,big\n", model=model)


def test_ids_just_past_64_bits_stay_apart(read):
    ids = [str(2**63 + step) for step in range(3)]
    assert read("\n".join(["id", *ids]))["id"].to_list() == ids


def test_a_number_that_marks_a_gap_is_matched_by_value(read):
    assert read("a\n1.5\n-999.0\n-999\n", missing=["-999"])["a"].to_list() == [1.5, None, None]


@pytest.mark.parametrize("cell", ["01234", '"01234"', " 01234", "  01234"])
def test_a_late_code_keeps_its_zero(read, cell):
    assert read("a,b\n" + "1,12345\n" * 300 + f"2,{cell}\n")["b"][-1] == "01234"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cell",
    [
        "Mar '24",
        "Mar/2024",
        "March, 2024",
        "03/2024",
        "03.2024",
        "3/2024",
        "2024-Mar",
        "2024M03",
        "2024年3月",
    ],
)
def test_a_month_is_its_first_day(read, cell):
    assert read(table([cell, "NA"]))["x"].to_list() == [date(2024, 3, 1), None]


def test_a_month_with_a_short_year(read, recwarn):
    assert read(table(["Jan-24", "DEC-99"]))["x"].to_list() == [date(2024, 1, 1), date(1999, 12, 1)]
    assert read(table(["Jan-24"]), types={"x": "date"})["x"][0] == date(2024, 1, 1) and not recwarn
    with pytest.warns(ReadWarning, match="'Jan-24' is read as January 2024.*x=text"):
        assert read(table(["NA", "Jan-24", "Feb-24"]))["x"][2] == date(2024, 2, 1)
