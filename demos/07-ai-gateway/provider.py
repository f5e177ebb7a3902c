"""A simulated model that obeys this demo's two prompts. It prints its address, and serves until stopped."""

import asyncio

from abgate.testing import Received, SimulatedProvider


def respond(request: Received) -> str:
    return f"Well now, {request.question}, you say!" if "chatty" in request.system else request.question


async def main() -> None:
    async with SimulatedProvider(respond) as provider:
        print(f"serving on {provider.url}", flush=True)
        await asyncio.Event().wait()


asyncio.run(main())
