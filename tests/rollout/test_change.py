from contextlib import AsyncExitStack

import pytest

from tests.harness import V1, V2, eventually, in_process, make_config, write_config

TREATMENT = {"experiment": "tone", "variant": "treatment"}


async def served_by(gateway, count=20):
    return {(await gateway.chat(request_id=f"r{n}")).headers["x-abgate-variant"] for n in range(count)}


async def event_kinds(gateway):
    return [event["kind"] for event in (await gateway.admin("GET", "/events"))["events"]]


def changed(provider, index, **keys):
    config = make_config(provider.url)
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][index] |= keys
    return config


async def test_a_promotion_takes_all_traffic_survives_a_restart_and_is_rolled_back(provider, tmp_path):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url))
    async with in_process(path) as gateway:
        await gateway.admin("PUT", "/promotions", TREATMENT)
        assert await served_by(gateway) == {"treatment"}
    async with in_process(path) as gateway:
        assert await served_by(gateway) == {"treatment"}
        metrics = await (await gateway.request("GET", "/metrics")).text()
        assert 'abgate_variant_promoted{experiment="tone",variant="treatment"} 1.0' in metrics
        await gateway.admin("DELETE", "/promotions", {"experiment": "tone"})
        assert await served_by(gateway) == {"control", "treatment"}
        assert await event_kinds(gateway) == ["rollback", "promotion"]
        roles = [row["role"] for row in await gateway.assignments("r0")]
        assert roles == ["promoted", "promoted", "assigned"]


@pytest.mark.parametrize(
    ("index", "keys"), [(1, {"params": {"seed": 1}}), (0, {"params": {"seed": 1}}), (1, {"name": "new"})]
)
async def test_the_next_experiment_never_inherits_a_promotion(gateway, provider, index, keys):
    await gateway.admin("PUT", "/promotions", TREATMENT)

    await gateway.reload(changed(provider, index, **keys))
    assert len(await served_by(gateway)) == 2
    await gateway.reload(make_config(provider.url))

    assert len(await served_by(gateway)) == 2
    assert "promotion_ended" in await event_kinds(gateway)


async def test_a_promotion_ends_when_its_prompt_was_edited_while_the_gateway_was_down(provider, tmp_path):
    config = make_config(provider.url)
    async with in_process(write_config(tmp_path / "abgate.yaml", config)) as gateway:
        await gateway.admin("PUT", "/promotions", TREATMENT)
    config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v2"]["system"] = "Something new."

    async with in_process(write_config(tmp_path / "abgate.yaml", config)) as gateway:
        assert await event_kinds(gateway) == ["promotion_ended", "promotion"]


async def test_a_promotion_outlasts_an_override_and_an_unrelated_reload(serve, provider):
    config = changed(provider, 1, prompt="greeting")
    gateway = await serve(config)
    await gateway.admin("PUT", "/promotions", TREATMENT)

    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
    config["ai"]["pricing"] = {}
    await gateway.reload(config)

    assert await served_by(gateway) == {"treatment"}
    assert {request.system for request in provider.received} == {V2}


async def test_finishing_one_test_and_starting_the_next_on_the_same_alias(gateway, provider):
    await served_by(gateway)
    first = await gateway.admin("GET", "/ab-tests/tone")
    await gateway.admin("PUT", "/promotions", TREATMENT)
    config = make_config(provider.url)
    experiments = config["ai"]["experiments"]
    experiments["prompts"]["greeting"]["versions"]["v3"] = {"system": "Answer in verse."}
    control, treatment = experiments["ab_tests"]["tone"]["variants"]
    control["prompt"], treatment["prompt"] = "greeting/v2", "greeting/v3"

    await gateway.reload(config)
    provider.received.clear()
    await served_by(gateway, 10)

    second = await gateway.admin("GET", "/ab-tests/tone")
    assert {request.system for request in provider.received} == {V2, "Answer in verse."}
    assert second["promoted"] is None and sum(each["requests"] for each in second["variants"]) == 10
    assert (await gateway.admin("GET", f"/ab-tests/tone?revision={first['revision']}")) == first | {
        "exposure": None
    }
    listed = (await gateway.admin("GET", "/ab-tests/tone/revisions"))["revisions"]
    assert [(each["revision"], each["current"]) for each in listed] == [
        (second["revision"], True),
        (first["revision"], False),
    ]


