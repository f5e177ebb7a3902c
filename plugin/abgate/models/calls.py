"""What evals, judges and shadows ask of a model, and what comes back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from abgate.models.rate_limits import RateLimit
from abgate_hooks import Output

Message = Mapping[str, Any]  # a Chat Completions message


@dataclass(frozen=True, slots=True)
class Question:
    """A conversation to put to an alias, with the system prompt that goes before it."""

    model: str
    messages: Sequence[Message]
    prompt: str | None = None
    replace_system: bool = False
    params: Mapping[str, Any] = field(default_factory=dict)
    tools: Sequence[Mapping[str, Any]] = ()  # in any dialect's form
    tool_wording: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # a variant's, by tool


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer. What is unknown is None, never 0."""

    output: Output
    cost: float | None = None
    provider_model: str | None = None
    rate_limits: tuple[RateLimit, ...] = ()


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One request for a host's `call_model`: send `body` to `path` of the alias `model`."""

    model: str
    body: dict[str, Any]
    path: str = "/chat/completions"


class ModelError(Exception):
    """A model gave no answer. `status` is the provider's, or None where none came."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


Ask = Callable[[Question], Awaitable[Reply]]  # one attempt; raises ModelError
CallModel = Callable[[ModelCall], Awaitable[Mapping[str, Any] | str]]  # the answer's JSON, or its text
