"""One route of the admin API or the dashboard. Its types both check its requests and describe it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from msgspec import Meta, Struct

from abgate.admin.roles import Permission, Person
from abgate.errors import BusyError, ConflictError, ForbiddenError, InputError, NotFoundError, StoreError
from abgate.runtime.process import Runtime

Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)
Name = Annotated[str, Meta(min_length=1, max_length=256)]

MAX_BODY = 1 << 20


# What a handler can ask for, by naming it as a parameter.
# Each is looked up for every request, since a reload or a change replaces the frozen ones.
SERVICES: dict[str, Callable[[Runtime], Any]] = {
    "snapshot": lambda runtime: runtime.snapshot,
    "rollout": lambda runtime: runtime.rollout,
    "offline": lambda runtime: runtime.rollout.offline,
    "catalog": lambda runtime: runtime.catalog,
    "config": lambda runtime: runtime.config,
    "database": lambda runtime: runtime.database,
    "writer": lambda runtime: runtime.writer,
    "inbox": lambda runtime: runtime.inbox,
    "runs": lambda runtime: runtime.runs,
    "playground": lambda runtime: runtime.playground,
}

_STATUSES: tuple[tuple[type[Exception], int, str], ...] = (
    (NotFoundError, 404, "not_found"),
    (ConflictError, 409, "conflict"),
    (ForbiddenError, 403, "forbidden"),
    (BusyError, 429, "busy"),
    (InputError, 400, "invalid_request"),
    (StoreError, 503, "store_unavailable"),
)


def status_of(error: InputError | StoreError) -> tuple[int, str]:
    """The HTTP status and the error code."""
    return next((status, code) for kind, status, code in _STATUSES if isinstance(error, kind))


class Failure(Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    problems: list[str] = []


class ErrorAnswer(Struct, frozen=True):
    error: Failure


@dataclass(frozen=True)
class Accepted:
    """A response about work that is still running: 202 instead of 200."""

    answer: object


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    needs: Permission
    max_body: int
    parameters: dict[str, Any]  # the handler's, with their types
    returns: Any

    @property
    def request_type(self) -> type[Struct] | None:
        return self.parameters.get("given")

    @property
    def is_async(self) -> bool:
        return Accepted in get_args(self.returns)

    @property
    def response_type(self) -> Any:
        return get_args(self.returns)[0] if self.is_async else self.returns

    async def call(self, runtime: Runtime, person: Person, given: Struct | None) -> Any:
        own = {"person": person, "given": given}
        arguments = {name: own[name] if name in own else SERVICES[name](runtime) for name in self.parameters}
        return await self.handler(**arguments)


@dataclass
class Operations:
    """A table of routes. A handler's parameters say what it gets.

    `given` is a Struct made of the address and the body, `person` is who asks, and any other name is one
    of `SERVICES`. Unless `needs` says otherwise, a GET is for every role and the rest for operators.
    """

    all: list[Operation] = field(default_factory=list)

    def add(
        self, method: str, path: str, *, needs: Permission | None = None, max_body: int = MAX_BODY
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            parameters = get_type_hints(handler)
            returns = parameters.pop("return")
            if unknown := parameters.keys() - {"given", "person", *SERVICES}:
                raise TypeError(f"{handler.__name__} asks for {', '.join(unknown)}, which is not in SERVICES")
            operation = Operation(
                method=method,
                path=path,
                handler=handler,
                needs=needs or ("read" if method == "GET" else "move_traffic"),
                max_body=max_body,
                parameters=parameters,
                returns=returns,
            )
            self.all.append(operation)
            return handler

        return register
