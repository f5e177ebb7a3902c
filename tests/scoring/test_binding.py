import asyncio

import pytest

from abgate import Case, Output, ToolCall
from abgate.config.settings import Judge, OnlineScoreRule, ScoreRule
from abgate.errors import InputError
from abgate.fingerprint import fingerprint
from abgate.models.calls import Reply
from abgate.models.retry import RetryPolicy
from abgate.scoring.binding import bind
from abgate.scoring.protocol import ScoreError

SCORERS = """
import asyncio, sys, time
import abgate

@abgate.scorer("brief")
def brief(case, output, *, words: int = 3):
    return abgate.Score(len(output.split()) <= words, len(output.split()), case.row.get("topic", ""))

async def echoes(case, output):
    return output == case.input

@abgate.discrete_metric(allowed_values=["right", "wrong"])
def tagged(prediction, expected_tag):
    return abgate.MetricResult("right" if prediction == expected_tag else prediction, "compared")

def counts_calls(case, output: abgate.Output):
    return abgate.Score(True, len(output.tool_calls), output.ending)

async def asks(case, output: "Output", *, grader: "abgate.JudgeClient"):
    return await grader.ask("Say yes or no.", output.text) == "yes"

def asks_plainly(case, output, judge: abgate.JudgeClient):
    return asyncio.run(judge.ask("Say yes or no.", output)) == "yes"

def has_an_option_named_judge(case, output, judge="Smith"):
    return output == judge

def raises(case, output): raise KeyError("topic")
def exits(case, output): sys.exit(1)
async def exits_async(case, output): sys.exit(1)
async def cancels(case, output): raise asyncio.CancelledError
def forgets(case, output): pass
def says_no(case, output): return "no"
def not_a_number(case, output): return abgate.Score(False, float("nan"))
def blocks(case, output): time.sleep(30)
async def waits(case, output): await asyncio.sleep(30)
"""


@pytest.fixture
def bound(tmp_path):
    (tmp_path / "mine.py").write_text(SCORERS)
    return lambda name, **options: bind(ScoreRule(scorer=name, options=options), folder=tmp_path, judge=None)


async def test_an_option_from_a_cell_gets_the_type_of_its_annotation(bound):
    case = Case(row={"limit": "1", "topic": "pay"})
    found = await bound("mine:brief", words="{{limit}}").score(case, Output("two words"), None)
    assert (found.passed, found.value, found.reason) == (False, 2, "pay")


async def test_an_undecorated_async_function_is_a_scorer(bound):
    assert (await bound("mine:echoes").score(Case("hi"), Output("hi"), None)).passed


async def test_a_discrete_metric_passes_on_its_first_value(bound):
    metric, case = bound("mine:tagged", expected_tag="{{tag}}"), Case(row={"tag": "x"})
    assert (await metric.score(case, Output("x"), None)).passed
    assert not (await metric.score(case, Output("wrong"), None)).passed
    assert metric.expected(case) == "x"
    with pytest.raises(ScoreError, match="not one of"):
        await metric.score(case, Output("other"), None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raises", "KeyError: 'topic'"),
        ("exits", "SystemExit"),
        ("exits_async", "SystemExit"),
        ("cancels", "cancelled itself"),
        ("forgets", "returned None"),
        ("says_no", "returned 'no'"),
        ("not_a_number", "not a finite number"),
    ],
)
async def test_a_faulty_scorer_is_an_error(bound, name, message):
    with pytest.raises(ScoreError, match=message):
        await bound(f"mine:{name}").score(Case(), Output(""), None)


@pytest.mark.parametrize("name", ["blocks", "waits"])
async def test_a_slow_scorer_errs_and_holds_up_no_other(bound, name):
    slow = asyncio.create_task(
        bound(f"mine:{name}").score(Case(), Output(""), None, RetryPolicy(timeout=0.2))
    )
    assert (await bound("mine:brief").score(Case(), Output("short"), None)).passed
    with pytest.raises(ScoreError, match=r"no score within 0\.2 s"):
        await slow


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("contians", {}, "did you mean 'contains'"),
        ("mine:breif", {}, "did you mean 'brief'"),
        ("absent:brief", {}, "No module named 'absent'"),
        ("mine:brief", {"word": 2}, "did you mean 'words'"),
        ("mine:brief", {"words": "many"}, "must be int"),
        ("mine:tagged", {}, "needs the option 'expected_tag'"),
        ("contains", {}, "needs `expected`"),
    ],
)
def test_a_wrong_rule_is_refused_before_any_call(bound, name, options, message):
    with pytest.raises(InputError, match=message):
        bound(name, **options)


def test_an_edit_to_a_scorer_changes_its_identity(bound, tmp_path):
    before = bound("mine:brief").identity()
    assert bound("mine:brief").identity() == before
    (tmp_path / "mine.py").write_text(SCORERS.replace("<=", "<"))
    assert bound("mine:brief").identity() != before


def test_a_bound_score_no_longer_depends_on_its_file(bound, tmp_path):
    score = bound("mine:brief")
    before = score.identity()
    (tmp_path / "mine.py").write_text("def (")
    assert score.identity() == before


@pytest.mark.parametrize(
    ("rule", "stored"),
    [
        (ScoreRule(scorer="contains", expected="{{city}}"), "708faabd67249276"),
        (
            OnlineScoreRule(scorer="json_field", expected="P1", options={"field": "a"}, sample=0.2),
            "397fca22a3978871",
        ),
        (OnlineScoreRule(scorer="llm_judge", expected="It is polite."), "602bf76d26c52647"),
    ],
)
def test_an_unchanged_rule_keeps_the_identity_that_stores_hold(tmp_path, rule, stored):
    judge = Judge(model="large", params={"temperature": 0})
    assert fingerprint(bind(rule, folder=tmp_path, judge=judge).identity()) == stored


async def test_a_scorer_may_ask_for_the_whole_output(bound):
    output = Output(tool_calls=(ToolCall("a"), ToolCall("b")), ending="tool_calls")
    found = await bound("mine:counts_calls").score(Case(), output, None)
    assert (found.value, found.reason) == (2, "tool_calls")
    assert not (await bound("mine:counts_calls").score(Case(), Output(ending="length"), None)).passed


@pytest.mark.parametrize("name", ["asks", "asks_plainly"])
async def test_a_scorer_may_ask_for_the_judge(bound, name):
    home = asyncio.get_running_loop()

    async def ask(question):
        assert asyncio.get_running_loop() is home and question.model == "large"
        return Reply(Output(question.messages[0]["content"]))

    assert (await bound(f"mine:{name}", judge="large").score(Case(), Output("yes"), ask)).passed
    with pytest.raises(InputError, match="needs a judge"):
        bound(f"mine:{name}")


async def test_an_option_that_is_merely_named_judge_stays_an_option(bound):
    score = bound("mine:has_an_option_named_judge", judge="Jones")
    assert score.judge is None and (await score.score(Case(), Output("Jones"), None)).passed
