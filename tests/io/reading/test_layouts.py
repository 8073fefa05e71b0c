"""Ways of saving one table, which must all read as the clean file does, or say why not."""

import bz2
import datetime
import gzip
import lzma
import string
from compression import zstd

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tercet
from tercet.io.reading.messages import ReadError, ReadWarning

ROWS = [
    ["city", "price", "count", "zip", "day"],
    ["München", "1234.5", "3", "01234", "2024-01-15"],
    ["NA", "22.25", "1400", "10115", "2024-02-03"],
    ["None", "", "5", "99999", "2024-12-01"],
    ["São Tomé", "7.125", "7", "20001", ""],
]
EXPECTED = pl.DataFrame(
    {
        "city": ["München", "NA", "None", "São Tomé"],
        "price": [1234.5, 22.25, None, 7.125],
        "count": [3, 1400, 5, 7],
        "zip": ["01234", "10115", "99999", "20001"],
        "day": [datetime.date(2024, *day) for day in [(1, 15), (2, 3), (12, 1)]] + [None],
    }
)


def text(separator=",", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


CLEAN = text()
SAME = {
    "clean": CLEAN,
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "sep line": "sep=;\n" + text(";"),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2),
    "no last end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "utf-16": text("\t", "\r\n").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n", 2) + ",,,,\n\n",
    "separator ends rows": text(end=",\n"),
    "separator ends data rows": text(end=",\n").replace("day,", "day"),
    "separator ends header": CLEAN.replace("day", "day,"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": text(cell=" {} "),
    "quotes": text(cell='"{}"'),
    "spaces around quotes": text(cell=' "{}" '),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded titles": "Sales;;;;\nExported;2024-03-01;;;\n;;;;\n" + text(";"),
    "group names": "Place,Figures,Figures,Other,Other\n" + CLEAN,
    "decimal commas": text(";").replace(".", ","),
    "quoted decimal commas": text(cell='"{}"').replace(".", ","),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1400", '"1,400"'),
    "thousands points": text(";")
    .replace(".", ",")
    .replace("1234,", "1.234,")
    .replace("1400", "1.400"),
    "thousands spaces": CLEAN.replace("1234.5", "1\u00a0234.5").replace("1400", "1 400"),
    "gap words": CLEAN.replace("None,,", "None,N/A,").replace("20001,", "20001,?"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
}


@pytest.mark.filterwarnings("ignore::tercet.io.reading.messages.ReadWarning")
@pytest.mark.parametrize("name", SAME)
def test_reads_as_the_clean_file(read, name):
    assert_frame_equal(read(SAME[name]), EXPECTED)


@pytest.mark.filterwarnings("error")
def test_a_clean_file_gets_no_warning(read):
    assert read(CLEAN).height == 4


def test_skipped_titles_are_reported(read):
    with pytest.warns(ReadWarning, match="Took line 3 as the header.*'Sales'"):
        read("Sales\n\n" + CLEAN)


def test_chinese_headers_in_gbk(read):
    with pytest.warns(ReadWarning, match="Read the text as GB.*--encoding"):
        frame = read("年龄,城市\n31,北京\n45,上海\n".encode("gbk"))
    assert frame.to_dict(as_series=False) == {"年龄": [31, 45], "城市": ["北京", "上海"]}


@pytest.mark.filterwarnings("ignore::tercet.io.reading.messages.ReadWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_letters_far_down_the_file_are_decoded(read, encoding):
    content = "a,b\n" + "1,plain\n" * 100_000 + "2,café\n"
    assert read(content.encode(encoding))["b"][-1] == "café"


def test_letters_past_the_judged_bytes_are_utf8_or_an_error(read, monkeypatch):
    monkeypatch.setattr("tercet.io.reading.source.JUDGED_BYTES", 100)
    content = "a,b\n" + "1,plain\n" * 200 + "2,café\n"
    assert read(content)["b"][-1] == "café"
    with pytest.raises(ReadError, match=r"Line 202 .* --encoding"):
        read(content.encode("cp1252"))


@pytest.mark.parametrize(("encoding", "level"), [("gbk", "男"), ("cp932", "東京"), ("cp1252", "£")])
def test_a_guess_from_few_letters_is_never_silent(read, encoding, level):
    content = ("a,b\n" + f"{level},1.5\n" * 300).encode(encoding)
    with pytest.warns(ReadWarning, match="Read the text as .*--encoding"):
        read(content)
    assert read(content, encoding=encoding)["a"][0] == level


def test_the_encoding_can_be_named(read):
    assert read("a,b\n1,é\n".encode("cp850"), encoding="cp850")["b"][0] == "é"
    with pytest.raises(ReadError, match=r"Line 2 .* --encoding"):
        read("a,b\n1,é\n".encode("cp850"), encoding="utf-8")
    with pytest.raises(ReadError, match="unknown"):
        read(CLEAN, encoding="klingon")


def inserted(line, row):
    lines = CLEAN.splitlines(True)
    return "".join([*lines[: line - 1], row + "\n", *lines[line - 1 :]])


@pytest.mark.filterwarnings("ignore::tercet.io.reading.messages.ReadWarning")
@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (inserted(4, "Rome,1.5"), "Line 4 has 2 cells.*--ragged", {"ragged": "skip"}),
        (inserted(3, "Rome, Italy,1.5,2,00100,"), "Line 3 has 6 cells.*--skip 3", {"skip": [3]}),
        (inserted(6, "Total,1263.875,1415,,"), "Line 6 .* totals.*--skip 6", {"skip": [6]}),
        (inserted(6, ",1263.875,1415,,"), "Line 6 .* sums", {"skip": [6]}),
        (inserted(2, "Total,1263.875,1415,,"), "Line 2 .* sums", {"skip": [2]}),
        (inserted(2, ",EUR,pieces,,"), "'price'.*line 2 .*--skip 2 .*units", {"skip": [2]}),
        (inserted(4, '"Rome,1.5,2,00100,'), "Line 4 has a quote", {"skip": [4]}),
        (inserted(4, ",".join(ROWS[0])), "line 4 has 'price'", {"skip": [4]}),
    ],
)
def test_doubtful_rows_get_their_line_and_a_cure(read, content, message, cure):
    with pytest.raises(ReadError, match=message):
        read(content)
    assert_frame_equal(read(content, **cure), EXPECTED)


