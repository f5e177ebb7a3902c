"""Answers as each provider writes them, whole and streamed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Json = dict[str, Any]


@dataclass(frozen=True)
class Content:
    request: Json
    text: str
    tool_call: tuple[str, Mapping[str, Any]] | None
    input_tokens: int
    output_tokens: int

    @property
    def words(self) -> list[str]:
        return re.findall(r"\s*\S+|\s+", self.text)


def _frame(data: Json, *, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def _chat(content: Content) -> Json:
    message: Json = {"role": "assistant", "content": content.text}
    if content.tool_call:
        function = {"name": content.tool_call[0], "arguments": json.dumps(content.tool_call[1])}
        message |= {
            "content": None,
            "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
        }
    return {
        "id": "chatcmpl-simulated",
        "object": "chat.completion",
        "created": 0,
        "model": content.request["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if content.tool_call else "stop"}
        ],
        "usage": {
            "prompt_tokens": content.input_tokens,
            "completion_tokens": content.output_tokens,
            "total_tokens": content.input_tokens + content.output_tokens,
        },
    }


def _chat_frames(content: Content) -> Iterator[bytes]:
    whole = _chat(content)
    usage, (choice,) = whole.pop("usage"), whole.pop("choices")
    chunk = {**whole, "object": "chat.completion.chunk"}
    deltas: list[Json] = [
        {"role": "assistant", "content": ""},
        *({"content": word} for word in content.words),
    ]
    deltas += [{"tool_calls": [{"index": 0, **call}]} for call in choice["message"].get("tool_calls", ())]
    for delta in [*deltas, {}]:
        reason = None if delta else choice["finish_reason"]
        yield _frame(
            {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}, named=False
        )
    if (content.request.get("stream_options") or {}).get("include_usage"):
        yield _frame({**chunk, "choices": [], "usage": usage}, named=False)
    yield b"data: [DONE]\n\n"


def _response(content: Content) -> Json:
    part = {"type": "output_text", "text": content.text, "annotations": []}
    item: Json = {"type": "message", "role": "assistant", "content": [part]}
    if content.tool_call:
        name, arguments = content.tool_call
        item = {
            "type": "function_call",
            "call_id": "call_1",
            "name": name,
            "arguments": json.dumps(arguments),
        }
    return {
        "id": "resp_simulated",
        "object": "response",
        "created_at": 0,
        "model": content.request["model"],
        "status": "completed",
        "error": None,
        "output": [{"id": "item_1", "status": "completed", **item}],
        "usage": {
            "input_tokens": content.input_tokens,
            "output_tokens": content.output_tokens,
            "total_tokens": content.input_tokens + content.output_tokens,
        },
    }


def _response_frames(content: Content) -> Iterator[bytes]:
    whole = _response(content)
    (item,) = whole["output"]
    begun: Json = {**whole, "status": "in_progress", "output": [], "usage": None}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events: list[Json] = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
    ]
    if not content.tool_call:
        events.append(
            {"type": "response.content_part.added", **place, "part": {**item["content"][0], "text": ""}}
        )
        events += [
            {"type": "response.output_text.delta", **place, "delta": word, "logprobs": []}
            for word in content.words
        ]
    events.append({"type": "response.output_item.done", "output_index": 0, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return (_frame({**event, "sequence_number": number}) for number, event in enumerate(events))


def _message(content: Content) -> Json:
    block: Json = {"type": "text", "text": content.text}
    if content.tool_call:
        block = {
            "type": "tool_use",
            "id": "toolu_1",
            "name": content.tool_call[0],
            "input": content.tool_call[1],
        }
    return {
        "id": "msg_simulated",
        "type": "message",
        "role": "assistant",
        "model": content.request["model"],
        "content": [block],
        "stop_reason": "tool_use" if content.tool_call else "end_turn",
        "usage": {"input_tokens": content.input_tokens, "output_tokens": content.output_tokens},
    }


def _message_frames(content: Content) -> Iterator[bytes]:
    whole = _message(content)
    (block,) = whole["content"]
    so_far = {"input_tokens": content.input_tokens, "output_tokens": 1}
    if content.tool_call:
        empty = {**block, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    else:
        empty = {**block, "text": ""}
        deltas = [{"type": "text_delta", "text": word} for word in content.words]
    ending = {
        "delta": {"stop_reason": whole["stop_reason"]},
        "usage": {"output_tokens": content.output_tokens},
    }
    events: list[Json] = [
        {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None, "usage": so_far}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", **ending},
        {"type": "message_stop"},
    ]
    return map(_frame, events)


class Writer(NamedTuple):
    whole: Callable[[Content], Json]
    frames: Callable[[Content], Iterator[bytes]]


WRITERS = {
    "/chat/completions": Writer(_chat, _chat_frames),
    "/responses": Writer(_response, _response_frames),
    "/messages": Writer(_message, _message_frames),
}
