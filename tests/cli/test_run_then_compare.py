"""What a run knows about its cases reaches its reports, and `compare` on its files."""

import asyncio
import csv
import json
from pathlib import Path

import pytest

from abgate.cli import main
from tests.harness import make_config, write_config

CLOSENESS = """
from abgate import Score, scorer

@scorer("closeness")
def closeness(case, output):
    return Score(True, value=len(output) / 10)
"""


@pytest.fixture
def command(provider, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text("team,ticket,label,reason\nblue,Where is it?,late,a note\n")
    provider.respond = lambda received: "lost"

    async def run(*arguments, **spec):
        evals = {"triage": {"model": "small", "dataset": "d.csv", "input": "{{ticket}}", **spec}}
        write_config(Path("abgate.yaml"), make_config(provider.url, evals=evals))
        return await asyncio.to_thread(main, list(arguments)), capsys.readouterr().out

    return run


@pytest.mark.parametrize("others", [{}, {"any": {"scorer": "contains", "expected": "lost"}}])
async def test_a_score_counts_whatever_its_name(command, others):
    scores = {"expected_team": {"scorer": "exact_match", "expected": "{{team}}"}, **others}
    for name in "ab":
        assert (await command("run", "--name", name, "--min-pass-rate", "1", scores=scores))[0] == 1
    inputs = ["--inputs", "experiments/a.csv", "experiments/b.csv"]
    assert (await command("compare", *inputs, "--min-pass-rate", "1"))[0] == 1


async def test_reports_show_what_was_sent_and_the_scorers_own_reason(command):
    for name in "ab":
        _, out = await command("run", "--name", name, "--junit", "run.xml", expected="{{label}}")
    assert "input:  Where is it?" in out and "a note" not in out
    await command("compare", "--inputs", "experiments/a.csv", "experiments/b.csv", "--junit", "both.xml")
    for report in (Path("run.xml").read_text(), Path("both.xml").read_text()):
        assert "Input: Where is it?" in report and "a note" not in report


async def test_a_scores_value_is_kept(command, provider):
    Path("closeness.py").write_text(CLOSENESS)
    for answer in ("ab", "abcde"):
        provider.respond = lambda received, answer=answer: answer
        await command("run", "--name", answer, scores={"near": {"scorer": "closeness.py:closeness"}})
    inputs = ["--inputs", "experiments/ab.csv", "experiments/abcde.csv"]
    _, out = await command("compare", *inputs, "--json", "--output", "both.csv")
    assert [run["scores"][0]["mean_value"] for run in json.loads(out)["runs"]] == [0.2, 0.5]
    (row,) = csv.DictReader(Path("both.csv").read_text().splitlines())
    assert (row["ab_near_value"], row["abcde_near_value"]) == ("0.2", "0.5")
