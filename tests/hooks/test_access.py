"""Who is served, and what must not cross the gateway."""

import pytest

from abgate.testing import Scripted
from abgate_hooks.proxy.access import is_loopback
from tests.harness import PROVIDER_KEY, make_config
from tests.hooks.wires import head, row_of

NOT_LOCAL = [
    {"Origin": "http://localhost:3000"},
    {"X-Forwarded-For": "127.0.0.1"},
    {"Forwarded": "for=127.0.0.1"},
    {"Host": "localhost.example"},
]


async def test_a_consumer_is_known_by_its_key_in_either_header(serve, provider):
    gateway = await serve(gateway={"consumers": [{"name": "acme", "key": "acme-key"}]})

    for headers in ({"Authorization": "bearer acme-key"}, {"x-api-key": "acme-key", **NOT_LOCAL[0]}):
        assert (await row_of(gateway, await gateway.chat(headers=headers)))["consumer"] == "acme"
    for headers in ({}, {"Authorization": "Bearer other"}, {"Authorization": "Bearer "}):
        assert (await gateway.chat(headers=headers)).status == 401
        assert (await gateway.request("GET", "/v1/models", headers=headers)).status == 401
    assert len(provider.received) == 2


async def test_a_stored_key_is_spent_for_local_callers_only(gateway, provider):
    for headers in NOT_LOCAL:
        for model in ("chat", "small"):
            response = await gateway.chat(model=model, headers=headers)
            assert (response.status, (await response.json())["error"]["code"]) == (403, "local_callers_only")
    assert not provider.received

    for host in ("LOCALHOST:80", "[::1]:80", "127.0.0.1"):
        assert (await gateway.chat(headers={"Host": host})).status == 200


def test_only_loopback_addresses_are_local():
    assert all(map(is_loopback, ["127.0.0.2", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(is_loopback, ["", "192.0.2.1", "::ffff:192.0.2.1", "127.0.0.1.example"]))


async def test_allow_anonymous_or_a_keyless_provider_lifts_the_rule(serve, provider):
    gateway = await serve(gateway={"allow_anonymous": True})
    assert (await gateway.chat(headers=NOT_LOCAL[0])).status == 200

    keyless = make_config(provider.url, kind="openai_compatible")
    del keyless["ai"]["providers"][0]["api_key"]
    await gateway.reload(keyless)
    assert (await gateway.chat(headers=NOT_LOCAL[0])).status == 200


async def test_a_provider_sees_none_of_the_callers_credentials(gateway, provider):
    names = ("Authorization", "x-api-key", "api-key", "Cookie", "Proxy-Authorization", "X-Custom-Token")

    await gateway.chat(headers=dict.fromkeys(names, "Bearer callers-secret") | {"anthropic-beta": "b1"})

    (request,) = provider.received
    assert "callers-secret" not in str(list(request.headers.items()))
    assert request.headers["anthropic-beta"] == "b1"


async def test_a_providers_cookie_reaches_neither_a_caller_nor_the_next_request(serve, provider):
    gateway = await serve(make_config(provider.url.replace("127.0.0.1", "localhost")))  # an IP keeps none
    about_site = {"Set-Cookie": "s=1", "Alt-Svc": 'h3=":443"', "Strict-Transport-Security": "max-age=9"}
    provider.respond = lambda request: Scripted("hi", headers={**about_site, "x-ratelimit-remaining": "5"})

    for stream in (False, True):
        response = await gateway.chat(stream=stream)
        assert not any(name in response.headers for name in about_site)
        assert response.headers["x-ratelimit-remaining"] == "5"
    assert "Cookie" not in provider.received[1].headers


async def test_a_redirect_is_followed_neither_here_nor_by_the_caller(before_raw, raw, provider):
    raw.answer = head("text/plain", f"Location: {provider.url}/chat/completions", status=307)

    response = await before_raw.chat(headers={"x-api-key": "callers-secret"})

    assert not provider.received
    assert (response.status, (await response.json())["error"]["code"]) == (502, "provider_redirect")


@pytest.mark.parametrize("status", [200, 401])
async def test_an_error_that_repeats_the_key_is_blanked(before_raw, raw, status):
    raw.answer = head("application/json", status=status) + b'{"error":"bad %b"}' % PROVIDER_KEY.encode()

    response = await before_raw.chat()

    assert (response.status, response.content_read) == (status, b'{"error":"bad [redacted]"}')
    assert (await row_of(before_raw, response))["outcome"] == "error"
