import asyncio
import gzip
import io
import json
import sys

import pytest

from abgate_hooks.limits import MAX_BODY
from tests.harness import make_config
from tests.hooks.wires import BODIES, caller, head, post

CHAT = BODIES["/chat/completions"]
DEEP = b"[" * 100_000 + b"]" * 100_000
BROKEN = [
    *(b"", b"{", b"[]", b"null", b'"x"', b"\xff\xfe\0", b"{}", b'{"model":7}', b'{"model":""}', DEEP),
    b'{"model":"chat","messages":{},"input":7}',
    b'{"model":"chat","messages":[]} trailing',
    b'{"model":"chat","messages":[],"x":NaN}',
    b'{"model":"chat","messages":[],"x":1e999,"y":"\\ud83d"}',
    b'{"model":"chat","messages":[],"prompt_variables":[1]}',
    b'{"model":"chat","messages":%b}' % DEEP,
    b'{"model":"chat","y":"\\ud83d","messages":%b}' % DEEP,
]
ANSWER = head("application/json") + b"{}"


@pytest.mark.parametrize("path", BODIES)
async def test_a_broken_body_is_a_400_in_the_callers_dialect(gateway, provider, path):
    for body in BROKEN:
        response = await gateway.request("POST", path, data=body)

        error = await response.json()
        assert (response.status, error["error"]["type"]) == (400, "invalid_request_error"), body[:80]
        assert ("type" in error) == (path == "/messages")
    assert not provider.received


@pytest.mark.parametrize("assign_by", ["user", "conversation"])
async def test_no_wrong_shape_in_any_field_is_a_500(serve, raw, assign_by):
    variants = [
        {"name": name, "model": "small", "prompt": "greeting/v1", "weight": 1, "replace_system": name == "b"}
        for name in "ab"
    ]
    test = {"assign_by": assign_by, "variants": variants}
    gateway = await serve(make_config(raw.url, kind="openai_compatible", test=test))
    raw.answer = ANSWER
    fields = (
        "model messages input system instructions stream_options user metadata thinking conversation prompt"
    )
    turns = [
        [{"role": role, "content": odd}] for role in ("user", "system", []) for odd in (7, [7, {"text": 7}])
    ]

    for path, body in BODIES.items():
        for name in fields.split():
            for value in (None, 1.5, "\ud83d", [None], {"id": []}, [{"text": 7}], *turns):
                response = await gateway.request("POST", path, json={**body, "stream": True, name: value})
                assert response.status in (200, 400, 404), (path, name, value)


async def test_no_depth_near_the_limit_is_a_500(before_raw, raw):
    raw.answer = ANSWER
    statuses = set()
    for depth in range(sys.getrecursionlimit() - 60, sys.getrecursionlimit(), 1):
        nested = b"[" * depth + b'"\\ud83d"' + b"]" * depth
        body = b'{"model":"chat","messages":[],"\\ud83d":%b}' % nested
        statuses.add((await before_raw.request("POST", "/chat/completions", data=body)).status)

    assert statuses <= {200, 400}


async def test_a_body_over_the_limit_is_a_413_however_it_comes(gateway, provider):
    async def unannounced():
        for _ in range(65):
            yield b" " * (1 << 20)

    async with caller(gateway.url, post(b"{", length=MAX_BODY + 1)) as reader:
        assert b" 413 " in await reader.readline()
    packed = gzip.compress(b" " * (MAX_BODY + 1), 1)
    for options in ({"data": unannounced()}, {"data": packed, "headers": {"Content-Encoding": "gzip"}}):
        response = await gateway.request("POST", "/v1/messages", **options)
        assert (response.status, (await response.json())["error"]["type"]) == (413, "request_too_large")
    assert not provider.received


async def test_the_rest_of_a_refused_compressed_body_is_not_awaited(gateway):
    packed = gzip.compress(b" " * (MAX_BODY + 1), 1)

    async with caller(gateway.url, post(packed, b"Content-Encoding: gzip", length=MAX_BODY)) as reader:
        assert b" 413 " in await asyncio.wait_for(reader.read(), 8)  # aiohttp alone would wait for 10 s


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_a_providers_answer_or_frame_has_the_same_limit(before_raw, raw, content_type):
    raw.answer = head(content_type) + b" " * (MAX_BODY + 1)

    assert b"is over 64 MiB" in (await before_raw.chat()).content_read


async def test_a_body_of_exactly_the_limit_is_served(before_raw, raw):
    raw.answer = ANSWER
    body = io.BytesIO(json.dumps(CHAT).encode().ljust(MAX_BODY))

    assert (await before_raw.request("POST", "/chat/completions", data=body)).status == 200


async def test_a_body_that_is_not_what_its_encoding_says_is_a_400(gateway):
    response = await gateway.request(
        "POST", "/responses", data=b"plain", headers={"Content-Encoding": "gzip"}
    )

    assert response.status == 400


@pytest.mark.parametrize("kind", ["openai", "gateway"])
async def test_odd_bytes_in_headers_and_paths_are_never_a_500(serve, raw, kind):
    config = make_config(raw.url, kind=kind, gateway={"consumer_header": "X-Team"})
    gateway = await serve(config)
    raw.answer = ANSWER
    names = (
        b"X-Request-Id X-Team User-Agent Authorization Connection Cookie x-abgate-via Content-Type".split()
    )
    values = [b"", b"\xff\xfe", "é☃".encode(), b"a\tb", b"a\x01b", b"a\x7f", b",", b"x" * 5000]
    paths = [b"/v1/chat/completions?%ff=%00&\xff", b"/%ff%0a", b"/\xff", b"//x", b"/v1/models"]
    requests = [post(CHAT, b"%b: %b" % (name, value)) for name in names for value in values]

    for request in [*requests, *(post(CHAT, path=path) for path in paths)]:
        async with caller(gateway.url, request) as reader:
            assert (await reader.readline()).split()[1] in (b"200", b"400", b"404"), request[:200]


async def test_a_byte_order_mark_is_no_fault(gateway, provider):
    await gateway.request("POST", "/chat/completions", data=json.dumps(CHAT).encode("utf-8-sig"))

    assert provider.received[0].question == "hello"


async def test_a_request_id_that_cannot_be_echoed_is_replaced(gateway):
    assert (await gateway.chat(request_id="x" * 257)).headers["x-request-id"].startswith("req_")
