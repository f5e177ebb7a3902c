"""Proxies, projects and headers, as the providers' SDKs take them."""

import pytest
from yarl import URL

from abgate import ConfigError
from abgate.config.load import load_config
from abgate.models.calls import Question
from abgate.models.client import ModelClient
from abgate.testing import Scripted
from abgate_hooks.resend import proxy_for
from tests.harness import make_config
from tests.hooks.wires import HELLO, head


def with_headers(url, headers, **options):
    config = make_config(url, **options)
    config["ai"]["providers"][0]["headers"] = headers
    return config


async def live_and_own_call(serve, config, headers=None):
    await (await serve(config)).chat(headers=headers)
    async with ModelClient(load_config(config)) as models:
        await models.ask(Question("small", HELLO))


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
async def test_requests_go_through_the_environments_proxy(serve, provider, raw, monkeypatch, variable):
    monkeypatch.setenv(variable, raw.url.removesuffix("/v1").replace("//", "//me:word@"))
    raw.answer = head("application/json") + b'{"choices":[{"message":{"content":"hi"}}]}'

    await live_and_own_call(serve, make_config(provider.url))

    assert not provider.received and len(raw.received) == 2
    for request in raw.received:
        assert request.startswith(f"POST {provider.url}/chat/completions".encode())
        assert b"Proxy-Authorization: Basic bWU6d29yZA==" in request


async def test_an_https_provider_is_reached_through_a_tunnel(serve, provider, raw, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", raw.url.removeprefix("http://").removesuffix("/v1"))
    raw.answer = head(status=403)
    gateway = await serve(make_config(provider.url.replace("http:", "https:")))

    response = await gateway.chat()

    assert raw.received[0].startswith(b"CONNECT 127.0.0.1:") and b"Bearer" not in raw.received[0]
    assert response.status == 502 and b"through the proxy" in response.content_read


async def test_a_socks_proxy_is_named_as_the_cause(serve, provider, raw, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", raw.url.replace("http:", "socks5:").removesuffix("/v1"))

    response = await (await serve(make_config(provider.url))).chat()

    assert response.status == 502 and b"only an HTTP proxy" in response.content_read
    assert not raw.received


@pytest.mark.parametrize(
    "exempt", ["example.com, 127.0.0.1", "*", "localhost,*", "127.0.0.0/8", "http://127.0.0.1"]
)
async def test_no_proxy_exempts_a_provider(serve, provider, raw, monkeypatch, exempt):
    monkeypatch.setenv("HTTP_PROXY", raw.url.removesuffix("/v1"))
    monkeypatch.setenv("NO_PROXY", exempt)

    await live_and_own_call(serve, make_config(provider.url))

    assert (len(provider.received), len(raw.received)) == (2, 0)


@pytest.mark.parametrize(
    ("entry", "is_exempt"),
    [
        ("*.example.com", True),
        ("*.ample.com", False),
        ("10.0.0.0/8", False),
        ("http://llm.example.com", False),
        ("https://llm.example.com:8443", False),
        ("://,", False),
    ],
)
def test_no_proxy_exempts_only_what_it_names(monkeypatch, entry, is_exempt):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", entry)

    assert (proxy_for(URL("https://llm.example.com/v1")) is None) == is_exempt


async def test_a_providers_headers_outrank_the_environments_and_the_callers(serve, provider, monkeypatch):
    for name, value in {
        "OPENAI_ORG_ID": "org-env",
        "OPENAI_PROJECT_ID": "proj-env",
        "MINE": "proj-mine",
    }.items():
        monkeypatch.setenv(name, value)
    config = with_headers(provider.url, {"OpenAI-Project": "${MINE}", "X-Title": "Shop"})

    await live_and_own_call(serve, config, {"OpenAI-Project": "proj-caller"})

    for request in provider.received:
        sent = [request.headers.getall(name) for name in ("OpenAI-Organization", "OpenAI-Project", "X-Title")]
        assert sent == [["org-env"], ["proj-mine"], ["Shop"]]


@pytest.mark.parametrize(("kind", "project"), [("openai", "proj-caller"), ("openai_compatible", None)])
async def test_a_callers_project_reaches_openai_alone(serve, provider, kind, project):
    await (await serve(make_config(provider.url, kind=kind))).chat(headers={"OpenAI-Project": "proj-caller"})

    assert provider.received[0].headers.get("OpenAI-Project") == project


async def test_a_credential_among_the_headers_is_guarded_like_a_key(serve, provider):
    config = with_headers(provider.url, {"X-Api-Key": "header-secret"}, kind="openai_compatible")
    del config["ai"]["providers"][0]["api_key"]
    provider.respond = lambda request: Scripted("bad header-secret", status=401)
    gateway = await serve(config)

    assert (await gateway.chat(headers={"Origin": "http://localhost"})).status == 403
    assert b"bad [redacted]" in (await gateway.chat()).content_read


async def test_a_gateway_gets_no_stored_credential_with_a_callers_request(serve, provider):
    headers = {"X-Api-Key": "header-secret", "X-Title": "Shop"}

    await live_and_own_call(serve, with_headers(provider.url, headers, kind="gateway"))

    sent = [[request.headers.get(name) for name in headers] for request in provider.received]
    assert sent == [[None, "Shop"], ["header-secret", "Shop"]]


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"Open AI": "x"}, "must be a header's name"),
        ({"Content-Length": "1"}, "abgate sets"),
        ({"X-A": "a\nb"}, "line break"),
        ({"X-A": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_header_that_cannot_be_sent_is_refused(headers, message):
    with pytest.raises(ConfigError, match=message):
        load_config(with_headers("http://127.0.0.1:9/v1", headers))
