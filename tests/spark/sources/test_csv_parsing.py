"""Dialects, headers and types, through the code that executors run, without a JVM."""

import csv
import io
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import array

from nmfspark.errors import InputError
from nmfspark.spark.sources.csv.layout import SAMPLE_LINES, find_layout
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.csv.parser import Parser, table_schema
from nmfspark.spark.sources.csv.rows import LineRange, decoded

CLEAN = "id,x,n\n007,1.5,3\n008,-2.25,4\n009,30.5,12\n"
TABLE = {"id": ["007", "008", "009"], "x": [1.5, -2.25, 30.5], "n": [3, 4, 12]}


def parse(text, kept=("id",), **chosen):
    options, piece = CsvOptions(**chosen), LineRange("file:/t.csv")
    lines = (text if isinstance(text, bytes) else text.encode()).splitlines()
    sample = list(decoded(lines[:SAMPLE_LINES], options.encoding, piece))
    parser = Parser(find_layout(sample, options, piece), options.encoding)
    table = pa.table({"file": [piece.file] * len(lines), "start": [0] * len(lines), "line": lines})
    batches = table.to_batches(max_chunksize=2 + len(lines) // 3)
    stats = parser.stats_of(batches, array([name in kept for name in parser.layout.names]))
    schema, decimal = table_schema(stats, parser.layout, options.decimal)
    return pa.Table.from_batches(parser.convert(batches, schema, decimal)).to_pydict()


def column(cells, kept=False, **chosen):
    rows = "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    return parse("id;x\n" + rows, ("id", "x") if kept else ("id",), **chosen)["x"]


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,x,n\n007,"1,5",3\n008,"-2,25",4\n009,"30,5",12\n',
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("3\n", "3\n\n  \n") + ",,\n",
    "spaces": CLEAN.replace(",", " , "),
    "title": "Sales, by shop\n\n" + CLEAN,
    "padded title": "Sales,,\nRows,3,\n,,\n" + CLEAN,
    "group names": ",Money,Counts\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on data": CLEAN.replace("\n", ",\n").replace("n,\n", "n\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_the_same_table_however_it_was_saved(text):
    assert parse(text) == TABLE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a1,5,?\nb2,7,2.5\n", {"c1": ["a1", "b2"], "c2": [5, 7], "c3": [None, 2.5]}),
        ("1,5;9,5\n3,5;4,25\n", {"c1": [1.5, 3.5], "c2": [9.5, 4.25]}),
        ("id,2023,2024\n1,9,5\n2,7,3\n", {"id": [1, 2], "2023": [9, 7], "2024": [5, 3]}),
        (",x\n0,1.5\n1,2.5\n", {"index_id": [0, 1], "x": [1.5, 2.5]}),
        ("x\n1.5\n2.5\n", {"x": [1.5, 2.5]}),
        ("a,b\nred,big\n", {"a": ["red"], "b": ["big"]}),
        ('t,x\n"a ""b"",\n\nc",1\n5" disk,2\n', {"t": ['a "b",\n\nc', '5" disk'], "x": [1, 2]}),
        ('t,x\n"a \\"b\\", c",1\nd,2\n', {"t": ['a "b", c', "d"], "x": [1, 2]}),
        ("t,x\n'80s,1\nthe Joneses',2\n", {"t": ["'80s", "the Joneses'"], "x": [1, 2]}),
    ],
)
def test_headers_and_quotes(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("cells", "kept", "expected"),
    [
        (["1", "NA", "?", "", "n/a", "+2"], False, [1, None, None, None, None, 2]),
        (["1e3", ".5", "-inf"], False, [1000.0, 0.5, -float("inf")]),
        (["TRUE", "false", ""], False, [True, False, None]),
        (["NA", "FR", "", "7", "DE"], False, ["NA", "FR", None, "7", "DE"]),
        (["1,234", "0,5"], False, [1.234, 0.5]),
        (["9007199254740993", ""], True, [9007199254740993, None]),
        (["12345678901234567890", "1"], True, ["12345678901234567890", "1"]),
        (["1", "2", "x3"], True, ["1", "2", "x3"]),
        (["12e3", "4"], True, ["12e3", "4"]),
        (["0.5", "2"], True, [0.5, 2.0]),
        (["1.10", "1.1"], True, ["1.10", "1.1"]),
        (["1.50", "2.25"], True, [Decimal("1.50"), Decimal("2.25")]),
    ],
)
def test_types(cells, kept, expected):
    assert repr(column(cells, kept)) == repr(expected)


