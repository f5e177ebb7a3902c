"""Signals, outages and reloads, on real processes under load."""

import asyncio
import signal
from contextlib import suppress
from itertools import count
from random import Random
from time import monotonic

import aiohttp
import pytest

from abgate.testing import Scripted
from tests.harness import V2, eventually, make_config
from tests.serve import outages
from tests.serve.load import OVERRIDE, TREATMENT, Load, logged, metric, send, stored_ids, workers_of

one_or_several = pytest.mark.parametrize("workers", [1, 2])


async def requests_counted(gateway):
    return sum(each["requests"] for each in (await gateway.admin("GET", "/ab-tests/tone"))["variants"])


@one_or_several
async def test_sigterm_lets_streams_finish_and_stores_every_row(launch, provider, store, workers):
    slow = Scripted("word " * 20, pace=0.05)
    provider.respond = lambda request: slow if request.question == "slow" else "quick"
    gateway = await launch(store=store, workers=workers)

    async def all_under_way():
        return sum(request.question == "slow" for request in provider.received) == 5

    async with Load(gateway) as load:
        ids = [f"slow-{number}" for number in range(5)]
        streams = asyncio.gather(*(gateway.chat("slow", request_id=each, stream=True) for each in ids))
        await eventually(all_under_way)
        gateway.process.send_signal(signal.SIGTERM)
        assert all(stream.content_read.endswith(b"data: [DONE]\n\n") for stream in await streams)
        assert await gateway.process.wait() == 0
    assert await stored_ids(gateway) == sorted([*ids, *load.served])
    assert not await gateway.query("SELECT 1 FROM abgate_processes")
    assert "Traceback" not in "".join(gateway.log)


async def test_sigterm_lets_an_upload_finish(launch):
    gateway = await launch()

    async def refuses_connections():
        try:
            _, writer = await asyncio.open_connection(*gateway.url.removeprefix("http://").split(":"))
        except ConnectionError:
            return True
        return writer.close()

    async def body():
        yield b'{"model": "chat", "messages": [{"role": "user", '
        gateway.process.send_signal(signal.SIGTERM)
        await eventually(refuses_connections)
        yield b'"content": "hello"}]}'

    response = await gateway.request("POST", "/v1/chat/completions", data=body(), expect100=True)
    assert response.status == 200
    assert await gateway.process.wait() == 0
    assert await stored_ids(gateway) == [response.headers["x-request-id"]]


async def test_a_stream_that_outlasts_the_grace_period_is_cut_and_still_has_its_row(launch, provider):
    provider.respond = lambda request: Scripted("word " * 1000, pace=0.2)
    gateway = await launch(gateway={"shutdown_grace": 0.2})
    stream = asyncio.create_task(gateway.chat(stream=True))

    async def under_way():
        return provider.open_requests

    await eventually(under_way)
    gateway.process.send_signal(signal.SIGTERM)
    with pytest.raises(aiohttp.ClientError):
        await stream
    assert await gateway.process.wait() == 0
    assert await gateway.query("SELECT outcome FROM ai_experiment_assignments") == [("aborted",)]


async def test_sigterm_waits_for_a_store_that_is_away(launch, store):
    gateway = await launch(store=store)
    async with outages.locked(store):
        await gateway.chat(request_id="waiting")
        gateway.process.send_signal(signal.SIGTERM)
        await logged(gateway, "Rows wait in memory")
    assert await gateway.process.wait() == 0
    assert await stored_ids(gateway) == ["waiting"]


@one_or_several
async def test_sigkill_loses_nothing_that_was_acknowledged(launch, serve, provider, store, workers):
    gateway, acknowledged = await launch(store=store, workers=workers), set()
    pids = {gateway.process.pid, *workers_of(gateway)}

    async def send_feedback():
        with suppress(aiohttp.ClientError):
            for number in count():
                await gateway.admin("POST", "/feedback", {"request_id": f"f{number}", "label": "thumbs_up"})
                acknowledged.add((f"f{number}",))
                await asyncio.sleep(0.01)

    async with Load(gateway) as load:
        feedback, earlier = asyncio.create_task(send_feedback()), set(load.served)

        async def written_unasked():
            return earlier <= set(await stored_ids(gateway)) and acknowledged

        await eventually(written_unasked)
        await gateway.admin("PUT", "/prompt-overrides", OVERRIDE)
        await gateway.admin("PUT", "/promotions", TREATMENT)
        send([gateway.process.pid, *pids - {gateway.process.pid}], signal.SIGKILL)
        await feedback

    again = await serve(store=store)
    if not store.startswith("postgresql:"):
        assert await again.query("PRAGMA integrity_check") == [("ok",)]
    assert acknowledged <= set(await again.query("SELECT request_id FROM ai_feedback"))
    stored = await stored_ids(again)
    assert earlier <= set(stored)
    assert len(set(stored)) == len(stored) == await requests_counted(again)
    assert (await again.admin("GET", "/ab-tests/tone"))["promoted"] == "treatment"
    await again.chat(model="helper")
    assert provider.received[-1].system == V2


