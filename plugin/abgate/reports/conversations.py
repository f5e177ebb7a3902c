"""Conversations and tool calls as people read them. They are stored as JSON, in the Chat Completions form."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from abgate.datasets.cells import as_cell, read_list


class Turn(Struct, frozen=True):
    role: str
    text: str


def read_conversation(text: str) -> list[Turn] | None:
    """The turns of a text that is the JSON of a list of messages. None for any other text."""
    messages = read_list(text)
    if messages and all(isinstance(message, dict) and "role" in message for message in messages):
        return turns(messages)
    return None


def turns(messages: Iterable[Mapping[str, Any]]) -> list[Turn]:
    return [
        Turn(
            str(each.get("role", "")), with_tool_calls(_content(each.get("content")), each.get("tool_calls"))
        )
        for each in messages
    ]


def as_plain_text(text: str) -> str:
    """A conversation as a line for each turn, and any other text as it is."""
    conversation = read_conversation(text)
    return "\n".join(f"{turn.role}: {turn.text}" for turn in conversation) if conversation else text


def with_tool_calls(text: str, calls: object) -> str:
    """An answer's text, and then a line for each tool that it calls."""
    return "\n".join(filter(None, [text, *describe_tool_calls(calls)]))


def describe_tool_calls(calls: object) -> list[str]:
    """Each call as `name(arguments)`, from a list of calls or its JSON."""
    listed = read_list(calls) if isinstance(calls, str) else calls
    if not isinstance(listed, list | tuple):
        return [as_cell(calls)] if calls else []
    return [_tool_call(call) for call in listed]


def _tool_call(call: object) -> str:
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        return as_cell(call)
    return f"{function['name']}({as_cell(function.get('arguments'))})"


def _content(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(map(_content, content))
    if isinstance(content, Mapping) and "type" in content:
        return as_cell(content["text"]) if "text" in content else f"[{content['type']}]"
    return as_cell(content)
