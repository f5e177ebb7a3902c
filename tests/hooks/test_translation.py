"""Conversations, tools and params, written once and sent in each dialect."""

import anthropic
import openai
import pytest
from pydantic import TypeAdapter

from abgate_hooks import ToolCall, rawjson
from abgate_hooks.dialects import CHAT, DIALECTS, MESSAGES, RESPONSES

CURRENT = {"anthropic-version": "2026-10-21"}
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}}
FIND = {"name": "find", "description": "Finds.", "parameters": SCHEMA, "strict": True}
TOOLS = [{"type": "function", "function": FIND}]
FORMAT = {"type": "json_schema", "json_schema": {"name": "order", "schema": SCHEMA}}
CALLS = [ToolCall("find", '{"number":17}', "c1").as_chat(), ToolCall("find", "{}", "c2").as_chat()]
CONVERSATION = [
    {"role": "system", "content": "Help."},
    {"role": "user", "content": "Where is 17?"},
    {"role": "assistant", "content": "Looking.", "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "tool", "tool_call_id": "c2", "content": ""},
    {"role": "assistant", "content": None, "tool_calls": CALLS[:1]},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "user", "content": "Thanks"},
]
each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)


def values(fields):
    return rawjson.value(rawjson.encode(fields))


@each_dialect
def test_a_conversation_and_its_tools_read_back_as_they_were_written(dialect):
    fields = dialect.compose(CONVERSATION, {"tools": TOOLS})

    assert list(dialect.transcript(fields)) == CONVERSATION
    assert dialect.tools(fields) == TOOLS


@pytest.mark.parametrize(
    ("dialect", "field", "turn_type", "tool_type"),
    [
        (MESSAGES, "messages", anthropic.types.MessageParam, anthropic.types.ToolParam),
        (
            RESPONSES,
            "input",
            openai.types.responses.ResponseInputItemParam,
            openai.types.responses.FunctionToolParam,
        ),
    ],
)
def test_what_is_written_has_the_sdks_own_types(dialect, field, turn_type, tool_type):
    request = values(dialect.compose(CONVERSATION, {"tools": TOOLS}))

    assert TypeAdapter(list[tool_type]).validate_python(request["tools"]) == request["tools"]
    assert len(TypeAdapter(list[turn_type]).validate_python(request[field])) == len(request[field])


def test_the_results_of_parallel_calls_share_a_messages_turn():
    turns = values(MESSAGES.compose(CONVERSATION, {}))["messages"]

    assert [block["tool_use_id"] for block in turns[2]["content"]] == ["c1", "c2"]


@each_dialect
@pytest.mark.parametrize("written_for", DIALECTS)
def test_tools_may_be_given_in_any_dialects_form(dialect, written_for):
    tools = values(written_for.compose([], {"tools": TOOLS}))["tools"]

    assert dialect.compose([], {"tools": tools}) == dialect.compose([], {"tools": TOOLS})


@pytest.mark.parametrize(
    ("dialect", "theirs", "params", "sent"),
    [
        (CHAT, {"max_completion_tokens": 9}, {"max_tokens": 5}, {"max_tokens": 5}),
        (
            CHAT,
            {"max_tokens": 9},
            {"max_output_tokens": 5, "top_k": 3},
            {"max_completion_tokens": 5, "top_k": 3},
        ),
        (RESPONSES, {}, {"max_completion_tokens": 5, "seed": 1}, {"max_output_tokens": 5}),
        (
            RESPONSES,
            {"text": {"verbosity": "low"}},
            {"response_format": FORMAT, "reasoning_effort": "low"},
            {
                "text": {"verbosity": "low", "format": {"type": "json_schema", **FORMAT["json_schema"]}},
                "reasoning": {"effort": "low"},
            },
        ),
        (RESPONSES, {"reasoning": {"effort": "low"}}, {"reasoning_effort": None}, {}),
        (
            MESSAGES,
            {"max_tokens": 9},
            {"max_completion_tokens": 5, "stop": "END", "temperature": 0, "tool_choice": "required"},
            {"max_tokens": 5, "stop_sequences": ["END"], "tool_choice": {"type": "any"}},
        ),
        (
            MESSAGES,
            {},
            {"response_format": FORMAT},
            {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        ),
    ],
)
def test_a_param_arrives_under_the_dialects_own_name(dialect, theirs, params, sent):
    fields = rawjson.fields(rawjson.encode(theirs))

    dialect.set_params(fields, params, CURRENT)

    assert values(fields) == sent


def test_params_that_cannot_arrive_are_named():
    params = {"temperature": 0, "seed": 1, "max_tokens": 5, "response_format": {"type": "json_object"}}

    assert MESSAGES.lost_params(params, CURRENT) == ["temperature", "seed", "response_format"]
    assert MESSAGES.lost_params(params, {}) == ["seed", "response_format"]
    assert RESPONSES.lost_params(params, {}) == ["seed"]
    assert CHAT.lost_params(params, {}) == []


def test_a_tool_is_reworded_whatever_else_the_list_holds():
    tools = [{"type": "web_search", "function": None}, {"name": "find", "custom": {"defer_loading": True}}]
    fields = {"tools": rawjson.raw(tools)}

    assert MESSAGES.reword_tools(fields, {"find": {"description": "Ours."}})
    assert values(fields)["tools"] == [tools[0], tools[1] | {"description": "Ours."}]
