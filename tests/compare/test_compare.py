import csv
import re
from pathlib import Path

import pytest

from abgate import compare_inputs_to_output
from abgate.compare.alignment import align
from abgate.compare.combined import combined_sheet
from abgate.compare.gates import max_broken, min_pass_rate, no_regression, not_worse_by, overall
from abgate.compare.summary import summarize
from abgate.margin import Margin
from tests.compare.files import results_file

RESULTS = Path(__file__).parents[2] / "fixtures" / "results"
TRIAGE = [str(RESULTS / "baseline.csv"), str(RESULTS / "improved.csv")]
WORDS = {"+": "correct", "-": "incorrect", "?": ""}


def run(name, scores, *, label=None, **columns):
    """A run with a case for each score: a list of cells, or a string of + (pass), - (fail), ? (error)."""
    cells = [WORDS[sign] for sign in scores] if isinstance(scores, str) else scores
    table = {
        "id": [str(n + 1) for n in range(len(cells))],
        "text": [f"ticket {n}" for n in range(len(cells))],
        "response": ["answer"] * len(cells),
        "experiment_name": [name] * len(cells),
        "exact_score": cells,
    } | columns
    table = {key: column for key, column in table.items() if column is not None}
    return results_file(label or f"{name}.csv", list(table), list(zip(*table.values(), strict=True)))


def sheet(*sources):
    columns, rows = combined_sheet(align(sources))
    return dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))


def regression(*sources):
    comparison = align(sources)
    return list(no_regression(comparison, summarize(comparison)))


def test_the_triage_example_gives_the_usual_columns_and_summary(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = compare_inputs_to_output(TRIAGE)
    assert re.fullmatch(rf"{tmp_path}/experiments/\d{{8}}-\d{{6}}-comparison.csv", path)
    with Path(path).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert ",".join(header) == (
        "id,text,expected_labels,expected_priority,"
        "baseline_response,baseline_labels_score,baseline_priority_score,"
        "improved_response,improved_labels_score,improved_priority_score,"
        "improved_labels_change,improved_priority_change"
    )
    assert [row[0] for row in rows] == [str(n) for n in range(1, 13)]
    assert rows[7][-2:] == ["fixed", "broken"]
    printed = capsys.readouterr().out
    assert printed.startswith("baseline Labels Accuracy: 33.33%\nbaseline Priority Accuracy: 83.33%\n")
    assert "7 fixed, 0 broken\n    Better, and unlikely to be chance (p = 0.016)." in printed
    assert compare_inputs_to_output(TRIAGE, " ") != path


@pytest.mark.parametrize("inputs", [[], TRIAGE[:1], TRIAGE[0]])
def test_one_input_is_refused(inputs):
    with pytest.raises(ValueError, match="At least two"):
        compare_inputs_to_output(inputs)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": None}, "Missing 'id' column in .*b.csv"),
        ({"experiment_name": None}, "Missing 'experiment_name' column in .*b.csv"),
        ({"response": None}, "Missing 'response' column in .*b.csv"),
        ({"exact_score": None}, "'exact_score' not found in b.csv"),
        ({"id": ["1", "1"]}, r"b.csv contains duplicate id.*\['1'\]"),
        ({"id": ["1", "02"]}, r"Missing in b.csv: \['2'\]\n- Extra in b.csv: \['02'\]"),
        ({"scores": "+"}, r"Missing in b.csv: \['2'\]"),
        ({"id": ["1", ""]}, "b.csv: row 2 under the header has no id"),
        ({"scores": ""}, "b.csv has a header but no rows"),
        ({"text": ["ticket 0", "other"]}, r"different 'text'.*\['2'\]"),
        ({"scores": ["0.5", "1"]}, "use one scale"),
    ],
)
def test_runs_that_do_not_line_up_are_refused(second, message):
    with pytest.raises(ValueError, match=message):
        align([run("a", "++"), run("b", **{"scores": "++"} | second)])


def test_a_repeated_id_in_the_baseline_is_refused():
    with pytest.raises(ValueError, match=r"a\.csv contains duplicate"):
        align([run("a", "++", id=["1", "1"]), run("b", "++")])


@pytest.mark.parametrize("ids", [["2", "007", "7", "10"], ["a-2", "A-10", "b", "b1"]])
def test_cases_meet_by_id_and_sort_as_people_expect(ids):
    first = run("a", "+-+-", id=[*ids[1:], ids[0]], text=None)
    table = sheet(first, run("b", "++--", id=ids[::-1], text=None, response=ids[::-1]))
    assert table["id"] == table["b_response"] == ids
    assert table["b_exact_change"] == ["", "broken", "fixed", ""]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["old.csv", "new.csv"], ["old", "new"]),
        (["main/r.csv", "branch/r.csv"], ["main/r", "branch/r"]),
        (["r.csv", "r.csv"], ["r-1", "r-2"]),
    ],
)
def test_runs_of_one_name_are_told_apart_by_file(labels, names):
    table = sheet(run("same", "+", label=labels[0]), run("same", "-", label=labels[1]))
    assert [table[f"{name}_exact_score"] for name in names] == [["correct"], ["incorrect"]]


