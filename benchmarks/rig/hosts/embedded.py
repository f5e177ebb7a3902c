"""The bare proxy with abgate inside it."""

import socket
import sys
from collections.abc import AsyncIterator

from aiohttp import ClientSession, web

import abgate
from abgate_hooks import Pipeline

SESSION = web.AppKey("session", ClientSession)
provider_url, provider_model, config = sys.argv[1:]


async def connections(app: web.Application) -> AsyncIterator[None]:
    async with ClientSession(provider_url) as app[SESSION]:
        yield


async def forward(request: web.Request) -> web.StreamResponse:
    async with pipeline.exchange(request) as exchange:
        body, headers = exchange.body(model=provider_model), {"Content-Type": "application/json"}
        return await exchange.relay(await request.app[SESSION].post(request.path, data=body, headers=headers))


app, pipeline = web.Application(), Pipeline()
abgate.setup(app, config, pipeline=pipeline)
app.cleanup_ctx.append(connections)
app.router.add_post("/v1/chat/completions", forward)
web.run_app(
    app,
    sock=(listener := socket.create_server(("127.0.0.1", 0))),
    access_log=None,
    print=lambda _: print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}"),
)
