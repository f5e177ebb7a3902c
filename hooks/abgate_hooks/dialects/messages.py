"""Anthropic's Messages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from abgate_hooks import rawjson
from abgate_hooks.dialects.base import Dialect, Frame, Headers, Placed
from abgate_hooks.dialects.content import (
    Json,
    as_key,
    as_object,
    as_objects,
    as_parts,
    as_text,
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
from abgate_hooks.rejection import Rejection

DEFAULT_VERSION = "2023-06-01"  # for a caller who names none
CURRENT_VERSION = "2026-10-21"  # what the SDK sends; it refuses the sampling params
_SAMPLING_PARAMS = ("temperature", "top_p", "top_k")
_NO_SUCH_PARAMS = (
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "n", "seed"),
    *("parallel_tool_calls", "prediction", "prompt_cache_key", "reasoning", "safety_identifier"),
    *("store", "text", "truncation", "user", "verbosity"),
)
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("pause_turn", "compaction", "server_timeout"), "interrupted"),
    "refusal": "content_filter",  # a safety classifier stopped it, not the model
}
_DISCARDED = "schema_enforcement_failed"
# This cannot match inside a JSON string, where the quotes would be escaped.
_THINKING_BLOCK = re.compile(rb'"type"\s*:\s*"(?:redacted_)?thinking"')
_BOUND_ELSEWHERE = b"bound to a different conversation"
_DATA_URL = re.compile(r"data:([^;,]+);base64,")
_REQUIRED_CAP = 4096  # Messages has no default for max_tokens
_BILLING_LINE = "x-anthropic-billing-header"
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


class Messages(Dialect):
    name = "Messages"
    path = "/messages"
    id_headers = ("x-request-id", "request-id")
    markers = (b'"usage"', b"message_stop", b'"error"', _DISCARDED.encode())
    first_token = re.compile(rb"content_block_delta")
    unknown_state_error = re.compile(rb"(?i)invalid `?signature`? in `?thinking")
    schema_key = "input_schema"

    def check(self, fields: Fields) -> None:
        super().check(fields)
        if "system" in fields and not rawjson.opens_with(fields["system"], b'["n'):
            raise ValueError("'system' must be a string or an array")

    def write_conversation(self, messages: Sequence[Json]) -> Json:
        instructions = [turn for turn in messages if turn.get("role") in ("system", "developer")]
        rest = (turn for turn in messages if turn.get("role") not in ("system", "developer"))
        turns: list[Json] = []
        for are_results, run in groupby(rest, lambda turn: turn.get("role") == "tool"):
            if are_results:  # the results of parallel calls must come in one turn
                turns.append({"role": "user", "content": [_write_result(turn) for turn in run]})
            else:
                turns += map(_write_turn, run)
        system = "\n\n".join(text_of(turn.get("content")) for turn in instructions)
        return {"max_tokens": _REQUIRED_CAP, **({"system": system} if system else {}), "messages": turns}

    def place_param(self, name: str, value: Any, headers: Headers) -> Placed:
        version = headers.get("anthropic-version", DEFAULT_VERSION)
        if name in _NO_SUCH_PARAMS or (name in _SAMPLING_PARAMS and version >= CURRENT_VERSION):
            return (), None
        match name, value:
            case "max_tokens" | "max_completion_tokens" | "max_output_tokens", _:
                return ("max_tokens",), _REQUIRED_CAP if value is None else value
            case "stop", _:
                return ("stop_sequences",), [value] if isinstance(value, str) else value
            case "reasoning_effort", "none" | "minimal":
                return ("output_config", "effort"), "low"
            case "reasoning_effort", _:
                return ("output_config", "effort"), value
            case "response_format", {"json_schema": {"schema": schema}}:
                return ("output_config", "format"), {"type": "json_schema", "schema": schema}
            case "response_format", None | {"type": "text"}:
                return ("output_config", "format"), None
            case "response_format", _:  # JSON without a schema
                return (), None
            case "tools", [_, *_]:
                return ("tools",), [_write_tool(tool) for tool in as_objects(value)]
            case "tool_choice", str() if value in _TOOL_CHOICES:
                return ("tool_choice",), {"type": _TOOL_CHOICES[value]}
            case "tool_choice", {"function": {"name": tool}} | {"type": "function", "name": tool}:
                return ("tool_choice",), {"type": "tool", "name": tool}
        return (name,), value

    def inject(self, fields: Fields, prompt: str, *, replace: bool, joined: bool) -> None:
        if rawjson.opens_with(fields.get("system"), b"["):
            blocks = rawjson.objects(fields["system"])
            ours_at = 1 if blocks and _is_billing_line(blocks[0]) else 0
            theirs = [] if replace else blocks[ours_at:]
            fields["system"] = rawjson.raw([*blocks[:ours_at], {"type": "text", "text": prompt}, *theirs])
        else:
            text = None if replace else rawjson.value(fields.get("system"))
            fields["system"] = rawjson.raw(f"{prompt}\n\n{text}" if text else prompt)
        if replace:
            fields["messages"] = rawjson.raw([turn for turn in self.turns(fields) if role(turn) != "system"])

    def user(self, fields: Fields) -> str | None:
        metadata = rawjson.value(fields.get("metadata"))
        return as_key(metadata.get("user_id")) if isinstance(metadata, dict) else None

    def transcript(self, fields: Fields) -> Iterator[dict[str, Any]]:
        if system := text_of(rawjson.value(fields.get("system"))):
            yield {"role": "system", "content": system}
        for turn in as_objects(rawjson.value(fields["messages"])):
            blocks = as_objects(as_parts(turn.get("content")))
            for block in blocks:
                if block.get("type") == "tool_result":
                    call_id, result = as_text(block.get("tool_use_id")), text_of(block.get("content"))
                    yield {"role": "tool", "tool_call_id": call_id, "content": result}
            if calls := _tool_calls(blocks):
                yield assistant_turn(text_of(blocks), calls)
            elif turn.get("role") in ("system", "user", "assistant") and (text := text_of(blocks)):
                yield {"role": turn["role"], "content": text}

    def is_bound_to_prompt(self, fields: Fields) -> bool:
        """Replayed thinking blocks are valid only after the system prompt that they were made under."""
        if isinstance(thinking := rawjson.value(fields.get("thinking")), dict):
            return thinking.get("type") != "disabled"
        return bool(_THINKING_BLOCK.search(fields["messages"]))  # newer models think unasked

    def amend(self, fields: Fields, error_body: bytes) -> Mapping[str, str] | None:
        """Let the provider drop the blocks that no longer fit, unless the caller has chosen otherwise."""
        if _BOUND_ELSEWHERE not in error_body:
            return None
        thinking = as_object(rawjson.value(fields.get("thinking"))) or {"type": "adaptive"}
        if as_object(thinking.get("block_binding")).get("prefix_mismatch_behavior"):
            return None
        fields["thinking"] = rawjson.raw(
            {**thinking, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        )
        return {"anthropic-beta": "thinking-binding-controls-2026-08-01"}

    def has_side_effects(self, fields: Fields) -> bool:
        return is_set(fields, "mcp_servers", "container") or has_provider_tools(fields)

    def usage(self, reported: Json) -> Usage:
        uncached = tokens(reported, "input_tokens")
        read = tokens(reported, "cache_read_input_tokens")
        written, factor = cache_writes(reported)
        return Usage(
            None if uncached is None else uncached + (read or 0) + (written or 0),
            tokens(reported, "output_tokens"),
            cached_tokens=read,
            cache_write_tokens=written,
            cache_write_factor=factor,
        )

    def failure(self, answer: Json) -> str | None:
        return _DISCARDED if answer.get("stop_reason") == _DISCARDED else None

    def output(self, answer: Json, usage: Usage) -> Output | None:
        if not isinstance(answer.get("content"), list):
            return None
        blocks, ending = (
            as_objects(answer["content"]),
            _ENDINGS.get(as_text(answer.get("stop_reason")), "stop"),
        )
        return Output.parse(text_of(blocks), _tool_calls(blocks), ending, usage)

    def read_frame(self, frame: object) -> Frame:
        match frame:
            case {"type": "message_start", "message": dict(message)}:
                return Frame(usage=as_object(message.get("usage")), answer_id=message.get("id"))
            case {"type": "message_delta", **event}:
                discarded = as_object(event.get("delta")).get("stop_reason") == _DISCARDED
                return Frame(usage=as_object(event.get("usage")), failure=_DISCARDED if discarded else None)
            case {"type": "message_stop"}:
                return Frame(finished=True)
            case {"type": "error"} | {"error": dict()}:
                return Frame(failure=error_code(as_object(frame).get("error")))
        return Frame()

    def assemble(self, frames: Iterable[Json]) -> Json:
        texts, calls, stop_reason = [], {}, None
        arguments: dict[int, list[str]] = defaultdict(list)
        for frame in frames:
            match frame:
                case {"content_block": {"type": "tool_use"} as block, "index": int(index)}:
                    calls[index] = block
                case {"delta": {"partial_json": str(piece)}, "index": int(index)}:
                    arguments[index].append(piece)
                case {"delta": {"text": str(text)}} | {"content_block": {"type": "text", "text": str(text)}}:
                    texts.append(text)
                case {"delta": {"stop_reason": str(reason)}}:
                    stop_reason = reason
        uses = [{**call, "input": "".join(arguments[at]) or call.get("input")} for at, call in calls.items()]
        return {"content": [{"type": "text", "text": "".join(texts)}, *uses], "stop_reason": stop_reason}

    def error_body(self, rejection: Rejection, request_id: str | None) -> Json:
        other = "invalid_request_error" if rejection.status < 500 else "api_error"
        error = {"type": _ERROR_TYPES.get(rejection.status, other), "message": str(rejection)}
        return {"type": "error", "error": error, "request_id": request_id}


def cache_writes(reported: Json) -> tuple[int | None, float]:
    """The tokens written to Anthropic's cache, and their price as a multiple of the input price."""
    written = tokens(reported, "cache_creation_input_tokens")
    if not written:
        return written, 1
    for_an_hour = min(tokens(reported.get("cache_creation"), "ephemeral_1h_input_tokens") or 0, written)
    return written, (2 * for_an_hour + 1.25 * (written - for_an_hour)) / written