async def test_a_pause_moves_only_its_own_units_and_outranks_a_promotion(serve, provider):
    config = make_config(provider.url)
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"].append(
        {"name": "c", "model": "small", "weight": 5}
    )
    gateway = await serve(config)

    async def variants():
        return [(await gateway.chat(request_id=f"r{n}")).headers["x-abgate-variant"] for n in range(30)]

    before = await variants()
    await gateway.admin("PUT", "/pauses", TREATMENT)
    assert await variants() == ["control" if name == "treatment" else name for name in before]
    await gateway.admin("PUT", "/promotions", TREATMENT)
    assert set(await variants()) == {"control"}
    await gateway.admin("DELETE", "/pauses", TREATMENT)
    assert set(await variants()) == {"treatment"}


async def test_diverted_units_are_no_evidence_and_do_not_upset_the_sample_ratio(gateway):
    await gateway.admin("PUT", "/pauses", TREATMENT)

    for n in range(200):
        await gateway.chat(request_id=f"r{n}")
        await gateway.admin("POST", "/feedback", {"request_id": f"r{n}", "label": "thumbs_up"})

    results = await gateway.admin("GET", "/ab-tests/tone")
    control, treatment = results["variants"]
    assert results["sample_ratio_ok"] and treatment["paused"]
    assert control["rated_units"] == control["roles"]["assigned"] == 200 - control["roles"]["diverted"]
    assert (treatment["requests"], treatment["rated_units"]) == (0, 0)


async def test_a_pause_ends_only_when_what_the_variant_sends_changes(gateway, provider):
    await gateway.admin("PUT", "/pauses", TREATMENT)

    await gateway.reload(changed(provider, 1, weight=9))
    assert await served_by(gateway) == {"control"}
    await gateway.reload(changed(provider, 1, params={"seed": 1}))

    assert await served_by(gateway) == {"control", "treatment"}
    assert "pause_ended" in await event_kinds(gateway)


async def test_an_override_ends_with_its_version(gateway, provider):
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
    config = changed(provider, 1, prompt="greeting/v1")
    del config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v2"]

    await gateway.reload(config)
    await gateway.reload(make_config(provider.url))
    await gateway.chat(model="helper")

    assert provider.received[0].system == V1
    assert "override_cleared" in await event_kinds(gateway)


async def test_a_bad_config_is_refused_while_the_old_one_keeps_running(gateway, provider):
    answer = await gateway.reload(changed(provider, 1, prompt="greeting/v9", wieght=1), status=400)

    assert len(answer["error"]["problems"]) == 2
    assert await served_by(gateway) == {"control", "treatment"}
    assert await event_kinds(gateway) == ["reload_refused"]


async def test_a_pause_does_not_turn_unkeyed_requests_into_units(serve):
    gateway = await serve(test={"assign_by": "user"})
    await gateway.admin("PUT", "/pauses", TREATMENT)

    assert await served_by(gateway) == {"control"}

    results = await gateway.admin("GET", "/ab-tests/tone")
    assert (results["unkeyed"], [variant["units"] for variant in results["variants"]]) == (20, [0, 0])


async def test_a_host_that_starts_on_another_config_ends_nothing_while_the_first_serves(provider, tmp_path):
    theirs = write_config(tmp_path / "other.yaml", changed(provider, 1, params={"seed": 1}))
    async with AsyncExitStack() as first_host:
        first = await first_host.enter_async_context(
            in_process(write_config(tmp_path / "abgate.yaml", make_config(provider.url)))
        )
        await first.admin("PUT", "/pauses", TREATMENT)
        async with in_process(theirs) as second:
            assert await event_kinds(second) == ["pause"]
            assert await served_by(first) == {"control"}

            await first_host.aclose()

            await eventually(lambda: second.query("SELECT 1 FROM ai_events WHERE kind = 'pause_ended'"))