def test_short_rows_can_be_padded_and_totals_kept(read):
    assert read(inserted(4, "Rome,1.5"), ragged="pad").row(2) == ("Rome", 1.5, None, None, None)
    assert read(inserted(6, "Total,1.5,2,,"), keep_totals=True).height == 5


@pytest.mark.parametrize("footer", ["Total sales,12\n", "Total,12\n" + "A note,\n" * 4])
def test_totals_of_a_single_column_are_noticed(read, footer):
    with pytest.raises(ReadError, match=r"Line 5 .* totals"):
        read("shop,sales\nx,2\ny,4\nz,6\n" + footer)


def test_a_second_header_is_noticed_among_text(read):
    with pytest.raises(ReadError, match=r"Line 3 repeats the header.*--skip 3"):
        read("\ufeffcap,odour\nflat,none\n\ufeffcap,odour\nbell,foul\n")


def test_one_sum_alone_is_chance(read):
    assert read("shop,sales\nw,12\nx,2\ny,4\nz,6\n").height == 4


def test_a_wide_table_is_typed_by_all_its_rows(read):
    rows = [[f"c{j}" for j in range(300)], *[["1234567890123456"] * 300] * 80, ["0.5"] * 300]
    frame = read("\n".join(map(",".join, rows)))
    assert frame.shape == (81, 300) and set(frame.row(-1)) == {0.5}


def test_a_cut_off_last_row_is_not_padded(read):
    with pytest.raises(ReadError, match="Line 5 has 2 cells"):
        read(CLEAN[: CLEAN.index("7.125") + 3])


def test_duplicate_names(read):
    with pytest.raises(ReadError, match=r"Columns 1 and 3 .*'a'.*--rename-duplicates"):
        read("a,b,a\n1,2,3\n")
    assert read("a,b,a\n1,2,3\n", rename_duplicates=True).columns == ["a", "b", "a_3"]


@pytest.mark.parametrize("content", ["5.1,3.5,x\n4.9,3.0,x\n4.7,3.2,y\n", "a,b,c\na,e,c\nd,b,f\n"])
def test_a_file_without_a_header_loses_no_row(read, content):
    with pytest.raises(ReadError, match=r"Line 1 looks like data.*--header 0"):
        read(content)
    frame = read(content, header=0)
    assert frame.columns == ["column_1", "column_2", "column_3"] and frame.height == 3


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n5.5,6,7\n1.5,2,3\n", ["0", "1", "2"]),
        ("land,2023,2024\nx,6,7\ny,2,3\n", ["land", "2023", "2024"]),
        (",a,b\n0,x,y\n1,z,w\n", ["column_1", "a", "b"]),
        ("weight, kg;height, cm\n1,5;2,5\n3,5;4,5\n", ["weight, kg", "height, cm"]),
        ("a,tags\n1,x;y\n2,x;z\n", ["a", "tags"]),
        ('"two\nlines",b\n1,2\n', ["two\nlines", "b"]),
        ("*,^a$,w[kg],\n1.5,x,2024-01-01,\n2.5,X y,2024-01-02,\n", ["*", "^a$ ", "w[kg]"]),
        ("name\nAnn\nBo\nSmith, J\n".replace("Smith, J", '"Smith, J"'), ["name"]),
    ],
)
def test_unusual_headers(read, content, names):
    assert read(content).columns == names


