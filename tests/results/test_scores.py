import asyncio
import json

import pytest

from abgate.testing import Scripted
from abgate_hooks import Usage
from tests.harness import V1, V2, eventually

JUDGED = {"good": {"scorer": "llm_judge", "expected": "It is good.", "judge": "small"}}


@pytest.fixture
def may_judge(provider):
    """The judge passes the questions that start with `pass`, once this is set. Each call costs $0.003."""
    event = asyncio.Event()
    event.set()

    async def respond(request):
        if request.system in (V1, V2):
            return "An answer."
        await event.wait()
        verdict = json.loads(request.question)["input"].split()[0]
        return Scripted(json.dumps({"reason": "So.", "verdict": verdict}), usage=Usage(1000, 1000))

    provider.respond = respond
    return event


async def results_after(gateway, judge_calls):
    async def look():
        results = await gateway.admin("GET", "/ab-tests/tone")
        return results["scores"]["good"]["judge_calls"] == judge_calls and results

    return await eventually(look)


async def rate(gateway, request_id, thumb):
    await gateway.admin("POST", "/feedback", {"request_id": request_id, "label": f"thumbs_{thumb}"})


@pytest.mark.parametrize("thumbs_first", [False, True])
async def test_a_score_is_held_against_the_latest_thumb_on_each_answer(serve, may_judge, store, thumbs_first):
    gateway = await serve(test={"online_scores": JUDGED}, store=store)
    pairs = [("pass", "up")] * 4 + [("pass", "down")] + [("fail", "up")] * 2 + [("fail", "down")] * 3
    if thumbs_first:
        may_judge.clear()
    await gateway.chat("pass, and never rated")
    for n, (verdict, _) in enumerate(pairs):
        await gateway.chat(verdict, request_id=f"r{n}")
    await results_after(gateway, 0 if thumbs_first else 11)

    for n in range(len(pairs)):
        await rate(gateway, f"r{n}", "up")
    await gateway.admin("GET", "/ab-tests/tone")
    may_judge.set()
    await results_after(gateway, 11)
    for n, (_, thumb) in enumerate(pairs):
        await rate(gateway, f"r{n}", thumb)

    found = (await results_after(gateway, 11))["scores"]["good"]["thumbs"]
    assert (found["answers"], found["false_passes"], found["false_failures"]) == (10, 1, 2)
    assert (found["agreement"], found["kappa"]) == pytest.approx((0.7, 0.4))


@pytest.mark.parametrize(
    ("metric", "agrees", "says_so"), [("good", False, True), ("good", True, False), ("thumbs", False, False)]
)
async def test_a_verdict_that_rests_on_a_chance_score_says_so(serve, may_judge, metric, agrees, says_so):
    gateway = await serve(test={"online_scores": JUDGED, "metric": metric})

    for n in range(24):
        await gateway.chat("pass" if n % 2 else "fail", request_id=f"r{n}")
        await rate(gateway, f"r{n}", "up" if (n % 2 if agrees else n < 12) else "down")

    assert ("no better than chance" in (await results_after(gateway, 24))["reason"]) is says_so


async def test_a_thumb_is_not_paired_with_other_answers_under_its_id(serve, may_judge):
    gateway = await serve(test={"online_scores": JUDGED})
    for _ in range(3):
        await gateway.chat("pass", request_id="again")
    await results_after(gateway, 3)

    await rate(gateway, "again", "up")

    assert (await results_after(gateway, 3))["scores"]["good"]["thumbs"] is None


async def test_every_call_of_a_judge_is_counted_with_its_cost(serve, may_judge, provider):
    variants = [
        {"name": "control", "model": "small", "prompt": "greeting/v1", "weight": 1},
        {"name": "next", "model": "small", "prompt": "greeting/v2", "weight": 0, "shadow": 1},
    ]
    gateway = await serve(
        test={"online_scores": {"good": {**JUDGED["good"], "sample": 0}}, "variants": variants}
    )

    await gateway.chat("pass")
    await gateway.chat("unclear")

    results = await results_after(gateway, 4)
    assert results["judge_cost"] == results["scores"]["good"]["judge_cost"] == pytest.approx(0.012)
    assert sum(request.system not in (V1, V2) for request in provider.received) == 4
    metrics = await (await gateway.request("GET", "/metrics")).text()
    assert 'abgate_judge_calls_total{experiment="tone",score="good"} 4.0' in metrics


@pytest.mark.parametrize(("guardrails", "calls"), [(None, 0), ({"max_harm": {"good": 0.1}}, 3)])
async def test_after_a_promotion_a_judge_is_called_only_for_a_guardrail(
    serve, may_judge, provider, guardrails, calls
):
    gateway = await serve(test={"online_scores": JUDGED, "guardrails": guardrails, "capture": {"sample": 1}})
    await gateway.admin("PUT", "/promotions", {"experiment": "tone", "variant": "treatment"})

    for _ in range(3):
        await gateway.chat("pass")

    await eventually(lambda: gateway.query("SELECT 1 FROM ai_captures LIMIT 1 OFFSET 2"))
    await results_after(gateway, calls)
    assert len(provider.received) == 3 + calls
