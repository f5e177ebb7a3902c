"""Failover, canaries, and a gateway behind."""

import gzip
import json
from collections import Counter

import pytest

from abgate.testing import Scripted
from tests.harness import PROVIDER_KEY, V1, make_config
from tests.hooks.wires import BODIES, caller, head, post, row_of, then_silence

SPARE = {"provider": "sim", "provider_model": "spare"}
WITH_FAILOVER = {"small": {"provider": "sim", "provider_model": "smol", "failover": [SPARE]}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("status", "tried"), [(429, 2), (500, 2), (529, 2), (400, 1), (401, 1)])
async def test_failover_is_for_429_and_5xx(serve, provider, status, tried, stream):
    gateway = await serve(models=WITH_FAILOVER)
    provider.respond = lambda request: Scripted("no", status=status) if request.model == "smol" else "yes"

    response = await gateway.chat(stream=stream)

    assert [request.model for request in provider.received] == ["smol", "spare"][:tried]
    assert response.status == (200 if tried == 2 else status)
    assert (await row_of(gateway, response))["provider_model"] == provider.received[-1].model


async def test_the_last_targets_error_stands_and_a_begun_stream_is_not_sent_again(serve, provider):
    gateway = await serve(models=WITH_FAILOVER)

    provider.respond = lambda request: Scripted(f"{request.model} is down", status=503)
    assert b"spare is down" in (await gateway.chat()).content_read
    provider.respond = lambda request: Scripted("a b c", frames=2)
    assert b"event: error" in (await gateway.chat(stream=True)).content_read

    assert [request.model for request in provider.received] == ["smol", "spare", "smol"]


async def test_no_connection_fails_over_with_the_next_kinds_quirks_or_is_a_502(
    serve, provider, unused_tcp_port
):
    dead = {"provider": "dead", "provider_model": "m"}
    models = {"alone": dead, "backed": {**dead, "failover": [SPARE], "prompt": "greeting"}}
    config = make_config(provider.url, kind="openai_compatible", models=models)
    url = f"http://127.0.0.1:{unused_tcp_port}/v1"
    config["ai"]["providers"].append({"name": "dead", "kind": "openai", "base_url": url})
    gateway = await serve(config)

    alone = await gateway.chat(model="alone")
    await gateway.chat(model="backed", messages=[{"role": "system", "content": "Mine."}])

    assert (alone.status, (await alone.json())["error"]["code"]) == (502, "provider_unreachable")
    assert provider.received[0].body["messages"] == [{"role": "system", "content": f"{V1}\n\nMine."}]


async def test_a_canary_follows_its_weights_whatever_the_variant(serve, provider):
    canary = [
        {"version": name, "weight": weight, "provider": "sim", "provider_model": name}
        for name, weight in (("stable", 3), ("next", 1), ("off", 0))
    ]
    gateway = await serve(models={"small": {"canary": canary}})

    for number in [*range(300), *range(20)]:
        await gateway.chat(request_id=f"r{number}")

    served = [(request.system, request.model) for request in provider.received]
    assert served[300:] == served[:20]
    counts = Counter(served[:300])
    assert len(counts) == 4
    assert all(20 < count < 55 for (_, model), count in counts.items() if model == "next")


@pytest.mark.parametrize(
    ("kind", "given", "path", "header", "key"),
    [
        ("openai", "/v1/", "/v1/messages", "Authorization", f"Bearer {PROVIDER_KEY}"),
        ("anthropic", "", "/v1/messages", "Authorization", f"Bearer {PROVIDER_KEY}"),
        ("anthropic", "/v1", "/v1/messages", "Authorization", f"Bearer {PROVIDER_KEY}"),
        ("azure_openai", "/openai/v1", "/openai/v1/messages", "api-key", PROVIDER_KEY),
    ],
)
async def test_a_kind_gives_the_path_and_the_keys_header(serve, provider, kind, given, path, header, key):
    gateway = await serve(make_config(provider.url.removesuffix("/v1") + given, kind=kind))

    await gateway.request("POST", "/v1/messages", json=BODIES["/messages"])

    assert (provider.received[0].path, provider.received[0].headers[header]) == (path, key)


