"""Anthropic's Messages."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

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
from abgate_hooks.rejection import Rejection

DEFAULT_VERSION = "2023-06-01"  # still served, and still takes sampling parameters
_NO_SAMPLING_SINCE = "2026-10-21"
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
    path = "/messages"
    id_headers = ("x-request-id", "request-id")
    marks = (b'"usage"', b"message_stop", b'"error"')
    first_token = re.compile(rb"content_block_delta")
    tool_call = re.compile(rb'"type"\s*:\s*"tool_use"')

    def check(self, fields: Fields) -> None:
        super().check(fields)
        if "system" in fields and not rawjson.opens_with(fields["system"], b'["n'):
            raise ValueError("'system' must be a string or an array")

    def compose(self, messages: Sequence[Json], params: Json) -> Fields:
        instructions = [turn for turn in messages if turn.get("role") in ("system", "developer")]
        system = "\n\n".join(text_of(turn.get("content")) for turn in instructions) or None
        turns = [turn for turn in messages if turn not in instructions]
        return super().compose(turns, {"max_tokens": _REQUIRED_CAP, "system": system, **params})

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

    def refused_fields(self, headers: Mapping[str, str]) -> Collection[str]:
        version = headers.get("anthropic-version", DEFAULT_VERSION)
        return ("temperature", "top_p", "top_k") if version >= _NO_SAMPLING_SINCE else ()

    def user(self, fields: Fields) -> str | None:
        metadata = rawjson.value(fields.get("metadata"))
        return as_key(metadata.get("user_id")) if isinstance(metadata, dict) else None

    def transcript(self, fields: Fields) -> Iterator[dict[str, str]]:
        if system := text_of(rawjson.value(fields.get("system"))):
            yield {"role": "system", "content": system}
        yield from super().transcript(fields)

    def is_bound_to_prompt(self, fields: Fields) -> bool:
        """Replayed thinking blocks are valid only after the system prompt that they were made under."""
        thinking = rawjson.value(fields.get("thinking"))
        return isinstance(thinking, dict) and thinking.get("type") != "disabled"

    def has_side_effects(self, fields: Fields) -> bool:
        return is_set(fields, "mcp_servers", "container") or has_provider_tools(fields)

    def usage(self, reported: Json) -> Usage:
        uncached = tokens(reported, "input_tokens")
        read = tokens(reported, "cache_read_input_tokens")
        written = tokens(reported, "cache_creation_input_tokens")
        total = None if uncached is None else uncached + (read or 0) + (written or 0)
        return Usage(total, tokens(reported, "output_tokens"), read)

    def text(self, answer: object) -> str:
        match answer:
            case {"content": list(blocks)}:
                return text_of(blocks)
        raise ValueError("it has no 'content'")

    def read_frame(self, frame: object) -> Frame:
        match frame:
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                return Frame(usage=usage)
            case {"type": "message_delta", "usage": dict(usage)}:
                return Frame(usage=usage)
            case {"type": "message_stop"}:
                return Frame(finished=True)
            case {"type": "error"} | {"error": dict()}:
                return Frame(failed=True)
        return Frame()

    def frame_text(self, frame: object) -> str:
        match frame:
            case {"type": "content_block_delta", "delta": {"text": str(text)}}:
                return text
        return ""

    def error_body(self, rejection: Rejection, request_id: str | None) -> Json:
        other = "invalid_request_error" if rejection.status < 500 else "api_error"
        error = {"type": _ERROR_TYPES.get(rejection.status, other), "message": str(rejection)}
        return {"type": "error", "error": error, "request_id": request_id}


def _is_billing_line(block: Fields) -> bool:
    """Claude Code opens with this block, and the provider looks for it in first place."""
    return text_of(rawjson.value(block.get("text"))).startswith(_BILLING_LINE)
