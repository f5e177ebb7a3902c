"""Goals, drops, ramps and guardrails, from requests through a real gateway to the change that follows."""

import asyncio

import pytest

from abgate.testing import Scripted
from tests.harness import V2, abgate, eventually, make_config
from tests.rollout.test_watch import GUARDED, TREATMENT, failing, listed, treatment_is_better

pytestmark = pytest.mark.usefixtures("quick_looks")

LIVE = {"evidence": "live"}
HOLD_HOURS = 0.3 / 3600


async def results(gateway):
    return await gateway.admin("GET", "/ab-tests/tone")


async def kinds(gateway):
    return [event["kind"] for event in reversed(await listed(gateway, "events"))]


def cheaper_model(provider, **changes):
    """The treatment's model costs a quarter of the control's."""
    config = make_config(
        provider.url, models={"tiny": {"provider": "sim", "provider_model": "tiny"}}, **changes
    )
    config["ai"]["pricing"]["tiny"] = {"input_per_million": 0.25, "output_per_million": 0.5}
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1]["model"] = "tiny"
    return config


async def test_a_cheaper_model_that_is_not_worse_is_promoted(serve, provider, traffic):
    goal = {"not_worse_by": "30%", "saves": "cost"}
    gateway = await serve(cheaper_model(provider, test={"goal": goal}, auto_promotion=LIVE))

    await traffic(gateway, 400, lambda variant, n: n % 10 < 9)

    (promotion,) = await eventually(lambda: listed(gateway, "promotions"))
    assert promotion["variant"] == "treatment" and "costs 75% less for each request" in promotion["reason"]
    found = await results(gateway)
    control, treatment = found["variants"]
    saved = control["cost_per_unit"] - treatment["cost_per_unit"]
    assert found["savings"]["per_unit"] == pytest.approx(saved)
    assert found["savings"]["per_month"] == pytest.approx(saved * 400 * 30)  # a burst counts as a whole day
    assert list(found["metrics"]) == ["thumbs", "requests_per_unit", "cost_per_unit"]
    _, text, _ = await abgate("status", "-c", gateway.path)
    assert "request: at least $" in text and "cost for a unit" in text


@pytest.mark.parametrize(
    ("test", "settings", "drops"),
    [
        ({}, {"auto_promotion": LIVE}, True),
        ({"drop_losers": True}, {}, True),
        ({"drop_losers": False}, {"auto_promotion": LIVE}, False),
        ({}, {}, False),
    ],
)
async def test_a_loser_is_dropped_where_that_is_on(serve, provider, traffic, test, settings, drops):
    variants = [{"name": name, "model": "small", "weight": 1} for name in ("control", "equal", "loser")]
    gateway = await serve(test={"variants": variants, **test}, **settings)

    await traffic(gateway, 400, lambda variant, n: variant != "loser" and n % 10 < 9)

    if drops:
        await eventually(lambda: kinds(gateway))
        assert "loser" not in {(await gateway.chat()).headers["x-abgate-variant"] for _ in range(30)}
    found = await results(gateway)
    assert await kinds(gateway) == ["drop"] * drops
    assert [each["dropped"] for each in found["variants"]] == [False, False, drops]
    assert all(each["units"] == each["requests"] for each in found["variants"])
    assert (found["winner"], found["sample_ratio_ok"]) == (None, True)
    assert found["forecast"]["units"] > 0 and found["forecast"]["days"] > 0


async def test_a_ramp_takes_each_step_once_and_keeps_its_revision(serve):
    gateway = await serve(test={"exposure": {"steps": [0.2, 0.5, 1], "hold_hours": HOLD_HOURS}})
    revision = (await results(gateway))["revision"]

    async def is_complete():
        return (await results(gateway))["exposure"] == 1

    await eventually(is_complete)
    found = await results(gateway)
    assert (found["revision"], found["ramp"], await kinds(gateway)) == (revision, None, ["exposure_step"] * 2)


