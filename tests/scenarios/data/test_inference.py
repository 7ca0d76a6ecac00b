"""What single cells are read as, and what is refused as ambiguous."""

import io
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.tables import read_text
from wareyard.errors import InputError
from wareyard.scenarios.data.cells.dates import read_dates
from wareyard.scenarios.data.cells.numbers import read_numbers

MANY = [f"{i}.5" for i in range(40)]


@pytest.fixture
def column(tmp_path):
    def read(cells, separator=",", **keys):
        lines = [f"n{separator}x", *(f'{i}{separator}"{cell}"' for i, cell in enumerate(cells))]
        columns, notes = read_text(tmp_path, "\n".join(lines), **keys)
        return columns["x"], notes

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "-7", "1,23,456"], [1234.5, 1234, -7, 123456]),
        (["1.234,5", "1.234", "0,125", "1\u00a0234,5"], [1234.5, 1234, 0.125, 1234.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (
            ["(12.5)", "3-", "−4", "+.5", "１２", "1'000", "2.", "1e3"],
            [-12.5, -3, -4, 0.5, 12, 1000, 2, 1000],
        ),
        (["$1,200.50", "-$3", "$-4", "5"], [1200.5, -3, -4, 5]),
        (["12 kg", "3.5kg"], [12, 3.5]),
        (["1", "-", "none", "inf", "N/A", "#REF!", ""], [1, None, None, None, None, None, None]),
        (["low", "none", "-", "NA"], ["low", "none", "-", None]),
        (["Yes", "yes", "yes", "NO", "no", "no"], ["yes"] * 3 + ["no"] * 3),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        ([">50K", ">50K", ">50K.", "ill", "ill", "ｉｌｌ"], [">50K"] * 3 + ["ill"] * 3),
        (["area m2", "area m²", "B", "B."], ["area m2", "area m²", "B", "B."]),
        (["TRUE", "False"], ["true", "false"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
    ],
)
def test_cells(column, cells, values):
    assert column(cells)[0] == values


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_round_trip(cents, marks):
    texts = [f"{c / 100:,.2f}".translate({44: marks[0], 46: marks[1]}) for c in cents]
    numbers = read_numbers(pa.array(texts))
    assert numbers.marks == {marks[1]}
    assert numbers.values(marks[1]).tolist() == [c / 100 for c in cents]


@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S"]
    ),
)
def test_dates_agree_with_the_standard_library(moment, form):
    seconds = moment.replace(microsecond=0, tzinfo=UTC).timestamp()
    assert read_dates("x", pa.array([moment.strftime(form)]), "day-first")[0] == seconds / 86400


def test_offsets_are_moved_to_utc_and_impossible_dates_are_none():
    days = read_dates("x", pa.array(["1970-01-02T05:30+05:30", "1970-01-01 19:00-0500", "2023-02-30"]), None)
    assert str(days.tolist()) == "[1.0, 1.0, nan]"


@pytest.mark.parametrize(
    ("cells", "separator", "key", "readings"),
    [
        (["1,234", "12"], ",", "decimal", {".": 1234, ",": 1.234}),
        (["1.234", "12"], ";", "decimal", {".": 1.234, ",": 1234}),
        (["1.234", "1.5", "2,5"], ",", "decimal", {".": 1.234, ",": 1234}),
        (["01/02/1970", "03/03/1970"], ",", "dates", {"day-first": 31, "month-first": 1}),
    ],
)
def test_ambiguity_is_named_and_can_be_settled(column, cells, separator, key, readings):
    with pytest.raises(InputError, match=rf"'x'.*'{cells[0]}'.*data\.read\.{key}"):
        column(cells, separator)
    for choice, value in readings.items():
        assert column(cells, separator, read={key: choice})[0][0] == value


def test_another_column_settles_the_decimal_mark(tmp_path):
    assert read_text(tmp_path, "a\tb\n1.234\t0,5\n12\t1,5\n")[0]["a"] == [1234, 12]


