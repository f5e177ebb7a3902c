import asyncio
import json
import zlib

import aiohttp
import pytest

from abgate.testing import Scripted
from tests.harness import PROVIDER_KEY
from tests.hooks.wires import BODIES, DONE, USAGE, caller, frame, head, post, row_of, then_silence, until

STREAMED = BODIES["/chat/completions"] | {"stream": True}
STOP = frame(reason="stop")
ONLY_USAGE = frame(choices=[], usage=USAGE)


@pytest.mark.parametrize(
    ("frames", "hidden"),
    [
        ([frame("a"), STOP, ONLY_USAGE, DONE], ONLY_USAGE),
        ([frame("a"), STOP, frame(usage=USAGE), DONE], frame(usage=USAGE)),
        ([frame("a"), frame("b", reason="stop", usage=USAGE), DONE], b""),
        (
            [frame("a", usage={"prompt_tokens": 7, "completion_tokens": 1}), frame("b", usage=USAGE), DONE],
            b"",
        ),
        ([b": ping\n\n", frame(choices=[]), frame("a"), frame(reason="stop", usage=USAGE)], b""),
        ([frame("a" * (2 << 20)), STOP, ONLY_USAGE, DONE.strip()], ONLY_USAGE),
    ],
    ids=["no choices", "empty choice", "beside a delta", "repeated", "no [DONE]", "a frame of 2 MiB"],
)
async def test_usage_is_recorded_and_no_delta_is_lost(before_raw, raw, frames, hidden):
    stream = b"".join(frames)
    raw.answer = head() + stream

    unasked = await before_raw.chat(stream=True)
    asked = await before_raw.chat(stream=True, stream_options={"include_usage": True})

    assert b'"stream_options":{"include_usage":true}' in raw.received[0]
    assert unasked.content_read == stream.replace(hidden, b"")
    assert asked.content_read == stream
    for response in (unasked, asked):
        row = await row_of(before_raw, response)
        assert (row["outcome"], row["input_tokens"], row["output_tokens"]) == ("ok", 7, 3)


async def test_only_a_stream_is_asked_for_usage_and_its_other_options_stay(gateway, provider):
    await gateway.chat(stream=False)
    await gateway.chat(stream=True, stream_options={"include_usage": False, "include_obfuscation": False})

    assert [request.body.get("stream_options") for request in provider.received] == [
        None,
        {"include_usage": True, "include_obfuscation": False},
    ]


async def test_a_caller_who_hangs_up_ends_the_providers_work_and_is_no_error(before_raw, raw):
    raw.answer = then_silence(head() + frame("one", usage=USAGE) + frame("two"))

    async with caller(before_raw.url, post(STREAMED, b"X-Request-Id: r")) as reader:
        await reader.readuntil(b"two")

    await raw.dropped()
    row = await row_of(before_raw, "r")
    assert (row["outcome"], row["input_tokens"], row["output_tokens"]) == ("aborted", None, None)


@pytest.mark.parametrize("ending", [b"\n\n", b""])
async def test_the_providers_own_error_frame_arrives_once_and_without_the_key(before_raw, raw, ending):
    raw.answer = head() + frame("a") + b'data: {"error":{"message":"%b"}}' % PROVIDER_KEY.encode() + ending

    response = await before_raw.chat(stream=True)

    assert response.content_read == frame("a") + b'data: {"error":{"message":"[redacted]"}}\n\n'
    assert (await row_of(before_raw, response))["outcome"] == "error"


async def test_half_a_frame_is_held_back_so_that_the_error_can_be_read(before_raw, raw):
    raw.answer = head() + frame("a") + frame("b")[:20]

    first, last, _ = (await before_raw.chat(stream=True)).content_read.split(b"\n\n")

    assert first == frame("a").strip()
    assert json.loads(last.removeprefix(b"event: error\ndata: "))["type"] == "error"


async def test_a_compressed_stream_is_relayed_as_it_arrives(before_raw, raw):
    packer = zlib.compressobj(wbits=31)
    packed = packer.compress(frame("early")) + packer.flush(zlib.Z_SYNC_FLUSH)
    raw.answer = then_silence(head("text/event-stream", "Content-Encoding: gzip") + packed)

    async with caller(before_raw.url, post(STREAMED)) as reader:
        assert b"gzip" not in await reader.readuntil(frame("early"))


async def test_more_than_a_hundred_streams_are_open_at_once(gateway, provider):
    everyone = asyncio.Barrier(150)

    async def respond(request):
        await everyone.wait()
        return Scripted("at last")

    async def stream(session):
        async with session.post(f"{gateway.url}/chat/completions", json=STREAMED) as response:
            return await response.read()

    provider.respond = respond
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.timeout(30):
        streams = await asyncio.gather(*(stream(session) for _ in range(150)))

    assert all(stream.endswith(DONE) for stream in streams)


async def test_a_caller_who_pauses_holds_the_provider_back_and_loses_nothing(before_raw, raw):
    piece, pieces, written = frame("x" * 65536), 1000, [0]

    async def flood(writer):
        writer.write(head())
        for _ in range(pieces):
            writer.write(piece)
            await writer.drain()
            written[0] += 1
        writer.write(STOP)

    raw.answer = flood
    async with before_raw.session.post(f"{before_raw.url}/chat/completions", json=STREAMED) as response:
        await until(lambda: written[0])
        held_at = 0
        while held_at < written[0]:
            held_at = written[0]
            await asyncio.sleep(0.2)
        received = sum([len(data) async for data in response.content.iter_any()])

    assert held_at < pieces / 2  # what the sockets' buffers hold
    assert received == pieces * len(piece) + len(STOP)
