"""The examples of docs/agents.md and the agent demo. Each framework's runs only where it is installed."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from abgate.testing import Scripted
from tests.examples import ROOT, at, blocks, run_python, shell
from tests.harness import eventually, in_process, write_config

FRAMEWORKS = ["langchain_openai", "agents", "pydantic_ai"]


def look_up_and_answer(request):
    if request.messages[-1]["role"] == "tool":
        return f"It has {request.messages[-1]['content']}."
    return Scripted(tool_call=("lookup_order", {"number": 17})) if "17" in request.question else "Goodbye."


@pytest.fixture
def config(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("FEEDBACK_TOKEN", "feedback-token-for-tests")
    provider.respond = look_up_and_answer
    return write_config(tmp_path / "abgate.yaml", *blocks("agents", "yaml"))


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_a_framework_keeps_one_variant_for_a_run_and_its_rating_counts(framework, config, tmp_path):
    if not find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    shared, *examples = blocks("agents", "python")
    one_run = shared + examples[FRAMEWORKS.index(framework)]

    async with in_process(config) as gateway:
        Path("runs.py").write_text(f"for _ in range(8): exec({at(gateway, one_run)!r})")
        await shell("python runs.py", tmp_path, LANGSMITH_TRACING="false")

        headers = {"Authorization": f"Bearer {Path('abgate.token').read_text().strip()}"}
        results = await (
            await gateway.request("GET", "/experiments/ab-tests/tool-wording", headers=headers)
        ).json()
        runs = await gateway.query(
            "SELECT count(*), count(DISTINCT variant) FROM ai_experiment_assignments GROUP BY unit"
        )

    assert runs == [(2, 1)] * 8
    assert sum(variant["rated_units"] for variant in results["variants"]) == 8


async def test_a_failed_step_becomes_a_case(config, provider, tmp_path):
    tools = [{"type": "function", "function": {"name": "lookup_order", "description": "Queries."}}]
    async with in_process(config) as gateway:
        answer = await gateway.chat("Where is it?", model="agent", tools=tools, headers={"X-Run-Id": "1"})
        feedback = {
            "request_id": (await answer.json())["id"],
            "label": "thumbs_down",
            "expected": "lookup_order",
        }
        headers = {"Authorization": "Bearer feedback-token-for-tests"}
        await gateway.request("POST", "/experiments/feedback", json=feedback, headers=headers)
        await eventually(lambda: gateway.query("SELECT 1 FROM ai_captures"))
    provider.respond = lambda request: (
        Scripted(tool_call=("lookup_order", {}))
        if "Finds" in request.tools["lookup_order"]["description"]
        else "?"
    )

    await shell(*blocks("agents", "sh"), tmp_path)

    async with in_process(config) as gateway:
        passed = await gateway.query("SELECT variant, passed FROM ai_eval_results ORDER BY variant")
    assert passed == [("control", 0), ("reworded", 1)]


async def test_the_workflow_passes_an_added_case_and_fails_a_broken_one(config, tmp_path, monkeypatch):
    monkeypatch.delenv("FEEDBACK_TOKEN")
    (job,) = yaml.safe_load(*blocks("agents", "yml"))["jobs"].values()
    commands = [step["run"] for step in job["steps"] if "run" in step][-1]
    Path("base").mkdir()
    shutil.copy(config, "base")
    config.write_text(config.read_text() + "          - {input: Hello, scorer: tool_call, expected: none}\n")

    await shell(commands, tmp_path)

    assert Path("report.html").exists() and not list(tmp_path.rglob("abgate.db"))
    config.write_text(config.read_text().replace("arguments: {number: 17}}", "arguments: {number: 18}}"))
    assert "status 1" in await shell(f"{commands.strip()} || echo status $?", tmp_path)


async def test_the_demos_reworded_tool_wins(config, provider, tmp_path):
    demo = shutil.copytree(ROOT / "demos/order-agent", tmp_path / "demo")
    names = {"__name__": "provider"}
    await run_python((demo / "provider.py").read_text(), names)
    provider.respond = names["next_step"]
    command = (demo / "README.md").read_text().split("```sh\n")[1].split("```")[0]

    assert "Verdict: reworded passed 15 of 16" in await shell(command, demo)