def test_an_input_that_was_only_saved_differently_is_the_same_input():
    table = sheet(run("a", "+", text=["caf\u00e9\nmenu"]), run("b", "+", text=["cafe\u0301\r\nmenu "]))
    assert table["text"] == ["caf\u00e9\nmenu"]


def test_a_row_that_raised_need_not_repeat_its_input():
    assert sheet(run("a", "++"), run("b", "+?", text=["ticket 0", ""]))["b_exact_change"] == ["", "erred"]


def test_other_columns_that_differ_are_shown_for_each_run():
    table = sheet(run("a", "+", trace=["x"]), run("b", "+", trace=["y"]))
    assert (table["a_trace"], table["b_trace"], "trace" in table) == (["x"], ["y"], False)


def test_a_changed_expectation_is_pointed_out():
    comparison = align([run("a", "-", expected_exact=["x"]), run("b", "+", expected_exact=["y"])])
    assert "expected_exact differs in b.csv" in comparison.notes[0]


def test_the_same_answer_with_another_score_is_pointed_out():
    before, after = run("a", "-+-?", response=list("wxyz")), run("b", "++++", response=list("wxYz"))
    (note,) = align([before, after]).notes
    assert note.startswith("b gave the same answer as a but got another score")
    assert note.endswith("Ids: 1")


def test_a_score_keeps_its_spelling_and_a_datasets_column_is_no_score():
    own = {"credit_score": ["700"], "BLEU-4_score": ["0.5"], "latency_ms": ["1"], "exact_score": None}
    own |= {"predicted_BLEU-4": [""], "BLEU-4_reason": [""]}
    columns = list(sheet(run("a", "+", **own), run("b", "+", **own)))
    assert columns[:4] == ["id", "text", "a_response", "a_BLEU-4_score"]
    assert columns[-1] == "credit_score"


@pytest.mark.parametrize(
    "cells",
    [
        ["pass", "fail"],
        ["TRUE", "False"],
        ["1.0", "0"],
        [" Correct.", "MetricResult(value=incorrect, reason='x')"],
    ],
)
def test_other_words_for_a_pass_and_a_fail_are_understood(cells):
    assert sheet(run("a", "-+"), run("b", cells))["b_exact_change"] == ["fixed", "broken"]


def test_numbers_are_compared_by_their_mean():
    summary = summarize(
        align([run("a", ["0.2", "0.4", "0.9", "0.5"]), run("b", ["0,5", "60%", "0.7", "nan"])])
    )
    change = summary.changes[0]
    assert (change.kind, change.fixed, change.broken, change.erred) == ("number", 2, 1, 1)
    assert change.change == pytest.approx(0.1)
    assert summary.runs[1].scores[0].mean == pytest.approx(0.6)


def test_a_comma_that_may_mark_thousands_is_refused():
    with pytest.raises(ValueError, match="decimals or thousands"):
        align([run("a", ["1,250", "900"])])


def test_labels_are_only_counted():
    sources = run("a", ["warm", "cold"]), run("b", ["Warm", "warm"])
    assert sheet(*sources)["b_exact_change"] == ["", "changed"]
    with pytest.raises(ValueError, match="needs a score"):
        regression(*sources)


def test_an_error_is_neither_a_pass_nor_a_fail():
    source = run("a", "+-?", error=["", "", "503"], exact_reason=["", "off", ""], cost=["0.5", "0.25", ""])
    only = summarize(align([source]), failures=5).runs[0]
    assert (only.passed, only.failed, only.erred, only.scores[0].mean) == (1, 1, 1, 0.5)
    assert (only.cost, only.priced) == (0.75, 2)
    assert [(each.id, each.input, each.reason) for each in only.first_failures] == [
        ("2", "ticket 1", "exact: off"),
        ("3", "ticket 2", "503"),
    ]


@pytest.mark.parametrize(
    ("scores", "minimum", "status"),
    [
        ("+" * 7 + "-" * 93, 0.07, "passed"),
        ("++-", 0.7, "failed"),
        ("+" + "?" * 9, 0.9, "inconclusive"),
        ("+" * 9 + "?", 0.9, "passed"),
        ("--?", 0.5, "failed"),
    ],
)
def test_the_pass_rate_gate_allows_for_errors(scores, minimum, status):
    assert overall(min_pass_rate(summarize(align([run("a", scores)])).runs, minimum)) == status