def test_quotes_inside_cells(read):
    assert read('a,b\n5" pipe,1\n"x ""y"", z",2\n"p\r\nq",3\n')["a"].to_list() == [
        '5" pipe',
        'x "y", z',
        "p\nq",
    ]
    assert read('a\tb\n"Hi" she said\t1\n', no_quotes=True)["a"][0] == '"Hi" she said'


def test_an_empty_line_in_a_single_column_is_a_missing_value(read):
    assert read("a\n1\n\n3\n\n")["a"].to_list() == [1, None, 3]


def test_lines_are_counted_across_blocks_and_quoted_line_breaks(read, small_blocks):
    content = "a,b\n" + '1,"x\ny"\n' * 1000 + "2,z\n" * 1000
    assert read(content).height == 2000
    with pytest.raises(ReadError, match="Line 3002 "):
        read(content + "3\n4,z\n")


@pytest.mark.parametrize("content", ["", "\n\n", ",,\n"])
def test_an_empty_file(read, content):
    with pytest.raises(ReadError, match="empty"):
        read(content)


def test_an_option_acts_or_raises(read):
    with pytest.raises(ReadError, match="--sheet does not apply"):
        read(CLEAN, sheet="one")
    with pytest.raises(ReadError, match="did you mean 'price'"):
        read(CLEAN, types={"prise": "text"})


LEVELS = "cap,odour,class\n" + "flat,none,good\nbell,foul,bad\nflat,foul,bad\nbell,none,good\n" * 5


@pytest.mark.parametrize(
    "title",
    [
        "Shape,Shape,Verdict\n",
        "Survey,North,Draft\n\n",
        "Mushrooms, as found\n",
        "Saved,2024-03-01,Ann\n",
    ],
)
def test_a_wide_title_above_text_is_skipped(read, title):
    with pytest.warns(ReadWarning, match="skipped 1 line above"):
        assert_frame_equal(read(title + LEVELS), read(LEVELS))


def test_a_title_that_could_be_the_header_of_text(read):
    with pytest.raises(ReadError, match=r"Lines 1 and 2 both .*--header 2"):
        read("Survey,North,Draft\n" + LEVELS)
    assert_frame_equal(read("Survey,North,Draft\n" + LEVELS, header=2), read(LEVELS))
    people = "".join(f"{letter}a,{letter}@example.org\n" for letter in string.ascii_lowercase)
    with pytest.warns(ReadWarning, match="Lines 1 and 2 both"):
        read("Members,May\nname,mail\n" + people)


@pytest.mark.filterwarnings("error")
def test_a_first_row_with_rare_levels_is_data(read):
    assert read(LEVELS.replace("class\n", "class\nconic,musty,bad\n")).height == 21
    assert read("name,town\nAnn,Oslo\nBo,Rome\nCy,Bern\n").height == 3


GROUPS = {"North": ["a,1.5,3", "b,2.25,4", "c,4,5"], "South": ["a,10,6", "b,20.5,2"]}


def grouped(subtotal, at_top=False):
    lines = ["region,shop,sales,staff"]
    for (region, rows), sums in zip(GROUPS.items(), ["7.75,12", "30.5,8"], strict=True):
        group, added = [f"{region},{row}" for row in rows], [subtotal.format(region, sums)]
        lines += added + group if at_top else group + added
    return "\n".join(filter(None, lines)) + "\n"


@pytest.mark.parametrize("at_top", [False, True])
@pytest.mark.parametrize(
    "subtotal",
    [
        "{} Total,,{}",
        "{},Subtotal,{}",
        "{},小计,{}",
        "{},,{}",
        "Total for {},all,{}",
        "{} Average,,1,2",
    ],
)
def test_subtotals(read, subtotal, at_top):
    content, (first, second) = grouped(subtotal, at_top), (2, 6) if at_top else (5, 8)
    with pytest.raises(
        ReadError, match=f"Line {first} .* subtotals .*--skip {first} --skip {second}"
    ):
        read(content)
    assert_frame_equal(read(content, skip=[first, second]), read(grouped("")))
    assert read(content, keep_totals=True).height == 7


def test_subtotals_are_refused_for_a_model_too(read):
    clean = read(grouped(""))
    model = tercet.Ridge().fit(clean.drop("region"), clean["sales"])
    with pytest.raises(ReadError, match="subtotals"):
        read(grouped("{} Total,,{}"), model=model)


@pytest.mark.parametrize("row", ["{},Total,3,4", "{},,3,4", "{},Average,3,4"])
def test_a_label_or_a_gap_alone_is_data(read, row):
    assert read(grouped(row)).height == 7


def test_notes_under_the_table_are_reported(read):
    content = CLEAN + ",,,,\nSource: a survey,,,,\nAll prices in euros,,,,\n"
    with pytest.warns(ReadWarning, match="if that is a note, pass --skip 7 --skip 8"):
        read(content)
    assert_frame_equal(read(content, skip=[7, 8]), EXPECTED)