async def test_a_ramp_waits_while_a_variant_is_shown_to_be_worse(serve, provider, traffic):
    gateway = await serve()
    await traffic(gateway, 300, lambda variant, n: not treatment_is_better(variant, n))

    await gateway.reload(
        make_config(provider.url, test={"exposure": {"steps": [0.5, 1], "hold_hours": 1e-9}})
    )
    await asyncio.sleep(0.3)

    found = await results(gateway)
    assert (found["exposure"], found["ramp"]["held_because"]) == (
        0.5,
        "treatment is worse than control on thumbs",
    )
    assert "waits, because treatment is worse" in (await abgate("status", "-c", gateway.path))[1]


@pytest.mark.parametrize("edit", [{}, {"weight": 4}, {"name": "old"}])
async def test_guardrails_go_on_after_a_promotion(serve, provider, traffic, edit):
    gateway = await serve(test={"guardrails": {"max_cost_ratio": 2}})
    await traffic(gateway, 200)
    await gateway.admin("PUT", "/promotions", TREATMENT)
    config = make_config(provider.url, test={"guardrails": {"max_cost_ratio": 2}})
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][0] |= edit
    await gateway.reload(config)
    await traffic(gateway, 100)
    assert await listed(gateway, "pauses") == []

    provider.respond = lambda request: "word " * 100
    await traffic(gateway, 200)

    assert "since the promotion" in (await eventually(lambda: listed(gateway, "pauses")))[0]["reason"]
    assert (await gateway.chat()).headers["x-abgate-variant"] == edit.get("name", "control")


@pytest.mark.parametrize("assign_by", ["user", "request_id"])
async def test_max_harm_sees_the_outcomes_of_units_that_come_after_a_promotion(serve, store, assign_by):
    test = {"assign_by": assign_by, "guardrails": {"max_harm": {"escalated": "20%"}}}
    gateway = await serve(store=store, test=test, metrics={"escalated": {"better": "lower"}})

    async def visit(users, one_in):
        answers = await asyncio.gather(*(gateway.chat(user=user) for user in users))
        units = users if assign_by == "user" else [answer.headers["x-request-id"] for answer in answers]
        outcomes = [{"unit": unit, "metric": "escalated"} for unit in units[::one_in]]
        return await gateway.admin("POST", "/outcomes", {"outcomes": outcomes})

    await visit([f"before{n}" for n in range(160)], one_in=20)
    await gateway.admin("PUT", "/promotions", TREATMENT)
    assert (await visit([f"after{n}" for n in range(80)], one_in=1))["unmatched"] == 0

    reason = (await eventually(lambda: listed(gateway, "pauses")))[0]["reason"]
    assert "80 units since the promotion, treatment had a mean escalated of 1" in reason


@pytest.mark.parametrize("resumes_first", [True, False])
async def test_harm_that_was_accepted_does_not_pause_again_after_new_weights(
    serve, provider, traffic, resumes_first
):
    test = {"guardrails": {"max_harm": {"thumbs": 0.05}}}
    gateway = await serve()
    await traffic(gateway, 200, lambda variant, n: variant == "control")
    await gateway.reload(make_config(provider.url, test=test))
    await eventually(lambda: listed(gateway, "pauses"))
    await gateway.admin("PUT", "/promotions", TREATMENT)
    config = make_config(provider.url, test=test)
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][0]["weight"] = 4

    if not resumes_first:
        await gateway.reload(config)
    await gateway.admin("DELETE", "/pauses", TREATMENT)
    await gateway.reload(config)
    await traffic(gateway, 20)

    assert await listed(gateway, "pauses") == []


async def test_a_test_that_was_stopped_with_an_exposure_of_0_promotes_nothing(serve, provider, traffic):
    gateway = await serve()
    await traffic(gateway, 200, lambda variant, n: variant == "treatment")
    await gateway.admin("PUT", "/exposures", {"experiment": "tone", "share": 0})

    await gateway.reload(make_config(provider.url, auto_promotion=LIVE))
    await traffic(gateway, 20)

    assert (await results(gateway))["winner"] == "treatment" and await listed(gateway, "promotions") == []
    await gateway.admin("DELETE", "/exposures", {"experiment": "tone"})
    await eventually(lambda: listed(gateway, "promotions"))


