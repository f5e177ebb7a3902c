import json

import pytest

from abgate.testing import Scripted
from abgate_hooks import Usage
from tests.harness import abgate, make_config, write_config

# The judge gives the verdict that each response names.
ROWS = [("pass", "pass")] * 20 + [("pass", "No")] * 5 + [("fail", "1")] * 10 + [("fail", "FALSE")] * 15


@pytest.fixture
def judge(provider, tmp_path):
    def respond(request):
        verdict = json.loads(request.question)["answer"]
        return Scripted(json.dumps({"reason": "As it says.", "verdict": verdict}), usage=Usage(1000, 1000))

    async def run(rows, *options, header="Input,Response,Label"):
        lines = [f"Question {n},{response},{label}" for n, (response, label) in enumerate(rows)]
        (tmp_path / "labels.csv").write_text("\n".join([header, *lines]))
        return await abgate(
            "judge", "--labels", "labels.csv", "--rubric", "It helps.", *options, cwd=tmp_path
        )

    provider.respond = respond
    write_config(tmp_path / "abgate.yaml", make_config(provider.url, judge={"model": "small"}))
    return run


async def test_the_judge_is_held_against_the_labels(judge, provider, tmp_path):
    status, out, err = await judge([*ROWS, ("pass", ""), ("unclear", "pass")], "--json")

    found = json.loads(out)
    assert status == 0, err
    assert (found["agreement"], found["kappa"], found["judge_cost"]) == pytest.approx((0.7, 0.4, 0.153))
    assert [found[name] for name in ("false_passes", "false_failures", "errors", "unlabelled")] == [
        5,
        10,
        1,
        1,
    ]
    assert [each["verdict"] for each in found["differences"]] == ["pass"] * 5 + ["fail"] * 10 + [None]
    assert json.loads(provider.received[0].question).keys() == {"rubric", "input", "answer"}
    assert not (tmp_path / "abgate.db").exists()


async def test_the_terminal_shows_the_figures_and_the_cases_that_differ(judge):
    _, out, _ = await judge(ROWS)

    assert "70.0% of 50 answers (56.2% to 80.9%)" in out and "Cohen's kappa   0.40 (" in out
    assert "False pass: labels.csv, line 22\n  input     Question 20" in out


async def test_a_judge_that_often_errs_is_inconclusive(judge):
    status, out, _ = await judge([("unclear", "pass")] * 3, "--json")
    assert (status, json.loads(out)["agreement"]) == (3, None)


async def test_with_no_config_the_judge_is_an_openai_model(judge, provider, tmp_path, monkeypatch):
    (tmp_path / "abgate.yaml").unlink()
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)

    assert "--judge" in (await judge(ROWS[:2]))[2]
    assert (await judge(ROWS[:2], "--judge", "gpt-judge"))[0] == 0
    assert provider.received[0].model == "gpt-judge"


@pytest.mark.parametrize(
    ("rows", "header", "said"),
    [
        ([("pass", "pass"), ("pass", "so-so")], "input,response,label", "line 3: the label 'so-so'"),
        ([("pass", "pass")], "input,responses,label", "did you mean 'responses'"),
        ([("pass", "")], "input,response,label", "has no labels"),
    ],
)
async def test_a_bad_file_is_refused_before_any_call(judge, provider, rows, header, said):
    status, _, err = await judge(rows, header=header)
    assert (status, provider.received) == (2, []) and said in err
