"""OpenAI's Responses."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from abgate_hooks import rawjson
from abgate_hooks.dialects.base import Dialect, Frame, Headers, Placed
from abgate_hooks.dialects.content import (
    Json,
    as_key,
    as_object,
    as_objects,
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
from abgate_hooks.output import Ending, Output, ToolCall, Usage, assistant_turn
from abgate_hooks.rawjson import Fields

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_FAILURES = ("failed", "cancelled")
_PENDING = ("queued", "in_progress")
_INCOMPLETE: dict[str, Ending] = {"max_output_tokens": "length", "content_filter": "content_filter"}
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_NO_SUCH_PARAMS = (
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "n", "seed", "prediction"),
    *("stop", "stop_sequences", "thinking", "output_config"),
)


class Responses(Dialect):
    name = "Responses"
    path = "/responses"
    markers = (*(event.encode() for event in _LAST_EVENTS), b'"error"')
    first_token = re.compile(rb'\.delta"')
    unknown_state_error = re.compile(
        rb"(?i)previous_response_not_found|invalid_encrypted_content"
        rb"|(response|conversation|item) with id .{1,200} not found"
    )
    shadow_fields = {**Dialect.shadow_fields, "store": False}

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

    def conversation_key(self, fields: Fields) -> str | None:
        if stored := rawjson.value(fields.get("conversation")):
            return as_key(stored.get("id") if isinstance(stored, dict) else stored)
        if is_set(fields, "previous_response_id"):  # the first message is not in this request
            return None
        return super().conversation_key(fields)

    def transcript(self, fields: Fields) -> Iterator[dict[str, Any]]:
        if instructions := rawjson.value(fields.get("instructions")):
            yield {"role": "system", "content": instructions}
        given = rawjson.value(fields.get("input"))
        items = [{"role": "user", "content": given}] if isinstance(given, str) else as_objects(given)
        spoken = (item for item in items if "role" in item or item.get("type") in (*_CALLS, *_RESULTS))
        for by_model, run in groupby(spoken, _is_from_model):
            if by_model:
                yield from _read_model_turns(list(run))
                continue
            for item in run:
                if item.get("type") in _RESULTS:
                    call_id, result = as_text(item.get("call_id")), text_of(item.get("output"))
                    yield {"role": "tool", "tool_call_id": call_id, "content": result}
                elif item["role"] in ("system", "developer", "user") and (
                    text := text_of(item.get("content"))
                ):
                    yield {"role": item["role"], "content": text}

    def write_conversation(self, messages: Sequence[Json]) -> Json:
        return {"input": [item for turn in messages for item in _write_items(turn)]}

    def place_param(self, name: str, value: Any, headers: Headers) -> Placed:
        match name, value:
            case "max_tokens" | "max_completion_tokens", _:
                return ("max_output_tokens",), value
            case "reasoning_effort", _:
                return ("reasoning", "effort"), value
            case "verbosity", _:
                return ("text", "verbosity"), value
            case "response_format", {"json_schema": dict(schema)}:
                return ("text", "format"), {"type": "json_schema", **schema}
            case "response_format", _:
                return ("text", "format"), value
            case "tools", [_, *_]:
                return ("tools",), [_write_tool(tool) for tool in as_objects(value)]
            case "tool_choice", {"function": {"name": tool}}:
                return ("tool_choice",), {"type": "function", "name": tool}
        return () if name in _NO_SUCH_PARAMS else (name,), value

    def has_side_effects(self, fields: Fields) -> bool:
        stored = is_set(fields, "conversation", "previous_response_id", "background", "store")
        return stored or has_provider_tools(fields)

    def usage(self, reported: Json) -> Usage:
        input_tokens, details = tokens(reported, "input_tokens"), reported.get("input_tokens_details")
        return Usage(
            input_tokens,
            billed_output(reported, input_tokens, "output_tokens"),
            cached_tokens=tokens(details, "cached_tokens"),
            cache_write_tokens=tokens(details, "cache_write_tokens"),
        )

    def failure(self, answer: Json) -> str | None:
        status = answer.get("status")
        return status if status in _FAILURES else None

    def output(self, answer: Json, usage: Usage) -> Output | None:
        if answer.get("status") in _PENDING or not isinstance(answer.get("output"), list):
            return None
        items = as_objects(answer["output"])
        messages = [item for item in items if item.get("type") == "message"]
        final = [message for message in messages if message.get("phase") != "commentary"] or messages
        parts = [part for message in final for part in as_objects(message.get("content"))]
        ending: Ending = "refusal" if any(part.get("type") == "refusal" for part in parts) else "stop"
        if answer.get("status") == "incomplete":
            reason = as_text(as_object(answer.get("incomplete_details")).get("reason"))
            ending = _INCOMPLETE.get(reason, "interrupted")
        return Output.parse(text_of(parts), _tool_calls(items), ending, usage)

    def read_frame(self, frame: object) -> Frame:
        match frame:
            case {"type": event, "response": dict(response)} if event in _LAST_EVENTS:
                failed = event == "response.failed" or response.get("status") in _FAILURES
                return Frame(
                    usage=as_object(response.get("usage")),
                    finished=True,
                    failure=error_code(response.get("error")) if failed else None,
                    answer_id=response.get("id"),
                )
            case {"error": dict(error)}:
                return Frame(failure=error_code(error))
            case {"type": "error"}:
                return Frame(failure=error_code(frame))
        return Frame()

    def assemble(self, frames: Iterable[Json]) -> Json:
        """The last event repeats the whole answer, though some servers leave its `output` empty."""
        response, items, pieces = {}, [], []
        for frame in frames:
            match frame:
                case {"type": "response.output_text.delta" | "response.refusal.delta", "delta": str(piece)}:
                    pieces.append(piece)
                case {"type": "response.output_item.done", "item": item}:
                    items.append(item)
                case {"type": event, "response": dict(last)} if event in _LAST_EVENTS:
                    response = {**last, "status": event.removeprefix("response.")}
        from_deltas = [{"type": "message", "content": [{"text": "".join(pieces)}]}]
        return {**response, "output": response.get("output") or items or from_deltas}


def _is_from_model(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type") in _CALLS


def _tool_calls(items: list[dict[str, Any]]) -> list[ToolCall]:
    return [
        tool_call(item.get("name"), item.get("arguments", item.get("input")), item.get("call_id"))
        for item in items
        if item.get("type") in _CALLS
    ]


def _read_model_turns(items: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Items that follow each other are one turn: its text, and the calls that it makes in parallel."""
    text = "\n\n".join(filter(None, (text_of(item.get("content")) for item in items)))
    if (calls := _tool_calls(items)) or text:
        yield assistant_turn(text, calls)


def _write_items(turn: Json) -> Iterator[Json]:
    text = text_of(turn.get("content"))
    if turn.get("role") == "tool":
        yield {"type": "function_call_output", "call_id": turn.get("tool_call_id"), "output": text}
    elif text:
        yield {"role": turn.get("role"), "content": text}
    for call in chat_tool_calls(turn):
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _write_tool(tool: Json) -> Json:
    if ("function" not in tool and "type" in tool) or not (function := function_of(tool)):
        return tool
    return {"type": "function", "parameters": None, "strict": False, **function}  # Chat Completions' defaults