@pytest.mark.parametrize(
    ("cells", "mark", "expected"),
    [
        (["1.234", "2.500"], ".", [1.234, 2.5]),
        (["1.234", "2.500"], ",", [1234, 2500]),
        (["1,953", "7"], ".", [1953, 7]),
        (["1,953", "7"], ",", [1.953, 7]),
    ],
)
def test_doubtful_marks_need_the_flag(cells, mark, expected):
    with pytest.raises(InputError, match=f"'x'.*{cells[0]}.*line 2.*--decimal"):
        column(cells)
    assert column(cells, decimal=mark) == expected


@pytest.mark.parametrize("cell", ["1,953.99", "1.953,99", "1 953,99", "1\u202f953,99", "1'953.99"])
def test_thousands_marks_that_can_be_read_only_one_way(cell):
    assert column([cell, "7", "NA"]) == [1953.99, 7, None]
    assert column([cell, "7"], kept=True) == [cell, "7"]


def test_other_cells_settle_what_a_lone_mark_means():
    assert column(["1,953", "2,000,000"]) == [1953, 2_000_000]
    assert column(["1.953", "2.000,5"]) == [1953, 2000.5]
    with pytest.raises(InputError, match="--decimal"):  # a key's point is too little to go on
        parse("id;x\n1.1;1,953\n1.2;2,500\n")


def test_t_and_f_are_booleans_unless_they_are_letters():
    assert repr(column(["t", "F", ""])) == "[True, False, None]"
    assert column(["F", "F", "M"]) == ["F", "F", "M"]
    assert column(["t", "f"], kept=True) == ["t", "f"]


def test_single_quotes():
    assert parse("'t','x'\n'a, b',1\n'c',2\n") == {"t": ["a, b", "c"], "x": [1, 2]}


def test_a_late_cell_decides_the_type():
    assert repr(column(["1"] * 10_500 + ["1,234.5"])[-2:]) == "[1.0, 1234.5]"
    with pytest.raises(InputError, match="'oops' on line 10502"):
        column(["1.5"] * 10_500 + ["oops"])


def test_numbers_as_names_need_the_flag():
    text = "land,2022,2023,2024\nFR,5,1,3\nDE,8,9,2\n"
    with pytest.raises(InputError, match="--header-row 1"):
        parse(text)
    assert parse(text, header_row=1)["2023"] == [1, 9]
    assert parse(text, header_row=0)["c3"] == [2023, 1, 9]


def test_other_encodings_need_the_flag():
    text = "größe,x\n1,2\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 1.*--encoding"):
        parse(text)
    assert parse(text, encoding="cp1252") == {"größe": [1], "x": [2]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "010,1.5,5\n" * 200 + "011,oops,5\n", "'x'.*1 cell.*'oops' on line 205"),
        (CLEAN.replace("1.5", "oops"), "'x'.*'oops' on line 2"),
        (CLEAN.replace("n\n", "n\n,kg,each\n"), "'kg' on line 2"),
        ("id,x\n1,$5\n2,$6\n", r"'\$5'"),
        ("id;x\n1;1.5\n2;2.5\n3;3,5\n", "'3,5'.*--decimal"),
        ("id,x\n1,true\n2,false\n3,maybe\n", "'maybe'"),
        (CLEAN + "010,1.5\n", "3 columns.*line 5.*has 2"),
        (CLEAN + "010,1,234.5,6\n", "3 columns.*line 5.*has 4"),
        ("x,y\na,1,2\nb,3,4\n", "2 columns.*line 2.*has 3"),
        ('x,t\n1,"open\n2,b\n', "Cannot split.*line 2"),
        ("x,X,y\n1,2,3\n", "repeats 'x', 'X'"),
        ("\n \n", "is empty"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    "chosen",
    [{"separator": ";;"}, {"decimal": ";"}, {"header_row": -1}, {"encoding": "x"}, {"format": "x"}],
)
def test_bad_options_name_their_flag(chosen):
    with pytest.raises(InputError, match="--" + next(iter(chosen)).replace("_", "-")):
        CsvOptions(**chosen)


@given(
    st.lists(
        st.tuples(
            st.text("ab,;\t|'\"\n é", max_size=6).map("x{}y".format),
            st.floats(allow_nan=False, allow_infinity=False),
            st.integers(-(10**17), 10**17),
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_comes_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("t", "x", "n"), *rows])
    assert list(zip(*parse(text.getvalue(), decimal=".").values())) == rows
