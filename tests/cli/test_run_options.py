"""`abgate run` with a judge, in CI, and beside files that it must not replace."""

import json
import time
from pathlib import Path

import pytest

from abgate.testing import Scripted
from tests.cli.test_run import command, configure, in_a_folder_with_the_provider_as_openai, sheet  # noqa: F401
from tests.harness import make_config, write_config
from tests.rollout.quiz import knows, quiz

# ruff: noqa: F811
JUDGED = ("run", "--dataset", "d.csv", "--model", "writer", "--scorer", "llm_judge")


async def test_a_judged_run_asks_for_a_judge_and_counts_its_calls(command, provider):
    Path("d.csv").write_text("input,expected\nhi,Is polite.\nho,Is polite.\n")
    provider.respond = lambda request: '{"verdict": "pass"}' if request.model != "writer" else "Hello."
    status, _, err = await command(*JUDGED)
    assert (status, provider.received) == (2, []) and "--judge" in err
    status, out, _ = await command(*JUDGED, "--judge", "grader")
    assert status == 0 and "2 passed" in out and "2 calls to the judge; cost unknown" in out
    assert (await command("run", "--rescore", "1", "--judge", "stricter"))[0] == 0
    assert [each.model for each in provider.received[4:]] == ["stricter"] * 2


async def test_the_judges_cost_is_apart_from_the_models(command, configure, provider):
    configure(evals=quiz(3, scorer="llm_judge"))
    usage = {"prompt_tokens": 1000, "completion_tokens": 0}
    provider.respond = lambda request: Scripted('{"verdict": "pass"}', usage=usage) if request.system else "a"
    _, out, _ = await command("run", "--judge", "small", "--json")
    (counts,) = json.loads(out)["run"]["variants"]
    assert (counts["judge_calls"], counts["judge_cost"]) == (3, pytest.approx(0.003))
    assert json.loads(out)["runs"][0]["cost"] < 0.001


async def test_cut_off_answers_are_counted(command, configure, provider):
    configure(evals=quiz(3))
    provider.respond = lambda request: (
        Scripted("right", ending="length") if request.question == "0" else "right"
    )
    _, out, _ = await command("run")
    assert "3 passed" in out and "1 answer cut off" in out


def production(url):
    config = make_config(
        url,
        evals=quiz(2),
        store="${DATABASE_URL}",
        admin_token="${ADMIN}",
        admins=[{"name": "ann", "token": "${ANN}", "role": "editor"}],
        feedback={"token": "${FEEDBACK}"},
        webhooks=[{"url": "${HOOK}", "secret": "${HOOK_SECRET}"}],
        judge={"model": "large"},
        gateway={"consumers": [{"name": "app", "key": "${APP}"}]},
        models={"large": {"provider": "other", "provider_model": "big"}},
    )
    config["ai"]["providers"][0]["api_key"] = "${SIM_KEY}"
    config["ai"]["providers"].append(
        {"name": "other", "kind": "openai_compatible", "base_url": "${OTHER_URL}"}
    )
    config["ai"]["models"]["small"]["failover"] = [{"provider": "other", "provider_model": "smol"}]
    return config


async def test_a_production_config_needs_only_the_secrets_of_the_run(command, provider, monkeypatch):
    write_config(Path("abgate.yaml"), production(provider.url))
    provider.respond = knows(2, 2)
    status, _, err = await command("run", "--store", "ci/runs.db", "--experiment", "tone")
    assert status == 2 and "SIM_KEY is not set" in err and "ADMIN" not in err
    monkeypatch.setenv("SIM_KEY", "key-for-tests")
    assert (await command("run", "--store", "ci/runs.db", "--experiment", "tone"))[0] == 0
    assert Path("ci/runs.db").exists() and len(provider.received) == 4
    assert "OTHER_URL is not set" in (await command("run", "--store", "ci/runs.db", "--model", "large"))[2]
    assert (
        "OTHER_URL is not set" in (await command("run", "--store", "ci/runs.db", "--scorer", "llm_judge"))[2]
    )
    assert "DATABASE_URL is not set" in (await command("run"))[2]


async def test_the_command_to_go_on_names_the_same_store(command, configure, provider):
    configure(evals=quiz(2))
    provider.respond = lambda _: Scripted("no", 400)
    assert "abgate run --store=ci.db --resume 1" in (await command("run", "--store", "ci.db"))[2]
    assert not Path("abgate.db").exists()


async def test_a_number_fixes_the_concurrency(command, configure, provider):
    configure(evals=quiz(30, concurrency=9))
    at_once = []
    provider.respond = lambda _: at_once.append(provider.open_requests) or Scripted("right", delay=0.02)
    await command("run", "--concurrency", "2")
    assert max(at_once) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["--html", "cases.csv"],
        ["--junit", "./prompt.txt"],
        ["--html", "mine.py"],
        ["--html", "abgate.db"],
        ["--html", "experiments/quiz.csv"],
        ["--html", "out", "--junit", "out"],
    ],
)
async def test_no_report_replaces_a_file_of_the_run(command, configure, provider, arguments):
    files = {"cases.csv": "input,expected\n1,a\n", "prompt.txt": "Hi.", "mine.py": "def f(case, output): ..."}
    for name, text in files.items():
        Path(name).write_text(text)
    versions = {"v1": {"system_file": "prompt.txt"}, "v2": {"system": "Ho."}}
    configure(
        evals={"quiz": {"model": "small", "dataset": "cases.csv", "scorer": "mine:f"}},
        prompts={"greeting": {"versions": versions, "active": "v1"}},
    )
    status, _, err = await command("run", *arguments)
    assert (status, provider.received) == (2, []) and ("one of the inputs" in err or "written twice" in err)
    assert {name: Path(name).read_text() for name in files} == files


async def test_the_results_do_not_replace_the_dataset(command, provider):
    dataset = Path("experiments/cases.csv")
    dataset.parent.mkdir()
    dataset.write_text("input,expected\n1,a\n")
    status, _, err = await command("run", "--dataset", str(dataset), "--model", "small")
    assert (status, provider.received) == (2, []) and "one of the inputs" in err


async def test_by_default_a_provider_that_admits_a_few_calls_loses_no_case(command, configure, provider):
    configure(evals=quiz(60))
    provider.respond = lambda _: (
        Scripted("busy", 429) if provider.open_requests > 4 else Scripted("right", delay=0.03)
    )
    status, out, _ = await command("run")
    assert status == 0 and "60 passed" in out and len(provider.received) < 80


async def test_by_default_half_of_an_announced_limit_is_left(command, configure, provider):
    configure(evals=quiz(30))
    limit = {"limit": "20", "remaining": "10", "reset": "300ms"}
    headers, times = {f"x-ratelimit-{part}-requests": text for part, text in limit.items()}, []
    provider.respond = lambda _: times.append(time.monotonic()) or Scripted("right", headers=headers)
    assert (await command("run"))[0] == 0 and times[-1] - times[0] > 1  # ten in each 0.6 s
