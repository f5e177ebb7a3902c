"""Where the prompt goes, in each dialect and for each kind of provider."""

import pytest

from tests.harness import V1
from tests.hooks.wires import BODIES, HELLO

CACHED = {"type": "text", "text": "Mine.", "cache_control": {"type": "ephemeral"}}
MORE = {"type": "text", "text": "More."}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: v=1"}
OUR_PART = {"type": "text", "text": V1}
DEVELOPER = {"role": "developer", "content": "Mine."}


def system(content, **fields):
    return {"role": "system", "content": content, **fields}


@pytest.fixture
def sent(serve, provider):
    """What the provider gets when a request with `fields` meets a variant."""

    async def send(path, fields, *, kind="openai", headers=None, **variant):
        first = {"name": "a", "model": "small", "prompt": "greeting/v1", "weight": 1, **variant}
        variants = [first, {"name": "b", "model": "small", "weight": 0}]
        gateway = await serve(kind=kind, test={"variants": variants})
        response = await gateway.request("POST", path, json=BODIES[path] | fields, headers=headers)
        assert response.status == 200, response.content_read
        return provider.received[-1].body

    return send


@pytest.mark.parametrize(
    ("kind", "theirs", "expected"),
    [
        ("openai", [system("Mine.")], [system(V1), system("Mine.")]),
        ("azure_openai", [system([CACHED, MORE])], [system(V1), system([CACHED, MORE])]),
        ("gateway", [DEVELOPER], [system(V1), DEVELOPER]),
        ("anthropic", [], [system(V1)]),
        (
            "gemini",
            [system("Mine.", name="n"), system("More.")],
            [system(f"{V1}\n\nMine.\n\nMore.", name="n")],
        ),
        ("openai_compatible", [system([CACHED, MORE])], [system([OUR_PART, CACHED, MORE])]),
        ("openai_compatible", [DEVELOPER], [system(V1), DEVELOPER]),
        ("openai_compatible", [system("cut \ud83d")], [system(f"{V1}\n\ncut \ud83d")]),
    ],
    ids=ascii,
)
async def test_chat_completions_get_it_first(sent, kind, theirs, expected):
    body = await sent("/chat/completions", {"messages": theirs + HELLO}, kind=kind)

    assert body == {"model": "smol", "messages": expected + HELLO}


@pytest.mark.parametrize(
    ("path", "theirs", "expected"),
    [
        ("/responses", {}, {"instructions": V1}),
        ("/responses", {"instructions": "cut \ud83d"}, {"instructions": f"{V1}\n\ncut \ud83d"}),
        ("/responses", {"input": [DEVELOPER, *HELLO], "prompt": {"id": "p"}}, {"instructions": V1}),
        ("/messages", {"system": None}, {"system": V1}),
        ("/messages", {"system": "cut \ud83d"}, {"system": f"{V1}\n\ncut \ud83d"}),
        ("/messages", {"system": [CACHED, MORE]}, {"system": [OUR_PART, CACHED, MORE]}),
        ("/messages", {"system": [BILLING, CACHED]}, {"system": [BILLING, OUR_PART, CACHED]}),
    ],
)
async def test_the_other_dialects_get_it_in_their_own_field(sent, path, theirs, expected):
    assert await sent(path, theirs) == BODIES[path] | theirs | expected | {"model": "smol"}


@pytest.mark.parametrize(
    ("path", "theirs", "expected"),
    [
        (
            "/chat/completions",
            {"messages": [DEVELOPER, *HELLO, system("x")]},
            {"messages": [system(V1), *HELLO]},
        ),
        (
            "/responses",
            {"instructions": "x", "input": [DEVELOPER, *HELLO]},
            {"instructions": V1, "input": HELLO},
        ),
        ("/messages", {"system": "x", "messages": [*HELLO, system("x")]}, {"system": V1}),
        ("/messages", {"system": [BILLING, CACHED]}, {"system": [BILLING, OUR_PART]}),
    ],
)
async def test_replace_system_drops_the_callers_instructions(sent, path, theirs, expected):
    assert await sent(path, theirs, replace_system=True) == BODIES[path] | expected | {"model": "smol"}


@pytest.mark.parametrize(("version", "temperature"), [("2023-06-01", 0.2), ("2026-10-21", None)])
async def test_a_param_that_the_api_version_refuses_is_left_out(sent, provider, version, temperature):
    headers = {"anthropic-version": version}

    body = await sent("/messages", {}, kind="anthropic", headers=headers, params={"temperature": 0.2})

    assert body.get("temperature") == temperature
    assert provider.received[0].headers["anthropic-version"] == version


async def test_only_a_variable_is_filled_and_only_once(serve, provider):
    versions = {"v1": {"system": 'Return {} or {"a":{"b":1}} for {{name}}'}, "v2": {"system": "x"}}
    gateway = await serve(prompts={"greeting": {"versions": versions, "active": "v1"}})

    await gateway.chat(model="helper", prompt_variables={"name": "{{other}}", "other": "no"})
    missing = await gateway.chat(model="helper")

    (request,) = provider.received
    assert request.system == 'Return {} or {"a":{"b":1}} for {{other}}'
    assert "prompt_variables" not in request.body
    assert missing.status == 400
    assert b"name" in missing.content_read


async def test_other_fields_are_forwarded_byte_for_byte(gateway, provider):
    odd = b'{ "n": 1.10, "big": 123456789012345678901234567890, "far": 1e999, "e": "\\u00e9" }'

    await gateway.request("POST", "/chat/completions", data=b'{"model":"chat","messages":[ ],"x":%b}' % odd)

    assert odd in provider.received[0].raw
