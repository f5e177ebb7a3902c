import asyncio
import csv
import json
import runpy
import shutil
import signal
import sys
from pathlib import Path

import pytest

from abgate.cli import main
from abgate.store.schema import open_database
from abgate.testing import Scripted
from tests.harness import eventually, make_config, write_config
from tests.rollout.quiz import DOWN, knows, quiz

TRIAGE = Path(__file__).parents[2] / "demos" / "support-triage"


@pytest.fixture(autouse=True)
def in_a_folder_with_the_provider_as_openai(no_real_provider, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "key-for-tests")


@pytest.fixture
def command(capsys):
    """In a thread, which is far quicker than a process. Gives the exit status, stdout and stderr."""

    async def run(*arguments):
        return await asyncio.to_thread(main, list(arguments)), *capsys.readouterr()

    return run


@pytest.fixture
def configure(provider):
    return lambda **changes: write_config(Path("abgate.yaml"), make_config(provider.url, **changes))


def sheet(name):
    with Path("experiments", f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


async def test_the_triage_walk_through_by_commands_and_in_python(command, provider):
    for name in ("abgate.yaml", "tickets.csv", "promptv1.txt", "promptv2.txt"):
        shutil.copy(TRIAGE / name, name)
    provider.respond = runpy.run_path(TRIAGE / "provider.py")["triage"]
    status, out, _ = await command("run", "--prompt_file", "promptv1.txt", "--name", "baseline")
    assert status == 0 and "baseline Priority Accuracy: 31.25%" in out and "First failures" in out
    assert list(sheet("baseline")[0]) == [
        *("id", "text", "labels", "priority", "response", "experiment_name"),
        *("expected_labels", "predicted_labels", "labels_score", "labels_reason"),
        *("expected_priority", "predicted_priority", "priority_score", "priority_reason"),
        *("error", "latency_ms", "input_tokens", "output_tokens", "cost"),
        *("labels_value", "priority_value", "tool_calls", "cut_off", "sent_input", "input_columns"),
    ]
    await command("run", "--prompt-file", "promptv2.txt", "--name", "improved")
    _, compared, _ = await command(
        "compare", "--inputs", "experiments/baseline.csv", "experiments/improved.csv"
    )
    assert "Better, and unlikely to be chance" in compared

    script = runpy.run_path(TRIAGE / "triage.py")
    await script["main"]()
    _, again, _ = await command("compare", "--inputs", "experiments/baseline.csv", "experiments/improved.csv")
    assert again.startswith(compared) and again.endswith(compared)
    assert len(list(Path("experiments").glob("baseline*.csv"))) == 2


async def test_a_dataset_and_a_model_need_no_config(command, provider):
    Path("my.csv").write_text("Customer Message (raw);Right Answer\n0;right\n1;right\n")
    Path("terse.txt").write_bytes("Be terse.\r\nVery.\r\n".encode("utf-16"))
    provider.respond = knows(1, 1)
    status, out, _ = await command(
        *("run", "--dataset", "my.csv", "--model", "any-model", "--prompt_file", "terse.txt"),
        *("--input", "Customer Message (raw)", "--expected", "Right Answer"),
    )
    assert status == 0 and "50.00%" in out
    assert [row["answer_score"] for row in sheet("terse")] == ["correct", "incorrect"]
    assert {(each.model, each.system) for each in provider.received} == {("any-model", "Be terse.\nVery.")}
    assert (await command("run", "--rescore", "1", "--scorer", "not_contains"))[0] == 0
    assert [row["answer_score"] for row in sheet("terse")] == ["incorrect", "correct"]
    assert len(provider.received) == 2


async def test_a_missing_key_is_named_before_the_dataset_is_read(command, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    status, _, err = await command("run", "--dataset", "absent.csv", "--model", "any-model")
    assert status == 2 and "set OPENAI_API_KEY" in err


async def test_a_wrong_key_stops_the_run_and_writes_no_file(command, configure, provider):
    configure(evals=quiz())
    provider.respond = lambda _: Scripted("That key is not ours.", 401)
    status, _, err = await command("run")
    assert status == 2 and "That key is not ours." in err and not Path("experiments").exists()


async def test_gates_and_reports(command, configure, provider):
    configure(evals=quiz(4))
    provider.respond = knows(3, 3)
    assert (await command("run", "--min-pass-rate", "75%"))[0] == 0
    status, out, _ = await command("run", "--min-pass-rate=0.8", "--json", "--html=r.html", "--junit=r.xml")
    assert status == 1 and json.loads(out)["files"] == ["experiments/quiz.csv"]
    assert "wrong" in Path("r.html").read_text() and "<failure" in Path("r.xml").read_text()


async def test_errors_are_inconclusive_and_a_resume_asks_only_for_them(command, configure, provider, store):
    configure(evals=quiz(10), store=store)
    provider.respond = lambda request: "right" if request.question == "0" else DOWN
    status, out, err = await command("run", "-c", "./abgate.yaml")
    assert status == 3 and "1 scored, 9 erred" in out and "abgate run -c ./abgate.yaml --resume 1" in err
    assert [row["answer_score"] for row in sheet("quiz")] == ["correct"] + [""] * 9
    provider.respond = knows(10, 10)
    assert (await command("run", "--resume", "1"))[0] == 0
    assert [row["answer_score"] for row in sheet("quiz")] == ["correct"] * 10
    assert len(provider.received) == 19
    configure(evals=quiz(10, scorer="contains"), store=store)
    status, _, err = await command("run", "--resume", "1")
    assert status == 2 and "has changed since run 1" in err


async def test_a_run_whose_provider_died_fails_and_is_resumed(command, configure, provider):
    configure(evals=quiz(120))
    provider.respond = lambda request: "right" if int(request.question) < 6 else Scripted("Suspended.", 403)
    status, _, err = await command("run", "--concurrency", "1")
    assert status == 2 and "Suspended." in err and "--resume 1" in err and len(provider.received) == 26
    provider.respond = knows(120, 120)
    status, out, _ = await command("run", "--resume", "1")
    assert status == 0 and "120 passed" in out and len(provider.received) == 26 + 114


async def test_cases_that_a_provider_refuses_do_not_keep_a_resumed_run_from_the_rest(
    command, configure, provider
):
    configure(evals=quiz(40))
    provider.respond = lambda request: Scripted("Too long.", 400) if int(request.question) < 30 else "right"
    assert (await command("run", "--concurrency", "1"))[0] == 2
    status, out, _ = await command("run", "--resume", "1")
    assert status == 3 and "10 passed" in out


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
async def test_a_stopped_run_is_resumed(command, configure, provider, number, status):
    configure(evals=quiz(10))
    provider.respond = lambda request: Scripted("right", delay=0 if int(request.question) < 4 else 60)
    async with open_database("abgate.db") as database:

        async def has_four():
            return await database.fetch_value("SELECT count(*) FROM ai_eval_results") == 4

        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "abgate", "run")
        await eventually(has_four, 60)
    process.send_signal(number)
    assert await process.wait() == status and not Path("experiments").exists()
    provider.received.clear()
    provider.respond = knows(0, 0)
    assert (await command("run", "--resume", "1"))[0] == 0
    assert sorted(each.question for each in provider.received) == list("456789")
    assert [row["response"] for row in sheet("quiz")] == ["right"] * 4 + ["wrong"] * 6


async def test_a_raising_scorer_errs_one_case_and_a_rescore_calls_no_model(
    command, configure, provider, store
):
    configure(evals=quiz(3, scorer="mine:fussy", repeats=2), store=store)
    Path("mine.py").write_text("def fussy(case, output): return 1 / int(case.input) > 0")
    await command("run")
    assert [row["answer_score"] for row in sheet("quiz")] == ["", "correct", "correct"]
    assert "ZeroDivisionError" in sheet("quiz")[0]["error"]
    assert "abgate run --rescore 1 --name=other" in (await command("run", "--rescore=1", "--name=other"))[2]
    Path("mine.py").write_text("def fussy(case, output): return '2' not in output")
    assert (await command("run", "--rescore", "1"))[0] == 0
    assert [row["answer_score"] for row in sheet("quiz")] == ["correct", "correct", "incorrect"]
    assert len(provider.received) == 6


async def test_only_promote_moves_a_running_gateway(command, serve, provider):
    gateway = await serve(evals=quiz(20), auto_promotion={})
    provider.respond = knows(5, 20)
    _, out, _ = await command("run", "--experiment", "tone", "--html", "r.html", "--junit", "r.xml")
    assert "Verdict: treatment passed 20 of 20" in out and len(sheet("quiz-control")) == 20
    assert "15 fixed, 0 broken" in out
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] is None
    _, out, _ = await command("run", "--resume", "1", "--promote")
    assert "Promoted treatment" in out and len(provider.received) == 40
    assert {(await gateway.chat("0")).headers["x-abgate-variant"] for _ in range(10)} == {"treatment"}


