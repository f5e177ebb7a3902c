"""Reading the pieces that the wire formats share. A piece of the wrong shape counts as missing."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from abgate_hooks import rawjson
from abgate_hooks.output import ToolCall
from abgate_hooks.rawjson import Fields

Json = Mapping[str, Any]

_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text")
_FUNCTION_KEYS = ("name", "description", "parameters", "strict")
_IDENTIFIER = re.compile(r"[A-Za-z][\w.-]{0,63}", re.ASCII)


def as_object(value: object) -> dict[str, Any]:
    return value if type(value) is dict else {}


def as_objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if type(item) is dict] if isinstance(value, list | tuple) else []


def as_text(value: object) -> str:
    return value if type(value) is str else ""


def as_key(user: object) -> str | None:
    return str(user) if isinstance(user, str | int) and user != "" else None


def as_parts(content: object) -> list[Any]:
    """Content as a list of parts, whichever of its two forms it came in."""
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def text_of(content: object) -> str:
    """The text of some content, without its images, reasoning and tool calls."""
    if isinstance(content, str):
        return content
    parts = (part for part in as_objects(as_parts(content)) if part.get("type") not in _REASONING_PARTS)
    return "".join(as_text(part.get("text") or part.get("refusal")) for part in parts)


def last_user_text(messages: Sequence[Json]) -> str:
    """The text of the last user message among Chat Completions messages."""
    return next(
        (text_of(turn.get("content")) for turn in reversed(messages) if turn.get("role") == "user"), ""
    )


def role(turn: Fields) -> Any:
    return rawjson.value(turn.get("role"))


def is_set(fields: Fields, *names: str) -> bool:
    return any(rawjson.value(fields.get(name)) for name in names)


def tokens(reported: object, name: str) -> int | None:
    """A token count, or None where it is missing or absurd."""
    count = reported.get(name) if type(reported) is dict else None
    return count if type(count) is int and 0 <= count < 1 << 31 else None


def billed_output(reported: Json, input_tokens: int | None, name: str) -> int | None:
    """Gemini and Grok count reasoning in the total alone, and bill it as output."""
    output, total = tokens(reported, name), tokens(reported, "total_tokens")
    if total is None or input_tokens is None or total < input_tokens + (output or 0):
        return output
    return total - input_tokens


def error_code(error: object) -> str:
    """What kind of error a provider reports. Never its message, which may quote the user."""
    names = (as_text(as_object(error).get(key)) for key in ("code", "status", "type"))
    return next(filter(_IDENTIFIER.fullmatch, names), "error")


def tool_call(name: object, arguments: object, call_id: object) -> ToolCall:
    """Some servers give the arguments as an object, and none at all for a tool that takes none."""
    if not isinstance(arguments, str):
        arguments = rawjson.encode({} if arguments is None else arguments).decode()
    return ToolCall(as_text(name), arguments or "{}", as_text(call_id))


def chat_tool_calls(message: Json) -> list[ToolCall]:
    """The calls in a Chat Completions message, in its deprecated `function_call` too."""
    calls = []
    for call in as_objects(message.get("tool_calls")) or [{"function": message.get("function_call")}]:
        if called := as_object(call.get("function") or call.get("custom")):
            arguments = called.get("arguments", called.get("input"))
            calls.append(tool_call(called.get("name"), arguments, call.get("id")))
    return calls


def function_of(tool: Json) -> dict[str, Any] | None:
    """A tool in any dialect's form, as a Chat Completions `function`. None for the provider's own tools."""
    function = as_object(tool.get("function")) or tool
    if "input_schema" in tool:
        function = {**tool, "parameters": tool["input_schema"]}
    elif tool.get("type", "function") != "function" or "name" not in function:
        return None
    return {key: function[key] for key in _FUNCTION_KEYS if function.get(key) is not None}


def has_provider_tools(fields: Fields) -> bool:
    """Whether the request offers a tool that the provider would run, rather than hand back."""
    if not rawjson.opens_with(fields.get("tools"), b"["):
        return False
    kinds = (rawjson.value(tool.get("type")) for tool in rawjson.objects(fields["tools"]))
    return any(kind not in (None, "function", "custom") for kind in kinds)
