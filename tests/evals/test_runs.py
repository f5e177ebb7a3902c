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


@pytest.mark.parametrize("failure", [DOWN, Scripted("blocked", 403), Scripted("no credit", 400)])
async def test_a_provider_that_stops_answering_fails_the_run(serve, provider, failure):
    provider.respond = lambda _: "right" if len(provider.received) <= 6 else failure
    gateway = await serve(evals=quiz(120))
    run = await run_quiz(gateway, experiment="tone")
    assert run["status"] == "failed" and failure.text in run["error"] and len(provider.received) < 70
    await gateway.admin("POST", "/verdict", {"experiment": "tone"}, status=404)


async def test_a_judge_that_never_gives_a_verdict_fails_the_run(serve, provider):
    provider.respond = lambda _: "Hard to say."
    run = await run_quiz(await serve(evals=quiz(120, scorer="llm_judge"), judge={"model": "small"}))
    assert run["status"] == "failed" and "verdict" in run["error"] and run["done"] < 40


async def test_scattered_errors_do_not_stop_a_run_though_they_come_back_first(serve, provider):
    provider.respond = lambda request: Scripted("right", delay=0.2) if int(request.question) % 2 else DOWN
    run = await run_quiz(await serve(evals=quiz(60, concurrency=60)))
    assert (run["status"], tallies(run)) == ("finished", [(30, 0, 30)])


async def test_a_run_past_the_error_limit_never_displaces_one_within_it(serve, provider):
    gateway = await serve(evals=quiz(20))
    provider.respond = knows(5, 20)
    await run_quiz(gateway, experiment="tone")
    good = await gateway.admin("POST", "/verdict", {"experiment": "tone"})
    provider.respond = lambda request: "right" if int(request.question) % 2 else DOWN
    assert (await run_quiz(gateway, experiment="tone"))["status"] == "finished"
    assert good["significant"] and await gateway.admin("POST", "/verdict", {"experiment": "tone"}) == good


@pytest.mark.parametrize("spelling", ["0", " 0", "0\n"])
async def test_copies_of_one_input_are_one_case_of_evidence(serve, provider, spelling):
    cases = [{"id": f"c{n}", "input": spelling if n % 2 else "0", "expected": "right"} for n in range(20)]
    provider.respond = knows(0, 1)
    gateway = await serve(evals=quiz(golden_set=cases), auto_promotion={})
    run = await run_quiz(gateway, experiment="tone")
    verdict = await gateway.admin("POST", "/verdict", {"experiment": "tone"})
    assert tallies(run) == [(0, 20, 0), (20, 0, 0)] and run["promotion"]["promote"] is None
    assert not verdict["significant"] and "1 of 1 cases" in verdict["reason"]


async def test_cases_that_fill_the_prompt_differently_are_no_copies(serve, provider, tmp_path):
    (tmp_path / "d.csv").write_text("input,city,expected\n" + "".join(f"0,c{n},right\n" for n in range(10)))
    versions = {
        name: {"system": text + " {{city}}", "variables": {"city": "Oslo"}}
        for name, text in (("v1", V1), ("v2", V2))
    }
    provider.respond = knows(0, 1)
    prompts = {"greeting": {"versions": versions, "active": "v1"}}
    gateway = await serve(evals={"quiz": {"dataset": "d.csv"}}, prompts=prompts)
    await run_quiz(gateway, experiment="tone")
    assert (await gateway.admin("POST", "/verdict", {"experiment": "tone"}))["significant"]


async def test_a_retried_request_gets_the_run_that_is_running(serve, provider, store):
    provider.respond = lambda _: Scripted("right", delay=0 if released else 60)
    released = False
    one, other = [await serve(evals=quiz(2), store=store) for _ in range(2)]
    starts = [each.admin("POST", "/evals/runs", {"eval": "quiz"}, status=202) for each in (one, one, other)]
    assert [run["id"] for run in await asyncio.gather(*starts)] == [1, 1, 1]
    another = await one.admin("POST", "/evals/runs", {"eval": "quiz", "experiment": "tone"}, status=202)
    await one.admin("DELETE", "/evals/runs/1")
    released = True
    assert (another["id"], (await run_quiz(other))["id"]) == (2, 3)


LOOKUP = {"name": "lookup", "description": "Finds.", "parameters": {"type": "object", "properties": {}}}


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_an_evals_tools_are_sent_as_each_variant_words_them_and_calls_are_stored(serve, provider, kind):
    variants = [
        {"name": "a", "model": "small", "weight": 1},
        {"name": "b", "model": "small", "weight": 1, "tools": {"lookup": {"description": "Finds an order."}}},
    ]
    cases = [
        {"input": "0", "scorer": "tool_call", "expected": "lookup", "arguments": {"number": 17}},
        {"input": "1", "scorer": "not_contains", "expected": "sorry"},
    ]
    evals = quiz(golden_set=cases, tools=[{"type": "function", "function": LOOKUP}], retries=3)
    provider.respond = lambda request: (
        Scripted("", tool_calls=[("lookup", {"number": 17})])
        if "an order" in json.dumps(request.body)
        else "Hi."
    )
    gateway = await serve(evals=evals, kind=kind, test={"variants": variants})
    results = await results_of(gateway, await run_quiz(gateway, experiment="tone"))
    assert [each["passed"] for each in results] == [False, True, True, False] and len(provider.received) == 4
    assert results[1]["tool_calls"][0]["name"] == "lookup"
    assert "only calls a tool" in results[3]["scores"]["answer"]["reason"]
    assert all(
        ("input_schema" in each.body["tools"][0]) == (kind == "anthropic") for each in provider.received
    )


async def test_a_variant_that_never_finishes_an_answer_is_not_promoted(serve, provider):
    provider.respond = lambda request: Scripted("", ending="length") if V2 in request.system else "right"
    gateway = await serve(evals=quiz(30, scorer="not_contains"), auto_promotion={})
    run = await run_quiz(gateway, experiment="tone")
    assert tallies(run) == [(0, 30, 0)] * 2 and run["promotion"]["promote"] is None
    assert [each["cut_off"] for each in run["variants"]] == [0, 30]
