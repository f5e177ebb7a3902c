"""What the simulated provider is told to answer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from abgate_hooks import ToolCall, Usage

Call = tuple[str, Mapping[str, Any] | str]  # a tool's name and its arguments; a string is sent as it is
ScriptedEnding = Literal["stop", "length", "content_filter", "refusal", "error", "queued"]


@dataclass(frozen=True)
class Scripted:
    """An answer that is more than its text. With a `status` of 300 or more, `text` is the error's message."""

    text: str = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    tool_call: Call | None = None
    delay: float = 0  # seconds before the first byte
    pace: float = 0  # seconds between a stream's frames
    frames: int | None = None  # end the stream, as if all were well, after this many
    tool_calls: Sequence[Call] = ()  # several, in parallel
    ending: ScriptedEnding = "stop"
    reasoning: str = ""  # sent in the dialect's own place for it
    usage: Usage | Mapping[str, Any] | None = (
        None  # a mapping is sent as it is; by default, words are counted
    )
    id: str | None = None  # by default, a new one for each answer

    @property
    def calls(self) -> list[ToolCall]:
        given = [self.tool_call, *self.tool_calls] if self.tool_call else self.tool_calls
        return [
            ToolCall(
                name, arguments if isinstance(arguments, str) else json.dumps(arguments), f"call_{number}"
            )
            for number, (name, arguments) in enumerate(given, 1)
        ]
