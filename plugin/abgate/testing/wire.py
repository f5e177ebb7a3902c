"""Answers as each provider writes them, whole and streamed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, NamedTuple

from abgate.testing.script import Scripted
from abgate_hooks import Usage

Json = dict[str, Any]

_FINISH_REASONS = {"length": "length", "content_filter": "content_filter", "error": "error"}
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
_STATUSES = {"error": "failed", "queued": "queued", "length": "incomplete", "content_filter": "incomplete"}
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "error": "schema_enforcement_failed"}


@dataclass(frozen=True)
class Content:
    """A request, and what to answer to it."""

    request: Json
    script: Scripted
    usage: Usage | Mapping[str, Any]
    serial: str = field(default_factory=lambda: token_hex(12))

    def head(self, id_prefix: str) -> Json:
        return {"id": self.script.id or id_prefix + self.serial, "model": self.request["model"]}

    def reported(self, write: Callable[[Usage], Json]) -> Json:
        return write(self.usage) if isinstance(self.usage, Usage) else dict(self.usage)


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _frame(data: Json, *, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def _known(**counts: int | None) -> Json:
    return {name: count for name, count in counts.items() if count is not None}


def _openai_usage(usage: Usage, input_name: str, output_name: str) -> Json:
    total = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    reported = _known(
        **{input_name: usage.input_tokens, output_name: usage.output_tokens}, total_tokens=total
    )
    if details := _known(cached_tokens=usage.cached_tokens, cache_write_tokens=usage.cache_write_tokens):
        reported[f"{input_name}_details"] = details
    return reported


# Chat Completions


def _chat(content: Content) -> Json:
    script = content.script
    message: Json = {"role": "assistant", "content": script.text}
    if script.ending == "refusal":
        message |= {"content": None, "refusal": script.text}
    elif not script.text and (script.calls or script.ending != "stop"):
        message["content"] = None
    if script.reasoning:
        message["reasoning_content"] = script.reasoning
    if script.calls:
        message["tool_calls"] = [call.as_chat() for call in script.calls]
    reason = _FINISH_REASONS.get(script.ending, "tool_calls" if script.calls else "stop")
    indexes = range(content.request.get("n") or 1)
    return {
        **content.head("chatcmpl-"),
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": index, "message": message, "finish_reason": reason} for index in indexes],
        "usage": content.reported(lambda usage: _openai_usage(usage, "prompt_tokens", "completion_tokens")),
    }


def _chat_deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for key in ("reasoning_content", "content", "refusal"):
        yield from ({key: word} for word in _words(message.get(key) or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index}]}


def _chat_frames(content: Content) -> Iterator[bytes]:
    whole = _chat(content)
    usage, choices = whole.pop("usage"), whole.pop("choices")
    chunk = {**whole, "object": "chat.completion.chunk"}
    for choice in choices:
        for delta in [*_chat_deltas(choice["message"]), {}]:
            reason = None if delta else choice["finish_reason"]
            piece = {"index": choice["index"], "delta": delta, "finish_reason": reason}
            yield _frame({**chunk, "choices": [piece]}, named=False)
    if usage and (content.request.get("stream_options") or {}).get("include_usage"):
        yield _frame({**chunk, "choices": [], "usage": usage}, named=False)
    yield b"data: [DONE]\n\n"


# Responses


def _response_items(script: Scripted) -> Iterator[Json]:
    if script.reasoning:
        yield {"type": "reasoning", "summary": [{"type": "summary_text", "text": script.reasoning}]}
    part: Json = {"type": "output_text", "text": script.text, "annotations": []}
    if script.ending == "refusal":
        part = {"type": "refusal", "refusal": script.text}
    if script.text or (script.ending == "stop" and not script.calls):
        yield {"type": "message", "role": "assistant", "content": [part]}
    for call in script.calls:
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _response(content: Content) -> Json:
    ending = content.script.ending
    items = enumerate(_response_items(content.script), 1)
    response = {
        **content.head("resp_"),
        "object": "response",
        "created_at": 0,
        "status": _STATUSES.get(ending, "completed"),
        "error": {"code": "server_error", "message": "Simulated."} if ending == "error" else None,
        "incomplete_details": {"reason": _INCOMPLETE_REASONS[ending]}
        if ending in _INCOMPLETE_REASONS
        else None,
        "output": [{"id": f"item_{number}", "status": "completed", **item} for number, item in items],
        "usage": content.reported(lambda usage: _openai_usage(usage, "input_tokens", "output_tokens")),
    }
    return {**response, "output": [], "usage": None} if ending == "queued" else response


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "message":
        (part,) = item["content"]
        key = "refusal" if part["type"] == "refusal" else "text"
        place = {"item_id": item["id"], "content_index": 0}
        yield {"type": "response.output_item.added", "item": {**item, "content": []}}
        yield {"type": "response.content_part.added", **place, "part": {**part, key: ""}}
        for word in _words(part[key]):
            yield {"type": f"response.{part['type']}.delta", **place, "delta": word, "logprobs": []}
    elif item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": {**item, "arguments": ""}}
        for word in _words(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", "item_id": item["id"], "delta": word}
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}


def _response_frames(content: Content) -> Iterator[bytes]:
    whole = _response(content)
    begun: Json = {**whole, "status": "in_progress", "error": None, "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(whole["output"]):
        events += [{**event, "output_index": index} for event in _item_events(item)]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return (_frame({**event, "sequence_number": number}) for number, event in enumerate(events))


# Messages


def _message_usage(usage: Usage) -> Json:
    read, written = usage.cached_tokens, usage.cache_write_tokens
    return _known(
        input_tokens=usage.input_tokens and usage.input_tokens - (read or 0) - (written or 0),
        output_tokens=usage.output_tokens,
        cache_read_input_tokens=read,
        cache_creation_input_tokens=written,
    )


def _message_blocks(script: Scripted) -> Iterator[Json]:
    if script.reasoning:
        yield {"type": "thinking", "thinking": script.reasoning, "signature": "simulated"}
    if script.text or (script.ending == "stop" and not script.calls):
        yield {"type": "text", "text": script.text}
    for call in script.calls:
        arguments = call.arguments
        with suppress(ValueError):
            arguments = json.loads(arguments)
        yield {
            "type": "tool_use",
            "id": call.id.replace("call", "toolu"),
            "name": call.name,
            "input": arguments,
        }


def _message(content: Content) -> Json:
    script = content.script
    return {
        **content.head("msg_"),
        "type": "message",
        "role": "assistant",
        "content": list(_message_blocks(script)),
        "stop_reason": _STOP_REASONS.get(script.ending, "tool_use" if script.calls else "end_turn"),
        "usage": content.reported(_message_usage),
    }


def _block_events(block: Json) -> Iterator[Json]:
    kind = block["type"]
    if kind == "tool_use":
        text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        empty = {**block, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": word} for word in _words(text)]
    else:
        empty = {**block, kind: ""}
        deltas = [{"type": f"{kind}_delta", kind: word} for word in _words(block[kind])]
    yield {"type": "content_block_start", "content_block": empty}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}


def _message_frames(content: Content) -> Iterator[bytes]:
    whole = _message(content)
    usage = whole["usage"]
    begun = {**whole, "content": [], "stop_reason": None, "usage": usage and {**usage, "output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(whole["content"]):
        events += [{**event, "index": index} for event in _block_events(block)]
    final_usage = _known(output_tokens=usage.get("output_tokens"))
    events.append(
        {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": final_usage}
    )
    events.append({"type": "message_stop"})
    return map(_frame, events)


class AnswerWriter(NamedTuple):
    whole: Callable[[Content], Json]
    frames: Callable[[Content], Iterator[bytes]]


WRITERS = {
    "/chat/completions": AnswerWriter(_chat, _chat_frames),
    "/responses": AnswerWriter(_response, _response_frames),
    "/messages": AnswerWriter(_message, _message_frames),
}