async def test_scoring_again_cannot_make_a_winner(command, serve, provider):
    gateway = await serve(evals=quiz(20), auto_promotion={})
    provider.respond = lambda request: "right!" if "briefly" in request.system else "wrong"
    await command("run", "--experiment", "tone")
    await gateway.reload(make_config(provider.url, evals=quiz(20, scorer="contains"), auto_promotion={}))
    await command("run", "--rescore", "1")
    assert (await gateway.admin("POST", "/verdict", {"experiment": "tone"}))["significant"]
    assert (await gateway.admin("POST", "/promotions/evaluate", {"experiment": "tone"}))["promote"] is None


async def test_a_results_file_can_be_the_next_dataset(command, configure, provider):
    configure(evals=quiz(2, scores={"old": {"scorer": "contains", "expected": "never"}}))
    provider.respond = knows(2, 2)
    await command("run")
    for _ in range(2):
        _, out, _ = await command("run", "--dataset", "experiments/quiz.csv", "--model", "small", "--json")
        (run,) = json.loads(out)["runs"]
        assert (run["passed"], [score["name"] for score in run["scores"]]) == (2, ["answer"])


async def test_variants_with_like_names_get_a_file_each(command, configure):
    variants = [{"name": name, "model": "small", "weight": 1} for name in ("a/b", "A-B")]
    configure(evals=quiz(1), test={"variants": variants})
    _, out, _ = await command("run", "--experiment", "tone", "--json")
    assert json.loads(out)["files"] == ["experiments/quiz-a-b.csv", "experiments/quiz-A-B-2.csv"]


