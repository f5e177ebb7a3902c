"""A model's answer, in the same form whichever API it came through."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

Ending = Literal["stop", "tool_calls", "refusal", "length", "content_filter", "interrupted"]

_CUT_OFF = {
    "length": "was cut off at the token limit",
    "content_filter": "was stopped by the provider's content filter",
    "interrupted": "was interrupted before its end",
}
# How models enclose their reasoning, where the server does not move it to a field of its own.
_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<reflection>": "</reflection>",
    "<scratchpad>": "</scratchpad>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_OPENING_TAG = re.compile(rf"\s*({'|'.join(map(re.escape, _REASONING_TAGS))})")
_CLOSING_TAG = re.compile(r"(?<![`'\"])(?<![\w,:] )</think>")  # quoted or mid-sentence, it is only mentioned


class Usage(Struct, frozen=True, gc=False):
    """Tokens as the provider bills them. What it did not report is None.

    `input_tokens` includes those read from the cache and written to it; `output_tokens` includes reasoning.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_factor: float = 1  # what the provider charges for those, as a multiple of the input price


UNKNOWN_USAGE = Usage()


class ToolCall(Struct, frozen=True):
    """`arguments` is text as the model wrote it, which should be a JSON object but need not be."""

    name: str
    arguments: str = "{}"
    id: str = ""

    def as_chat(self) -> dict[str, Any]:
        """An entry of `tool_calls` in a Chat Completions message."""
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function}


class Output(Struct, frozen=True):
    """What a model answered. `text` holds none of its reasoning; for a refusal, it is the refusal's text."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    ending: Ending = "stop"
    usage: Usage = UNKNOWN_USAGE

    @classmethod
    def parse(
        cls,
        written: str,
        tool_calls: Iterable[ToolCall] = (),
        ending: Ending = "stop",
        usage: Usage = UNKNOWN_USAGE,
    ) -> "Output":
        """Build an Output from the model's raw text, leaving out any reasoning that it begins with."""
        text, calls = _after_reasoning(written), tuple(tool_calls)
        if ending in ("stop", "tool_calls"):  # some servers say "stop" after a call
            ending = "tool_calls" if calls else "interrupted" if text is None else "stop"
        return cls(text or "", calls, ending, usage)

    @property
    def cut_off(self) -> str | None:
        """Why the model did not get to finish, as a sentence; None if it did."""
        return f"The answer {_CUT_OFF[self.ending]}." if self.ending in _CUT_OFF else None

    def as_chat(self) -> dict[str, Any]:
        """The assistant's turn, as a Chat Completions message."""
        return assistant_turn(self.text, self.tool_calls)


def assistant_turn(text: str, tool_calls: Iterable[ToolCall]) -> dict[str, Any]:
    if calls := [call.as_chat() for call in tool_calls]:
        return {"role": "assistant", "content": text or None, "tool_calls": calls}
    return {"role": "assistant", "content": text}


def _after_reasoning(written: str) -> str | None:
    """None if the reasoning never ends."""
    start = 0
    while opening := _OPENING_TAG.match(written, start):
        closing = _REASONING_TAGS[opening[1]]
        if (end := written.find(closing, opening.end())) < 0:
            return None
        start = end + len(closing)
    # Some chat templates write the opening tag themselves, so that the answer has only the closing one.
    only_closes = not start and "</think>" in written and "<think>" not in written
    if only_closes and (unopened := _CLOSING_TAG.search(written)):
        start = unopened.end()
    return written[start:].lstrip() if start else written
