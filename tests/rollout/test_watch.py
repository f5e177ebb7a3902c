import asyncio

import pytest

from abgate.testing import Scripted
from abgate_hooks.split import point
from tests.harness import V2, eventually

GUARDED = {"guardrails": {"max_error_rate_increase": 0.02}}
TREATMENT = {"experiment": "tone", "variant": "treatment"}

pytestmark = pytest.mark.usefixtures("quick_looks")


async def listed(gateway, what):
    return (await gateway.admin("GET", f"/{what}"))[what]


def failing(when):
    return lambda request: Scripted("broken", status=500) if when(request) else "fine"


def treatment_is_better(variant, n):
    return n % 10 < (9 if variant == "treatment" else 3)


async def test_a_variant_that_breaks_after_a_healthy_run_is_paused(serve, provider, traffic, caplog):
    gateway = await serve(test=GUARDED)
    await traffic(gateway, 1000)
    provider.respond = failing(lambda request: request.system == V2)

    await traffic(gateway, 200)

    (pause,) = await eventually(lambda: listed(gateway, "pauses"))
    assert (pause["variant"], pause["actor"]) == ("treatment", "guardrail")
    assert "max_error_rate_increase" in pause["reason"] and pause["reason"] in caplog.text
    assert [event["kind"] for event in await listed(gateway, "events")] == ["pause"]
    metrics = await (await gateway.request("GET", "/metrics")).text()
    assert (
        'abgate_decisions_total{actor="guardrail",experiment="tone",kind="pause",variant="treatment"} 1.0'
        in metrics
    )
    assert {(await gateway.chat()).status for _ in range(20)} == {200}


async def test_a_resumed_variant_is_judged_by_what_it_does_next(serve, provider, traffic):
    gateway = await serve(test=GUARDED)
    provider.respond = broken = failing(lambda request: request.system == V2)
    await traffic(gateway, 200)
    await eventually(lambda: listed(gateway, "pauses"))

    provider.respond = lambda request: "fine"
    await gateway.admin("DELETE", "/pauses", TREATMENT)
    await traffic(gateway, 200)
    assert await listed(gateway, "pauses") == []

    provider.respond = broken
    await traffic(gateway, 300)
    assert await eventually(lambda: listed(gateway, "pauses"))


async def test_a_costly_variant_is_paused(serve, provider, traffic):
    gateway = await serve(test={"guardrails": {"max_cost_ratio": 2}})
    provider.respond = lambda request: "word " * (100 if request.system == V2 else 5)

    await traffic(gateway, 300)

    assert "max_cost_ratio" in (await eventually(lambda: listed(gateway, "pauses")))[0]["reason"]


@pytest.mark.parametrize("fails", [lambda request: True, lambda request: request.system != V2])
async def test_neither_a_shared_outage_nor_a_failing_control_pauses_anything(serve, provider, traffic, fails):
    gateway = await serve(test=GUARDED)
    await traffic(gateway, 200)

    provider.respond = failing(fails)
    await traffic(gateway, 400)

    assert await listed(gateway, "pauses") == []


async def test_one_user_decides_nothing_and_pauses_nothing(serve, provider, traffic):
    gateway = await serve(test={**GUARDED, "assign_by": "user"}, auto_promotion={"evidence": "live"})
    users = {(await gateway.chat(user=f"u{n}")).headers["x-abgate-variant"]: f"u{n}" for n in range(200)}
    provider.respond = failing(lambda request: request.system == V2)

    for user in users.values():
        await traffic(gateway, 300, lambda variant, n: variant == "control", user=user)

    results = await gateway.admin("GET", "/ab-tests/tone")
    assert [(each["rated_units"], each["paused"]) for each in results["variants"]] == [(1, False), (1, False)]
    assert (results["winner"], results["promoted"]) == (None, None)


async def test_a_live_winner_is_promoted_once_and_not_again_after_a_rollback(serve, traffic):
    gateway = await serve(auto_promotion={"evidence": "live"})

    await traffic(gateway, 300, treatment_is_better)

    (promotion,) = await eventually(lambda: listed(gateway, "promotions"))
    assert (promotion["variant"], promotion["actor"]) == ("treatment", "auto_promotion")
    await gateway.admin("DELETE", "/promotions", {"experiment": "tone"})
    await traffic(gateway, 100, treatment_is_better)
    assert [event["kind"] for event in await listed(gateway, "events")] == ["rollback", "promotion"]
    assert (
        "rolled back"
        in (await gateway.admin("POST", "/promotions/evaluate", {"experiment": "tone"}))["reason"]
    )


@pytest.mark.parametrize("settings", [{}, {"auto_promotion": {"evidence": "evals"}}])
async def test_live_evidence_promotes_only_where_it_is_asked_to(serve, traffic, settings):
    gateway = await serve(**settings)

    await traffic(gateway, 300, treatment_is_better)

    results = await gateway.admin("GET", "/ab-tests/tone")
    assert (results["winner"], results["promoted"]) == ("treatment", None)


async def test_with_both_the_same_variant_must_pass_the_evals_and_win_live(serve, provider, traffic):
    cases = [{"input": f"case {n}", "expected": "good"} for n in range(12)]
    gateway = await serve(auto_promotion={"evidence": "both"}, evals={"golden": {"golden_set": cases}})
    provider.respond = lambda request: "good" if request.system == V2 else "bad"

    run = await gateway.admin("POST", "/evals/runs", {"eval": "golden", "experiment": "tone", "wait": True})
    assert run["promotion"]["promote"] is None
    await traffic(gateway, 300, treatment_is_better)

    assert (await eventually(lambda: listed(gateway, "promotions")))[0]["variant"] == "treatment"


async def test_units_that_do_not_match_the_weights_block_a_promotion(serve, traffic):
    gateway = await serve(auto_promotion={"evidence": "live"})

    skewed = [f"s{n}" for n in range(800) if point("tone", f"s{n}") < 0.5]
    for request_id in skewed:
        await gateway.chat(request_id=request_id)
    await traffic(gateway, 300, treatment_is_better)

    results = await gateway.admin("GET", "/ab-tests/tone")
    assert (results["sample_ratio_ok"], results["winner"], results["promoted"]) == (False, None, None)
    assert "do not match the weights" in results["reason"]


async def test_a_variant_that_hangs_on_what_it_would_fail_neither_wins_nor_goes_on(serve, provider):
    gateway = await serve(test={"guardrails": {"max_latency_ratio": 1.5}})
    provider.respond = lambda request: Scripted(
        delay=60 * (request.system == V2 and request.question == "hard")
    )

    async def ask(n):
        asking = asyncio.create_task(gateway.chat("hard" if n % 2 else "easy", request_id=f"r{n}"))
        if n % 2 and point("tone", f"r{n}") >= 0.5:
            await asyncio.sleep(2)
            asking.cancel()
        else:
            await asking
            await gateway.admin(
                "POST", "/feedback", {"request_id": f"r{n}", "label": f"thumbs_{'down' if n % 2 else 'up'}"}
            )

    waiting = []
    for n in range(300):
        waiting.append(asyncio.create_task(ask(n)))
        await asyncio.sleep(0.002)
    await asyncio.gather(*waiting)

    assert (await eventually(lambda: listed(gateway, "pauses")))[0]["variant"] == "treatment"
    await gateway.admin("DELETE", "/pauses", TREATMENT)
    results = await gateway.admin("GET", "/ab-tests/tone")
    assert (results["winner"], results["variants"][1]["errors"]) == (None, 0)
