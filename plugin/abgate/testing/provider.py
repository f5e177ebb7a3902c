"""An HTTP server on loopback that answers in all three dialects as it is told to."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from inspect import isawaitable
from typing import Any

from aiohttp import web

from abgate.testing.script import Scripted
from abgate.testing.wire import WRITERS, Content, Json
from abgate_hooks import Usage, rawjson
from abgate_hooks.dialects import CHAT, MESSAGES, RESPONSES, Dialect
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
    def dialect(self) -> Dialect:
        is_responses = "/responses" in self.path or self.path.endswith("/embeddings")
        return MESSAGES if "/messages" in self.path else RESPONSES if is_responses else CHAT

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

    @property
    def messages(self) -> list[dict[str, Any]]:
        """Its conversation, with tool calls and their results, as Chat Completions messages."""
        return list(self.dialect.transcript(rawjson.fields(self.raw)))

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        """The `description` and `parameters` of each tool that it offers, by name."""
        offered = self.dialect.tools(rawjson.fields(self.raw))
        return {tool["function"]["name"]: tool["function"] for tool in offered}

    def _said_by(self, *roles: str) -> list[str]:
        return [turn["content"] for turn in self.messages if turn["role"] in roles]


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
        self._background: dict[str, Json] = {}
        app.router.add_get("/v1/responses/{id}", self._fetch)
        app.router.add_delete("/v1/responses/{id}", self._delete)
        app.router.add_post("/v1/responses/{id}/cancel", self._cancel)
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
            return await self._answer(
                request, received, Scripted(script) if isinstance(script, str) else script
            )
        finally:
            self.open_requests -= 1

    async def _answer(self, request: web.Request, received: Received, script: Scripted) -> web.StreamResponse:
        dialect, body = received.dialect, received.body
        if script.delay:
            await asyncio.sleep(script.delay)
        if script.status >= 300:
            raise dialect.error(Rejection(script.status, script.text, code="simulated"), script.headers)
        asked = len(received.system.split()) + len(received.question.split())
        if request.path.endswith(("/count_tokens", "/input_tokens")):
            return web.json_response({"input_tokens": asked})
        if request.path.endswith("/embeddings"):
            return web.json_response(_embeddings(body))
        counted = Usage(asked, len(script.reasoning.split()) + len(script.text.split()))
        content = Content(body, script, counted if script.usage is None else script.usage)
        writer = WRITERS[dialect.path]
        if body.get("stream"):
            return await _stream(request, list(writer.frames(content)), script)
        answer = writer.whole(content)
        if body.get("background"):
            self._background[answer["id"]] = answer
            answer = writer.whole(replace(content, script=replace(script, ending="queued")))
        return web.json_response(answer, headers=script.headers)

    async def _fetch(self, request: web.Request) -> web.Response:
        return web.json_response(self._stored(request))

    async def _cancel(self, request: web.Request) -> web.Response:
        answer = {**self._stored(request), "status": "cancelled", "output": []}
        self._background[answer["id"]] = answer
        return web.json_response(answer)

    async def _delete(self, request: web.Request) -> web.Response:
        answer = self._background.pop(self._stored(request)["id"])
        return web.json_response({"id": answer["id"], "object": "response", "deleted": True})

    def _stored(self, request: web.Request) -> Json:
        if answer := self._background.get(request.match_info["id"]):
            return answer
        raise RESPONSES.error(Rejection(404, "There is no such response.", code="simulated"))


async def _stream(request: web.Request, frames: list[bytes], script: Scripted) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **script.headers})
    await response.prepare(request)
    for frame in frames[: script.frames]:
        await response.write(frame)
        if script.pace:
            await asyncio.sleep(script.pace)
    return response


def _embeddings(request: Json) -> Json:
    """A text's vector is its length."""
    texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
    data = [{"object": "embedding", "index": at, "embedding": [len(text)]} for at, text in enumerate(texts)]
    return {"object": "list", "model": request["model"], "data": data}
