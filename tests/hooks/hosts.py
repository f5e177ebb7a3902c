"""Someone else's aiohttp app, served with aiohttp's defaults."""

from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from tests.harness import Served


@asynccontextmanager
async def hosted(app, config_path=""):
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with aiohttp.ClientSession() as session:
            yield Served(f"http://127.0.0.1:{runner.addresses[0][1]}", config_path, session)
    finally:
        await runner.cleanup()
