"""One route of the admin API. Its types both check its requests and describe it in OpenAPI."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from msgspec import Meta, Struct

from abgate.errors import ConflictError, ForbiddenError, InputError, NotFoundError, StoreError

Handler = Callable[..., Awaitable[Any]]  # (control) or (control, what it takes)
H = TypeVar("H", bound=Handler)
Name = Annotated[str, Meta(min_length=1, max_length=256)]

FAILURES: tuple[tuple[type[Exception], int, str], ...] = (
    (NotFoundError, 404, "not_found"),
    (ConflictError, 409, "conflict"),
    (ForbiddenError, 403, "forbidden"),
    (InputError, 400, "invalid_request"),
    (StoreError, 503, "store_unavailable"),
)


class Failure(Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    problems: list[str] = []


class ErrorAnswer(Struct, frozen=True):
    error: Failure


@dataclass(frozen=True)
class Accepted:
    """An answer about work that goes on: 202 in place of 200."""

    answer: object


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    takes: type[Struct] | None
    gives: Any
    may_go_on: bool  # whether it may answer with Accepted
    for_feedback: bool  # whether the feedback token opens it too

    @property
    def has_body(self) -> bool:
        return self.method != "GET" and "{" not in self.path and self.takes is not None


@dataclass
class Operations:
    """A handler takes the control and, as `given`, a Struct made of the body or of the URL."""

    all: list[Operation] = field(default_factory=list)

    def add(self, method: str, path: str, *, for_feedback: bool = False) -> Callable[[H], H]:
        def register(handler: H) -> H:
            types = get_type_hints(handler)
            may_go_on = Accepted in get_args(types["return"])
            gives = get_args(types["return"])[0] if may_go_on else types["return"]
            self.all.append(
                Operation(method, path, handler, types.get("given"), gives, may_go_on, for_feedback)
            )
            return handler

        return register
