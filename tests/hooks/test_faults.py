"""Providers and callers that misbehave, around one real `abgate serve` with short time-outs."""

import asyncio
from contextlib import suppress

import pytest
import pytest_asyncio

from abgate.testing import SimulatedProvider
from tests.harness import make_config, own_process, write_config
from tests.hooks.wires import (
    BODIES,
    RawProvider,
    caller,
    chunk,
    frame,
    head,
    post,
    reset,
    row_of,
    then_silence,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHAT = BODIES["/chat/completions"]
JSON = head("application/json", "Content-Length: 1000")
CHUNKED = head("text/event-stream", "Transfer-Encoding: chunked")
TIMEOUT = 0.6


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def raw():
    async with RawProvider() as provider:
        yield provider


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def gateway(raw, tmp_path_factory):
    async with SimulatedProvider() as sound:
        models = {"other": {"provider": "sound", "provider_model": "m"}}
        config = make_config(raw.url, gateway={"caller_timeout": TIMEOUT}, models=models)
        config["ai"]["providers"][0]["timeout"] = TIMEOUT
        config["ai"]["providers"].append({"name": "sound", "kind": "openai", "base_url": sound.url})
        async with own_process(write_config(tmp_path_factory.mktemp("faults") / "a.yaml", config)) as served:
            yield served
    assert "Traceback" not in "".join(served.log)


def trickling(start, drop=b" "):
    async def answer(writer):
        writer.write(start)
        while True:
            writer.write(drop)
            await asyncio.sleep(0.05)

    return answer


def resetting(start):
    async def answer(writer):
        writer.write(start)
        await asyncio.sleep(0.2)
        reset(writer)

    return answer


WHOLE = {
    "hangs": (then_silence(b""), 504),
    "trickles its headers": (trickling(b"HTTP/1.1 200 OK\r\nX: ", b"x"), 504),
    "trickles its body": (trickling(JSON), 504),
    "closes": (b"", 502),
    "resets": (resetting(b""), 502),
    "resets in the body": (resetting(JSON + b"{"), 502),
    "stops short": (JSON + b"{}", 502),
    "speaks no HTTP": (b"\x16\x03\x01 what\r\n\r\n", 502),
    "sends a page": (head("text/html") + b"<html>", 502),
    "sends bad gzip": (head("application/json", "Content-Encoding: gzip") + b"{}{}{}{}{}{}", 502),
    "sends a control character": (head("application/json", "X-Odd: a\x01b") + b"{}", 502),
    "sends one in a stream": (head("text/event-stream", "X-Odd: a\x01b"), 502),
    "switches protocols": (head("application/json", status=101), 502),
}
STREAMED = {
    "hangs": (then_silence(head() + frame("a")), b"no frame for"),
    "trickles": (trickling(head() + frame("a")), b"no frame for"),
    "resets": (resetting(CHUNKED + chunk(frame("a"))), b"broke off"),
    "sends garbage": (head() + frame("a") + b'\xff\0"error"\n\ndata: {"error"\n\n', b"ended before"),
}


@pytest.mark.parametrize("fault", WHOLE)
async def test_a_faulty_provider_is_a_clear_error_and_other_aliases_go_on(gateway, raw, fault):
    raw.answer, status = WHOLE[fault]

    response, other = await asyncio.gather(gateway.chat(), gateway.chat(model="other"))

    assert (response.status, other.status) == (status, 200)
    assert (await response.json())["error"]["message"].startswith("The provider")
    row = await row_of(gateway, response)
    assert (row["outcome"], row["status"]) == ("error", status)
    await raw.dropped()


@pytest.mark.parametrize("fault", STREAMED)
async def test_a_faulty_stream_ends_in_an_error_frame(gateway, raw, fault):
    raw.answer, problem = STREAMED[fault]

    response = await gateway.chat(stream=True)

    relayed, _, error = response.content_read.partition(b"event: error\n")
    assert relayed.startswith(frame("a"))
    assert problem in error
    assert (await row_of(gateway, response))["outcome"] == "error"
    await raw.dropped()


async def test_a_stream_that_keeps_coming_outlasts_the_time_outs(gateway, raw):
    async def steady(writer):
        writer.write(head())
        for _ in range(30):
            writer.write(frame("a"))
            await asyncio.sleep(TIMEOUT / 15)
        writer.write(frame(reason="stop"))

    raw.answer = steady

    assert (await gateway.chat(stream=True)).content_read == 30 * frame("a") + frame(reason="stop")


async def test_a_caller_who_leaves_before_the_answer_ends_the_providers_work(gateway, raw):
    asked = asyncio.Event()

    async def wait(writer):
        asked.set()
        await asyncio.Event().wait()

    raw.answer = wait
    async with caller(gateway.url, post(CHAT, b"X-Request-Id: left")):
        await asked.wait()

    await raw.dropped()
    assert (await row_of(gateway, "left"))["outcome"] == "aborted"


async def test_a_caller_who_stops_reading_a_stream_is_cut_off(gateway, raw):
    async def endless(writer):
        writer.write(head())
        while True:
            writer.write(frame("x" * 65536))
            await writer.drain()

    raw.answer = endless
    async with caller(gateway.url, post(CHAT | {"stream": True}, b"X-Request-Id: stalled")) as reader:
        assert (await row_of(gateway, "stalled"))["outcome"] == "aborted"
        await raw.dropped()
        assert await bytes_until_closed(reader) < 32 << 20


async def test_a_caller_who_does_not_read_a_large_answer_is_cut_off(gateway, raw):
    raw.answer = head("application/json") + b'{"pad":"%b"}' % (b"x" * (16 << 20))

    async with caller(gateway.url, post(CHAT, b"X-Request-Id: unread")) as reader:
        await row_of(gateway, "unread")
        assert await bytes_until_closed(reader) < 16 << 20


async def test_a_caller_who_stops_in_the_body_gets_a_408_and_is_cut_off(gateway):
    async with caller(gateway.url, post(b"{", length=100)) as reader, asyncio.timeout(5):
        assert (await reader.read()).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("sent", [b"", b"POST /v1/chat/completions HTTP/1.1\r\nHost: loc"])
async def test_a_caller_who_stops_before_the_body_is_cut_off(gateway, sent):
    async with caller(gateway.url, sent) as reader, asyncio.timeout(5):
        assert await bytes_until_closed(reader) == 0


async def bytes_until_closed(reader):
    count = 0
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            count += len(data)
    return count
