"""The guides, step by step."""

import asyncio
from pathlib import Path

from tests.examples import at, blocks, shell
from tests.harness import in_process, write_config


async def serve_users(gateway, count):
    turns = asyncio.Semaphore(20)

    async def variant_of(number):
        async with turns:
            return (await gateway.chat(user=f"user-{number}")).headers["x-abgate-variant"]

    return await asyncio.gather(*map(variant_of, range(count)))


async def test_a_ramp_only_adds_users(folder):
    status, faster, promote = blocks("ramp", "sh")
    define, set_share, clear_share = faster.splitlines()

    async with in_process(write_config(folder / "abgate.yaml", *blocks("ramp", "yaml"))) as gateway:

        async def users_on_brief(command):
            await shell(at(gateway, f"{define}\n{command}"), folder)
            return {
                user for user, variant in enumerate(await serve_users(gateway, 200)) if variant == "brief"
            }

        first = await users_on_brief("")
        printed = await shell(status, folder)
        assert "10% of the units are in the test" in printed and "next step, to 50%, is due" in printed
        assert set() < first < await users_on_brief(set_share)
        assert await users_on_brief(clear_share) == first
        assert len(await users_on_brief(promote)) == 200


async def test_a_cheaper_model_is_shown_to_be_not_worse(folder):
    rows = [f"user-{number},resolved,ticket-{number}\n" for number in range(3, 1200) if number % 30]
    Path("tickets.csv").write_text("".join([*blocks("cheaper-model", "csv"), *rows]))

    async with in_process(write_config(folder / "abgate.yaml", *blocks("cheaper-model", "yaml"))) as gateway:
        await serve_users(gateway, 1200)
        printed = await shell("".join(blocks("cheaper-model", "sh")), folder)
        assert set(await serve_users(gateway, 20)) == {"control", "small"}  # it is not seven days old

    assert "small is not worse on resolved" in printed and "costs 94% less for each user" in printed
