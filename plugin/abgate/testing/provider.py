"""An HTTP server on loopback that answers in all three dialects as it is told to."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import Any

from aiohttp import web

from abgate.testing.wire import WRITERS, Content
from abgate_hooks import rawjson
from abgate_hooks.dialects import dialect_at
from abgate_hooks.limits import MAX_BODY
from abgate_hooks.rejection import Rejection


@dataclass(frozen=True)
class Received:
    """A request as the provider got it."""

    path: str
    headers: Mapping[str, str]
    raw: bytes

    @property
    def body(self) -> Any:
        return json.loads(self.raw)

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def system(self) -> str:
        """All of its system text."""
        return "\n\n".join(self._said_by("system", "developer"))

    @property
    def question(self) -> str:
        """Its last user message."""
        return "".join(self._said_by("user")[-1:])

    def _said_by(self, *roles: str) -> list[str]:
        turns = dialect_at(self.path).transcript(rawjson.fields(self.raw))
        return [turn["content"] for turn in turns if turn["role"] in roles]


@dataclass(frozen=True)
class Scripted:
    """An answer that is more than its text. With a `status` of 300 or more, `text` is the error's message."""

    text: str = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    tool_call: tuple[str, Mapping[str, Any]] | None = None  # its name and arguments
    delay: float = 0  # seconds before the first byte
    pace: float = 0  # seconds between a stream's frames
    frames: int | None = None  # end the stream, as if all were well, after this many


Respond = Callable[[Received], str | Scripted | Awaitable[str | Scripted]]


class SimulatedProvider:
    """`async with SimulatedProvider(respond) as provider:` serves at `provider.url`. Words count as tokens.

    `respond` may be replaced at any time. Requests are kept in `received` unless `record` is false.
    """

    url: str

    def __init__(self, respond: Respond | None = None, *, port: int = 0, record: bool = True) -> None:
        self.respond: Respond = respond or (lambda request: f"You said: {request.question}")
        self.received: list[Received] = []
        self.open_requests = 0
        self._port = port
        self._record = record
        app = web.Application(client_max_size=2 * MAX_BODY)
        app.router.add_post("/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

    async def __aenter__(self) -> "SimulatedProvider":
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        received = Received(request.path, request.headers, await request.read())
        if self._record:
            self.received.append(received)
        self.open_requests += 1
        try:
            script = self.respond(received)
            script = await script if isawaitable(script) else script
            return await _answer(request, received, Scripted(script) if isinstance(script, str) else script)
        finally:
            self.open_requests -= 1


async def _answer(request: web.Request, received: Received, script: Scripted) -> web.StreamResponse:
    dialect, body = dialect_at(request.path), received.body
    if script.delay:
        await asyncio.sleep(script.delay)
    if script.status >= 300:
        raise dialect.error(Rejection(script.status, script.text, code="simulated"), script.headers)
    writer = WRITERS[dialect.path]
    asked = len(received.system.split()) + len(received.question.split())
    content = Content(body, script.text, script.tool_call, asked, len(script.text.split()))
    if not body.get("stream"):
        return web.json_response(writer.whole(content), headers=script.headers)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **script.headers})
    await response.prepare(request)
    for frame in list(writer.frames(content))[: script.frames]:
        await response.write(frame)
        if script.pace:
            await asyncio.sleep(script.pace)
    return response
