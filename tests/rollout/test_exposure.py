import asyncio
from contextlib import asynccontextmanager

from msgspec.structs import replace

from abgate.loading import load_catalog
from abgate.rollout.intent import Intent
from abgate.runtime.process import Runtime
from tests.harness import in_process, make_config, write_config

TONE = {"experiment": "tone"}
RAMP = {"steps": [0.1, 0.5, 1], "hold_hours": 24}


async def roles(gateway, count=200):
    for number in range(count):
        await gateway.chat(request_id=f"r{number}")
    return await gateway.admin("GET", "/ab-tests/tone")


@asynccontextmanager
async def rollout_of(tmp_path, **test):
    """With no watcher, so that only the test takes steps."""
    path = write_config(tmp_path / "abgate.yaml", make_config("http://127.0.0.1:9/v1", test=test))
    async with Runtime(load_catalog(path), serving=True) as runtime:
        yield runtime.rollout


def share_of(rollout):
    return rollout.snapshot.exposure(rollout.catalog.test("tone")).share


async def wait_a_day(rollout):
    async with rollout.change(Intent("clock")) as change:
        for sends, progress in change.state.ramps.items():
            change.state.ramps[sends] = replace(progress, since=progress.since - 24 * 3600)


async def try_step(rollout):
    async with rollout.change(Intent("ramp")) as change:
        change.advance_exposure("tone", "It is time.")
    return len(change.events)


async def test_units_outside_the_exposure_get_the_control_and_are_no_evidence(serve):
    gateway = await serve(test={"exposure": 0.2})

    control, treatment = (await roles(gateway))["variants"]

    assert 20 < control["units"] + treatment["units"] < 60
    assert control["roles"]["unexposed"] == 200 - control["units"] - treatment["units"]


async def test_a_ramp_by_hand_or_by_reload_keeps_the_revision_and_its_evidence(serve, provider):
    gateway = await serve(test={"exposure": 0.2})
    first = await roles(gateway, 50)

    assert (await gateway.reload(make_config(provider.url, test={"exposure": 0.5})))["changes"] == []
    answer = await gateway.admin("PUT", "/exposures", {**TONE, "share": 1, "reason": "All is well."})
    later = await gateway.admin("GET", "/ab-tests/tone")
    cleared = await gateway.admin("DELETE", "/exposures", TONE)

    assert (answer["share"], later["exposure"], cleared["share"]) == (1, 1, 0.5)
    assert later["revision"] == first["revision"]
    assert later["variants"] == [each | {"share": 0.5} for each in first["variants"]]
    event = (await gateway.admin("GET", "/events"))["events"][1]
    assert (event["reason"], event["change"]) == ("All is well.", "The exposure went from 50% to 100%.")


async def test_a_share_set_by_hand_survives_a_restart_and_a_new_share_in_the_config(provider, tmp_path):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url))
    async with in_process(path) as gateway:
        await gateway.admin("PUT", "/exposures", {**TONE, "share": 0})
        for share in (-0.1, 1.5, "half", None):
            await gateway.admin("PUT", "/exposures", {**TONE, "share": share}, status=400)
    async with in_process(path) as gateway:
        (change,) = (await gateway.reload(make_config(provider.url, test={"exposure": 0.5})))["changes"]

        assert "stays at 0%" in change
        assert (await roles(gateway, 20))["variants"][0]["roles"] == {"unexposed": 20}


async def test_a_step_is_taken_once_however_many_try_and_survives_a_restart(tmp_path):
    async with rollout_of(tmp_path, exposure=RAMP) as first, rollout_of(tmp_path, exposure=RAMP) as second:
        assert (await try_step(first), share_of(first)) == (0, 0.1)
        await wait_a_day(first)
        assert sum(await asyncio.gather(*(try_step(each) for each in (first, second) * 3))) == 1
        assert (share_of(first), share_of(second)) == (0.5, 0.5)
    async with rollout_of(tmp_path, exposure={**RAMP, "steps": [0.1, 0.25, 0.5, 0.75]}) as restarted:
        assert (await try_step(restarted), share_of(restarted)) == (0, 0.5)
        for _ in range(2):
            await wait_a_day(restarted)
            await try_step(restarted)
        assert share_of(restarted) == 0.75


async def test_a_ramp_waits_while_it_is_interrupted_and_holds_its_step_again_afterwards(tmp_path):
    async with rollout_of(tmp_path, exposure=RAMP) as rollout:
        async with rollout.change(Intent("ann")) as change:
            change.pause("tone", "treatment")
        await wait_a_day(rollout)
        assert not await try_step(rollout)
        async with rollout.change(Intent("ann")) as change:
            await change.resume("tone", "treatment")
        assert not await try_step(rollout)
        async with rollout.change(Intent("ann")) as change:
            change.set_exposure("tone", 0.05)
        await wait_a_day(rollout)
        assert (await try_step(rollout), share_of(rollout)) == (0, 0.05)
        async with rollout.change(Intent("ann")) as change:
            change.set_exposure("tone", None)
        assert (await try_step(rollout), share_of(rollout)) == (0, 0.1)


async def test_new_text_starts_at_the_first_step(tmp_path):
    async with rollout_of(tmp_path, exposure=RAMP) as rollout:
        await wait_a_day(rollout)
        await try_step(rollout)
    variants = [
        {"name": "control", "model": "small", "weight": 1},
        {"name": "new", "model": "helper", "weight": 1},
    ]

    async with rollout_of(tmp_path, exposure=RAMP, variants=variants) as rollout:
        assert share_of(rollout) == 0.1


async def test_a_loser_is_dropped_once_for_its_revision_and_the_control_never(tmp_path):
    variants = [{"name": name, "model": "small", "weight": 1} for name in "abc"]
    async with rollout_of(tmp_path, variants=variants) as rollout:
        async with rollout.change(Intent("drop_losers")) as change:
            for name in "acc":
                change.drop("tone", name, "It lost.")
        assert [event.variant for event in change.events] == ["c"]
    async with rollout_of(tmp_path, variants=variants) as rollout:
        assert rollout.snapshot.shares(rollout.catalog.test("tone")) == {"a": 0.5, "b": 0.5, "c": 0}
    async with rollout_of(tmp_path, variants=variants, assign_by="user") as rollout:
        assert not rollout.snapshot.drops


async def test_new_weights_take_the_evidence_away_so_the_step_begins_again(serve, provider):
    gateway = await serve(test={"exposure": RAMP})
    config = make_config(provider.url, test={"exposure": RAMP})

    async def due_after_reload():
        await gateway.reload(config)
        return (await gateway.admin("GET", "/ab-tests/tone"))["ramp"]["due_at"]

    first, unchanged = await due_after_reload(), await due_after_reload()
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1]["weight"] = 1

    assert first == unchanged < await due_after_reload()
