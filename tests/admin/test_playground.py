"""POST /try."""

import asyncio

import pytest

from abgate.evals import playground
from abgate.testing import Scripted
from tests.admin.dashboard.visits import BEARER
from tests.harness import V1, V2, eventually

HELLO = {"model": "small", "messages": [{"role": "user", "content": "hello"}]}


@pytest.mark.parametrize(
    ("fields", "system"),
    [
        ({"prompt": "greeting/v2"}, V2),
        ({"prompt": "greeting"}, V1),
        ({"model": "helper"}, V1),
        (
            {"model": "helper", "system": "Help {{who}} ${HOME}.", "variables": {"who": "us"}},
            "Help us ${HOME}.",
        ),
    ],
)
async def test_a_prompt_is_tried_and_is_no_evidence(gateway, provider, fields, system):
    tried = await gateway.admin("POST", "/try", HELLO | fields)

    assert (tried["output"], provider.received[-1].system) == ("You said: hello", system)
    assert tried["cost"] == pytest.approx((tried["input_tokens"] + 2 * tried["output_tokens"]) / 1e6)
    assert tried["latency_ms"] > 0
    assert [each["requests"] for each in (await gateway.admin("GET", "/ab-tests/tone"))["variants"]] == [0, 0]


async def test_tool_calls_and_an_early_end_are_part_of_the_answer(gateway, provider):
    provider.respond = lambda received: Scripted("", tool_calls=[("lookup", {"number": 17})])
    tried = await gateway.admin("POST", "/try", HELLO | {"tools": [{"name": "lookup", "parameters": {}}]})
    assert [each["name"] for each in tried["tool_calls"]] == ["lookup"] and provider.received[-1].tools

    provider.respond = lambda received: Scripted("Well", ending="length")
    assert "token limit" in (await gateway.admin("POST", "/try", HELLO))["cut_off"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"model": "smal"}, "did you mean 'small'"),
        ({"model": "chat"}, "A/B test"),
        ({"prompt": "greeting/v9"}, "v9"),
        ({"prompt": "greeting", "system": "x"}, "not both"),
        ({"system": "{{who}}"}, "who"),
        ({"system": "x" * 200_001}, "200000"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": ["user"]}]}, "role"),
        ({"params": {"stream": True}}, "stream"),
        ({"promt": "greeting"}, "choose from model, messages, prompt"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_mistake_is_refused_before_it_is_paid_for(gateway, provider, fields, said):
    refused = await gateway.admin("POST", "/try", HELLO | fields, status=400)

    assert said in refused["error"]["message"] and not provider.received


async def test_a_provider_s_refusal_is_passed_on_after_one_attempt(gateway, provider):
    provider.respond = lambda received: Scripted(status=500)

    error = (await gateway.admin("POST", "/try", HELLO, status=502))["error"]

    assert (error["code"], "HTTP 500" in error["message"], len(provider.received)) == ("model_error", True, 1)


async def test_calls_past_the_limit_are_refused_until_the_others_end(gateway, provider, monkeypatch):
    monkeypatch.setattr(playground, "MAX_CALLS_AT_ONCE", 2)
    go_on = asyncio.Event()

    async def answer(received):
        await go_on.wait()
        return "late"

    async def both_arrived():
        return len(provider.received) == 2

    provider.respond = answer
    waiting = asyncio.gather(*(gateway.admin("POST", "/try", HELLO) for _ in range(2)))
    await eventually(both_arrived)

    await gateway.admin("POST", "/try", HELLO, status=429)
    go_on.set()
    await waiting
    await gateway.admin("POST", "/try", HELLO)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_a_misshapen_message_or_tool_is_never_a_server_error(serve, kind):
    gateway = await serve(kind=kind)
    odd = [None, 7, "text", [], [7], {}, [{}], [{"type": "image_url"}], [{"function": 7}], [{"function": {}}]]
    bodies = [{"tools": [{"function": value}]} for value in odd]
    bodies += [
        {"params": {name: value}} for name in ("response_format", "tool_choice", "stop") for value in odd
    ]
    bodies += [
        {"messages": [{"role": role, name: value}]}
        for role, name in [
            ("system", "content"),
            ("user", "content"),
            ("tool", "content"),
            ("assistant", "tool_calls"),
        ]
        for value in odd
    ]
    for body in bodies:
        trial = HELLO | {"prompt": "greeting"} | body
        response = await gateway.request("POST", "/experiments/try", json=trial, headers=BEARER)
        assert response.status in (200, 400, 502), body
