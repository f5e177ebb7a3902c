"""Gateways that share nothing but the store."""

import asyncio
import sys
from pathlib import Path

import aiohttp
import pytest

from abgate.testing import Scripted
from tests.harness import V2, Served, eventually, make_config, write_config
from tests.serve.load import OVERRIDE, TREATMENT, Load, metric, stored_ids


@pytest.fixture
def two_hosts(launch, postgres):
    async def start(**changes):
        store = postgres.new_database()
        return await asyncio.gather(launch(store=store, **changes), launch(store=store, **changes))

    return start


async def variant(host, **fields):
    return (await host.chat(**fields)).headers["x-abgate-variant"]


async def test_a_change_has_reached_the_other_host_when_it_is_acknowledged(two_hosts, provider):
    one, other = await two_hosts()
    await one.admin("PUT", "/prompt-overrides", OVERRIDE)
    await other.chat(model="helper")
    assert provider.received[-1].system == V2
    await other.admin("PUT", "/promotions", TREATMENT)
    assert {await variant(one) for _ in range(20)} == {"treatment"}
    await one.admin("PUT", "/pauses", TREATMENT)
    assert {await variant(other) for _ in range(20)} == {"control"}


async def test_a_unit_has_one_variant_on_every_host_and_counts_once(two_hosts):
    hosts = await two_hosts(test={"assign_by": "user"})
    seen = [[await variant(host, user=f"user{number}") for number in range(40)] for host in hosts]
    assert seen[0] == seen[1]
    assert set(seen[0]) == {"control", "treatment"}

    async def all_counted():
        variants = (await hosts[0].admin("GET", "/ab-tests/tone"))["variants"]
        return sum(each["requests"] for each in variants) == 80 and variants

    assert sum(each["units"] for each in await eventually(all_counted)) == 40


async def test_a_guardrail_pauses_once(two_hosts, provider):
    provider.respond = lambda request: Scripted("broken", status=500) if request.system == V2 else "fine"
    hosts = await two_hosts(test={"guardrails": {"max_error_rate_increase": 0.02}})

    async def paused_everywhere():
        await asyncio.gather(*(host.chat() for host in hosts for _ in range(20)))
        return all([await metric(host, "abgate_variant_paused") for host in hosts])

    await eventually(paused_everywhere, 60)
    await asyncio.sleep(1.2)  # each host looks again
    assert await hosts[0].query("SELECT kind, actor FROM ai_events") == [("pause", "guardrail")]
    assert sum([await metric(host, "abgate_decisions_total") for host in hosts]) == 1


async def test_no_row_is_lost_between_two_hosts(two_hosts):
    hosts = await two_hosts()
    async with Load(hosts[0]) as first, Load(hosts[1]) as second:
        await second.more(100)
    for host in hosts:
        host.process.terminate()
        await host.process.wait()
    assert await stored_ids(hosts[0]) == sorted([*first.served, *second.served])


async def test_an_embedding_host_with_several_processes_is_as_consistent(provider, store, tmp_path):
    config = make_config(provider.url, store=store)
    path, script = write_config(tmp_path / "abgate.yaml", config), Path(__file__).with_name("forking_host.py")
    process = await asyncio.create_subprocess_exec(
        sys.executable, script, path, stdout=asyncio.subprocess.PIPE
    )

    async def system(host):
        return (await (await host.chat(model="helper")).json())["messages"][0]["content"]

    try:
        async with aiohttp.ClientSession() as session:
            ports = [int(await asyncio.wait_for(process.stdout.readline(), 60)) for _ in range(2)]
            one, other = (Served(f"http://127.0.0.1:{port}", path, session) for port in ports)
            config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v1"]["system"] = "Reworded."
            await other.reload(config)
            assert await system(one) == "Reworded."
            await one.admin("PUT", "/prompt-overrides", OVERRIDE)
            assert await system(other) == V2
            await other.admin("PUT", "/promotions", TREATMENT)
            assert {await variant(host) for host in (one, other) for _ in range(10)} == {"treatment"}
    finally:
        process.terminate()
        await process.wait()
    assert len(await stored_ids(one)) == 20
