"""What abgate must know about a wire format. Chat Completions' form is the neutral one between them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from abgate_hooks import rawjson
from abgate_hooks.dialects.content import (
    Json,
    as_key,
    as_object,
    as_objects,
    as_parts,
    function_of,
    role,
    text_of,
)
from abgate_hooks.output import Output, Usage
from abgate_hooks.rawjson import Fields
from abgate_hooks.rejection import JsonError, Rejection

Headers = Mapping[str, str]
# A param's path in a request (a field, or a field and its member) and its value. An empty path means that the
# dialect does not support the param.
Placed = tuple[tuple[str, ...], Any]


class Frame(Struct, frozen=True, gc=False):
    """What one frame of a stream says."""

    usage: Json | None = None
    finished: bool = False
    failure: str | None = None
    answer_id: object = None
    ended_choices: Sequence[str] = ()
    usage_only: bool = False


class Dialect(ABC):
    """One LLM API. Its methods raise ValueError where a request has the wrong shape."""

    name: ClassVar[str]
    path: ClassVar[str]
    id_headers: ClassVar[tuple[str, ...]] = ("x-request-id",)
    markers: ClassVar[tuple[bytes, ...]]  # only frames that contain one of these are parsed
    first_token: ClassVar[re.Pattern[bytes]]
    unknown_state_error: ClassVar[
        re.Pattern[bytes]
    ]  # matches the error that a provider gives for conversation state that another provider created
    schema_key: ClassVar[str] = "parameters"  # where a tool has the schema of its arguments
    # Overrides for a shadow request: it is not streamed, and nothing is stored at the provider.
    shadow_fields: ClassVar[Json] = {"stream": None, "stream_options": None}

    # Reading a request

    def check(self, fields: Fields) -> None:
        if not rawjson.opens_with(fields.get("messages"), b"["):
            raise ValueError("'messages' must be an array")

    def user(self, fields: Fields) -> str | None:
        for name in ("safety_identifier", "user"):
            if name in fields and (user := as_key(rawjson.value(fields[name]))):
                return user
        return None

    def turns(self, fields: Fields) -> list[Fields]:
        return rawjson.objects(fields["messages"])

    def conversation_key(self, fields: Fields) -> str | None:
        """What identifies a conversation across its requests: the first user message."""
        for turn in self.turns(fields):
            if role(turn) == "user":
                content = rawjson.value(turn.get("content"))
                return text_of(content) or repr([_without_cache_marks(part) for part in as_parts(content)])
        return None

    @abstractmethod
    def transcript(self, fields: Fields) -> Iterator[dict[str, Any]]:
        """The conversation's text, tool calls and their results, as Chat Completions messages."""

    def tools(self, fields: Fields) -> list[dict[str, Any]]:
        """The caller's own tools, as Chat Completions tools."""
        functions = map(function_of, as_objects(rawjson.value(fields.get("tools"))))
        return [{"type": "function", "function": function} for function in functions if function]

    def is_bound_to_prompt(self, fields: Fields) -> bool:
        """Whether a prompt that changed between turns could break the conversation."""
        return False

    @abstractmethod
    def has_side_effects(self, fields: Fields) -> bool:
        """Whether sending the request twice could do more than cost twice."""

    # Writing a request

    def compose(self, messages: Sequence[Json], params: Json, headers: Mapping[str, str] = {}) -> Fields:
        """A request of abgate's own, from Chat Completions messages and params, `tools` among them."""
        fields = {name: rawjson.raw(value) for name, value in self.write_conversation(messages).items()}
        self.set_params(fields, params, headers)
        return fields

    @abstractmethod
    def write_conversation(self, messages: Sequence[Json]) -> Json:
        """The fields of a request that holds these Chat Completions messages."""

    @abstractmethod
    def place_param(self, name: str, value: Any, headers: Headers) -> Placed:
        """Translate a param, named as in this dialect or in Chat Completions, to its path and value."""

    def set_params(self, fields: Fields, params: Json, headers: Headers) -> None:
        """Set each param that this dialect supports. A value of None removes the param."""
        for name, given in params.items():
            path, value = self.place_param(name, given, headers)
            if len(path) == 2:
                members = {**as_object(rawjson.value(fields.get(path[0]))), path[1]: value}
                value = {key: member for key, member in members.items() if member is not None} or None
            if path and value is None:
                fields.pop(path[0], None)
            elif path:
                fields[path[0]] = rawjson.raw(value)

    def lost_params(self, params: Json, headers: Headers) -> list[str]:
        """The params that this API, in the version that `headers` name, has no place for."""
        return [name for name, value in params.items() if not self.place_param(name, value, headers)[0]]

    def reword_tools(self, fields: Fields, wording: Mapping[str, Json]) -> bool:
        """Set the `description` and `parameters` of the tools named. True if the request has one of them."""
        if not rawjson.opens_with(fields.get("tools"), b"["):
            return False
        tools, found = rawjson.objects(fields["tools"]), False
        for tool in tools:
            nested = _nested_under(tool)
            described = rawjson.fields(tool[nested]) if nested else tool
            if changes := wording.get(str(rawjson.value(described.get("name")))):
                found = True
                for key, value in changes.items():
                    described[self.schema_key if key == "parameters" else key] = rawjson.raw(value)
                if nested:
                    tool[nested] = rawjson.raw(described)
        if found:
            fields["tools"] = rawjson.raw(tools)
        return found

    @abstractmethod
    def inject(self, fields: Fields, prompt: str, *, replace: bool, joined: bool) -> None:
        """Put `prompt` before the caller's system text, or in its place."""

    def ask_for_usage(self, fields: Fields) -> bool:
        """Make a stream report its usage. True if that adds a frame which the caller does not expect."""
        return False

    def amend(self, fields: Fields, error_body: bytes) -> Mapping[str, str] | None:
        """Change a request that was refused because its prompt differs from that of its earlier turns.

        Returns the headers to add when it is sent again, or None if that was not why it was refused.
        """
        return None

    # Answers

    @abstractmethod
    def usage(self, reported: Json) -> Usage: ...

    @abstractmethod
    def failure(self, answer: Json) -> str | None:
        """The finish reason, if it is one that marks the answer as failed."""

    @abstractmethod
    def output(self, answer: Json, usage: Usage) -> Output | None:
        """Parse a complete response. None if it has no answer, or is still pending."""

    @abstractmethod
    def read_frame(self, frame: object) -> Frame: ...

    @abstractmethod
    def assemble(self, frames: Iterable[Json]) -> Json:
        """As much of the whole answer as `output` reads, from the frames of its stream."""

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


def _nested_under(tool: Fields) -> str | None:
    """Chat Completions describes a tool in an object of its own; the other dialects, in the tool itself."""
    nesting = (key for key in ("function", "custom") if rawjson.opens_with(tool.get(key), b"{"))
    return None if "name" in tool else next(nesting, None)


def _without_cache_marks(part: object) -> object:
    """Clients move prompt-cache markers between turns, so they must not affect the key."""
    if not isinstance(part, dict):
        return part
    return {key: part[key] for key in part if key not in ("cache_control", "prompt_cache_breakpoint")}