def test_numbers_are_never_silently_categories(column):
    values, notes = column([*MANY, "about 7"])
    assert values[-2:] == [39.5, None]
    assert "'about 7' (line 42 of 't.csv')" in notes
    for dirt in (["<0.1"] * 10, ["5 g", "5 kg"] * 5):
        with pytest.raises(InputError, match=r"line 42.*data\.numeric"):
            column(MANY + dirt)
    assert column(MANY + ["<0.1"] * 10, numeric="x")[0][-1] is None
    assert column(MANY + ["<0.1"] * 10, categorical="x")[0][-1] == "<0.1"
    values, notes = column(["2", "4", "4", "5more"])
    assert values == ["2", "4", "4", "5more"]
    assert "read as categories" in notes


@pytest.mark.parametrize(
    ("form", "sign"),
    [
        *((form, 1) for form in ("USD {}.5", "R$ {},50", "{},5 zł", "₩{}.5", "{}.5 µg/m³", "{}.5 minutes")),
        *((form, 1) for form in ('=""{}.5""', "'{}.5", "\u200e{}.5", "{}5D-01")),
        *((form, -1) for form in ("–{}.5", "$ ({}.50)", "({}.5)%")),
    ],
)
def test_rarer_ways_to_write_numbers(column, form, sign):
    assert column([form.format(i) for i in range(1, 31)])[0] == [sign * (i + 0.5) for i in range(1, 31)]


@pytest.mark.parametrize("form", ["{}.5 ± 0.2", "~{}", "{}h15", "np.float64({}.5)", "{}. März 2024"])
def test_categories_that_may_be_measurements_are_reported(column, form):
    assert "read as categories, though" in column([form.format(i) for i in range(1, 32)])[1]


def test_labels_with_digits_stay_labels(column):
    for labels in ([f"Store {i}" for i in range(40)], ["March 2024", "April 2024"]):
        assert column(labels) == (labels, column(["a", "b"])[1])
    values, notes = column(["2 bedrooms", "3 bedrooms"])
    assert values == ["2 bedrooms", "3 bedrooms"] and "data.numeric" in notes
    assert column(values, numeric="x")[0] == [2, 3]


@pytest.mark.parametrize("cells", [["{}%", "{}%", "0.{}"], ["${}.5", "€{}.5"]])
def test_values_on_different_scales_are_refused(column, cells):
    with pytest.raises(InputError, match="mixes numbers"):
        column([cell.format(i) for i in range(10, 40) for cell in cells])


def test_dates_in_both_orders_are_not_left_to_a_setting(column):
    with pytest.raises(InputError, match="both orders"):
        column(["01/02/2024", "13/02/2024", "02/14/2024"])


def test_an_unused_column_cannot_stop_a_run(column):
    assert column(["1,234", "12"], drop="x")[0] == [None, None]


def test_parties_keep_odd_and_long_names(column):
    assert column([*map(str, range(40)), "HQ"], party="x")[0][-1] == "HQ"
    long = ["9007199254740992", "9007199254740993"]
    assert column(long, party="x")[0] == long


def test_given_marks_replace_the_usual_ones(column):
    assert column(["NA", "EU", ""], read={"missing": []})[0] == ["NA", "EU", None]
    assert column(["-999", "-999.0", "1.5"], read={"missing": ["-999"]})[0] == [None, None, 1.5]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1,2,y\n.5,.1,.3,a\n.2,.6,.4,b\n.2,.6,.7,b\n", ["0", "1", "2", "y"]),
        ("colour,shape\nred,round\nred,flat\n", ["colour", "shape"]),
        ("red,round\nred,flat\nblue,round\n", ["column1", "column2"]),
        ("1,5;2,5\n3,5;4,5\n", ["column1", "column2"]),
        ("# a b\n1  2\n 3 4\n", ["a", "b"]),
        ("site,body,,y\n,mass,age,\nA,1,2,3\nB,4,5,6\n", ["site", "body mass", "body age", "y"]),
        (
            "site,old,,new,\n,n,sd,n,sd\nA,9,2,9,4\nB,9,6,9,8\n",
            ["site", "old n", "old sd", "new n", "new sd"],
        ),
        ("a,a,b\nmean,sd,mean\n1,2,3\n4,5,6\n", ["a mean", "a sd", "b"]),
        ("x,x,y\n1,2,3\n", ["x (1)", "x (2)", "y"]),
    ],
)
def test_headers(tmp_path, text, names):
    assert list(read_text(tmp_path, text)[0]) == names


