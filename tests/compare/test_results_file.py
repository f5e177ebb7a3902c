import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from abgate.compare.alignment import align
from abgate.compare.cases import read_cases
from abgate.compare.results import CaseResult, Grade, RecordedResults, ScoreResult
from abgate.compare.results_file import FileResults, write_results
from abgate.compare.summary import summarize
from abgate.compare.variants import align_variants
from tests.compare.files import results_file

COLUMNS = ["team", "ticket", "reason"]
NAMES = ["score", "expected_team", "reason", "error", "cost", "response", "Tone", "a b", "cut_off", "value"]


def recorded(name, passes, *, tickets=None, template="{}", scores=("answer",), columns=COLUMNS):
    results = RecordedResults(name, score_names=scores, columns=columns, input_columns=["ticket"])
    results.add(
        CaseResult(
            id=str(number),
            input=template.format(ticket),
            response=f"{name} says",
            scores={score: ScoreResult(Grade(passed, 0.25), "the scorer's", "x", "y") for score in scores},
            cells=dict.fromkeys(columns, "the dataset's") | {"ticket": ticket},
            cut_off=True,
            tool_calls='[{"name": "find", "arguments": "{}"}]',
            cost=0.5,
        )
        for number, (passed, ticket) in enumerate(zip(passes, tickets or "abcdefghij", strict=False))
    )
    return results


def saved(folder, results):
    write_results(folder / f"{results.name}.csv", results)
    return FileResults(folder / f"{results.name}.csv")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    scores=st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True),
    columns=st.lists(st.sampled_from([*NAMES, "risk_score", "predicted_risk", "risk_reason"]), unique=True),
)
def test_a_file_gives_back_its_results_whatever_the_names(tmp_path_factory, scores, columns):
    results = recorded("run", [False], scores=scores, columns=["ticket", *columns])
    read = saved(tmp_path_factory.getbasetemp(), results)
    (case,), (written,) = read.cases({"0"}), results
    assert (read.score_names, read.input_columns) == (scores, ["ticket"])
    assert list(case.cells.values()) == list(written.cells.values())
    assert set(case.scores.values()) == {
        ScoreResult(Grade(False, 0.25, cell="incorrect"), "the scorer's", "x", "y")
    }
    assert replace(case, scores={}, cells={}) == replace(written, scores={}, cells={})


def test_runs_with_other_words_around_the_same_input_compare(tmp_path):
    runs = recorded("a", [True]), recorded("b", [False], template="Ticket: {}")
    assert summarize(align([saved(tmp_path, run) for run in runs])).changes[0].broken == 1
    with pytest.raises(ValueError, match="different 'ticket'"):
        align([runs[0], recorded("b", [True], tickets="z")])


def test_copies_of_one_input_count_once_in_a_run_and_in_its_files(tmp_path):
    runs = [recorded(name, [name == "b"] * 20, tickets="a" * 20) for name in "ab"]
    for comparison in (align_variants(runs), align([saved(tmp_path, run) for run in runs])):
        (change,) = summarize(comparison).changes
        assert (change.compared, change.fixed, change.finding) == (1, 1, "unclear")


def test_a_file_from_the_first_release_compares_with_a_new_one(tmp_path):
    own = "expected_answer predicted_answer answer_score answer_reason error latency_ms"
    old = results_file(
        "old.csv",
        ["id", *COLUMNS, "response", "experiment_name", *own.split()],
        [["0", "the dataset's", "a", "the dataset's", "hm", "old", "x", "", "incorrect", "", "", "5"]],
    )
    (case,) = read_cases(align([old, saved(tmp_path, recorded("new", [True]))]))
    assert (case.input, case.answers[0].problem()) == ("a", "answer: incorrect")


@pytest.mark.parametrize("passes", [([], [True]), ([True], [])])
def test_a_variant_that_was_stopped_before_its_first_answer_is_refused(passes):
    with pytest.raises(ValueError, match="no case to compare"):
        align([recorded(name, some) for name, some in zip("ab", passes, strict=True)], common_only=True)