async def test_a_promoted_variant_that_fails_every_request_is_paused(serve, provider, traffic):
    gateway = await serve(test=GUARDED)
    await gateway.admin("PUT", "/promotions", TREATMENT)
    provider.respond = failing(lambda request: request.system == V2)

    await traffic(gateway, 40)

    assert (await eventually(lambda: listed(gateway, "pauses")))[0]["variant"] == "treatment"


async def test_a_variant_whose_callers_give_up_breaks_the_error_guardrail(serve, provider):
    gateway = await serve(test=GUARDED)
    provider.respond = lambda request: Scripted("fine", delay=60 * (request.system == V2))

    asking = [asyncio.create_task(gateway.chat(request_id=f"r{n}")) for n in range(80)]

    async def only_the_hanging_are_left():
        answered = sum(request.system != V2 for request in provider.received)
        return len(provider.received) == 80 and sum(task.done() for task in asking) == answered

    await eventually(only_the_hanging_are_left)
    for task in asking:
        task.cancel()

    assert "callers giving up" in (await eventually(lambda: listed(gateway, "pauses")))[0]["reason"]


async def test_an_agent_that_makes_more_calls_breaks_the_cost_guardrail(serve):
    gateway = await serve(test={"assign_by": "user", "guardrails": {"max_cost_ratio": 1.5}})

    async def session(user):
        variant = (await gateway.chat(user=user)).headers["x-abgate-variant"]
        for _ in range(7 if variant == "treatment" else 1):
            await gateway.chat(user=user)

    for start in range(0, 100, 5):
        await asyncio.gather(*(session(f"u{n}") for n in range(start, start + 5)))

    assert "max_cost_ratio" in (await eventually(lambda: listed(gateway, "pauses")))[0]["reason"]


async def test_max_harm_pauses_a_variant_that_hurts_another_metric(serve, traffic):
    gateway = await serve(test={"metric": "stars", "guardrails": {"max_harm": {"thumbs": 0.05}}})

    await traffic(gateway, 300, lambda variant, n: not treatment_is_better(variant, n))

    assert "max_harm (0.05)" in (await eventually(lambda: listed(gateway, "pauses")))[0]["reason"]
    found = await results(gateway)
    assert (
        found["metrics"]["thumbs"]["variants"][1]["interval"][1] < 0 and found["metrics"]["stars"]["decides"]
    )


async def test_a_higher_price_from_fewer_buyers_is_not_promoted(serve):
    gateway = await serve(test={"metric": "revenue"}, auto_promotion=LIVE)

    async def visit(n):
        variant = (await gateway.chat(request_id=f"r{n}")).headers["x-abgate-variant"]
        buyers, price = (9, 50) if variant == "control" else (4, 69)
        if n % 10 < buyers:
            await gateway.admin(
                "POST", "/feedback", {"request_id": f"r{n}", "label": "revenue", "value": price}
            )

    for start in range(0, 400, 20):
        await asyncio.gather(*map(visit, range(start, start + 20)))

    found = await results(gateway)
    assert found["variants"][1]["interval"][0] > 0 and "of its units are rated" in found["reason"]
    assert (found["winner"], await kinds(gateway)) == (None, [])


async def test_a_winner_on_an_outcome_says_why_it_is_not_promoted_yet(serve):
    gateway = await serve(test={"metric": "resolved"}, metrics={"resolved": {}}, auto_promotion=LIVE)
    answers = await asyncio.gather(*(gateway.chat(request_id=f"r{n}") for n in range(150)))
    helped = [n for n, answer in enumerate(answers) if answer.headers["x-abgate-variant"] == "treatment"]
    await gateway.admin(
        "POST", "/outcomes", {"outcomes": [{"unit": f"r{n}", "metric": "resolved"} for n in helped]}
    )

    found = await results(gateway)

    assert (found["winner"], found["promoted"]) == ("treatment", None)
    assert "not promoted yet, because resolved may take 7 days to arrive" in found["reason"]