@pytest.mark.parametrize("kind", ["openai", "gateway"])
async def test_a_provider_that_leads_back_is_an_error_not_a_loop(serve, kind):
    gateway = await serve(kind=kind)
    await gateway.reload(make_config(f"{gateway.url}/v1", kind=kind))

    response = await gateway.chat()

    assert (response.status, (await response.json())["error"]["code"]) == (508, "loop_detected")
    assert (await gateway.request("GET", "/other")).status == (508 if kind == "gateway" else 404)


async def test_compression_is_undone_in_both_directions(before_raw, raw):
    answer = json.dumps({"choices": [], "pad": "x" * 3_000_000}).encode()
    packed = gzip.compress(answer)
    raw.answer = head("application/json", "Content-Encoding: gzip", f"Content-Length: {len(packed)}") + packed
    body = gzip.compress(json.dumps(BODIES["/chat/completions"]).encode())
    headers = {"Content-Encoding": "gzip", "Accept-Encoding": "rare"}

    response = await before_raw.request("POST", "/chat/completions", data=body, headers=headers)

    assert response.content_read == answer
    assert "Content-Encoding" not in response.headers
    assert b'"hello"' in raw.received[0]
    assert b"Content-Encoding" not in raw.received[0] and b"rare" not in raw.received[0]


@pytest.fixture
async def in_front(serve, raw):
    config = make_config(raw.url, kind="gateway", gateway={"consumer_header": "X-Team"})
    config["ai"]["providers"][0]["timeout"] = 1
    raw.answer = head("application/json", "Set-Cookie: s=1") + b'{"data":[{"id":"theirs"},{"id":"small"}]}'
    return await serve(config)


async def test_a_gateway_gets_the_callers_credentials_and_never_the_stored_key(in_front, raw):
    headers = {"Authorization": "Bearer mine", "Cookie": "s=0", "X-Team": "red", "Origin": "http://localhost"}

    response = await in_front.chat(headers=headers | {"Connection": "X-Hop", "X-Hop": "1"})

    (request,) = raw.received
    assert all(f"{name}: {value}\r\n".encode() in request for name, value in headers.items())
    assert PROVIDER_KEY.encode() not in request and b"X-Hop" not in request
    assert response.headers["Set-Cookie"] == "s=1"
    assert (await row_of(in_front, response))["consumer"] == "red"


async def test_an_unknown_alias_passes_untouched(in_front, raw):
    body = b'{ "messages": [],  "model": "theirs", "stream": true }'

    await in_front.request("POST", "/v1/chat/completions?tag=a", data=body)

    assert raw.received[0].startswith(b"POST /v1/chat/completions?tag=a ")
    assert raw.received[0].endswith(b"\r\n\r\n" + body)


async def test_an_unknown_path_passes_untouched(in_front, raw):
    raw.answer = head("image/png", "Location: /there", "Content-Length: 3", status=302) + b"\x89\0\xff"

    async with caller(in_front.url, post(b"\0\xfe", b"Connection: close", path=b"/a%2Fb?q=%7e+1")) as reader:
        answer = await reader.read()

    assert raw.received[0].startswith(b"POST /a%2Fb?q=%7e+1 ")
    assert raw.received[0].endswith(b"\r\n\r\n\0\xfe")
    assert answer.startswith(b"HTTP/1.1 302") and b"Location: /there" in answer and b"\x89\0\xff" in answer


async def test_the_gateways_models_are_listed_with_the_aliases_if_it_answers(in_front, raw):
    async def listed():
        return [model["id"] for model in (await (await in_front.request("GET", "/v1/models")).json())["data"]]

    assert await listed() == ["theirs", "small", "helper", "chat"]
    raw.answer = then_silence(head("application/json") + b"{")
    assert await listed() == ["small", "helper", "chat"]
    raw.answer = head("application/json", status=401) + b"{}"
    assert (await in_front.request("GET", "/v1/models")).status == 401
