"""The least that an aiohttp proxy can do: forward the bytes, on the library's defaults."""

import socket
import sys
from collections.abc import AsyncIterator

import uvloop
from aiohttp import ClientSession, web

SESSION = web.AppKey("session", ClientSession)


async def connections(app: web.Application) -> AsyncIterator[None]:
    async with ClientSession(sys.argv[1]) as app[SESSION]:
        yield


async def forward(request: web.Request) -> web.StreamResponse:
    body, headers = await request.read(), {"Content-Type": "application/json"}
    async with request.app[SESSION].post(request.path, data=body, headers=headers) as upstream:
        if upstream.content_type == "text/event-stream":
            response = web.StreamResponse(headers={"Content-Type": upstream.content_type})
            await response.prepare(request)
            while chunk := await upstream.content.readany():
                await response.write(chunk)
            return response
        answer = await upstream.read()
        return web.Response(status=upstream.status, body=answer, content_type=upstream.content_type)


app = web.Application()
app.cleanup_ctx.append(connections)
app.router.add_post("/v1/chat/completions", forward)
web.run_app(
    app,
    sock=(listener := socket.create_server(("127.0.0.1", 0))),
    access_log=None,
    loop=uvloop.new_event_loop() if sys.argv[2] == "uvloop" else None,
    print=lambda _: print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}"),
)
