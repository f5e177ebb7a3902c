"""What callers can make a worker hold, parse and log."""

import asyncio
import gzip
import io
import json

import pytest
from aiohttp import web

from abgate_hooks import Pipeline
from abgate_hooks.rawjson import MAX_VALUES
from tests.hooks.hosts import hosted
from tests.hooks.wires import BODIES, caller, head, post, until

CHAT = BODIES["/chat/completions"]
MIB = 1 << 20


@pytest.mark.parametrize("compressed", [False, True])
async def test_bodies_in_flight_are_bounded_and_large_ones_leave_room_for_small(compressed):
    app, pipeline, answer = (
        web.Application(),
        Pipeline(max_body=4 * MIB, max_in_flight=8 * MIB),
        asyncio.Event(),
    )

    async def chat(request):
        async with pipeline.exchange(request):
            await answer.wait()
            return web.Response()

    def send(size):
        body = json.dumps(CHAT).encode().ljust(size)
        headers = {"Content-Encoding": "gzip"} if compressed else {}
        data = io.BytesIO(gzip.compress(body, 1) if compressed else body)
        return asyncio.create_task(host.request("POST", "/", data=data, headers=headers))

    app.router.add_post("/", chat)
    async with hosted(app) as host:
        held = [send(4 * MIB), send(4 * MIB)]
        await until(lambda: pipeline.limits.in_flight == 8 * MIB)
        refused = await send(2 * MIB)
        held.append(send(1000))
        await until(lambda: pipeline.limits.in_flight == 8 * MIB + 1000)
        answer.set()

        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert [response.status for response in await asyncio.gather(*held)] == [200] * 3
        assert pipeline.limits.in_flight == 0


async def test_prompt_variables_count_as_what_they_expand_to(serve, provider):
    versions = {"v1": {"system": "{{text}} " * 20}, "v2": {"system": "Be brief."}}
    gateway = await serve(prompts={"greeting": {"versions": versions, "active": "v1"}})
    answer = asyncio.Event()

    async def respond(request):
        await answer.wait()
        return "Done."

    def send(size, path="/v1/chat/completions"):
        body = {**CHAT, "model": "helper", "prompt_variables": {"text": "😀" + "a" * size}}
        return gateway.request("POST", path, data=io.BytesIO(json.dumps(body).encode()))

    provider.respond = respond
    assert (await send(4 * MIB)).status == 413
    first = asyncio.create_task(send(MIB // 2))  # 42 MiB
    await until(lambda: provider.open_requests)
    assert (await send(3 * MIB - 1000)).status == 503
    answer.set()

    assert (await first).status == (await send(MIB // 2, "/v1/messages/count_tokens")).status == 200
    assert (await send(3 * MIB - 1000)).status == 200


@pytest.mark.parametrize("item", [b"{}", b'""', b"[[[[0]]]]", b'{"role":"user","content":"\\\\"}'])
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/embeddings"])
async def test_a_body_of_very_many_values_is_refused_unparsed(gateway, provider, item, path):
    body = b'{"model":"chat","x":"\\ud83d","messages":[%b]}' % b",".join([item] * MAX_VALUES)

    response = await gateway.request("POST", path, data=io.BytesIO(body))

    assert response.status == 413 and b"500,000 JSON values" in response.content_read
    assert not provider.received


@pytest.mark.parametrize(("count", "statuses"), [(990, [200, 200]), (1001, [413, 400])])
async def test_the_fields_and_variables_that_a_request_holds_are_bounded(gateway, count, statuses):
    many = {f"name{number}": "text" for number in range(count)}

    responses = [await gateway.chat(**many), await gateway.chat(prompt_variables=many)]

    assert [response.status for response in responses] == statuses


@pytest.mark.parametrize(("mebibytes", "status"), [(15, 200), (17, 413)])
async def test_half_an_emoji_is_served_in_all_but_the_largest_bodies(before_raw, raw, mebibytes, status):
    raw.answer = head("application/json") + b"{}"
    body = json.dumps(CHAT | {"x": "\ud83d" + "a" * mebibytes * MIB}).encode()

    assert (await before_raw.request("POST", "/chat/completions", data=io.BytesIO(body))).status == status


async def test_json_inside_a_text_is_only_text(before_raw, raw):
    raw.answer = head("application/json") + b"{}"
    body = json.dumps(CHAT | {"x": '{"a":[1,"\\"]},' * MAX_VALUES}).encode()

    assert (await before_raw.request("POST", "/chat/completions", data=io.BytesIO(body))).status == 200


@pytest.mark.parametrize(
    "request_bytes",
    [
        post(CHAT, b"Authorization: Bearer private-words\r"),
        post(b'{"model":"chat","x":"private-words and more"}\r\n\r\n', length=5),
        b"POST /v1/messages HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nprivate-words\r\n",
    ],
    ids=["a key with a CR", "a short length", "a broken chunk"],
)
async def test_what_the_parser_cannot_read_stays_out_of_the_log(gateway, caplog, request_bytes):
    caplog.set_level("DEBUG", "aiohttp.server")

    async with caller(gateway.url, request_bytes) as reader:
        await reader.read()

    assert "not valid HTTP" in caplog.text and "private" not in caplog.text
