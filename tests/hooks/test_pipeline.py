"""The pipeline in a host with aiohttp's defaults, which do not cancel a handler whose caller has left."""

import asyncio
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from abgate_hooks import Pipeline, Rejection, Usage
from tests.hooks.hosts import hosted
from tests.hooks.wires import BODIES, DONE, USAGE, caller, frame, head, post, then_silence, until

CHAT = BODIES["/chat/completions"]


@pytest.fixture
def pipeline():
    return Pipeline()


@pytest.fixture
def ended(pipeline):
    """Every exchange that reached the post-response hooks."""
    exchanges = []
    pipeline.post_response(exchanges.append)
    return exchanges


@pytest.fixture
async def host(pipeline):
    async def start(answer):
        async def handler(request):
            async with pipeline.exchange(request) as exchange:
                return await answer(exchange)

        app = web.Application()
        app.router.add_post("/{path:.*}", handler)
        return await stack.enter_async_context(hosted(app))

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
async def relaying(host, raw):
    async with aiohttp.ClientSession() as session:

        async def relay(exchange):
            return await exchange.relay(await session.post(raw.url, data=exchange.body()))

        yield await host(relay)


async def echo(exchange):
    return web.Response(body=exchange.body(), headers=exchange.headers, content_type="application/json")


async def test_pre_route_hooks_run_in_order_and_change_the_request(pipeline, host):
    @pipeline.pre_route
    async def first(exchange):
        await asyncio.sleep(0)
        exchange.model = "cheap"
        exchange.document.set("seed", None)

    @pipeline.pre_route
    def second(exchange):
        exchange.document.prepend_system(f"You are {exchange.model}, not {exchange.alias}.")
        exchange.headers["x-mine"] = "1"

    response = await (await host(echo)).chat(seed=1)

    ours = {"role": "system", "content": "You are cheap, not chat."}
    assert await response.json() == {"model": "cheap", "messages": [ours, *CHAT["messages"]]}
    assert response.headers["x-mine"] == "1"


@pytest.mark.parametrize("in_hook", [True, False])
@pytest.mark.parametrize(
    ("error", "status"),
    [(lambda: Rejection(429, "Later."), 429), (web.HTTPForbidden, 403), (lambda: KeyError("private"), 500)],
)
async def test_post_response_hooks_run_once_after_any_error(pipeline, host, ended, error, status, in_hook):
    async def fail(exchange):
        raise error()

    if in_hook:
        pipeline.pre_route(fail)

    response = await (await host(echo if in_hook else fail)).chat()

    assert response.status == status
    assert b"private" not in response.content_read
    assert [(exchange.outcome, exchange.status) for exchange in ended] == [("error", status)]


async def test_post_response_hooks_run_once_when_the_handler_is_cancelled(host, ended):
    async def cancelled(exchange):
        asyncio.current_task().cancel()
        await asyncio.sleep(9)

    with pytest.raises(aiohttp.ServerDisconnectedError):
        await (await host(cancelled)).chat()

    assert [exchange.outcome for exchange in ended] == ["aborted"]


async def test_a_post_response_hook_that_raises_or_waits_harms_nothing(pipeline, host, caplog):
    release, seen = asyncio.Event(), []

    @pipeline.post_response
    def raises(exchange):
        raise RuntimeError("at once")

    @pipeline.post_response
    async def waits(exchange):
        await release.wait()
        raise RuntimeError("later")

    pipeline.post_response(lambda exchange: seen.append(exchange.outcome))

    assert (await (await host(echo)).chat()).status == 200
    release.set()
    await pipeline.drain()

    assert seen == ["ok"]
    assert [str(record.exc_info[1]) for record in caplog.records if record.exc_info] == ["at once", "later"]


async def test_what_is_no_request_reaches_no_hook_and_no_log(host, ended, caplog):
    served = await host(echo)

    async with caller(served.url, post(b"{", b"Expect: 100-continue", length=99)) as reader:
        await reader.readline()
    assert (await served.request("POST", "/", data=b"{")).status == 400

    assert not ended
    assert not [record for record in caplog.records if record.exc_info]


async def test_a_caller_who_left_is_noticed_at_the_next_frame(relaying, raw, ended):
    async def endless(writer):
        writer.write(head())
        while True:
            writer.write(frame("more"))
            await asyncio.sleep(0.01)

    raw.answer = endless
    async with caller(relaying.url, post(CHAT | {"stream": True})) as reader:
        await reader.readuntil(b"more")

    await raw.dropped()
    assert [exchange.outcome for exchange in ended] == ["aborted"]


async def test_a_caller_who_leaves_after_the_last_frame_got_a_whole_answer(relaying, raw, ended):
    raw.answer = then_silence(head() + frame("a", reason="stop", usage=USAGE) + DONE)

    async with caller(relaying.url, post(CHAT | {"stream": True})) as reader:
        await reader.readuntil(DONE)
    for connection in raw.connections:
        connection.cancel()

    await until(lambda: ended)
    assert [(exchange.outcome, exchange.answer.usage) for exchange in ended] == [("ok", Usage(7, 3))]


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [(200, b'{"usage":{"prompt_tokens":7}}', "ok"), (503, b"{}", "error"), (200, b"<html>", "error")],
)
async def test_a_host_shows_a_whole_answer_of_its_own(host, ended, status, body, outcome):
    async def answer(exchange):
        return web.Response(body=exchange.observe(body, status=status), status=status)

    response = await (await host(answer)).chat()

    assert response.content_read == body
    assert (ended[0].outcome, ended[0].status) == (outcome, status)
    assert ended[0].answer.usage == (Usage(7) if outcome == "ok" else Usage())


@pytest.mark.parametrize("whole", [True, False])
async def test_a_host_shows_a_stream_of_its_own(host, ended, whole):
    stream = frame("a") + (frame(reason="stop") + frame(choices=[], usage=USAGE) + DONE) * whole

    async def answer(exchange):
        exchange.body()
        exchange.answer.keep = True
        response = web.StreamResponse(headers=exchange.headers)
        await response.prepare(exchange.request)
        for data in (stream[:9], stream[9:], b""):
            await response.write(exchange.observe(data))
        return response

    received = (await (await host(answer)).chat(stream=True)).content_read

    (exchange,) = ended
    if whole:
        assert received == frame("a") + frame(reason="stop") + DONE
        assert (exchange.outcome, exchange.answer.usage, exchange.answer.text) == ("ok", Usage(7, 3), "a")
    else:
        assert received.startswith(frame("a") + b"event: error\n")
        assert exchange.outcome == "error"
