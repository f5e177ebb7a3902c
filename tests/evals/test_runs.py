import asyncio
import json
from collections import Counter

import pytest

from abgate.testing import Scripted
from tests.harness import V1, V2, eventually
from tests.rollout.quiz import DOWN, knows, quiz, run_quiz, tallies


async def results_of(gateway, run):
    return (await gateway.admin("GET", f"/evals/runs/{run['id']}"))["results"]


async def test_each_case_is_stored_for_each_variant_and_no_assignment_is(serve, provider, store):
    provider.respond = knows(1, 2)
    gateway = await serve(evals=quiz(3), store=store)
    run = await run_quiz(gateway, experiment="tone")
    assert (run["status"], run["done"], run["total"]) == ("finished", 6, 6)
    assert tallies(run) == [(1, 2, 0), (2, 1, 0)]
    assert await gateway.query(
        """SELECT eval_name, model, variant, prompt_version, input, expected, actual, passed, scorer
           FROM ai_eval_results WHERE case_index = 1 AND latency_ms > 0 AND cost > 0 ORDER BY variant"""
    ) == [
        ("quiz", "small", "control", "greeting/v1", "1", "right", "wrong", 0, "exact_match"),
        ("quiz", "small", "treatment", "greeting/v2", "1", "right", "right", 1, "exact_match"),
    ]
    assert await gateway.query("SELECT * FROM ai_experiment_assignments") == []
    page = await gateway.admin("GET", "/evals/runs/1?limit=2")
    assert (len(page["results"]), page["next_cursor"]) == (4, 2)
    assert (await gateway.admin("GET", "/evals/runs"))["runs"] == [run]


async def test_variants_take_turns_and_their_prompt_and_params_win(serve, provider):
    variants = [
        {"name": "a", "model": "small", "weight": 1},
        {"name": "b", "model": "small", "weight": 1, "prompt": "greeting/v2", "params": {"seed": 2}},
    ]
    evals = quiz(2, concurrency=1, prompt="greeting/v1", params={"seed": 1, "top_p": 1})
    await run_quiz(await serve(evals=evals, test={"variants": variants}), experiment="tone")
    sent = [(each.system, each.body["seed"], each.body["top_p"]) for each in provider.received]
    assert sent == [(V1, 1, 1), (V2, 2, 1), (V2, 2, 1), (V1, 1, 1)]


async def test_concurrency_is_bounded(serve, provider):
    at_once = []
    provider.respond = lambda _: at_once.append(provider.open_requests) or Scripted("right", delay=0.05)
    await run_quiz(await serve(evals=quiz(12, concurrency=3)))
    assert max(at_once) == 3


async def test_a_case_passes_when_most_of_its_repeats_do(serve, provider):
    answers = iter(
        ["right"] * 3 + ["wrong", "right", "right"] + ["right", "wrong", "wrong"] + ["right", DOWN, "wrong"]
    )
    provider.respond = lambda _: next(answers)
    gateway = await serve(evals=quiz(4, repeats=3, concurrency=1))
    results = await results_of(gateway, await run_quiz(gateway))
    assert [(each["passed"], each["unsteady"], each["actual"]) for each in results] == [
        (True, False, "right"),
        (True, True, "right"),
        (False, True, "wrong"),
        (None, True, None),
    ]


async def test_retry_after_is_waited_for_and_is_not_latency(serve, provider):
    answers, times = iter([Scripted("slow down", 429, {"Retry-After": "1"}), "right"]), []
    provider.respond = lambda _: times.append(asyncio.get_running_loop().time()) or next(answers)
    gateway = await serve(evals=quiz(1, retries=1))
    (result,) = await results_of(gateway, await run_quiz(gateway))
    assert result["passed"] and result["latency_ms"] < 1000 <= (times[1] - times[0]) * 1000


async def test_a_call_that_hangs_errs_its_case(serve, provider):
    provider.respond = lambda _: Scripted("right", delay=30)
    gateway = await serve(evals=quiz(1, timeout=0.1))
    (result,) = await results_of(gateway, await run_quiz(gateway))
    assert result["passed"] is None and "no answer within 0.1 s" in result["error"]


async def test_a_wrong_key_stops_the_run_with_the_providers_message(serve, provider):
    provider.respond = lambda _: Scripted("That key is not ours.", 401)
    run = await run_quiz(await serve(evals=quiz(100, retries=3)))
    assert run["status"] == "failed" and "That key is not ours." in run["error"]
    assert len(provider.received) <= 8


async def test_a_provider_that_never_answers_is_given_up_on(serve, provider):
    provider.respond = lambda _: DOWN
    assert (await run_quiz(await serve(evals=quiz(100))))["status"] == "failed"
    assert len(provider.received) < 50


async def test_a_judge_without_a_verdict_errs_that_case_alone(serve, provider):
    def respond(request):
        if "rubric" not in request.system:
            return "an answer"
        return (
            '{"reason": "wrong"}' if json.loads(request.question)["input"] == "0" else '{"verdict": "pass"}'
        )

    provider.respond = respond
    gateway = await serve(evals=quiz(3, scorer="llm_judge"), judge={"model": "small"})
    assert tallies(await run_quiz(gateway)) == [(2, 0, 1)]


async def test_nul_and_half_an_emoji_are_stored(serve, provider, store):
    provider.respond = lambda _: "a\0b \ud83d"
    gateway = await serve(evals=quiz(1), store=store)
    (result,) = await results_of(gateway, await run_quiz(gateway))
    assert (result["passed"], result["actual"]) == (False, "a\ufffdb \ufffd")


async def test_a_run_keeps_its_cases_while_the_dataset_is_edited(serve, provider, tmp_path):
    dataset = tmp_path / "quiz.csv"
    dataset.write_text("input,expected\n" + "".join(f"{n} {'x' * 9000},right\n" for n in range(150)))
    provider.respond = lambda _: dataset.write_text("input,expected\nnew,wrong\n") and "right"
    gateway = await serve(evals={"quiz": {"dataset": "quiz.csv"}})
    assert tallies(await run_quiz(gateway, experiment="tone")) == [(150, 0, 0)] * 2
    await gateway.admin("POST", "/verdict", {"experiment": "tone"}, status=404)


async def test_another_gateway_cancels_a_run_and_its_results_are_kept(serve, provider, store):
    provider.respond = lambda request: Scripted("right", delay=0 if int(request.question) < 3 else 60)
    one, other = [await serve(evals=quiz(50), store=store) for _ in range(2)]
    await one.admin("POST", "/evals/runs", {"eval": "quiz"}, status=202)

    async def has_three():
        return (await other.admin("GET", "/evals/runs/1"))["done"] == 3

    async def is_quiet():
        return not provider.open_requests

    await eventually(has_three)
    assert (await one.chat("0")).status == 200
    assert (await other.admin("DELETE", "/evals/runs/1"))["status"] == "cancelled"
    await eventually(is_quiet)
    run = await one.admin("GET", "/evals/runs/1")
    assert (run["status"], Counter(each["passed"] for each in run["results"])) == ("cancelled", {True: 3})


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"eval": "quizz"}, 404),
        ({"experiment": "none"}, 404),
        ({"model": "chat"}, 400),
        ({"model": "absent"}, 400),
        ({"model": "small", "experiment": "tone"}, 400),
        ({"dataset": "cases.csv"}, 400),
    ],
)
async def test_a_wrong_request_calls_no_model(serve, provider, fields, status):
    gateway = await serve(evals=quiz())
    await gateway.admin("POST", "/evals/runs", {"eval": "quiz", **fields}, status=status)
    assert not provider.received