def _tool_calls(blocks: list[dict[str, Any]]) -> list[ToolCall]:
    uses = (block for block in blocks if block.get("type") == "tool_use")
    return [tool_call(use.get("name"), use.get("input"), use.get("id")) for use in uses]


def _write_turn(turn: Json) -> Json:
    content, calls = turn.get("content"), chat_tool_calls(turn)
    if calls or isinstance(content, list):
        content = [*map(_write_part, as_objects(as_parts(content))), *map(_write_call, calls)]
    return {"role": turn.get("role"), "content": content}


def _write_part(part: Json) -> Json:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            if inline := _DATA_URL.match(url):
                source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
                return {"type": "image", "source": source}
            return {"type": "image", "source": {"type": "url", "url": url}}
    return part


def _write_call(call: ToolCall) -> Json:
    arguments = None
    with suppress(ValueError):  # the API takes only an object, whatever another model once wrote
        arguments = rawjson.value(call.arguments.encode())
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(arguments)}


def _write_result(turn: Json) -> Json:
    call_id, result = turn.get("tool_call_id"), text_of(turn.get("content"))
    return {"type": "tool_result", "tool_use_id": call_id, "content": result}


def _write_tool(tool: Json) -> Json:
    if "input_schema" in tool or not (function := function_of(tool)):
        return tool
    schema = function.pop("parameters", {})
    return {**function, "input_schema": {"type": "object", **as_object(schema)}}


def _is_billing_line(block: Fields) -> bool:
    """Claude Code opens with this block, and the provider looks for it in first place."""
    return text_of(rawjson.value(block.get("text"))).startswith(_BILLING_LINE)
