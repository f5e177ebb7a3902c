import asyncio
import io
import json
import random
import signal
import threading

import pytest

from abgate.scoring import judge_reply
from abgate.testing import Scripted
from abgate.traffic import sampling
from tests.harness import V1, V2, abgate, eventually, make_config, own_process, write_config

BRIEF = {"brief": {"scorer": "contains", "expected": "briefly"}}
POLITE = {"polite": {"scorer": "llm_judge", "expected": "It is polite."}}
SHADOWED = [
    {"name": "control", "model": "small", "prompt": "greeting/v1", "weight": 1},
    {"name": "next", "model": "small", "prompt": "greeting/v2", "weight": 0, "shadow": 1},
]


@pytest.fixture(autouse=True)
def answers_repeat_the_prompt(provider):
    provider.respond = lambda request: request.system


async def results_when(gateway, ready):
    async def look():
        results = await gateway.admin("GET", "/ab-tests/tone")
        return results if ready(*results["variants"]) else None

    return await eventually(look)


@pytest.mark.parametrize("stream", [False, True])
async def test_an_online_score_can_be_the_metric(serve, stream):
    gateway = await serve(test={"online_scores": BRIEF, "metric": "brief"})

    for n in range(140):
        await gateway.chat(request_id=f"r{n}", stream=stream)

    results = await results_when(gateway, lambda a, b: a["rated_units"] + b["rated_units"] == 140)
    assert [variant["mean"] for variant in results["variants"]] == [0, 1]
    assert results["winner"] == "treatment"


async def test_samples_keep_their_share_when_every_request_has_the_same_id(serve, monkeypatch):
    monkeypatch.setattr(sampling, "random", random.Random(1).random)
    test = {
        "assign_by": "user",
        "online_scores": {"brief": {**BRIEF["brief"], "sample": 0.2}},
        "capture": {"sample": 0.2},
        "variants": [SHADOWED[0], {**SHADOWED[1], "shadow": 0.2}],
    }
    gateway = await serve(test=test)

    for n in range(200):
        await gateway.chat(request_id="constant", user=f"u{n}")

    control, shadow = (await gateway.admin("GET", "/ab-tests/tone"))["variants"]
    captures = await gateway.query("SELECT 1 FROM ai_captures WHERE role = 'assigned'")
    drawn = control["scores"]["brief"]["units"], shadow["shadow"]["requests"], len(captures)
    assert all(20 < count < 60 for count in drawn)


async def test_a_judges_error_is_counted_and_is_no_score(serve, provider):
    scores = {"polite": {"scorer": "llm_judge", "expected": "It is polite."}}
    gateway = await serve(test={"online_scores": scores}, judge={"model": "small"})
    provider.respond = lambda request: (
        "secret answer" if request.system in (V1, V2) else '{"reason": "wrong"}'
    )

    await gateway.chat("secret question")

    results = await results_when(
        gateway, lambda *both: any(each["scores"]["polite"]["errors"] for each in both)
    )
    assert [variant["scores"]["polite"]["units"] for variant in results["variants"]] == [0, 0]
    assert await gateway.query("SELECT error FROM ai_online_scores") == [
        ("the judge gave no clear verdict of its own",)
    ]
    assert not any(b"secret" in file.read_bytes() for file in gateway.path.parent.glob("abgate.db*"))


async def test_a_shadow_is_proven_on_real_inputs_and_counted_apart(serve, provider):
    gateway = await serve(
        test={"online_scores": BRIEF, "variants": SHADOWED}, auto_promotion={"evidence": "live"}
    )

    answers = [await (await gateway.chat(stream=n % 2 == 0)).text() for n in range(60)]

    results = await results_when(
        gateway, lambda _, shadow: shadow["shadow"]["scores"]["brief"]["pairs"] == 60
    )
    control, shadow = results["variants"]
    assert not any("briefly" in answer for answer in answers)
    assert shadow["shadow"]["scores"]["brief"]["better"] is True
    assert (control["requests"], shadow["requests"], shadow["shadow"]["requests"]) == (60, 0, 60)
    assert shadow["cost"] is None and shadow["shadow"]["cost"] == pytest.approx(control["cost"])
    assert (results["winner"], results["promoted"]) == (None, None)
    assert not any("stream" in request.body for request in provider.received if request.system == V2)


async def test_a_shadow_that_errs_on_what_it_would_fail_does_not_win(serve, provider):
    def respond(request):
        if int(request.question) % 2:
            return "briefly" if request.system == V2 or int(request.question) % 4 == 1 else "no"
        return Scripted("broken", status=500) if request.system == V2 else "briefly"

    gateway = await serve(test={"online_scores": BRIEF, "variants": SHADOWED})
    provider.respond = respond

    for n in range(200):
        await gateway.chat(str(n))

    results = await results_when(
        gateway, lambda _, shadow: shadow["shadow"]["scores"]["brief"]["pairs"] == 100
    )
    verdict = results["variants"][1]["shadow"]["scores"]["brief"]
    assert verdict["better"] is None and "erred" in verdict["reason"]


