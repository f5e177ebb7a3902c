"""OpenAI's Chat Completions, which most other providers speak too."""

import re

from msgspec import Raw

from abgate_hooks import rawjson
from abgate_hooks.dialects.base import (
    Dialect,
    Frame,
    Json,
    Usage,
    as_parts,
    has_provider_tools,
    is_set,
    role,
    text_of,
    tokens,
)
from abgate_hooks.rawjson import Fields

_EMPTY_ARRAY = re.compile(rb"\[\s*\]")
_TRUE = Raw(b"true")
_INCLUDE_USAGE = Raw(b'{"include_usage":true}')


class ChatCompletions(Dialect):
    path = "/chat/completions"
    marks = (b'_tokens"', b'_reason":"', b'_reason": "', b'"error"', b"[DONE]")
    first_token = re.compile(rb'(?:content|reasoning|refusal)"\s*:\s*"[^"]|tool_calls"\s*:\s*\[\s*\{')
    tool_call = re.compile(rb'"tool_calls"\s*:\s*\[\s*\{')

    def inject(self, fields: Fields, prompt: str, *, replace: bool, joined: bool) -> None:
        ours = {"role": "system", "content": prompt}
        if replace:
            rest = [turn for turn in self.turns(fields) if role(turn) not in ("system", "developer")]
            fields["messages"] = rawjson.raw([ours, *rest])
        elif joined and "system" in map(role, turns := self.turns(fields)):
            fields["messages"] = rawjson.raw(_join(prompt, turns))
        else:
            theirs = memoryview(fields["messages"])
            comma = b"" if _EMPTY_ARRAY.match(theirs) else b","
            fields["messages"] = Raw(b"".join((b"[", rawjson.encode(ours), comma, theirs[1:])))

    def ask_for_usage(self, fields: Fields) -> bool:
        given = fields.get("stream_options")
        if given is None or rawjson.opens_with(given, b"n"):
            fields["stream_options"] = _INCLUDE_USAGE
            return True
        options = rawjson.fields(given)
        if options.get("include_usage") == _TRUE:
            return False
        fields["stream_options"] = rawjson.raw({**options, "include_usage": _TRUE})
        return True

    def has_side_effects(self, fields: Fields) -> bool:
        return is_set(fields, "store") or "web_search_options" in fields or has_provider_tools(fields)

    def usage(self, reported: Json) -> Usage:
        return Usage(
            tokens(reported, "prompt_tokens"),
            tokens(reported, "completion_tokens"),
            tokens(reported.get("prompt_tokens_details"), "cached_tokens"),
        )

    def text(self, answer: object) -> str:
        match answer:
            case {"choices": [{"message": dict(message)}, *_]}:
                return text_of(message.get("content") or message.get("refusal"))
        raise ValueError("it has no 'choices'")

    def read_frame(self, frame: object) -> Frame:
        if not isinstance(frame, dict):
            return Frame(finished=frame == "[DONE]")
        usage = frame["usage"] if isinstance(frame.get("usage"), dict) else None
        choices = [choice for choice in as_parts(frame.get("choices")) if isinstance(choice, dict)]
        return Frame(
            usage=usage,
            finished=any(choice.get("finish_reason") for choice in choices),
            failed=bool(frame.get("error"))
            or any(choice.get("finish_reason") == "error" for choice in choices),
            usage_only=usage is not None and not frame.get("error") and all(map(_is_empty, choices)),
        )

    def frame_text(self, frame: object) -> str:
        match frame:
            case {"choices": [{"delta": dict(delta)} as choice, *_]} if not choice.get("index"):
                return text_of(delta.get("content") or delta.get("refusal"))
        return ""


def _join(prompt: str, turns: list[Fields]) -> list[object]:
    """One leading system message: many chat templates refuse a second one, or keep only the last."""
    systems = [turn for turn in turns if role(turn) == "system"]
    contents = [prompt, *(rawjson.value(turn.get("content")) or "" for turn in systems)]
    content: object
    if all(isinstance(text, str) for text in contents):
        content = "\n\n".join(filter(None, contents))
    else:
        content = [part for each in contents for part in as_parts(each)]
    leading = {**(systems[0] if systems else {}), "role": "system", "content": content}
    return [leading, *(turn for turn in turns if role(turn) != "system")]


def _is_empty(choice: Json) -> bool:
    """LiteLLM's usage frame has one choice with nothing in it, where OpenAI's has none."""
    delta = choice.get("delta")
    return not choice.get("finish_reason") and not (isinstance(delta, dict) and any(delta.values()))
