"""Reading a provider's answer as it passes: its usage, how it ended, and on request its text."""

from contextlib import suppress
from time import monotonic
from typing import Any

from abgate_hooks import rawjson
from abgate_hooks.dialects import Dialect, Usage
from abgate_hooks.dialects.base import error_frame
from abgate_hooks.sse import Framer, frame_data, marked_frames

_UNKNOWN = Usage()
_MOST_KEPT = 16 << 20


class Answer:
    """Set `keep` before the answer arrives in order to read its `text` afterwards."""

    __slots__ = (
        "_dialect",
        "_framer",
        "_kept",
        "_reported",
        "failed",
        "finished",
        "first_token_at",
        "hide_usage",
        "keep",
    )

    def __init__(self, dialect: Dialect) -> None:
        self.keep = False
        self.hide_usage = False
        self.finished = False
        self.failed = False
        self.first_token_at: float | None = None
        self._dialect = dialect
        self._reported: dict[str, Any] | None = None
        self._framer: Framer | None = None
        self._kept: bytes | bytearray = b""

    @property
    def usage(self) -> Usage:
        return self._dialect.usage(self._reported) if self.finished and self._reported else _UNKNOWN

    @property
    def kept_bytes(self) -> int:
        return len(self._kept)

    @property
    def text(self) -> str | None:
        """What the model wrote. None unless it was kept and whole, or where it only called a tool."""
        if not self.keep or not self.finished or self.failed:
            return None
        kept = bytes(self._kept)
        text = self._text_of(kept)
        return None if not text and self._dialect.tool_call.search(kept) else text

    def _text_of(self, kept: bytes) -> str | None:
        if self._framer is not None:
            frames = marked_frames(kept, (b"data:",))
            return "".join(self._dialect.frame_text(frame_data(kept[start:end])) for start, end in frames)
        with suppress(ValueError):
            return self._dialect.text(rawjson.value(kept))
        return None

    def read_whole(self, body: bytes) -> None:
        """Read an answer that is not streamed. It is not `finished` unless it is a JSON object."""
        try:
            fields = rawjson.fields(body)
            reported = rawjson.value(fields.get("usage"))
        except ValueError:
            return
        self.finished = True
        self.failed = rawjson.opens_with(fields.get("error"), b'{"')
        if type(reported) is dict:
            self._reported = reported
        if self.keep:
            self._kept = body

    def read_chunk(self, chunk: bytes) -> bytes:
        """Read the next piece of a stream. Returns the whole frames that the caller should now get."""
        if self._framer is None:
            self._framer, self._kept = Framer(), bytearray()
        block = self._framer.whole_frames(chunk)
        return self._read_frames(block) if block else block

    def read_end(self, problem: str | None = None) -> bytes:
        """The stream has ended, perhaps for a `problem`. Returns the last bytes for the caller."""
        rest, told = self._framer.rest() if self._framer else b"", self.failed
        last = self._read_frames(rest + b"\n\n") if rest else rest  # it may lack only its blank line
        if self.failed:
            return rest if told else last
        if self.finished:
            return last[:-2]
        self.failed = True  # an SDK takes a quiet end for a whole answer
        return error_frame(problem or "The provider's stream ended before the answer was complete.")

    def _read_frames(self, block: bytes) -> bytes:
        if self.first_token_at is None and self._dialect.first_token.search(block):
            self.first_token_at = monotonic()
        if self.keep:
            self._kept += block
            self.keep = len(self._kept) <= _MOST_KEPT
        spans = marked_frames(block, self._dialect.marks)
        if not spans:
            return block
        forward, sent = [], 0
        for start, end in spans:
            frame = self._dialect.read_frame(frame_data(block[start:end]))
            self.finished |= frame.finished
            self.failed |= frame.failed
            if frame.usage:  # a later report overwrites what it repeats
                given = {name: count for name, count in frame.usage.items() if count is not None}
                self._reported = {**(self._reported or {}), **given}
            if frame.usage_only and self.hide_usage:
                forward.append(block[sent:start])
                sent = end
        return b"".join((*forward, block[sent:])) if sent else block
