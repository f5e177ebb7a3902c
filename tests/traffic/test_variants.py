"""What a variant does to a request, and what its row says about it."""

import json

import anthropic
import openai
import pytest

from abgate.testing import Scripted
from abgate_hooks import rawjson
from abgate_hooks.dialects import DIALECTS
from tests.harness import make_config
from tests.hooks.wires import BODIES, HELLO

SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}}
TOOLS = [{"name": name, "description": "Theirs.", "parameters": SCHEMA} for name in ("find", "refund")]
REWORDED = {"find": {"description": "Ours."}, "absent": {"description": "Ours."}}
CURRENT = {"anthropic-version": "2026-10-21"}


def only_challenger(**keys):
    control = {"name": "control", "model": "small", "weight": 0}
    return {"variants": [control, control | {"name": "challenger", "weight": 1, **keys}]}


async def stored(gateway, response, columns):
    await gateway.assignments(response)
    sql = f"SELECT {columns} FROM ai_experiment_assignments WHERE request_id = ?"
    (row,) = await gateway.query(sql, response.headers["x-request-id"])
    return row


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
async def test_a_variant_rewords_its_tools_and_leaves_the_rest_alone(serve, provider, dialect):
    other_schema = {"type": "object", "properties": {}}
    gateway = await serve(test=only_challenger(tools=REWORDED | {"refund": {"parameters": other_schema}}))
    body = rawjson.value(rawjson.encode(dialect.compose(HELLO, {"model": "chat", "tools": TOOLS})))
    body["tools"] = [tool | {"cache_control": {"type": "ephemeral"}} for tool in body["tools"]]
    body["tools"].append({"type": "web_search"})

    response = await gateway.request("POST", dialect.path, json=body)

    expected = json.loads(json.dumps(body).replace("Theirs.", "Ours.", 1)) | {"model": "smol"}
    expected["tools"][1].get("function", expected["tools"][1])[dialect.schema_key] = other_schema
    assert provider.received[0].body == expected
    assert await stored(gateway, response, "same_as_control") == (0,)


@pytest.mark.parametrize(
    "tools", [{}, {"tools": None}, {"tools": [{"type": "function", "function": TOOLS[1]}]}]
)
async def test_a_request_without_the_tool_gains_nothing(serve, provider, tools):
    gateway = await serve(test=only_challenger(tools=REWORDED))

    response = await gateway.chat(**tools)

    assert provider.received[0].body == {"model": "smol", "messages": HELLO, **tools}
    assert await stored(gateway, response, "same_as_control") == (1,)


def agent(request):
    if request.messages[-1]["role"] == "tool":
        return (
            f"It is {request.messages[-1]['content']}; the tool said {request.tools['find']['description']}"
        )
    return Scripted(tool_call=("find", {"number": 17}))


@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_loop_through_the_openai_sdk(serve, provider, stream):
    gateway, provider.respond = await serve(test=only_challenger(tools=REWORDED)), agent
    request = {"model": "chat", "tools": [{"type": "function", "function": TOOLS[0]}], "messages": [*HELLO]}

    async def step():
        if not stream:
            return (await client.chat.completions.create(**request)).choices[0].message
        async with client.chat.completions.stream(**request) as events:
            return (await events.get_final_completion()).choices[0].message

    async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="unused") as client:
        (call,) = (first := await step()).tool_calls
        request["messages"] += [first, {"role": "tool", "tool_call_id": call.id, "content": "shipped"}]

        assert json.loads(call.function.arguments) == {"number": 17}
        assert (await step()).content == "It is shipped; the tool said Ours."


@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_loop_through_the_anthropic_sdk(serve, provider, stream):
    gateway, provider.respond = await serve(test=only_challenger(tools=REWORDED)), agent
    request = {
        "model": "chat",
        "max_tokens": 9,
        "tools": [{"name": "find", "input_schema": SCHEMA}],
        "messages": [*HELLO],
    }

    async def step():
        if not stream:
            return (await client.messages.create(**request)).content
        async with client.messages.stream(**request) as events:
            return (await events.get_final_message()).content

    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key="unused") as client:
        (call,) = await step()
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "shipped"}
        request["messages"] += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]

        assert call.input == {"number": 17}
        assert (await step())[0].text == "It is shipped; the tool said Ours."


@pytest.mark.parametrize(
    ("params", "path", "headers", "row"),
    [
        ({"temperature": 0}, "/messages", CURRENT, ("temperature", 1)),
        ({"temperature": 0}, "/messages", {}, (None, 0)),
        ({"temperature": 0, "max_tokens": 5}, "/messages", CURRENT, ("temperature", 0)),
        ({"seed": 1, "stop": "."}, "/responses", {}, ("seed,stop", 1)),
        ({"seed": 1}, "/chat/completions", {}, (None, 0)),
    ],
)
async def test_a_row_says_what_could_not_arrive_and_whether_anything_differed(
    serve, params, path, headers, row
):
    gateway = await serve(test=only_challenger(params=params))

    response = await gateway.request("POST", path, json=BODIES[path], headers=headers)

    assert await stored(gateway, response, "dropped_params, same_as_control") == row


async def test_a_row_says_that_it_failed_over_and_has_the_bodys_id(serve, provider):
    spare = {"provider": "sim", "provider_model": "spare"}
    gateway = await serve(
        models={"small": {"provider": "sim", "provider_model": "smol", "failover": [spare]}}
    )
    answers = iter([Scripted(id="a"), Scripted(status=503), Scripted(id="b")])
    provider.respond = lambda request: next(answers)

    rows = [await stored(gateway, await gateway.chat(stream=True), "failed_over, response_id") for _ in "ab"]

    assert rows == [(0, "a"), (1, "b")]


@pytest.mark.parametrize(
    ("script", "stream", "failure"),
    [
        (Scripted("fine"), False, None),
        (Scripted("private words", status=500), False, "The provider answered 500 (simulated)."),
        (
            Scripted("private words", ending="error"),
            False,
            "The provider's answer failed after it had begun (error).",
        ),
        (
            Scripted("private words", frames=2),
            True,
            "The provider's answer failed after it had begun (incomplete_stream).",
        ),
    ],
)
async def test_a_row_says_why_it_failed_without_the_users_text(gateway, provider, script, stream, failure):
    provider.respond = lambda request: script

    assert await stored(gateway, await gateway.chat("private words", stream=stream), "failure") == (failure,)


@pytest.mark.parametrize(
    ("kind", "status", "message", "outcome"),
    [
        ("gateway", 401, "Invalid key.", "rejected"),
        ("gateway", 403, "This key is blocked.", "rejected"),
        ("gateway", 403, "This key may not use the model smol.", "error"),
        ("gateway", 500, "Oops.", "error"),
        ("openai", 401, "Invalid key.", "error"),
    ],
)
async def test_a_callers_bad_key_is_no_variants_error(serve, provider, kind, status, message, outcome):
    gateway = await serve(make_config(provider.url, kind=kind))
    provider.respond = lambda request: Scripted(message, status=status)

    response = await gateway.chat()

    variants = (await gateway.admin("GET", "/ab-tests/tone"))["variants"]
    assert response.status == status and await stored(gateway, response, "outcome") == (outcome,)
    assert (
        sum(each["errors"] for each in variants)
        == sum(each["units"] for each in variants)
        == (outcome == "error")
    )
