"""Cells of a dataset that hold a conversation, or a list of tools, as JSON."""

from collections.abc import Sequence
from typing import Any

from abgate.datasets.cells import as_cell, read_list
from abgate.models.calls import Message
from abgate_hooks.dialects.content import as_object, as_objects, chat_tool_calls, text_of

ROLES = ("system", "developer", "user", "assistant", "tool")
_PARTS = ("text", "image_url")


def as_messages(text: str) -> Sequence[Message]:
    """A cell that holds the JSON of a list of messages is that conversation. Any other is a question."""
    turns = objects_in(text)
    is_conversation = turns and all(turn.get("role") in ROLES for turn in turns)
    return turns if is_conversation else [{"role": "user", "content": text}]


def with_json_as_text(turn: Message) -> Message:
    """Providers take a call's arguments and a tool's result only as text. People write them as values."""
    content = turn.get("content")
    if turn.get("role") == "tool" and not _is_text_or_parts(content):
        return {**turn, "content": as_cell(content)}
    if calls := as_objects(turn.get("tool_calls")):
        return {**turn, "tool_calls": list(map(_with_arguments_as_text, calls))}
    return turn


def _is_text_or_parts(content: object) -> bool:
    parts = as_objects(content)
    return isinstance(content, str) or (bool(parts) and all(part.get("type") in _PARTS for part in parts))


def _with_arguments_as_text(call: dict[str, Any]) -> dict[str, Any]:
    if function := as_object(call.get("function")):
        return {**call, "function": {**function, "arguments": as_cell(function.get("arguments", {}))}}
    return call


def objects_in(cell: str) -> list[dict[str, Any]]:
    """The items of a cell that holds the JSON of a list of objects."""
    items = read_list(cell) or []
    return items if all(isinstance(item, dict) for item in items) else []


def last_answer(messages: Sequence[Message]) -> dict[str, str]:
    """What the last turn says, if it is the assistant's: `expected`, and for tool calls their `arguments`."""
    last = messages[-1] if messages else {}
    if last.get("role") != "assistant":
        return {}
    if calls := chat_tool_calls(last):
        names, arguments = [call.name for call in calls], ", ".join(call.arguments for call in calls)
        if len(calls) == 1:
            return {"expected": names[0], "arguments": arguments}
        return {"expected": as_cell(names), "arguments": f"[{arguments}]"}
    text = text_of(last.get("content"))
    return {"expected": text} if text else {}