@pytest.mark.parametrize(
    ("path", "fields", "copied"),
    [
        ("chat/completions", {"store": True}, False),
        ("chat/completions", {"web_search_options": {}}, False),
        ("chat/completions", {"tools": [{"type": "function", "function": {"name": "f"}}]}, True),
        ("responses", {"previous_response_id": "resp_1"}, False),
        ("responses", {"conversation": "conv_1"}, False),
        ("responses", {"tools": [{"type": "mcp"}]}, False),
        ("responses", {}, True),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, False),
        ("messages", {"tools": [{"name": "f", "input_schema": {}}]}, True),
    ],
)
async def test_a_request_with_side_effects_is_not_copied(serve, provider, path, fields, copied):
    gateway = await serve(test={"online_scores": BRIEF, "variants": SHADOWED})
    said = {"input": "hi"} if path == "responses" else {"messages": [{"role": "user", "content": "hi"}]}

    await gateway.request("POST", f"/v1/{path}", json={"model": "chat", **said, **fields})
    await gateway.chat("plain")

    await results_when(gateway, lambda _, shadow: shadow["shadow"]["requests"] == 1 + copied)
    copies = [request for request in provider.received if request.system == V2 and request.question == "hi"]
    assert [request.path for request in copies] == [f"/v1/{path}"] * copied
    assert all(request.body.get("store") is False for request in copies if path == "responses")


async def test_a_failed_request_is_not_copied(serve, provider):
    gateway = await serve(test={"online_scores": BRIEF, "variants": SHADOWED})
    provider.respond = lambda request: Scripted("no", status=400) if request.question == "bad" else "fine"

    await gateway.chat("bad")
    await gateway.chat("good")

    await results_when(gateway, lambda _, shadow: shadow["shadow"]["requests"])
    assert [request.question for request in provider.received if request.system == V2] == ["good"]


async def test_callers_never_wait_for_a_shadow_and_overflow_is_counted(serve, provider, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_WAITING_BYTES", 40 * sampling._MIN_BYTES)
    release = asyncio.Event()

    async def respond(request):
        if request.system == V2:
            await release.wait()
        return "fine"

    gateway = await serve(test={"online_scores": BRIEF, "variants": SHADOWED})
    provider.respond = respond

    assert {(await gateway.chat()).status for _ in range(50)} == {200}

    assert provider.open_requests <= sampling.CONCURRENCY
    metrics = await (await gateway.request("GET", "/metrics")).text()
    assert 'abgate_samples_skipped_total{experiment="tone"} 10.0' in metrics
    release.set()


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv", "cases.yaml"])
async def test_disliked_answers_become_a_dataset_that_an_eval_reads(serve, provider, tmp_path, name):
    gateway = await serve(test={"capture": {"sample": 1}})
    for request_id, labels in {
        "bad": ["down"],
        "good": ["up"],
        "forgiven": ["down", "up"],
        "unrated": [],
    }.items():
        await gateway.chat(f"=why {request_id}?", request_id=request_id)
        for label in labels:
            feedback = {"request_id": request_id, "label": f"thumbs_{label}", "expected": "007"}
            await gateway.admin("POST", "/feedback", feedback)
    assert (await gateway.admin("GET", "/requests/unrated"))["captures"][0]["output"] in (V1, V2)

    arguments = ["--experiment", "tone", "--label", "thumbs_down", "--output", name, "--json"]
    status, out, err = await abgate("dataset", *arguments, cwd=tmp_path)

    assert (status, json.loads(out)["cases"]) == (0, 1), err
    provider.respond = lambda request: "007" if request.question == "=why bad?" else "something else"
    await gateway.reload(make_config(provider.url, evals={"disliked": {"dataset": name, "model": "small"}}))
    run = await gateway.admin("POST", "/evals/runs", {"eval": "disliked", "wait": True})
    assert (run["total"], run["variants"][0]["passed"]) == (1, 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["chat/completions", "responses", "messages"])
async def test_an_answer_that_only_calls_a_tool_gets_no_score_and_is_no_skipped_sample(
    serve, provider, path, stream
):
    gateway = await serve(test={"online_scores": BRIEF})
    provider.respond = lambda request: Scripted(tool_call=("look_up", {}))
    body = {"model": "chat", "stream": stream, "input": "hi", "messages": [{"role": "user", "content": "hi"}]}

    await gateway.request("POST", f"/v1/{path}", json=body)

    provider.respond = lambda request: "briefly"
    await gateway.chat(request_id="text")

    assert await eventually(lambda: gateway.query("SELECT request_id FROM ai_online_scores")) == [("text",)]
    assert 'skipped_total{experiment="tone"} 1' not in await (await gateway.request("GET", "/metrics")).text()


@pytest.mark.parametrize(
    ("rule", "judge"),
    [
        ({"scorer": "llm_judge"}, "helper"),
        ({"scorer": "llm_judge", "judge": "helper"}, "small"),
        ({"scorer": "mine:asks"}, "helper"),
    ],
)
async def test_a_stranger_cannot_spend_the_judges_key(serve, provider, tmp_path, rule, judge):
    (tmp_path / "mine.py").write_text("def asks(case, output, judge: 'JudgeClient'): return True")
    scores = {"polite": {**rule, "expected": "It is polite."}}
    free = {"provider": "free", "provider_model": "smol"}
    config = make_config(
        provider.url, test={"online_scores": scores}, judge={"model": judge}, models={"small": free}
    )
    config["ai"]["providers"].append({"name": "free", "kind": "openai_compatible", "base_url": provider.url})
    gateway = await serve(config)

    assert (await gateway.chat(headers={"X-Forwarded-For": "192.0.2.1"})).status == 403


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["chat/completions", "responses", "messages"])
@pytest.mark.parametrize("script", [Scripted(ending="length"), Scripted("<think>Not sorry.</think>sorry")])
async def test_neither_silence_nor_reasoning_passes_an_online_score(serve, provider, path, stream, script):
    scores = {
        "calm": {"scorer": "not_contains", "expected": "sorry"},
        "denies": {"scorer": "contains", "expected": "Not"},
    }
    gateway = await serve(test={"online_scores": scores})
    provider.respond = lambda request: script
    body = {"model": "chat", "stream": stream, "input": "hi", "messages": [{"role": "user", "content": "hi"}]}

    await gateway.request("POST", f"/v1/{path}", json=body)

    await eventually(lambda: gateway.query("SELECT 1 FROM ai_online_scores WHERE score = 'denies'"))
    assert await gateway.query("SELECT passed FROM ai_online_scores") == [(0,), (0,)]


