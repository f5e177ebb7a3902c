"""What abgate must know about a wire format, and the parts that the formats share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Raw, Struct

from abgate_hooks import rawjson
from abgate_hooks.rawjson import Fields
from abgate_hooks.rejection import JsonError, Rejection

Json = Mapping[str, Any]


class Usage(Struct, frozen=True, gc=False):
    """Tokens as the provider reported them. `input_tokens` includes `cached_tokens`."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None


class Frame(Struct, frozen=True, gc=False):
    """What one frame of a stream says."""

    usage: Json | None = None
    finished: bool = False
    failed: bool = False
    usage_only: bool = False


class Dialect(ABC):
    """One LLM API. Its methods raise ValueError where a request has the wrong shape."""

    path: ClassVar[str]
    id_headers: ClassVar[tuple[str, ...]] = ("x-request-id",)
    marks: ClassVar[tuple[bytes, ...]]  # a frame that holds none of these is relayed unread
    first_token: ClassVar[re.Pattern[bytes]]
    tool_call: ClassVar[re.Pattern[bytes]]  # it is found in an answer that calls a tool, whole or streamed
    # The fields of a copy that nobody waits for: it is not streamed, and leaves nothing at the provider.
    side_call: ClassVar[Json] = {"stream": None, "stream_options": None}

    # Requests

    def check(self, fields: Fields) -> None:
        if not rawjson.opens_with(fields.get("messages"), b"["):
            raise ValueError("'messages' must be an array")

    def compose(self, messages: Sequence[Json], params: Json) -> Fields:
        """A request of abgate's own, from Chat Completions messages. A param that is None is left out."""
        request = {**params, "messages": messages}
        return {name: rawjson.raw(value) for name, value in request.items() if value is not None}

    @abstractmethod
    def inject(self, fields: Fields, prompt: str, *, replace: bool, joined: bool) -> None:
        """Put `prompt` before the caller's system text, or in its place."""

    def ask_for_usage(self, fields: Fields) -> bool:
        """Make a stream report its usage. True if that adds a frame which the caller does not expect."""
        return False

    def refused_fields(self, headers: Mapping[str, str]) -> Collection[str]:
        """The fields that the API version named in `headers` no longer takes."""
        return ()

    def user(self, fields: Fields) -> str | None:
        for name in ("safety_identifier", "user", "prompt_cache_key"):
            if user := as_key(rawjson.value(fields.get(name))):
                return user
        return None

    def turns(self, fields: Fields) -> list[Fields]:
        return rawjson.objects(fields["messages"])

    def opening(self, fields: Fields) -> str | None:
        """What stays the same in every request of one conversation: its first user message."""
        for turn in self.turns(fields):
            if role(turn) == "user":
                content = rawjson.value(turn.get("content"))
                return text_of(content) or repr([_without_cache_marks(part) for part in as_parts(content)])
        return None

    def transcript(self, fields: Fields) -> Iterator[dict[str, str]]:
        """The text of the conversation, as Chat Completions messages."""
        for turn in self.turns(fields):
            speaker = role(turn)
            if speaker in ("system", "developer", "user", "assistant") and (
                text := text_of(rawjson.value(turn.get("content")))
            ):
                yield {"role": speaker, "content": text}

    def is_bound_to_prompt(self, fields: Fields) -> bool:
        """Whether a prompt that changed between turns would break the conversation."""
        return False

    @abstractmethod
    def has_side_effects(self, fields: Fields) -> bool:
        """Whether sending the request twice could do more than cost twice."""

    # Answers

    @abstractmethod
    def usage(self, reported: Json) -> Usage: ...

    @abstractmethod
    def text(self, answer: object) -> str: ...

    @abstractmethod
    def read_frame(self, frame: object) -> Frame: ...

    @abstractmethod
    def frame_text(self, frame: object) -> str: ...

    # Errors

    def error_body(self, rejection: Rejection, request_id: str | None) -> Json:
        kind = "invalid_request_error" if rejection.status < 500 else "server_error"
        return {"error": {"message": str(rejection), "type": kind, "param": None, "code": rejection.code}}

    def error(self, rejection: Rejection, headers: Mapping[str, str] = {}) -> JsonError:
        body = rawjson.encode(self.error_body(rejection, headers.get("x-request-id")))
        return JsonError(rejection.status, body, {**headers, **rejection.headers})


def error_frame(message: str) -> bytes:
    """The one frame at which the OpenAI and the Anthropic SDK both raise, in all three dialects."""
    error = {"type": "error", "error": {"type": "api_error", "message": message}}
    return b"event: error\ndata: %b\n\n" % rawjson.encode(error)


def role(turn: Fields) -> Any:
    return rawjson.value(turn.get("role"))


def as_key(user: object) -> str | None:
    return str(user) if isinstance(user, str | int) and user != "" else None


def as_parts(content: object) -> list[Any]:
    """Content as a list of parts, whichever of its two forms it came in."""
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def text_of(content: object) -> str:
    """The text of some content, without its images, thinking and tool calls."""
    texts = (part.get("text") for part in as_parts(content) if isinstance(part, dict))
    return "".join(text for text in texts if isinstance(text, str))


def tokens(reported: object, name: str) -> int | None:
    """A token count, or None where it is missing or absurd."""
    count = reported.get(name) if type(reported) is dict else None
    return count if type(count) is int and 0 <= count < 1 << 31 else None


def is_set(fields: Fields, *names: str) -> bool:
    return any(rawjson.value(fields.get(name)) for name in names)


def has_provider_tools(fields: Fields) -> bool:
    """Whether the request offers a tool that the provider would run, rather than hand back."""
    tools: Raw | None = fields.get("tools")
    if tools is None or not rawjson.opens_with(tools, b"["):
        return False
    kinds = (rawjson.value(tool.get("type")) for tool in rawjson.objects(tools))
    return any(kind not in (None, "function", "custom") for kind in kinds)


def _without_cache_marks(part: object) -> object:
    """Clients move these marks from turn to turn."""
    if not isinstance(part, dict):
        return part
    return {key: part[key] for key in part if key not in ("cache_control", "prompt_cache_breakpoint")}
