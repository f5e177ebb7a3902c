"""The provider's answers as bytes on the wire, with the headers and fields that OpenAI's have."""

import json

from abgate.testing import Scripted
from abgate.testing.wire import WRITERS, Content
from abgate_hooks import Usage
from benchmarks.rig.workloads import INPUT_TOKENS, PATHS, PROVIDER_MODEL, Workload

_HEADERS = {
    "date": "Mon, 04 Jan 2027 09:30:00 GMT",
    "connection": "keep-alive",
    "access-control-expose-headers": "X-Request-ID",
    "openai-organization": "tallyboard",
    "openai-processing-ms": "412",
    "openai-version": "2020-10-01",
    "x-ratelimit-limit-requests": "30000",
    "x-ratelimit-limit-tokens": "150000000",
    "x-ratelimit-remaining-requests": "29999",
    "x-ratelimit-remaining-tokens": "149999217",
    "x-ratelimit-reset-requests": "2ms",
    "x-ratelimit-reset-tokens": "0s",
    "x-request-id": "req_5f0c1d7e9b3a4c62a8e4d1f07b6c9a35",
    "strict-transport-security": "max-age=31536000; includeSubDomains; preload",
    "x-content-type-options": "nosniff",
    "server": "cloudflare",
    "cf-ray": "9a1b2c3d4e5f6a7b-FRA",
}
_CHAT_FIELDS = {
    "id": "chatcmpl-Bq7Zk2xW9mT4vN8cR1sY6uE3aLd0H",
    "created": 1799055000,
    "service_tier": "default",
    "system_fingerprint": "fp_3c9e71b04d",
}
_CHAT_USAGE = {
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
}


def pieces(path: str, workload: Workload) -> list[bytes]:
    """A whole answer is one piece. A stream has one for each frame, which is an HTTP chunk of its own."""
    request = {"model": PROVIDER_MODEL, "stream_options": {"include_usage": True}}
    usage = Usage(input_tokens=INPUT_TOKENS, output_tokens=len(workload.words))
    content = Content(request, Scripted(text="".join(workload.words)), usage)
    writer, is_chat = WRITERS[path], path == PATHS["chat"]
    if not workload.chunks:
        answer = writer.whole(content)
        return [whole(_in_full(answer) if is_chat else answer)]
    frames = [_frame_in_full(frame) if is_chat else frame for frame in writer.frames(content)]
    chunks = [b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames]
    headers = {"content-type": "text/event-stream; charset=utf-8", "transfer-encoding": "chunked"}
    return [_head("200 OK", headers) + chunks[0], *chunks[1:-1], chunks[-1] + b"0\r\n\r\n"]


def whole(answer: object, status: str = "200 OK") -> bytes:
    body = json.dumps(answer, indent=2, ensure_ascii=False).encode()
    return _head(status, {"content-type": "application/json", "content-length": str(len(body))}) + body


def _head(status: str, headers: dict[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | _HEADERS).items())
    return f"HTTP/1.1 {status}\r\n{lines}\r\n".encode()


def _in_full(answer: dict) -> dict:
    usage = answer.pop("usage", None)
    choices = [{**choice, "logprobs": None} for choice in answer["choices"]]
    return {**answer, **_CHAT_FIELDS, "choices": choices, "usage": usage and usage | _CHAT_USAGE}


def _frame_in_full(frame: bytes) -> bytes:
    if b"[DONE]" in frame:
        return frame
    chunk = _in_full(json.loads(frame.removeprefix(b"data: ")))
    return f"data: {json.dumps(chunk, ensure_ascii=False, separators=(',', ':'))}\n\n".encode()
