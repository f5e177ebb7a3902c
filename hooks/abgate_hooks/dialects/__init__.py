"""All knowledge of wire formats. A new dialect is one new file, and one name here."""

from abgate_hooks.dialects.base import Dialect
from abgate_hooks.dialects.chat import ChatCompletions
from abgate_hooks.dialects.messages import Messages
from abgate_hooks.dialects.responses import Responses

__all__ = ["CHAT", "DIALECTS", "MESSAGES", "RESPONSES", "Dialect", "dialect_at"]

CHAT = ChatCompletions()
RESPONSES = Responses()
MESSAGES = Messages()
DIALECTS = (CHAT, RESPONSES, MESSAGES)


def dialect_at(path: str) -> Dialect:
    """The dialect that a path ends in; Chat Completions for a path that names none."""
    for dialect in DIALECTS:
        if path.endswith(dialect.path):
            return dialect
    return CHAT
