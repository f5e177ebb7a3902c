"""Conversations and tool calls as people read them. They are stored as JSON, in the Chat Completions form."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from abgate.datasets.cells import as_cell


class Turn(Struct, frozen=True):
    role: str
    text: str


def read_conversation(text: str) -> list[Turn] | None:
    """The turns of a text that is the JSON of a list of messages. None for any other text."""
    messages = _json_list(text)
    if messages and all(isinstance(message, dict) and "role" in message for message in messages):
        return turns(messages)
    return None


def turns(messages: Iterable[Mapping[str, Any]]) -> list[Turn]:
    found = []
    for message in messages:
        lines = [_content(message.get("content")), *describe_tool_calls(message.get("tool_calls"))]
        found.append(Turn(str(message.get("role", "")), "\n".join(filter(None, lines))))
    return found


def as_plain_text(text: str) -> str:
    """A conversation as a line for each turn, and any other text as it is."""
    conversation = read_conversation(text)
    return "\n".join(f"{turn.role}: {turn.text}" for turn in conversation) if conversation else text


def describe_tool_calls(calls: object) -> list[str]:
    """Each call as `name(arguments)`, from a list of calls or its JSON."""
    listed = _json_list(calls) if isinstance(calls, str) else calls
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


def _json_list(text: str) -> list[Any] | None:
    try:
        return list(json.loads(text)) if text.startswith("[") else None
    except (ValueError, RecursionError):
        return None
