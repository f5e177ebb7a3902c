"""OpenAI's Responses."""

import re
from collections.abc import Iterator

from abgate_hooks import rawjson
from abgate_hooks.dialects.base import (
    Dialect,
    Frame,
    Json,
    Usage,
    as_key,
    has_provider_tools,
    is_set,
    role,
    text_of,
    tokens,
)
from abgate_hooks.rawjson import Fields

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Dialect):
    path = "/responses"
    marks = (*(ending.encode() for ending in _ENDINGS), b'"error"')
    first_token = re.compile(rb'\.delta"')
    tool_call = re.compile(rb'"call_id"\s*:')
    side_call = {**Dialect.side_call, "store": False}

    def check(self, fields: Fields) -> None:
        if "input" in fields and not rawjson.opens_with(fields["input"], b'["n'):
            raise ValueError("'input' must be a string or an array")
        if "instructions" in fields and not rawjson.opens_with(fields["instructions"], b'"n'):
            raise ValueError("'instructions' must be a string")

    def inject(self, fields: Fields, prompt: str, *, replace: bool, joined: bool) -> None:
        # Not as an input item: a stored conversation would keep one copy for each turn.
        theirs = None if replace else rawjson.value(fields.get("instructions"))
        fields["instructions"] = rawjson.raw(f"{prompt}\n\n{theirs}" if theirs else prompt)
        if replace and rawjson.opens_with(fields.get("input"), b"["):
            rest = [turn for turn in self.turns(fields) if role(turn) not in ("system", "developer")]
            fields["input"] = rawjson.raw(rest)

    def turns(self, fields: Fields) -> list[Fields]:
        if rawjson.opens_with(fields.get("input"), b"["):
            return rawjson.objects(fields["input"])
        return [{"role": rawjson.raw("user"), "content": fields["input"]}] if "input" in fields else []

    def opening(self, fields: Fields) -> str | None:
        if stored := rawjson.value(fields.get("conversation")):
            return as_key(stored.get("id") if isinstance(stored, dict) else stored)
        if is_set(fields, "previous_response_id"):  # the first message is not in this request
            return None
        return super().opening(fields)

    def transcript(self, fields: Fields) -> Iterator[dict[str, str]]:
        if instructions := rawjson.value(fields.get("instructions")):
            yield {"role": "system", "content": instructions}
        yield from super().transcript(fields)

    def has_side_effects(self, fields: Fields) -> bool:
        stored = is_set(fields, "conversation", "previous_response_id", "background", "store")
        return stored or has_provider_tools(fields)

    def usage(self, reported: Json) -> Usage:
        return Usage(
            tokens(reported, "input_tokens"),
            tokens(reported, "output_tokens"),
            tokens(reported.get("input_tokens_details"), "cached_tokens"),
        )

    def text(self, answer: object) -> str:
        match answer:
            case {"output": list(items)}:
                messages = (
                    item for item in items if isinstance(item, dict) and item.get("type") == "message"
                )
                return "".join(text_of(message.get("content")) for message in messages)
        raise ValueError("it has no 'output'")

    def read_frame(self, frame: object) -> Frame:
        match frame:
            case {"type": ending, "response": dict(response)} if ending in _ENDINGS:
                usage = response["usage"] if isinstance(response.get("usage"), dict) else None
                return Frame(usage=usage, finished=True, failed=ending == "response.failed")
            case {"type": "error"} | {"error": dict()}:
                return Frame(failed=True)
        return Frame()

    def frame_text(self, frame: object) -> str:
        match frame:
            case {"type": "response.output_text.delta", "delta": str(text)}:
                return text
        return ""
