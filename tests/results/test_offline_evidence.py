"""Which evals' runs add up to a test's evidence."""

import pytest

from tests.harness import V2

TONE = {"experiment": "tone"}


@pytest.fixture(autouse=True)
def the_treatment_fixes_hard_cases(provider):
    provider.respond = lambda request: "good" if request.system == V2 or "easy" in request.question else "bad"


def golden(topic, hard):
    inputs = [f"{'hard' if n < hard else 'easy'} {topic} {n}" for n in range(10)]
    return {"golden_set": [{"input": text, "expected": "good"} for text in inputs]}


async def run(gateway, name):
    return (await gateway.admin("POST", "/evals/runs", {"eval": name, **TONE, "wait": True}))["promotion"]


@pytest.mark.parametrize(("topic", "promoted"), [("shared", None), ("its own", "treatment")])
async def test_an_input_that_two_evals_share_is_one_piece_of_evidence(serve, topic, promoted):
    evals = {"a": golden("shared", 3), "b": golden(topic, 3)}
    gateway = await serve(evals=evals, test={"evals": ["a", "b"]}, auto_promotion={})

    await run(gateway, "a")

    assert (await run(gateway, "b"))["promote"] == promoted
    verdict = await gateway.admin("POST", "/verdict", TONE)
    assert verdict["pass_rates"] == [["control", 0.7], ["treatment", 1]]
    assert verdict["significant"] == bool(promoted)


async def test_only_the_evals_that_a_test_lists_can_promote(serve):
    evals = {"listed": golden("one", 1), "other": golden("two", 10)}
    gateway = await serve(evals=evals, test={"evals": ["listed"]}, auto_promotion={})

    await run(gateway, "listed")

    assert (await run(gateway, "other"))["promote"] is None


async def test_a_rollback_holds_against_an_eval_that_had_not_run_yet(serve):
    gateway = await serve(evals={"a": golden("one", 10)}, auto_promotion={})
    await gateway.admin("PUT", "/promotions", {**TONE, "variant": "treatment"})
    await gateway.admin("DELETE", "/promotions", TONE)

    assert "rolled back" in (await run(gateway, "a"))["reason"]