async def test_an_online_judge_sees_the_conversation_and_not_the_variants_prompt(serve, provider):
    gateway = await serve(test={"online_scores": POLITE}, judge={"model": "small"})
    provider.respond = lambda request: "Done."
    said = [("user", "Cancel it."), ("assistant", "Order 17?"), ("user", "Yes")]
    turns = [{"role": role, "content": content} for role, content in said]

    await gateway.chat(messages=turns)

    await eventually(lambda: gateway.query("SELECT 1 FROM ai_online_scores"))
    assert json.loads(provider.received[1].question)["input"] == turns


async def test_a_huge_prompt_is_judged_without_being_parsed_for_verdicts(serve, provider, monkeypatch):
    parsed, parse = [], judge_reply.embedded_values

    def noting(text):
        parsed.append((text, threading.current_thread() is threading.main_thread()))
        return parse(text)

    monkeypatch.setattr(judge_reply, "embedded_values", noting)
    verdict, prompt = '{"reason": "Yes.", "verdict": "pass"}', "[1] " * (2 << 20)
    provider.respond = lambda request: Scripted("Hello." if request.system in (V1, V2) else verdict)
    gateway = await serve(test={"online_scores": POLITE}, judge={"model": "small"})
    body = json.dumps({"model": "chat", "messages": [{"role": "user", "content": prompt}]})

    await gateway.request("POST", "/v1/chat/completions", data=io.BytesIO(body.encode()))

    assert await eventually(lambda: gateway.query("SELECT passed FROM ai_online_scores"), 60) == [(1,)]
    assert parsed == [(verdict, False)]  # only the judge's reply, and not on the event loop


@pytest.mark.parametrize(("grace", "scores"), [(60, 500), (0.2, 0)])
async def test_a_shutdown_writes_every_capture_and_gives_scores_the_grace_period(
    provider, tmp_path, grace, scores
):
    may_judge = asyncio.Event()

    async def respond(request):
        if request.system not in (V1, V2):
            await may_judge.wait()
        return '{"reason": "Yes.", "verdict": "pass"}' if request.system not in (V1, V2) else "Hello."

    provider.respond = respond
    config = make_config(
        provider.url,
        test={"online_scores": POLITE, "capture": {"sample": 1}},
        judge={"model": "small"},
        gateway={"shutdown_grace": grace},
    )
    async with own_process(write_config(tmp_path / "abgate.yaml", config)) as gateway:
        await asyncio.gather(*(gateway.chat() for _ in range(500)))

        gateway.process.send_signal(signal.SIGTERM)

        await eventually(lambda: gateway.query("SELECT 1 FROM ai_captures LIMIT 1 OFFSET 499"))
        may_judge.set()
        await gateway.process.wait()
    assert await gateway.query("SELECT count(*) FROM ai_captures") == [(500,)]
    assert await gateway.query("SELECT count(*) FROM ai_online_scores WHERE passed = 1") == [(scores,)]
    assert ("before 500 sampled requests" in "".join(gateway.log)) is (scores == 0)
