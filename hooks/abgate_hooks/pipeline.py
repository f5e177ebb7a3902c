"""The hooks, and when they run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web

from abgate_hooks.dialects import Dialect, dialect_at
from abgate_hooks.exchange import Exchange
from abgate_hooks.limits import MAX_BODY, MAX_IN_FLIGHT, Limits
from abgate_hooks.logs import hide_malformed_requests
from abgate_hooks.rejection import Rejection

Hook = Callable[[Exchange], Awaitable[None] | None]
H = TypeVar("H", bound=Hook)

log = logging.getLogger("abgate.hooks")


class Pipeline:
    """Hooks are plain or async functions of the exchange. They run in the order of their registration."""

    def __init__(
        self, *, max_body: int = MAX_BODY, caller_timeout: float = 60, max_in_flight: int = MAX_IN_FLIGHT
    ) -> None:
        self.limits = Limits(max_body, caller_timeout, max_in_flight)
        self._pre_route: list[Hook] = []
        self._post_response: list[Hook] = []
        self._open = 0
        self._tasks: set[asyncio.Task[None]] = set()
        hide_malformed_requests()

    def pre_route(self, hook: H) -> H:
        """Run `hook` before routing. It may change the exchange, or raise Rejection to refuse it."""
        self._pre_route.append(hook)
        return hook

    def post_response(self, hook: H) -> H:
        """Run `hook` exactly once, however the request ends. One that raises cannot break the answer."""
        self._post_response.append(hook)
        return hook

    def exchange(
        self, request: web.Request, *, consumer: str | None = None, dialect: Dialect | None = None
    ) -> "ExchangeContext":
        """Use as `async with pipeline.exchange(request) as exchange`, around routing and answering."""
        return ExchangeContext(
            self, Exchange(request, dialect or dialect_at(request.path), consumer, self.limits)
        )

    async def drain(self) -> None:
        """Wait until every open exchange has ended, and its hooks have run."""
        while self._open or self._tasks:
            await asyncio.sleep(0.01)

    def _finish(self, exchange: Exchange, error: BaseException | None) -> None:
        """This never awaits, so that a cancelled handler cannot lose its hooks."""
        self._open -= 1
        self.limits.in_flight -= len(exchange.original) + exchange.reserved
        exchange.close(error)
        for hook in self._post_response:
            try:
                if (pending := hook(exchange)) is not None:
                    task = asyncio.create_task(_logged(hook, pending))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
            except Exception:
                log.exception("The post-response hook %r raised", hook)


class ExchangeContext:
    """Runs the pre-route hooks on entry, and the post-response hooks on exit."""

    __slots__ = ("_exchange", "_pipeline")

    def __init__(self, pipeline: Pipeline, exchange: Exchange) -> None:
        self._pipeline = pipeline
        self._exchange = exchange

    async def __aenter__(self) -> Exchange:
        pipeline, exchange = self._pipeline, self._exchange
        try:
            exchange.load(await pipeline.limits.read_body(exchange.request))
        except Rejection as rejection:  # not a request at all, so no hook sees it
            raise exchange.dialect.error(rejection, exchange.headers) from None
        pipeline._open += 1
        pipeline.limits.in_flight += len(exchange.original)
        try:
            for hook in pipeline._pre_route:
                if (pending := hook(exchange)) is not None:
                    await pending
        except (Rejection, web.HTTPException, asyncio.CancelledError) as error:
            await self.__aexit__(None, error, None)
            raise
        except Exception:  # the hook may be a guard, so the request does not go on without it
            log.exception("A pre-route hook raised")
            await self.__aexit__(None, Rejection(500, "A pre-route hook failed.", code="hook_failed"), None)
        return exchange

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        exchange = self._exchange
        self._pipeline._finish(exchange, error)
        if isinstance(error, Rejection):
            raise exchange.dialect.error(error, exchange.headers) from None


async def _logged(hook: Hook, pending: Awaitable[None]) -> None:
    try:
        await pending
    except Exception:
        log.exception("The post-response hook %r raised", hook)