async def test_odd_answers_reach_the_file_and_the_terminal_as_text(command, configure, provider):
    configure(evals=quiz(1))
    provider.respond = lambda _: "=cmd()\0\x1b[2J\ud83d"
    status, out, _ = await command("run", "--html", "r.html", "--junit", "r.xml")
    assert status == 0 and "\x1b" not in out and sheet("quiz")[0]["response"].startswith("'=cmd()")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--eval", "quizz"], "did you mean 'quiz'"),
        (["--name", "../up"], "cannot name a file"),
        (["--prompt_file", "absent.txt"], "No such file"),
        (["--promote"], "needs --experiment"),
        (["--promote", "--experiment", "tone"], "needs an auto_promotion block"),
        (["--resume", "7"], "no such store"),
        (["--resume", "1", "--model", "small"], "leave out"),
        (["--html", "abgate.yaml"], "one of the inputs"),
        (["--experiment", "tone", "--prompt_file", "abgate.yaml"], "prompt of its own"),
    ],
)
async def test_mistakes_cost_no_call(command, configure, provider, arguments, message):
    configure(evals=quiz())
    status, _, err = await command("run", *arguments)
    assert (status, provider.received) == (2, []) and message in err


@pytest.mark.parametrize("run_id", ["7", "9" * 30])
async def test_a_run_that_does_not_exist_cannot_be_resumed(command, configure, run_id):
    configure(evals=quiz(1))
    await command("run")
    status, _, err = await command("run", "--resume", run_id)
    assert status == 2 and f"there is no run {run_id}" in err