@pytest.mark.parametrize(
    ("after", "status"),
    [("-++-", "passed"), ("--++", "failed"), ("-?++", "inconclusive"), ("-++?", "passed")],
)
def test_the_broken_gate_allows_for_errors(after, status):
    assert overall(max_broken(align([run("a", "+++-"), run("b", after)]), 1)) == status


def test_a_case_broken_on_two_scores_counts_once():
    comparison = align([run("a", "+", tone_score=["pass"]), run("b", "-", tone_score=["fail"])])
    assert overall(max_broken(comparison, 1)) == "passed"


@pytest.mark.parametrize(
    ("after", "status", "reason"),
    [
        ("-" * 6 + "+" * 14, "failed", "significantly worse"),
        ("-" * 6 + "+" * 13 + "?", "failed", "significantly worse"),
        ("-" * 5 + "+" * 15, "passed", "too small to tell"),
        ("---", "passed", "too small to tell"),
        ("-" * 5 + "+" * 14 + "?", "inconclusive", "1 of 20 cases erred"),
        ("???", "inconclusive", "3 of 3 cases erred"),
        ("+" * 19 + "?", "passed", "not worse"),
    ],
)
def test_the_regression_gate_fails_only_on_evidence(after, status, reason):
    (gate,) = regression(run("a", "+" * len(after)), run("b", after))
    assert gate.status == status
    assert reason in gate.reason


def test_more_inputs_need_more_evidence_and_each_is_checked():
    baseline = run("a", "+" * 20)
    assert overall(regression(baseline, run("b", "+" * 20), run("c", "-" * 6 + "+" * 14))) == "passed"
    assert overall(regression(baseline, run("b", "+" * 20), run("c", "-" * 7 + "+" * 13))) == "failed"


def test_a_lower_number_is_a_regression():
    before, after = ([str(n + drop * (1 + n % 2)) for n in range(10)] for drop in (0, -1))
    assert overall(regression(run("a", before), run("b", after))) == "failed"
    assert overall(regression(run("b", after), run("a", before))) == "passed"


def test_a_gate_on_a_score_that_nothing_passes_is_inconclusive():
    comparison = align([run("a", "-" * 30), run("b", "-" * 30)])
    summary = summarize(comparison)
    assert overall(no_regression(comparison, summary)) == "inconclusive"
    assert overall(max_broken(comparison, 0)) == "inconclusive"
    assert overall(not_worse_by(comparison, summary, Margin.parse(0.5))) == "inconclusive"


@pytest.mark.parametrize(
    ("after", "margin", "status", "reason"),
    [
        ("-" * 2 + "+" * 198, "5%", "passed", "shown to be within 5% of a"),
        ("-" * 2 + "+" * 198, "0.05", "passed", "shown to be within 0.05 of a"),
        ("-" * 40 + "+" * 160, "5%", "failed", "worse than a by more than 5%"),
        ("+" * 10, "5%", "failed", "10 cases do not show"),
        ("?" * 8 + "+" * 192, "5%", "inconclusive", "8 of 200 cases erred"),
    ],
    ids=range(5),
)
def test_not_worse_must_be_shown(after, margin, status, reason):
    comparison = align([run("a", "+" * len(after)), run("b", after)])
    (gate,) = not_worse_by(comparison, summarize(comparison), Margin.parse(margin))
    assert gate.status == status and reason in gate.reason


def test_common_only_compares_the_shared_cases_and_names_the_rest():
    before = run("a", "+++-", id=list("1234"), text=list("wxyz"), cost=list("1248"))
    after = run("b", "+-++", id=list("5432"), text=list("vzYx"), cost=list("1248"))
    comparison = align([before, after], common_only=True)
    summary = summarize(comparison)
    assert list(comparison.ids) == ["2", "4"]
    assert [(each.passed, each.failed, each.cost) for each in summary.runs] == [(1, 1, 10), (1, 1, 10)]
    assert [(each.why, each.ids) for each in summary.left_out] == [
        ("missing from", ["1"]),
        ("extra in", ["5"]),
        ("with another input in", ["3"]),
    ]


@pytest.mark.parametrize(
    ("ids", "message"), [(["3", "4"], "no case to compare"), (["3", "3"], "duplicate id")]
)
def test_common_only_still_refuses_what_cannot_be_compared(ids, message):
    with pytest.raises(ValueError, match=message):
        align([run("a", "++"), run("b", "++", id=ids)], common_only=True)


def test_the_means_of_a_change_cover_the_same_cases():
    (change,) = summarize(align([run("a", "+" * 30 + "-" * 10), run("b", "?" * 30 + "+" * 10)])).changes
    assert (change.baseline_mean, change.mean, change.change, change.finding) == (0, 1, 1, "inconclusive")


def test_a_lone_score_may_start_with_expected_but_an_expected_score_is_none():
    assert run("a", "+", expected_team_score=["fail"]).score_names == ["exact", "expected_team"]
    assert run("a", "+", expected_exact_score=["5"]).score_names == ["exact"]
