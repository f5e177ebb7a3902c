"""The sub-app under /experiments: from HTTP to an operation, and back."""

from functools import partial

import msgspec
from aiohttp import hdrs, web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from abgate.admin import ab_tests, evals, prompts, records
from abgate.admin.auth import AdminToken, matches
from abgate.admin.dashboard import mount_dashboard
from abgate.admin.operation import FAILURES, Accepted, ErrorAnswer, Failure, Operation
from abgate.config.problems import ConfigError
from abgate.errors import InputError, StoreError
from abgate.rollout.runtime import Runtime
from abgate_hooks import Rejection, rawjson
from abgate_hooks.headers import presented_key
from abgate_hooks.limits import Limits
from abgate_hooks.rejection import JsonError

PREFIX = "/experiments"
OPERATIONS = [
    operation for module in (prompts, records, ab_tests, evals) for operation in module.operations.all
]
_MAX_BODY = 1 << 20


class Admin:
    """It has no middleware, which would make aiohttp run that machinery for the host's routes too."""

    def __init__(self, runtime: Runtime, registry: CollectorRegistry) -> None:
        self.runtime = runtime
        self.token = AdminToken(runtime.config)
        self.limits = Limits(_MAX_BODY)
        self.app = web.Application()
        self._registry = registry
        router = self.app.router
        for operation in OPERATIONS:
            pattern = operation.path.replace("{request_id}", "{request_id:.+}").replace(
                "{name}", "{name:[^/]+}"
            )
            router.add_route(operation.method, pattern, partial(self._serve, operation))
        router.add_get("/openapi.json", self._openapi)
        router.add_get("/metrics", self._metrics)
        mount_dashboard(router, runtime, self.token, self.limits)
        router.add_route("*", "/{path:.*}", self._unknown)

    def is_admin(self, presented: str) -> bool:
        return matches(presented, self.token.of(self.runtime.config))

    async def _serve(self, operation: Operation, request: web.Request) -> web.Response:
        self._authorize(request, for_feedback=operation.for_feedback)
        try:
            given = [await self._given(operation, request)] if operation.takes else []
            answer = await operation.handler(self.runtime, *given)
        except Rejection as rejection:
            raise _failure(rejection.status, Failure(rejection.code, str(rejection))) from None
        except (InputError, StoreError) as error:
            status, code = next((status, code) for kind, status, code in FAILURES if isinstance(error, kind))
            problems = [str(problem) for problem in error.problems] if isinstance(error, ConfigError) else []
            raise _failure(status, Failure(code, str(error), problems)) from None
        return _json(answer.answer, 202) if isinstance(answer, Accepted) else _json(answer)

    async def _given(self, operation: Operation, request: web.Request) -> object:
        assert operation.takes
        try:
            if operation.has_body and (body := await self.limits.read_body(request)):
                return msgspec.convert(rawjson.value(body), operation.takes)
            return msgspec.convert({**request.query, **request.match_info}, operation.takes, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from None
        except ValueError as error:
            raise InputError(f"the body is not valid JSON: {error}") from None

    def _authorize(self, request: web.Request, *, for_feedback: bool = False) -> None:
        presented = presented_key(request.headers)
        if for_feedback and matches(presented, self.runtime.config.experiments.feedback.token):
            return
        if not self.is_admin(presented):
            failure = Failure("unauthorized", "send the admin token as `Authorization: Bearer <token>`")
            raise _failure(401, failure, {hdrs.WWW_AUTHENTICATE: "Bearer"})

    async def _openapi(self, request: web.Request) -> web.Response:
        from abgate.admin.openapi import describe

        self._authorize(request)
        return _json(describe(OPERATIONS, PREFIX))

    async def _metrics(self, request: web.Request) -> web.Response:
        self._authorize(request)
        return metrics_answer(self._registry)

    async def _unknown(self, request: web.Request) -> web.Response:
        self._authorize(request)
        allowed = set[str]()
        for resource in list(self.app.router.resources())[:-1]:  # all but this one
            allowed |= (await resource.resolve(request))[1]
        if allowed:
            failure = Failure("method_not_allowed", f"this route takes {', '.join(sorted(allowed))}")
            raise _failure(405, failure, {hdrs.ALLOW: ", ".join(sorted(allowed))})
        raise _failure(404, Failure("not_found", f"there is no such route; see {PREFIX}/openapi.json"))


def metrics_answer(registry: CollectorRegistry) -> web.Response:
    return web.Response(body=generate_latest(registry), headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4})


def _encoded(answer: object) -> bytes:
    return rawjson.encode(msgspec.to_builtins(answer))


def _json(answer: object, status: int = 200) -> web.Response:
    headers = {hdrs.CONTENT_TYPE: "application/json", hdrs.CACHE_CONTROL: "no-store"}
    return web.Response(status=status, body=_encoded(answer), headers=headers)


def _failure(status: int, failure: Failure, headers: dict[str, str] | None = None) -> JsonError:
    return JsonError(status, _encoded(ErrorAnswer(failure)), headers or {})