async def ride_out(gateway, provider, outage, seconds=0):
    await gateway.admin("PUT", "/prompt-overrides", OVERRIDE)
    async with Load(gateway) as load:
        async with outage:
            ends = monotonic() + seconds
            await load.more()
            refusals = await asyncio.gather(
                gateway.admin("DELETE", "/prompt-overrides", {"prompt_name": "greeting"}, status=503),
                gateway.admin("PUT", "/promotions", TREATMENT, status=503),
                gateway.admin("POST", "/feedback", {"request_id": "a", "label": "thumbs_up"}, status=503),
            )
            assert all("store" in refusal["error"]["message"] for refusal in refusals)
            await asyncio.sleep(ends - monotonic())
            await load.more()
            assert await metric(gateway, "abgate_writer_queue_depth") > 0
            await gateway.chat("last known", model="helper")
            assert [each.system for each in provider.received if each.question == "last known"] == [V2]
        await load.more()

    async def all_written():
        return len(await stored_ids(gateway)) >= len(load.served)

    await eventually(all_written, 60)
    assert not load.failures
    assert await stored_ids(gateway) == sorted(load.served)
    assert await requests_counted(gateway) == len(load.served)
    assert await metric(gateway, "abgate_writer_dropped_rows_total") == 0
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] is None
    await gateway.admin("PUT", "/promotions", TREATMENT)
    assert "Traceback" not in "".join(gateway.log)


async def test_another_process_holds_the_write_lock_for_ten_seconds(launch, provider, tmp_path):
    await ride_out(await launch(), provider, outages.locked(str(tmp_path / "abgate.db")), seconds=10)


async def test_several_workers_ride_out_a_locked_store(launch, provider, store):
    await ride_out(await launch(store=store, workers=2), provider, outages.locked(store))


@one_or_several
async def test_a_full_store(launch, provider, store, workers):
    gateway = await launch(store=store, workers=workers)
    if store.startswith("postgresql:"):
        outage = outages.no_room_in_postgres(store)
    else:
        outage = outages.no_room_for_files(workers_of(gateway) or {gateway.process.pid})
    await ride_out(gateway, provider, outage)


@pytest.mark.parametrize(("fault", "workers"), [("reset", 1), ("reset", 2), ("silent", 1)])
async def test_an_unreachable_store(launch, provider, postgres, fault, workers):
    async with outages.Link(postgres) as link:
        gateway = await launch(store=link.store, workers=workers)
        await ride_out(gateway, provider, getattr(link, fault)())
        gateway.process.terminate()
        await gateway.process.wait()


async def test_overflow_is_counted(launch, tmp_path):
    gateway = await launch(queue_size=10)
    async with outages.locked(str(tmp_path / "abgate.db")):
        assert [(await gateway.chat()).status for _ in range(25)] == [200] * 25
        assert await metric(gateway, "abgate_writer_dropped_rows_total") == 15
    gateway.process.terminate()
    await gateway.process.wait()
    assert len(await stored_ids(gateway)) == 10


async def test_odd_values_from_callers_cost_no_row(launch, store):
    gateway = await launch(store=store, test={"assign_by": "user", "capture": {}})
    odd = ["nul \0", "half \ud83d", "9" * 400]
    for text in odd:
        response = await gateway.chat(user=text, seed=10**30, prompt_variables={"name": text})
        feedback = {"request_id": response.headers["x-request-id"], "label": text[:256], "comment": text}
        await gateway.admin("POST", "/feedback", feedback)
    gateway.process.terminate()
    await gateway.process.wait()
    for table in ("ai_experiment_assignments", "ai_captures", "ai_feedback"):
        assert await gateway.query(f"SELECT count(*) FROM {table}") == [(3,)], table


@pytest.mark.parametrize(("workers", "store"), [(1, "postgres"), (2, "sqlite")], indirect=["store"])
async def test_a_hundred_reloads_some_of_them_bad_fail_no_request(launch, provider, store, workers):
    gateway, random = await launch(store=store, workers=workers), Random(7)
    async with Load(gateway) as load:
        for number in range(100):
            config = make_config(provider.url, store=store)
            experiments = config["ai"]["experiments"]
            experiments["prompts"]["greeting"]["versions"]["v1"]["system"] = f"Wording {number}."
            experiments["ab_tests"]["tone"]["variants"][1]["name"] = f"treatment{number % 3}"
            if number == 99 or random.random() < 0.6:
                await gateway.reload(config)
            else:
                bad = (
                    "ai: [",
                    make_config(provider.url, store=store, typo=1),
                    make_config(provider.url, store="b"),
                )
                await gateway.reload(random.choice(bad), status=400)
    await gateway.chat(model="helper")
    assert provider.received[-1].system == "Wording 99."
    gateway.process.terminate()
    await gateway.process.wait()
    assert not load.failures
    assert await stored_ids(gateway) == sorted(load.served)
