import json
import tracemalloc
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abgate.datasets.rows import read_table, write_table
from abgate.errors import InputError

RECORDS = [
    {"input": "nice 😀", "expected": {"n": 1, "ok": False}},
    {"input": [{"role": "user", "content": "5"}], "expected": ["grey", "gray"], "note": "=1+1"},
]
ROWS = [
    {"input": "nice 😀", "expected": '{"n": 1, "ok": false}', "note": ""},
    {"input": '[{"role": "user", "content": "5"}]', "expected": '["grey", "gray"]', "note": "=1+1"},
]


def rows_of(path, wanted=()):
    return [row for _, row in read_table(path, wanted).rows()]


@pytest.fixture
def saved(tmp_path):
    def saved(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


@pytest.fixture
def workbook(tmp_path):
    def workbook(*sheets):
        book = openpyxl.Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "f.xlsx")
        return tmp_path / "f.xlsx"

    return workbook


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl", "f.json", "f.yaml"])
def test_every_format_reads_back_the_same(tmp_path, name):
    write_table(tmp_path / name, iter(RECORDS))
    assert rows_of(tmp_path / name) == ROWS


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent="\t"),
        "\ufeff" + json.dumps({"cases": RECORDS}, indent=1),
    ],
    ids=["escaped", "tabs", "under a heading"],
)
def test_a_json_file_reads_as_json_lines_do(saved, text):
    assert rows_of(saved("f.json", text)) == ROWS


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 70_000), max_size=6), st.sampled_from([None, 2]))
def test_a_json_list_is_whole_wherever_its_chunks_end(tmp_path_factory, sizes, indent):
    path = tmp_path_factory.getbasetemp() / "chunks.json"
    records = [{"input": '"],' * (size // 3), "n": str(size)} for size in sizes]
    path.write_text(json.dumps(records, indent=indent))
    assert rows_of(path) == records


@pytest.mark.parametrize("name", ["f.json", "f.jsonl"])
def test_a_large_json_file_is_never_held_whole(tmp_path, name):
    tracemalloc.start()
    write_table(tmp_path / name, ({"id": n, "text": "word " * 1000} for n in range(1500)))
    count = sum(1 for _ in read_table(tmp_path / name).rows())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1500 and peak < (tmp_path / name).stat().st_size / 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"input": "a"}, {"input": "b"}', "item 2: not valid JSON: a comma or the closing ] is missing"),
        ('[{"input": "a"}, {input: "b"}]', "item 2: not valid JSON: Expecting property name"),
        ('[{"input": "a"}, 5]', "item 2: .* each item must be one JSON object"),
        ('[{"input": "a"},\n]', "remove the comma"),
        ('[{"input": NaN}]', "item 1: .* write null"),
        ('{"input": "a"}\n{"input": "b"}', "name it .jsonl"),
        ('{"messages": [{"role": "user"}]}\n{"messages": []}', "name it .jsonl"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(8),
)
def test_broken_json_is_refused_with_its_place(saved, text, message):
    with pytest.raises(InputError, match=message):
        rows_of(saved("f.json", text))


def test_yaml_keeps_text_as_typed_and_gives_a_mapping_its_json_types(saved):
    text = "- {id: 007, expected: [1.10, no], arguments: {number: 17, zip: '17', gift: false}}"
    assert rows_of(saved("f.yaml", text)) == [
        {"id": "007", "expected": '["1.10", "no"]', "arguments": '{"number": 17, "zip": "17", "gift": false}'}
    ]


def test_a_workbook_gives_what_its_cells_show(workbook):
    table = [
        [],
        [None, "March's cases"],
        [None, "ID", "Input", "Expected"],
        [None, 17, "two\nlines", 0.1 + 0.2],
        [],
        [None, "007", True, date(2026, 3, 1)],
        [None, 12345678901, "#N/A", datetime(2026, 3, 1, 8, 30)],
    ]
    path = workbook([["Read me first"]], table)
    assert list(read_table(path, ["id", "input", "expected"]).rows()) == [
        ("row 4", {"id": "17", "input": "two\nlines", "expected": "0.3"}),
        ("row 6", {"id": "007", "input": "true", "expected": "2026-03-01"}),
        ("row 7", {"id": "12345678901", "input": "#N/A", "expected": "2026-03-01T08:30:00"}),
    ]


def test_a_workbook_that_is_empty_or_broken_is_refused(workbook, saved):
    with pytest.raises(InputError, match="is empty"):
        read_table(workbook())
    with pytest.raises(InputError, match="not a workbook"):
        read_table(saved("text.xlsx", "input\nhello"))


def test_no_csv_is_written_under_a_workbooks_name(tmp_path):
    with pytest.raises(InputError, match="writes no workbooks"):
        write_table(tmp_path / "f.xlsx", RECORDS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("before", "line"), [("", 1), ("\ufeff", 1), ("Here are the cases:\r\n\r\n", 3)])
@pytest.mark.parametrize(
    ("kind", "text"),
    [("csv", "input\nq"), ("jsonl", '{"input": "q"}'), ("json", '[{"input": "q"}]'), ("yaml", "- input: q")],
)
def test_a_markdown_fence_around_the_rows_is_named(saved, kind, text, before, line):
    with pytest.raises(InputError, match=f"line {line}: a Markdown code fence"):
        rows_of(saved(f"cases.{kind}", f"{before}```{kind}\n{text}\n```\n"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'input\n"Fix:\n```sh\nls\n```"'),
        ("a.yaml", "- input: |-\n    Fix:\n    ```sh\n    ls\n    ```"),
    ],
)
def test_a_fence_inside_a_cell_is_its_text(saved, name, text):
    assert rows_of(saved(name, text)) == [{"input": "Fix:\n```sh\nls\n```"}]
