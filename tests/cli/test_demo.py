import asyncio
import re
import signal
import sys

import aiohttp

from tests.harness import abgate


async def test_the_demo_tells_the_whole_story_and_keeps_serving(tmp_path):
    command = [sys.executable, "-m", "abgate", "demo", "--keep"]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, cwd=tmp_path)
    try:
        told = (await process.stdout.readuntil(b"Ctrl-C")).decode()
        url, token = re.search(r"dashboard is at (\S+)/ui\s+The admin token is (\S+)", told).groups()
        async with (
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session,
            session.get(f"{url}/events") as response,
        ):
            kinds = [event["kind"] for event in (await response.json())["events"]]
    finally:
        process.send_signal(signal.SIGTERM)

    assert await process.wait() == 0
    assert kinds[:4] == ["promotion", "pause", "rollback", "promotion"]
    assert "simulated" in told and "careful wins" in told and "rows in ai_feedback" in told
    assert re.search(r"budget is not worse on resolved .* 78% less for each user: .* Promoted", told)
    assert list(tmp_path.iterdir()) == []


async def test_the_demo_can_use_another_provider(provider):
    status, out, err = await abgate("demo", "--base-url", provider.url, "--model", "their-model")

    assert status == 0, err
    assert "simulated" not in out and "Nothing is promoted" in out
    assert {request.model for request in provider.received} == {"their-model"}


async def test_the_demo_says_when_the_provider_gives_no_answer():
    status, _, err = await abgate("demo", "--base-url", "http://127.0.0.1:9/v1", "--model", "m")

    assert status == 2 and "--base-url" in err
