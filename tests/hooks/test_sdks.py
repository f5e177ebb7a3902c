"""The official SDKs, through the proxy."""

import json

import anthropic
import openai
import pytest

from abgate.testing import Scripted
from tests.hooks.wires import HELLO, row_of

TEXT, CALL = "Good morning to you", ("weather", {"city": "Oslo"})
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


async def chat(url, stream, model="chat"):
    """Like the two below, it returns the request id, and the answer's text or tool call."""
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:
        answer = await sdk.chat.completions.create(model=model, messages=HELLO, tools=tools, stream=stream)
        if stream:
            request_id = answer.response.headers["x-request-id"]
            parts = [chunk.choices[0].delta async for chunk in answer]
        else:
            request_id, parts = answer._request_id, [answer.choices[0].message]
    for part in parts:
        for call in part.tool_calls or ():
            return request_id, (call.function.name, json.loads(call.function.arguments))
    return request_id, "".join(part.content or "" for part in parts)


async def responses(url, stream, model="chat"):
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:
        answer = await sdk.responses.create(model=model, input="hello", tools=tools, stream=stream)
        if stream:
            request_id = answer.response.headers["x-request-id"]
            answer = [event async for event in answer][-1].response
        else:
            request_id = answer._request_id
    (item,) = answer.output
    return request_id, answer.output_text or (item.name, json.loads(item.arguments))


async def messages(url, stream, model="chat"):
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    request = {"model": model, "messages": HELLO, "max_tokens": 99, "tools": tools}
    async with anthropic.AsyncAnthropic(base_url=url, api_key="k", max_retries=0) as sdk:
        if stream:
            async with sdk.messages.stream(**request) as events:
                request_id, answer = events.request_id, await events.get_final_message()
        else:
            answer = await sdk.messages.create(**request)
            request_id = answer._request_id
    (block,) = answer.content
    return request_id, block.text if block.type == "text" else (block.name, block.input)


every_api = pytest.mark.parametrize("ask", [chat, responses, messages])


@every_api
@pytest.mark.parametrize("stream", [False, True])
async def test_text_and_tool_calls_arrive_with_an_id_that_feedback_accepts(gateway, provider, ask, stream):
    provider.respond = lambda request: Scripted(tool_call=CALL)
    assert (await ask(gateway.url, stream))[1] == CALL

    provider.respond = lambda request: Scripted(TEXT, headers={"x-request-id": "p", "request-id": "p"})
    request_id, text = await ask(gateway.url, stream)
    await gateway.admin("POST", "/feedback", {"request_id": request_id, "label": "thumbs_up"})

    assert text == TEXT
    row = await row_of(gateway, request_id)
    assert (row["outcome"], row["input_tokens"], row["output_tokens"]) == ("ok", 3, 4)
    assert (row["first_token_ms"] is not None) == stream
    assert len((await gateway.admin("GET", f"/requests/{request_id}"))["feedback"]) == 1


@every_api
async def test_a_stream_that_ends_early_raises_and_is_the_variants_error(gateway, provider, ask):
    provider.respond = lambda request: Scripted(TEXT, frames=4)

    with pytest.raises((openai.APIError, anthropic.APIError), match="ended before the answer was complete"):
        await ask(gateway.url, True)

    await gateway.admin("GET", "/requests/any")  # a look-up waits for the writer
    assert await gateway.query("SELECT outcome, input_tokens FROM ai_experiment_assignments") == [
        ("error", None)
    ]


@every_api
async def test_errors_raise_what_the_sdk_expects(gateway, provider, ask):
    provider.respond = lambda request: Scripted("slow down", status=429, headers={"Retry-After": "3"})

    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="slow down") as theirs:
        await ask(gateway.url, True)
    with pytest.raises((openai.NotFoundError, anthropic.NotFoundError), match="'nope' is not known") as ours:
        await ask(gateway.url, False, "nope")

    assert theirs.value.response.headers["retry-after"] == "3"
    assert ours.value.request_id.startswith("req_")


async def test_both_sdks_list_the_aliases(gateway):
    for sdk in (
        openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="k"),
        anthropic.AsyncAnthropic(base_url=gateway.url, api_key="k"),
    ):
        async with sdk:
            assert [model.id async for model in sdk.models.list()] == ["small", "helper", "chat"]
