import csv
import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abgate.datasets.sheets import read_sheet, sheet_text, write_sheet
from abgate.errors import InputError

COLUMNS = ("id", "text", "expected")
ROWS = [["007", 'Café, “to go”; say "when"', "N/A"], ["7", "two\nlines", "None"], ["8", "€5", "0"]]


def saved(rows=ROWS, *, header=COLUMNS, above=(), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([*above, header, *rows])
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=COLUMNS):
        (tmp_path / "f.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        sheet = read_sheet(tmp_path / "f.csv", wanted=wanted)
        return sheet.columns, list(sheet)

    return read


AS_PEOPLE_SAVE = {
    "clean": saved(),
    "byte-order mark": saved().encode("utf-8-sig"),
    "unicode text": saved(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "windows-1252": saved(delimiter=";").encode("cp1252"),
    "crlf": saved().replace("\n", "\r\n"),
    "cr": saved().replace("\n", "\r"),
    "no last newline": saved().rstrip(),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "separator hint": "sep=|\n" + saved(delimiter="|"),
    "spaces around headings": saved(header=(" id", "text ", " expected ")),
    "empty rows": saved([[], ROWS[0], ["", "", ""], ["  "], *ROWS[1:], []], above=[[]]),
    "title": saved(above=[["Tickets"], []]),
    "padded title": saved(above=[["Tickets, March", "", ""]], delimiter=";"),
    "margins": saved([["", *row, ""] for row in ROWS], header=("", *COLUMNS, "")),
    "separator after each row": saved([[*row, ""] for row in ROWS]),
}


@pytest.mark.parametrize("wanted", [COLUMNS, ()], ids=["wanted", "nothing wanted"])
@pytest.mark.parametrize("way", AS_PEOPLE_SAVE)
def test_every_way_of_saving_gives_the_clean_result(read, way, wanted):
    assert read(AS_PEOPLE_SAVE[way], wanted) == (COLUMNS, ROWS)


def test_wanted_columns_are_found_under_notes_and_spelled_as_the_caller_does(read):
    content = saved(header=("ID", " Text ", "EXPECTED"), above=[["Report, March"], ["By", "ops", "today"]])
    assert read(content) == (COLUMNS, ROWS)


def test_a_value_that_is_also_a_wanted_name_is_not_the_header(read):
    content = "ask,kind\nWhy?,question\nFix it,bug\n"
    assert read(content, ["question"]) == (("ask", "kind"), [["Why?", "question"], ["Fix it", "bug"]])


def test_a_space_after_each_separator_is_not_part_of_the_cell(read):
    assert read('id, text\n1, "a, b"\n')[1] == [["1", "a, b"]]
    assert read("id,text\n1, a\n")[1] == [["1", " a"]]


def test_a_lone_column_keeps_its_commas(read):
    assert read("text\nHello, there\nBye, now\n") == (("text",), [["Hello, there"], ["Bye, now"]])


def test_a_very_long_cell_is_whole(read):
    rows = [["1", "long,\n" * 200_000, ""], ["2", "short", ""]]
    assert read(saved(rows))[1] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text\n1,"a\nb"\n2,"open\n3,c\n', "line 4: a quote is not closed"),
        ('id,text\n1,"open\n2,"b"\n', "line 2: a quote is not closed"),
        ('id,"text\n1,a\n', "quote in the header is never closed"),
        ("Title\nid,text\n1,a\n2,b,c\n", "line 4: 3 cells, but the header has 2; put quotes"),
        ("id,text,expected\n1,a,x\n2,b,c,\n", "line 3: 4 cells"),
        ("id,text,expected\n1,a,x\n\n2\n", "line 4: 1 cell, but"),
        ("id,text,text\n1,a,b\n", "2 columns are named 'text'"),
        ("\n \n", "is empty"),
        ("id,text\n".encode("utf-16-le"), "save the file as CSV in UTF-8"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_rows_know_their_lines_and_can_be_read_again(tmp_path):
    (tmp_path / "f.csv").write_text(saved(above=[["Title"]]), encoding="utf-8")
    sheet = read_sheet(tmp_path / "f.csv")
    assert [line for line, _ in sheet.numbered()] == [3, 4, 6]
    assert list(sheet) == list(sheet) == ROWS


def test_a_large_file_is_never_held_whole(tmp_path):
    tracemalloc.start()
    write_sheet(tmp_path / "f.csv", ["id", "text"], ([str(n), "word " * 400] for n in range(10_000)))
    count = sum(1 for _ in read_sheet(tmp_path / "f.csv"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < (tmp_path / "f.csv").stat().st_size / 4


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =x", "- item", "＝x"])
def test_a_formula_is_written_as_text(cell):
    assert (
        list(csv.reader(io.StringIO("".join(sheet_text([cell], [[cell]])), newline=""))) == [[f"'{cell}"]] * 2
    )


@pytest.mark.parametrize("cell", ["-5", "+0.25", "-1e-05", "007", "'tis", "a=b"])
def test_a_number_or_plain_text_is_left_alone(cell):
    assert "".join(sheet_text(["a"], [[cell]])) == f"a\n{cell}\n"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.text("'=-+@5 ,;|\t\r\n\"a\0", max_size=5), min_size=2, max_size=2), max_size=4))
def test_what_is_written_reads_back_the_same(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    rows = [[left, right, "x"] for left, right in cells]
    write_sheet(path, COLUMNS, rows)
    assert list(read_sheet(path)) == rows
