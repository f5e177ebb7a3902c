"""A two-step tool loop through the official SDKs. Each loop returns the last answer's id and text."""

import json

import anthropic
import openai
import pytest

from abgate.testing import Scripted
from tests.harness import abgate, eventually

ASKED = {"role": "user", "content": "Where is order 17?"}
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "additionalProperties": False}
TOOL = {"name": "lookup", "description": "Queries.", "parameters": SCHEMA}
TEST = {
    "assign_by": "user",
    "capture": {"sample": 1},
    "online_scores": {
        "calls": {"scorer": "tool_call", "expected": "lookup", "arguments": {"number": 17}},
        "tells": {"scorer": "contains", "expected": "shipped"},
    },
    "variants": [
        {"name": "control", "model": "small", "weight": 0},
        {"name": "reworded", "model": "small", "weight": 1, "tools": {"lookup": {"description": "Finds."}}},
    ],
}


@pytest.fixture(autouse=True)
def the_model_looks_up_and_then_answers(provider):
    provider.respond = lambda request: (
        f"It has {request.messages[-1]['content']}."
        if request.messages[-1]["role"] == "tool"
        else Scripted(tool_call=("lookup", {"number": 17}))
    )


async def chat_loop(url, stream):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:

        async def step(*turns):
            tools = [{"type": "function", "function": TOOL}]
            request = {"model": "chat", "messages": turns, "tools": tools, "user": "ann"}
            if not stream:
                return await sdk.chat.completions.create(**request)
            async with sdk.chat.completions.stream(**request) as events:
                return await events.get_final_completion()

        message = (await step(ASKED)).choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "shipped"}
        last = await step(ASKED, message, result)
    return last.id, last.choices[0].message.content


async def responses_loop(url, stream):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:

        async def step(*items):
            request = {
                "model": "chat",
                "input": items,
                "tools": [{"type": "function", **TOOL}],
                "user": "ann",
            }
            if not stream:
                return await sdk.responses.create(**request)
            async with sdk.responses.stream(**request) as events:
                return await events.get_final_response()

        (call,) = (await step(ASKED)).output
        last = await step(
            ASKED, call, {"type": "function_call_output", "call_id": call.call_id, "output": "shipped"}
        )
    return last.id, last.output_text


async def messages_loop(url, stream):
    async with anthropic.AsyncAnthropic(base_url=url, api_key="k", max_retries=0) as sdk:

        async def step(*turns):
            tools = [{"name": "lookup", "description": "Queries.", "input_schema": SCHEMA}]
            request = {"model": "chat", "messages": turns, "tools": tools, "metadata": {"user_id": "ann"}}
            if not stream:
                return await sdk.messages.create(**request, max_tokens=99)
            async with sdk.messages.stream(**request, max_tokens=99) as events:
                return await events.get_final_message()

        (call,) = (await step(ASKED)).content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "shipped"}
        last = await step(
            ASKED, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}
        )
    return last.id, last.content[0].text


async def both_steps(gateway):
    async def captured():
        rows = await gateway.query("SELECT request_id FROM ai_captures ORDER BY id")
        return len(rows) == 2 and rows

    return [
        await gateway.admin("GET", f"/requests/{request_id}") for (request_id,) in await eventually(captured)
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("loop", [chat_loop, responses_loop, messages_loop])
async def test_a_tool_loop_is_reworded_scored_captured_and_rated(serve, provider, loop, stream):
    gateway = await serve(test=TEST)

    answer_id, text = await loop(gateway.url, stream)
    await gateway.admin("POST", "/feedback", {"request_id": answer_id, "label": "thumbs_up"})

    assert text == "It has shipped."
    assert [request.tools["lookup"]["description"] for request in provider.received] == ["Finds."] * 2
    first, second = await both_steps(gateway)
    scores = [{score["score"]: score["passed"] for score in step["scores"]} for step in (first, second)]
    assert scores == [{"calls": 1}, {"calls": 0, "tells": 1}]
    (call,) = first["captures"][0]["tool_calls"]
    assert (call["name"], json.loads(call["arguments"])) == ("lookup", {"number": 17})
    assert first["captures"][0]["tools"] == [{"type": "function", "function": TOOL}]
    assert [turn["role"] for turn in second["captures"][0]["input"]] == ["user", "assistant", "tool"]
    assert [each["label"] for each in second["feedback"]] == ["thumbs_up"]
    reworded = (await gateway.admin("GET", "/ab-tests/tone"))["variants"][1]
    assert (reworded["requests"], reworded["units"], reworded["mean"]) == (2, 1, 1)


@pytest.mark.parametrize("name", ["steps.jsonl", "steps.csv", "steps.yaml"])
async def test_captured_steps_are_sent_again_as_they_were(serve, provider, tmp_path, name):
    gateway = await serve(test=TEST)
    await messages_loop(gateway.url, stream=False)
    await both_steps(gateway)
    live = [request.messages for request in provider.received]
    provider.received.clear()

    await abgate("dataset", "--experiment", "tone", "--output", name, cwd=tmp_path)
    status, _, err = await abgate(
        "run", "--dataset", name, "--scorer", "tool_call", "--model", "small", cwd=tmp_path
    )

    assert status == 0, err
    assert sorted((request.messages for request in provider.received), key=len) == live
    assert [request.tools for request in provider.received] == [{"lookup": TOOL}] * 2
