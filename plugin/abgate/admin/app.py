"""The sub-app under /experiments: from HTTP to an operation, and back."""

from functools import partial

import msgspec
from aiohttp import hdrs, web
from msgspec import Struct
from multidict import MultiDict
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from abgate.admin import ab_tests, evals, outcomes, playground, prompts, records, requests, rollout, stored
from abgate.admin.auth import Tokens, matches
from abgate.admin.dashboard import mount_dashboard
from abgate.admin.fields import build, parse_fields
from abgate.admin.operation import Accepted, ErrorAnswer, Failure, Operation, status_of
from abgate.admin.roles import Permission, Person
from abgate.config.problems import ConfigError
from abgate.errors import InputError, StoreError
from abgate.pacing import off_loop
from abgate.runtime.gauges import ResultGauges
from abgate.runtime.process import Runtime
from abgate_hooks import Rejection, rawjson
from abgate_hooks.headers import presented_key
from abgate_hooks.limits import Limits
from abgate_hooks.rejection import JsonError

PREFIX = "/experiments"
_MODULES = (
    prompts,
    playground,
    records,
    requests,
    outcomes,
    ab_tests,
    rollout,
    stored,
    evals,
)
OPERATIONS = [operation for module in _MODULES for operation in module.operations.all]


class Admin:
    """It has no middleware, which would make aiohttp run that machinery for the host's routes too."""

    def __init__(self, runtime: Runtime, registry: CollectorRegistry, gauges: ResultGauges) -> None:
        self.tokens = Tokens(runtime.config)
        self.app = web.Application()
        self._runtime = runtime
        self._registry = registry
        self._gauges = gauges
        self._limits = {operation.max_body: Limits(operation.max_body) for operation in OPERATIONS}
        router = self.app.router
        for operation in OPERATIONS:
            # By default aiohttp matches no brace in a name, and no slash in a request id.
            pattern = operation.path.replace("{request_id}", "{request_id:.+}")
            pattern = pattern.replace("{name}", "{name:[^/]+}")
            router.add_route(operation.method, pattern, partial(self._serve, operation))
        router.add_get("/openapi.json", self._openapi)
        router.add_get("/metrics", self._metrics)
        mount_dashboard(router, runtime, self.tokens)
        router.add_route("*", "/{path:.*}", self._unknown)

    async def _serve(self, operation: Operation, request: web.Request) -> web.Response:
        try:
            person = self._authorize(request, operation.needs)
            answer = await operation.call(self._runtime, person, await self._given(operation, request))
        except Rejection as rejection:
            raise _failure(rejection.status, Failure(rejection.code, str(rejection))) from None
        except (InputError, StoreError) as error:
            status, code = status_of(error)
            problems = [str(problem) for problem in error.problems] if isinstance(error, ConfigError) else []
            raise _failure(status, Failure(code, str(error), problems)) from None
        return _json(answer.answer, 202) if isinstance(answer, Accepted) else _json(answer)

    async def _given(self, operation: Operation, request: web.Request) -> Struct | None:
        """The query, the body and the path as one Struct. Of two with the same field, the later counts."""
        if operation.request_type is None:
            return None
        body = b""
        if request.method != hdrs.METH_GET:
            body = await self._limits[operation.max_body].read_body(request)
        try:
            in_body = rawjson.value(body) if body else {}
        except ValueError as error:
            raise InputError(f"the body is not valid JSON: {error}") from None
        if not isinstance(in_body, dict):
            raise InputError("the body must be a JSON object")
        in_query = {**request.query, **parse_fields(request.query, operation.request_type)}
        in_path = parse_fields(MultiDict(request.match_info), operation.request_type)
        return build({**in_query, **in_body, **in_path}, operation.request_type)

    def _authorize(self, request: web.Request, needs: Permission = "read") -> Person:
        presented, config = presented_key(request.headers), self._runtime.config
        if needs == "send_feedback" and matches(presented, config.experiments.feedback.token):
            return Person("application", "viewer")
        if not (person := self.tokens.holder(presented, config)):
            failure = Failure("unauthorized", "send an admin's token as `Authorization: Bearer <token>`")
            raise _failure(401, failure, {hdrs.WWW_AUTHENTICATE: "Bearer"})
        person.require(needs)
        return person

    async def _openapi(self, request: web.Request) -> web.Response:
        from abgate.admin.openapi import describe

        self._authorize(request)
        return _json(describe(OPERATIONS, PREFIX))

    async def _metrics(self, request: web.Request) -> web.Response:
        self._authorize(request)
        await self._gauges.refresh()
        return await metrics_answer(self._registry)

    async def _unknown(self, request: web.Request) -> web.Response:
        self._authorize(request)
        allowed = set[str]()
        for resource in list(self.app.router.resources())[:-1]:  # all but this one
            allowed |= (await resource.resolve(request))[1]
        if allowed:
            failure = Failure("method_not_allowed", f"this route takes {', '.join(sorted(allowed))}")
            raise _failure(405, failure, {hdrs.ALLOW: ", ".join(sorted(allowed))})
        raise _failure(404, Failure("not_found", f"there is no such route; see {PREFIX}/openapi.json"))


async def metrics_answer(registry: CollectorRegistry) -> web.Response:
    body = await off_loop(generate_latest, registry)  # hundreds of tests make megabytes
    return web.Response(body=body, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4})


def _encoded(answer: object) -> bytes:
    return rawjson.encode(msgspec.to_builtins(answer))


def _json(answer: object, status: int = 200) -> web.Response:
    headers = {hdrs.CONTENT_TYPE: "application/json", hdrs.CACHE_CONTROL: "no-store"}
    return web.Response(status=status, body=_encoded(answer), headers=headers)


def _failure(status: int, failure: Failure, headers: dict[str, str] | None = None) -> JsonError:
    return JsonError(status, _encoded(ErrorAnswer(failure)), headers or {})