def test_the_header_can_be_given(tmp_path):
    text = "a,b\n\n7,3\n1,2\n"
    assert read_text(tmp_path, text, read={"header": 3})[0] == {"7": [1], "3": [2]}
    assert read_text(tmp_path, text, read={"header": 0})[0]["column1"] == ["a", "7", "1"]


def test_quoted_text_may_look_like_rows(tmp_path):
    assert (
        read_text(tmp_path, 'a,b\n1,x\n2,"so,\nwell, yes\nand, no"\n')[0]["b"][1] == "so, well, yes and, no"
    )


def test_only_a_few_last_rows_can_be_totals(tmp_path):
    assert read_text(tmp_path, "a,b\nx,1\nx,2\nTotal,3\n")[0]["b"] == [1, 2]
    assert len(read_text(tmp_path, "brand,b\nShell,1\n" + "Total,3\n" * 30)[0]["b"]) == 31


@pytest.mark.parametrize(
    ("middle", "end", "kept"),
    [
        ("Subtotal,210\n", "", 0),
        ("x Total,210\n", "Average,10.5\n", 0),
        ("", ",420\n", 0),
        ("Total,211\n", ",7\n", 2),
        ("Mean,10.5\n", "", 1),
    ],
)
def test_totals_are_known_by_their_arithmetic(tmp_path, middle, end, kept):
    half = "".join(f"x,{i}\n" for i in range(1, 21))
    assert len(read_text(tmp_path, f"brand,n\n{half}{middle}{half}{end}")[0]["n"]) == 40 + kept


def workbook(rows, merged=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(file)
    return file.getvalue()


def test_merged_cells_and_remarks_beside_a_sheets_table(tmp_path):
    rows = [
        ["site", "body", None],
        [None, "mass", "age"],
        ["A", 1, 2],
        [None, 3, 4, None, "odd"],
        [None, 5, 6],
    ]
    columns, notes = read_text(tmp_path, workbook(rows, ["A1:A2", "B1:C1", "A3:A4"]))
    assert columns == {"site": ["A", "A", None], "body mass": [1, 3, 5], "body age": [2, 4, 6]}
    assert "right of the table on 1 line (4)" in notes


@pytest.mark.parametrize("read", [{}, {"decimal": ","}])
def test_a_sheets_numbers_owe_nothing_to_the_marks_in_its_text(tmp_path, read):
    columns, _ = read_text(tmp_path, workbook([["a", "b"], [1.125, "0,5"], [2, "1.125,5"]]), read=read)
    assert columns == {"a": [1.125, 2], "b": [0.5, 1125.5]}


def test_formulas_without_values_are_reported(tmp_path):
    assert "no saved value" in read_text(tmp_path, workbook([["a", "b"], [1, "=A2"], [2, "=A3"]]))[1]


def test_every_mended_line_is_reported(tmp_path):
    columns, notes = read_text(tmp_path, 'a,b,c\n1,2,"two\nlines"\n3,4\n# note\n5,6,x\nTotal,12,\n')
    assert columns == {"a": [1, 3, 5], "b": [2, 4, 6], "c": ["two lines", None, "x"]}
    for remark in ("as missing (4)", "of comments (5)", "at the end (7)"):
        assert remark in notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2,3,4\n1,2,3\n", "Line 4 .* 4 values"),
        ('a,b,c\n1,2,x\n1,2,"x\n1,2,y\n1,2,z\n', "Line 3 .* unclosed quote"),
        ('a,b\n1,x\n1,"x\n1,y\n1,z\n', "Line 3 .* unclosed quote"),
        ("a,b\né,é\né,é\n".encode() + b"\xff,1\n", "Line 4 .* not valid utf-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or password-protected Excel"),
        ('[{"a": 1, "b": 2}]', "JSON"),
        (bytes(range(256)), "binary"),
        ("a,b\n1,2\n1,2\0\0\0\0", "binary"),  # a download that was cut off
    ],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text)
