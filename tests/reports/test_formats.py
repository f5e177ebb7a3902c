from xml.etree import ElementTree

import pytest

from abgate import numbers
from abgate.compare.alignment import align
from abgate.compare.summary import summarize
from abgate.decide.paired import describe_p_value
from abgate.reports import wording
from abgate.reports.junit import write_junit
from abgate.reports.terminal import print_summary
from tests.compare.files import results_file

HOSTILE = "\x1b[2J\0</failure>\u202e\n::error::x"
RUN = results_file(
    "r.csv",
    ["id", "text", "response", "experiment_name", "exact_score", "exact_reason", "error", "latency_ms"],
    [
        ["1", "a", "fine", "r", "correct", "", "", "250"],
        ["2", "b", HOSTILE, "r", "incorrect", HOSTILE, "", "1"],
        ["3", "c", "", "r", "", "", "503", ""],
    ],
)


def test_the_terminal_shows_a_runs_errors_and_obeys_no_answer(capsys):
    print_summary(summarize(align([RUN]), failures=5))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "r Exact Accuracy: 50.00% (2 scored, 1 erred)"
    assert "r: 1 passed, 1 failed, 1 erred of 3; cost unknown" in lines
    assert r"    answer: \x1b[2J\x00</failure>\u202e ::error::x" in lines
    assert all(line.isprintable() for line in lines)


def test_junit_has_a_test_for_each_case_whatever_the_answers_hold(tmp_path):
    write_junit(tmp_path / "junit.xml", align([RUN]))
    passed, failed, erred = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert (len(passed), passed.get("time")) == (0, "0.250")
    assert "</failure>" in failed.find("failure").text
    assert erred.find("error").get("message") == "503"


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (numbers.percent, 0.99999, "99.9%"),
        (numbers.percent, 0.00001, "0.1%"),
        (numbers.percent, 1, "100.0%"),
        (numbers.points, -0.125, "-12.5"),
        (numbers.points, 0.0002, "+0.02"),
        (numbers.number, 12345.6, "12,346"),
        (numbers.money, None, "-"),
        (numbers.money, 0.00042, "$0.000420"),
        (numbers.money, 1234.5, "$1,234.50"),
        (numbers.duration, 1500, "1.5 s"),
        (describe_p_value, 1e-9, "p < 0.001"),
    ],
)
def test_numbers_read_well_and_never_round_to_a_falsehood(format, value, text):
    assert format(value) == text


@pytest.mark.parametrize(
    ("kind", "means", "texts"),
    [
        ("number", [0.9993, 0.999], ["0.9993", "0.999"]),
        ("number", [1200.2, 1200.4], ["1,200.2", "1,200.4"]),
        ("number", [0.1 + 0.2, 0.3], ["0.3", "0.3"]),
        ("pass_fail", [0.9993, 0.999], ["99.93%", "99.90%"]),
    ],
)
def test_means_that_differ_never_read_the_same(kind, means, texts):
    assert [wording.level(kind, mean, means) for mean in means] == texts
