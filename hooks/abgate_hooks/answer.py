"""Reading a provider's answer as it passes: its usage, how it ended, and on request what it says."""

import re
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import Any

from msgspec import Raw

from abgate_hooks import rawjson
from abgate_hooks.dialects import Dialect
from abgate_hooks.dialects.base import error_frame
from abgate_hooks.dialects.content import as_object, as_objects, error_code
from abgate_hooks.output import UNKNOWN_USAGE, Output, Usage
from abgate_hooks.rejection import Rejection
from abgate_hooks.sse import Framer, frame_data, marked_frames

_MAX_KEPT = 16 << 20
_LONGEST_ID = 256
_MAX_ERROR_BYTES = 1 << 16


class Answer:
    """Set `keep` before the answer arrives in order to read its `output` afterwards."""

    __slots__ = (
        "_dialect",
        "_ended_choices",
        "_error_body",
        "_framer",
        "_id",
        "_kept",
        "_reported",
        "_request",
        "failure",
        "finished",
        "first_token_at",
        "hide_usage",
        "keep",
    )

    def __init__(self, dialect: Dialect, request: Mapping[str, Raw] = {}) -> None:
        self.keep = False
        self.hide_usage = False
        self.finished = False
        self.failure: str | None = None  # the provider's code for it, never its message
        self.first_token_at: float | None = None
        self._dialect = dialect
        self._request = request
        self._error_body = b""
        self._id: object = None
        self._reported: dict[str, Any] | None = None
        self._framer: Framer | None = None
        self._ended_choices: frozenset[str] = frozenset()
        self._kept: bytes | bytearray = b""

    @property
    def id(self) -> str | None:
        """The `id` in the answer's body, which is the provider's."""
        given = self._id
        return given if type(given) is str and 0 < len(given) <= _LONGEST_ID and given.isprintable() else None

    @property
    def usage(self) -> Usage:
        return self._dialect.usage(self._reported) if self.finished and self._reported else UNKNOWN_USAGE

    @property
    def kept_bytes(self) -> int:
        return len(self._kept)

    @property
    def output(self) -> Output | None:
        """The model's answer, parsed on each access. None unless `keep` was set and the answer succeeded."""
        if not self.keep or not self.finished or self.failure:
            return None
        kept = bytes(self._kept)
        if self._framer is None:
            return self._dialect.output(rawjson.value(kept), self.usage)
        frames = [frame_data(kept[start:end]) for start, end in marked_frames(kept, (b"data:",))]
        return self._dialect.output(self._dialect.assemble(as_objects(frames)), self.usage)

    @property
    def text(self) -> str | None:
        """The text of `output`. None where there is no output, or where it only calls a tool."""
        output = self.output
        return output.text if output and (output.text or not output.tool_calls) else None

    @property
    def provider_error_code(self) -> str:
        """The provider's code for an answer with an error status."""
        with suppress(ValueError):
            body = rawjson.value(self._error_body)
            for envelope in as_objects(body) or [as_object(body)]:  # Gemini wraps it in an array
                return error_code(envelope.get("error"))
        return "error"

    def error_mentions(self, model: str) -> bool:
        """Whether the body of an error response mentions `model`."""
        return bool(
            re.search(rf"(?<![\w-]){re.escape(model)}(?![\w-])", self._error_body.decode(errors="replace"))
        )

    def read_error(self, body: bytes) -> None:
        """Read an answer with an error status."""
        self._error_body = body[:_MAX_ERROR_BYTES]

    def read_whole(self, body: bytes) -> None:
        """Read an answer that is not streamed. It is not `finished` unless it is a JSON object."""
        try:
            answer = rawjson.value(body)
        except ValueError:
            return
        if type(answer) is not dict:
            return
        error = answer.get("error")
        self.failure = error_code(error) if error else self._dialect.failure(answer)
        self.finished, self._id, self._reported = True, answer.get("id"), as_object(answer.get("usage"))
        if self.keep:
            self._kept = body

    def read_chunk(self, chunk: bytes) -> bytes:
        """Read the next piece of a stream. Returns the whole frames that the caller should now get."""
        if self._framer is None:
            self._framer, self._kept = Framer(), bytearray()
        block = self._framer.whole_frames(chunk)
        if self.first_token_at and not self.keep and max(map(block.rfind, self._dialect.markers)) < 0:
            return block  # the common case: no frame here needs parsing
        return self._read_frames(block)

    def read_end(self, problem: Rejection | None = None) -> bytes:
        """The stream has ended, perhaps for a `problem`. Returns the last bytes for the caller."""
        rest, earlier_failure = self._framer.rest() if self._framer else b"", self.failure
        last = self._read_frames(rest + b"\n\n") if rest else rest  # it may lack only its blank line
        if self.failure:
            return rest if earlier_failure else last
        if self.finished:
            return last[:-2]
        # An SDK would treat a stream that just stops as complete, so send an error frame.
        self.failure = problem.code if problem else "incomplete_stream"
        return error_frame(str(problem or "The provider's stream ended before the answer was complete."))

    def _read_frames(self, block: bytes) -> bytes:
        if self.first_token_at is None and self._dialect.first_token.search(block):
            self.first_token_at = monotonic()
        if self.keep:
            self._kept += block
            self.keep = len(self._kept) <= _MAX_KEPT
        spans = marked_frames(block, self._dialect.markers)
        if not spans:
            return block
        forward, sent = [], 0
        for start, end in spans:
            frame = self._dialect.read_frame(frame_data(block[start:end]))
            self.finished |= frame.finished
            self.failure = self.failure or frame.failure
            self._id = self._id or frame.answer_id
            if frame.ended_choices:  # some servers send no terminator after the last choice
                self._ended_choices = self._ended_choices.union(frame.ended_choices)
                asked_for = rawjson.value(self._request.get("n"))
                self.finished |= type(asked_for) is not int or len(self._ended_choices) >= asked_for
            if frame.usage:  # a later report overwrites what it repeats
                given = {name: count for name, count in frame.usage.items() if count is not None}
                self._reported = {**(self._reported or {}), **given}
            if frame.usage_only and self.hide_usage:
                forward.append(block[sent:start])
                sent = end
        return b"".join((*forward, block[sent:])) if sent else block
