from email.utils import formatdate
from time import asctime, gmtime, time

import aiohttp
import pytest

from abgate.config.load import load_config
from abgate.models.calls import ModelCall, ModelError, Question, Reply
from abgate.models.client import ModelClient
from abgate.testing import Scripted
from abgate_hooks import Output, Usage
from tests.harness import PROVIDER_KEY, make_config
from tests.hooks.wires import HELLO, USAGE, RawProvider, head, then_silence

OURS, THEIRS = ({"role": "system", "content": text} for text in ("Ours.", "Theirs."))
QUESTION = Question("small", [THEIRS, *HELLO], "Ours.", params={"temperature": 0})


async def ask(config, question=QUESTION, call_model=None):
    async with ModelClient(load_config(config), call_model) as client:
        return await client.ask(question)


async def failure(*arguments, **options):
    with pytest.raises(ModelError) as raised:
        await ask(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    ("kind", "path", "fields"),
    [
        ("openai", "/v1/chat/completions", {"messages": [OURS, THEIRS, *HELLO]}),
        ("gateway", "/v1/chat/completions", {"messages": [OURS, THEIRS, *HELLO]}),
        ("gemini", "/v1/chat/completions", {"messages": [OURS | {"content": "Ours.\n\nTheirs."}, *HELLO]}),
        ("anthropic", "/v1/messages", {"system": "Ours.\n\nTheirs.", "messages": HELLO, "max_tokens": 4096}),
    ],
)
async def test_a_question_goes_out_in_the_providers_dialect_and_is_priced(provider, kind, path, fields):
    reply = await ask(make_config(provider.url, kind=kind))

    (request,) = provider.received
    sampling = {} if kind == "anthropic" else {"temperature": 0}  # its current version refuses that
    assert (request.path, request.body) == (path, {"model": "smol", **sampling, **fields})
    assert request.headers["Authorization"] == f"Bearer {PROVIDER_KEY}"
    assert request.headers.get("anthropic-version") == ("2026-10-21" if kind == "anthropic" else None)
    assert reply == Reply(Output("You said: hello", usage=Usage(3, 3)), pytest.approx(9e-6), "smol")


async def test_failover_goes_only_to_the_same_model_and_no_price_is_no_cost(provider):
    spares = [
        {"provider": "sim", "provider_model": "other"},
        {"provider": "spare", "provider_model": "unpriced"},
    ]
    small = {"provider": "sim", "provider_model": "unpriced", "failover": spares}
    config = make_config(provider.url, models={"small": small})
    config["ai"]["providers"].append({"name": "spare", "kind": "anthropic", "base_url": provider.url})
    provider.respond = lambda request: Scripted(status=503) if len(provider.received) == 1 else "yes"

    assert await ask(config) == Reply(Output("yes", usage=Usage(3, 1)), None, "unpriced")
    assert [request.path for request in provider.received] == ["/v1/chat/completions", "/v1/messages"]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "2", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "2", "retry-after-ms": "soon"}, 2),
        ({"Retry-After": "-5"}, 0),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        *(
            ({"Retry-After": nonsense}, None)
            for nonsense in ("", "soon", "inf", "nan", "1 Jan 99999 0:0 GMT")
        ),
    ],
)
async def test_a_refusal_says_how_long_to_wait(provider, headers, seconds):
    provider.respond = lambda request: Scripted(f"{PROVIDER_KEY} is busy", status=429, headers=headers)

    error = await failure(make_config(provider.url))

    assert (str(error), error.status, error.retry_after) == ("HTTP 429: [redacted] is busy", 429, seconds)


@pytest.mark.parametrize("spell", [lambda at: formatdate(at, usegmt=True), lambda at: asctime(gmtime(at))])
async def test_retry_after_may_be_a_date(provider, spell):
    provider.respond = lambda request: Scripted(status=503, headers={"Retry-After": spell(time() + 600)})

    assert (await failure(make_config(provider.url))).retry_after == pytest.approx(600, abs=60)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"", "closed the connection"),
        (then_silence(b""), "did not answer within 0.3 s"),
        (then_silence(head("application/json") + b"{"), "broke off"),
        (head("text/html") + b"<p>Sign\nin</p>", "holds no text: <p>Sign in</p>"),
        (head("application/json") + b'{"error":"%b"}' % PROVIDER_KEY.encode(), "(error): [redacted]"),
        (head("application/json", status=400) + b'[{"error":{"message":"wrapped"}}]', "HTTP 400: wrapped"),
        (head("text/plain", "Location: /v1/elsewhere", status=307), "HTTP 307"),
    ],
    ids=["closes", "hangs", "stalls", "a page", "an error as 200", "an array", "a redirect"],
)
async def test_every_fault_of_a_provider_is_a_model_error(answer, message):
    async with RawProvider() as raw:
        raw.answer = answer
        config = make_config(raw.url)
        config["ai"]["providers"][0]["timeout"] = 0.3

        assert message in str(await failure(config))


async def test_an_unknown_alias_names_the_nearest(provider):
    assert "small" in str(await failure(make_config(provider.url), Question("smal", HELLO)))


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("<think>Hm.</think>hi", Reply(Output("hi"), None, "smol")),
        (
            {"choices": [{"message": {"content": "hi"}}], "usage": USAGE},
            Reply(Output("hi", usage=Usage(7, 3)), pytest.approx(13e-6), "smol"),
        ),
    ],
)
async def test_the_hosts_call_model_takes_the_providers_place(provider, answer, reply):
    calls = []

    async def call_model(call):
        calls.append(call)
        return answer

    assert await ask(make_config(provider.url), call_model=call_model) == reply
    assert calls == [
        ModelCall("small", {"model": "small", "temperature": 0, "messages": [OURS, THEIRS, *HELLO]})
    ]
    assert not provider.received


@pytest.mark.parametrize(
    ("result", "status", "seconds"),
    [
        (ModelError("busy", status=429, retry_after=1), 429, 1),
        (aiohttp.ClientResponseError(None, (), status=503, headers={"Retry-After": "2"}), 503, 2),
        (KeyError("small"), None, None),
        (None, None, None),
        (object(), None, None),
    ],
)
async def test_every_fault_of_the_hosts_call_model_is_a_model_error(provider, result, status, seconds):
    async def call_model(call):
        if isinstance(result, Exception):
            raise result
        return result

    error = await failure(make_config(provider.url), call_model=call_model)

    assert (error.status, error.retry_after) == (status, seconds)
