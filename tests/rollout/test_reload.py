"""What a reload, or a write, says about itself."""

import pytest

from tests.harness import make_config, write_config

TREATMENT = {"experiment": "tone", "variant": "treatment"}
CONTROL = {"name": "control", "model": "small", "prompt": "greeting/v1", "weight": 5}
WINNER = {"name": "treatment", "model": "small", "prompt": "greeting/v2", "weight": 5}
THIRD = {"name": "third", "model": "small", "weight": 0}


def with_variants(provider, *variants):
    return make_config(provider.url, test={"variants": list(variants)})


async def promoted(gateway):
    return [each["variant"] for each in (await gateway.admin("GET", "/promotions"))["promotions"]]


async def events(gateway):
    return (await gateway.admin("GET", "/events"))["events"]


@pytest.mark.parametrize(
    "variants",
    [
        [CONTROL | {"weight": 4.9}, WINNER],
        [CONTROL | {"weight": 0}, WINNER],
        [CONTROL, WINNER, THIRD],
        [CONTROL | {"name": "old"}, WINNER],
        [CONTROL | {"weight": 0, "params": {"seed": 1}}, WINNER],
        [WINNER, CONTROL],
    ],
)
async def test_a_promotion_outlasts_changes_that_bring_nothing_new(gateway, provider, variants):
    await gateway.admin("PUT", "/promotions", TREATMENT)

    (change,) = (await gateway.reload(with_variants(provider, *variants)))["changes"]

    assert "treatment stays promoted" in change
    assert {(await gateway.chat()).headers["x-abgate-variant"] for _ in range(10)} == {"treatment"}


@pytest.mark.parametrize(
    ("variants", "why"),
    [
        ([CONTROL, WINNER, THIRD | {"weight": 1}], "something new has a weight (third)"),
        ([CONTROL, WINNER, CONTROL | {"name": "copy"}], "something new has a weight (copy)"),
        ([CONTROL | {"prompt": None}, WINNER], "something new has a weight (control)"),
        ([CONTROL, WINNER | {"params": {"seed": 1}}], "what it sends changed"),
        ([CONTROL, THIRD | {"weight": 1}], "the variant is gone"),
    ],
)
async def test_a_reload_says_why_a_promotion_ends(serve, provider, variants, why):
    gateway = await serve(with_variants(provider, CONTROL, WINNER, THIRD))
    await gateway.admin("PUT", "/promotions", TREATMENT)

    changes = (await gateway.reload(with_variants(provider, *variants)))["changes"]

    assert changes[-1] == f"The promotion of treatment in tone ends, because {why}."
    assert await promoted(gateway) == []


async def test_a_dry_run_says_what_a_reload_then_does_and_changes_nothing(gateway, provider):
    await gateway.admin("PUT", "/pauses", TREATMENT)
    before = await gateway.admin("GET", "/ab-tests/tone"), await events(gateway)
    write_config(
        gateway.path, with_variants(provider, CONTROL | {"weight": 9}, WINNER | {"prompt": "greeting/v1"})
    )

    tried = await gateway.admin("POST", "/reload", {"dry_run": True})
    await gateway.admin("POST", "/reload", {"dryrun": True}, status=400)

    assert (await gateway.admin("GET", "/ab-tests/tone"), await events(gateway)) == before
    assert tried["changes"] == (await gateway.admin("POST", "/reload"))["changes"]
    restart, pause = tried["changes"]
    assert (
        "from 5:5 to 9:5" in restart
        and "from greeting/v2 to greeting/v1" in restart
        and "`exposure`" in restart
    )
    assert pause.startswith("The pause of treatment in tone ends")


async def test_a_reloads_event_says_what_changed_and_a_refused_one_why(gateway, provider):
    config = make_config(provider.url, retention_days=3)
    config["ai"]["providers"][0]["api_key"] = "a-new-secret"
    write_config(gateway.path, config)

    assert (await gateway.admin("POST", "/reload", {"reason": "A new key."}))["changes"] == []
    await gateway.reload(with_variants(provider, CONTROL), status=400)

    refused, reloaded = await events(gateway)
    assert (reloaded["reason"], reloaded["change"]) == ("A new key.", "Changed: providers, retention_days.")
    assert refused["kind"] == "reload_refused" and "at least two variants" in refused["change"]


async def test_an_event_keeps_who_why_and_the_evidence_at_that_moment(gateway):
    for number in range(12):
        await gateway.chat(request_id=f"r{number}")
        await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", "label": "thumbs_up"})
    results = await gateway.admin("GET", "/ab-tests/tone")

    await gateway.admin("PUT", "/promotions", {**TREATMENT, "reason": "Support likes it."})
    await gateway.chat()

    (event,) = await events(gateway)
    assert (event["actor"], event["reason"], event["revision"]) == (
        "admin",
        "Support likes it.",
        results["revision"],
    )
    assert results["reason"] in event["evidence"]
    assert f"treatment 100.0% over {results['variants'][1]['rated_units']} units" in event["evidence"]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        *((method, path, TREATMENT) for method in ("PUT", "DELETE") for path in ("/promotions", "/pauses")),
        ("PUT", "/exposures", {"experiment": "tone", "share": 0.5}),
        ("DELETE", "/exposures", {"experiment": "tone"}),
    ],
)
async def test_a_write_about_an_earlier_revision_is_refused_with_what_changed(
    gateway, provider, method, path, body
):
    seen = (await gateway.admin("GET", "/ab-tests/tone"))["revision"]
    config = make_config(provider.url)
    config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v2"]["system"] = "Untested."
    await gateway.reload(config)

    refusal = await gateway.admin(method, path, {**body, "revision": seen}, status=409)

    assert "the prompt of treatment, greeting/v2, changed" in refusal["error"]["message"]
    assert [event["kind"] for event in await events(gateway)] == ["reload"]


async def test_a_promotion_by_hand_keeps_the_verdict_of_the_evals(serve):
    gateway = await serve(evals={"quiz": {"golden_set": [{"input": "Hi", "expected": "Hi"}]}})
    await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "experiment": "tone", "wait": True})
    verdict = await gateway.admin("POST", "/verdict", {"experiment": "tone"})

    await gateway.admin("PUT", "/promotions", TREATMENT)

    assert verdict["reason"] in (await events(gateway))[0]["evidence"]


async def test_a_rollback_never_undoes_another_variants_promotion(gateway):
    await gateway.admin("PUT", "/promotions", {**TREATMENT, "variant": "control"})

    await gateway.admin("DELETE", "/promotions", TREATMENT, status=409)

    assert await promoted(gateway) == ["control"]
