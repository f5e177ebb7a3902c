import asyncio
from itertools import count

import pytest

from abgate.runtime import watch


@pytest.fixture
def quick_looks(monkeypatch):
    monkeypatch.setattr(watch, "_LOOK_SECONDS", 0.02)


@pytest.fixture
def traffic(quick_looks):
    """Send requests. Each is rated up or down by `liked(variant, n)`, where that is given."""
    numbers = count()

    async def one(gateway, liked, fields):
        n = next(numbers)
        variant = (await gateway.chat(str(n), request_id=f"r{n}", **fields)).headers["x-abgate-variant"]
        if liked:
            label = "thumbs_up" if liked(variant, n) else "thumbs_down"
            await gateway.admin("POST", "/feedback", {"request_id": f"r{n}", "label": label})

    async def send(gateway, requests, liked=None, **fields):
        for _ in range(requests // 20):
            await asyncio.gather(*(one(gateway, liked, fields) for _ in range(20)))
        await gateway.admin("GET", "/ab-tests")
        await asyncio.sleep(10 * watch._LOOK_SECONDS)

    return send
