import pytest

from tests.harness import V2, make_config
from tests.rollout.quiz import DOWN, knows, quiz, run_quiz, tallies

TONE = {"experiment": "tone"}


@pytest.fixture
def start(serve, provider):
    async def started(control, treatment, **changes):
        provider.respond = knows(control, treatment)
        return await serve(**{"evals": quiz(20), "auto_promotion": {}, **changes})

    return started


async def promotion(gateway, **fields):
    return (await run_quiz(gateway, **TONE, **fields))["promotion"]


async def served(gateway):
    answers = [await gateway.chat("0", request_id=f"r{number}") for number in range(12)]
    return {answer.headers["x-abgate-variant"] for answer in answers}


async def test_a_winner_takes_the_traffic_until_it_is_rolled_back(start, store):
    gateway = await start(8, 18, store=store)
    assert (await promotion(gateway))["promote"] == "treatment"
    assert await served(gateway) == {"treatment"}
    assert "auto_promotion" in str(await gateway.admin("GET", "/events"))
    await gateway.admin("DELETE", "/promotions", TONE)
    assert "rolled back" in (await promotion(gateway))["reason"]
    assert await served(gateway) == {"control", "treatment"}


async def test_the_verdict_is_of_the_latest_run_so_a_second_adds_no_evidence(start, provider, store):
    gateway = await start(16, 18, store=store)
    await gateway.admin("POST", "/verdict", TONE, status=404)
    for _ in range(2):
        await promotion(gateway)
        verdict = await gateway.admin("POST", "/verdict", TONE)
        assert list(verdict)[:4] == ["experiment", "winner", "pass_rates", "avg_latencies"]
        assert verdict["pass_rates"] == [["control", 0.8], ["treatment", 0.9]]
        assert (verdict["winner"], verdict["significant"], verdict["p_value"]) == ("treatment", False, 0.5)
    provider.respond = knows(20, 0)
    await promotion(gateway)
    assert (await gateway.admin("POST", "/verdict", TONE))["winner"] == "control"


async def test_running_again_until_it_wins_gets_nowhere(start, provider):
    gateway = await start(16, 18)
    assert "cases would settle it" in (await promotion(gateway))["reason"]
    provider.respond = knows(0, 20)
    second = await promotion(gateway)
    assert second["promote"] is None and "Run 1 counts for 'quiz'" in second["reason"]


async def test_one_pass_and_nine_errors_are_inconclusive_and_use_up_no_chance(start, provider):
    gateway = await start(0, 0, evals=quiz(10))
    provider.respond = lambda request: "right" if request.question == "0" else DOWN
    run = await run_quiz(gateway, **TONE)
    assert tallies(run) == [(1, 0, 9)] * 2
    assert run["promotion"]["promote"] is None and "Inconclusive" in run["promotion"]["reason"]
    provider.respond = knows(1, 10)
    assert (await promotion(gateway))["promote"] == "treatment"


async def test_a_lead_of_exactly_min_improvement_meets_it(start):
    gateway = await start(16, 17, auto_promotion={"min_improvement": 0.05, "confidence": 0})
    assert (await promotion(gateway))["promote"] == "treatment"


async def test_a_new_revision_has_no_verdict_and_a_new_chance(start, provider):
    gateway = await start(16, 18)
    await promotion(gateway)
    config = make_config(provider.url, evals=quiz(20), auto_promotion={})
    config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v2"]["system"] = f"{V2} Think first."
    await gateway.reload(config)
    await gateway.admin("POST", "/verdict", TONE, status=404)
    provider.respond = knows(5, 20)
    assert (await promotion(gateway))["promote"] == "treatment"


async def test_each_of_the_tests_evals_must_have_run(start):
    evals = quiz(20) | {"other": quiz(10)["quiz"]}
    gateway = await start(2, 20, evals=evals, test={"evals": ["quiz", "other"]})
    assert "'other' needs a finished run" in (await promotion(gateway))["reason"]
    assert "30 of 30 cases" in (await promotion(gateway, eval="other"))["reason"]
    assert await served(gateway) == {"treatment"}


async def test_a_paused_variant_is_not_promoted(start):
    gateway = await start(2, 20)
    await gateway.admin("PUT", "/pauses", {**TONE, "variant": "treatment"})
    decision = await promotion(gateway)
    assert decision["promote"] is None and "is paused" in decision["reason"]


async def test_a_variant_without_weight_is_not_promoted(start):
    variants = [
        {"name": "control", "model": "small", "weight": 1},
        {"name": "next", "model": "small", "prompt": "greeting/v2", "weight": 0},
    ]
    decision = await promotion(await start(2, 20, test={"variants": variants}))
    assert decision["promote"] is None and "has weight 0" in decision["reason"]


async def test_without_the_block_nothing_moves_but_it_can_be_evaluated(serve, provider):
    provider.respond = knows(2, 20)
    gateway = await serve(evals=quiz(20))
    assert await promotion(gateway) is None
    assert (await gateway.admin("POST", "/promotions/evaluate", TONE))["promote"] == "treatment"
    assert await served(gateway) == {"control", "treatment"}
