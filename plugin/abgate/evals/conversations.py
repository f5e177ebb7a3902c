"""Cells of a dataset that hold a conversation, or a list of tools, as JSON."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from abgate.models.calls import Message
from abgate_hooks.dialects.content import text_of

ROLES = ("system", "developer", "user", "assistant", "tool")


def as_messages(text: str) -> Sequence[Message]:
    """A cell that holds the JSON of a list of messages is that conversation. Any other is a question."""
    turns = objects_in(text)
    is_conversation = turns and all(turn.get("role") in ROLES for turn in turns)
    return turns if is_conversation else [{"role": "user", "content": text}]


def objects_in(cell: str) -> list[dict[str, Any]]:
    """The items of a cell that holds the JSON of a list of objects."""
    if cell.startswith("["):
        with suppress(ValueError, RecursionError):
            items = json.loads(cell)
            if all(isinstance(item, dict) for item in items):
                return list(items)
    return []


def last_answer(cell: str) -> str:
    """The text of the last turn, if that is the assistant's."""
    last = as_messages(cell)[-1]
    return text_of(last.get("content")) if last["role"] == "assistant" else ""
