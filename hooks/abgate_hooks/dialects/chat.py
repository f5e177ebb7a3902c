"""OpenAI's Chat Completions, which most other providers speak too."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw

from abgate_hooks import rawjson
from abgate_hooks.dialects.base import Dialect, Frame, Headers, Placed
from abgate_hooks.dialects.content import (
    Json,
    as_object,
    as_objects,
    as_parts,
    as_text,
    billed_output,
    chat_tool_calls,
    error_code,
    function_of,
    has_provider_tools,
    is_set,
    role,
    text_of,
    tokens,
    tool_call,
)
from abgate_hooks.dialects.messages import cache_writes
from abgate_hooks.output import Ending, Output, Usage, assistant_turn
from abgate_hooks.rawjson import Fields

_EMPTY_ARRAY = re.compile(rb"\[\s*\]")
_TRUE = Raw(b"true")
_INCLUDE_USAGE = Raw(b'{"include_usage":true}')
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_RENAMED = {"max_output_tokens": "max_completion_tokens", "stop_sequences": "stop"}
# Finish reasons, with those that compatible servers add. Any other is an ordinary stop.
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "safety", "recitation", "sensitive", "refusal"), "content_filter"),
}
_FAILURES = re.compile(
    r"error|abort|cancelled|insufficient_system_resource|malformed_function_call|schema_enforcement_failed"
)


class ChatCompletions(Dialect):
    name = "Chat Completions"
    path = "/chat/completions"
    markers = (b'_tokens"', b'_reason":"', b'_reason": "', b'"error"', b"[DONE]")
    first_token = re.compile(rb'(?:content|reasoning|refusal)"\s*:\s*"[^"]|tool_calls"\s*:\s*\[\s*\{')
    unknown_state_error = re.compile(rb"(?i)thought.signature")  # Gemini's

    def transcript(self, fields: Fields) -> Iterator[dict[str, Any]]:
        for turn in as_objects(rawjson.value(fields["messages"])):
            speaker, text = turn.get("role"), text_of(turn.get("content"))
            if speaker == "assistant" and (calls := chat_tool_calls(turn)):
                yield assistant_turn(text, calls)
            elif speaker in ("tool", "function"):
                yield {"role": "tool", "tool_call_id": as_text(turn.get("tool_call_id")), "content": text}
            elif speaker in ("system", "developer", "user", "assistant") and text:
                yield {"role": speaker, "content": text}

    def write_conversation(self, messages: Sequence[Json]) -> Json:
        return {"messages": messages}

    def place_param(self, name: str, value: Any, headers: Headers) -> Placed:
        if name == "tools" and value:
            value = [_write_tool(tool) for tool in as_objects(value)]
        return (_RENAMED.get(name, name),), value

    def set_params(self, fields: Fields, params: Json, headers: Headers) -> None:
        if any(_RENAMED.get(name, name) in _TOKEN_LIMITS for name in params):
            for name in _TOKEN_LIMITS:  # the API refuses a request that has both
                fields.pop(name, None)
        super().set_params(fields, params, headers)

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
        input_tokens, details = tokens(reported, "prompt_tokens"), reported.get("prompt_tokens_details")
        written, factor = tokens(details, "cache_write_tokens"), 1.0
        if reported.get("cache_creation_input_tokens"):  # as a gateway passes them on from Anthropic
            written, factor = cache_writes(reported)
        return Usage(
            input_tokens,
            billed_output(reported, input_tokens, "completion_tokens"),
            cached_tokens=tokens(details, "cached_tokens"),
            cache_write_tokens=written,
            cache_write_factor=factor,
        )

    def failure(self, answer: Json) -> str | None:
        return _failure_among(as_objects(answer.get("choices")))

    def output(self, answer: Json, usage: Usage) -> Output | None:
        match answer:
            case {"choices": [dict(choice), *_]}:
                message, ending = as_object(choice.get("message")), _ENDINGS.get(_finish_reason(choice))
                if not (ending or isinstance(choice.get("message"), dict)):  # a filter may leave no message
                    return None
                text, refusal = text_of(message.get("content")), as_text(message.get("refusal"))
                ending = ending or ("refusal" if refusal else "stop")
                return Output.parse(text or refusal, chat_tool_calls(message), ending, usage)
        return None

    def read_frame(self, frame: object) -> Frame:
        if not isinstance(frame, dict):
            return Frame(finished=frame == "[DONE]")
        usage, error = as_object(frame.get("usage")), frame.get("error")
        choices = as_objects(frame.get("choices"))
        return Frame(
            usage=usage,
            failure=error_code(error) if error else _failure_among(choices),
            answer_id=frame.get("id"),
            ended_choices=[
                str(choice.get("index") or 0) for choice in choices if choice.get("finish_reason")
            ],
            usage_only=bool(usage) and not error and all(map(_is_empty, choices)),
        )

    def assemble(self, frames: Iterable[Json]) -> Json:
        choices = [
            choice
            for frame in frames
            for choice in as_objects(frame.get("choices"))
            if not choice.get("index")
        ]
        deltas = [as_object(choice.get("delta")) for choice in choices]
        message = {
            "content": "".join(text_of(delta.get("content")) for delta in deltas),
            "refusal": "".join(as_text(delta.get("refusal")) for delta in deltas),
            "tool_calls": _assemble_calls(deltas),
        }
        reason = next(filter(None, map(_finish_reason, reversed(choices))), None)
        return {"choices": [{"message": message, "finish_reason": reason}]}


def _write_tool(tool: Json) -> Json:
    function = None if "function" in tool else function_of(tool)
    return {"type": "function", "function": function} if function else tool


def _finish_reason(choice: Json) -> str:
    return as_text(choice.get("finish_reason")).lower()


def _failure_among(choices: list[dict[str, Any]]) -> str | None:
    for choice in choices:
        if choice.get("error"):
            return error_code(choice["error"])
        if choice.get("finish_reason") != "stop" and (failure := _FAILURES.search(_finish_reason(choice))):
            return failure[0]
    return None


def _assemble_calls(deltas: list[dict[str, Any]]) -> list[Json]:
    """Join tool-call deltas by index.

    Gemini sends all calls under one index, so a delta with a name starts a new call.
    """
    started: list[tuple[Json, Json, list[str]]] = []
    arguments_at: dict[str, list[str]] = defaultdict(list)
    id_at: dict[str, object] = {}
    for delta in deltas:
        for piece in as_objects(delta.get("tool_calls")) or [{"function": delta.get("function_call")}]:
            function, index = as_object(piece.get("function") or piece.get("custom")), str(piece.get("index"))
            goes_on = index in id_at and piece.get("id") and piece["id"] == id_at[index]
            if function.get("name") and not goes_on:
                arguments_at[index], id_at[index] = [], piece.get("id")
                started.append((piece, function, arguments_at[index]))
            if given := function.get("arguments") or function.get("input"):
                arguments_at[index].append(as_text(given) or rawjson.encode(given).decode())
    return [
        tool_call(function["name"], "".join(arguments), piece.get("id")).as_chat()
        for piece, function, arguments in started
    ]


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
