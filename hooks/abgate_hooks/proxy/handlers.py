"""The proxy's routes. It is a host of the pipeline like any other."""

from contextlib import suppress
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from abgate_hooks import rawjson
from abgate_hooks.dialects import CHAT, DIALECTS, MESSAGES, Dialect
from abgate_hooks.exchange import Exchange
from abgate_hooks.limits import read_all
from abgate_hooks.pipeline import Pipeline
from abgate_hooks.proxy.access import Access
from abgate_hooks.proxy.client import VIA, ProviderClient
from abgate_hooks.proxy.forward import forward
from abgate_hooks.proxy.passthrough import copy_back, send_on
from abgate_hooks.proxy.routes import Routes
from abgate_hooks.rejection import Rejection
from abgate_hooks.relay import BROKEN
from abgate_hooks.watchdog import Deadline


class Proxy:
    """Replace `routes` and `access` at any time; a request under way keeps its target."""

    def __init__(self, pipeline: Pipeline, client: ProviderClient, routes: Routes, access: Access) -> None:
        self.routes = routes
        self.access = access
        self._pipeline = pipeline
        self._client = client
        pipeline.pre_route(self._guard_stored_keys)

    def add_routes(self, router: web.UrlDispatcher) -> None:
        for prefix in ("/v1", ""):
            for dialect in DIALECTS:
                router.add_post(prefix + dialect.path, self._handler(dialect))
            router.add_get(f"{prefix}/models", self._models)
        router.add_route("*", "/{path:.*}", self._unknown_path)

    def _handler(self, dialect: Dialect) -> Handler:
        async def serve(request: web.Request) -> web.StreamResponse:
            consumer = self._admit(request, dialect)
            async with self._pipeline.exchange(request, consumer=consumer, dialect=dialect) as exchange:
                chain = self.routes.chain(exchange.model, exchange.key)
                if not chain:
                    message = (
                        f"The model {exchange.model[:200]!r} is not known here; GET /v1/models lists them."
                    )
                    raise Rejection(404, message, code="model_not_found")
                untouched = None if exchange.model in self.routes.by_alias else exchange.untouched
                send = partial(forward, self._client, exchange, untouched)
                target, upstream = await self._client.first_answer(chain, send)
                provider = target.provider
                return await exchange.relay(
                    upstream,
                    timeout=provider.timeout,
                    secret=provider.api_key,
                    same_site=provider.kind.is_gateway,
                )

        return serve

    def _admit(self, request: web.Request, dialect: Dialect) -> str | None:
        try:
            if self._client.identity in request.headers.get(VIA, ""):
                message = "A provider's base_url leads back to this abgate. Point it at the provider itself."
                raise Rejection(508, message, code="loop_detected", headers={"x-should-retry": "false"})
            return self.access.consumer(request)
        except Rejection as rejection:
            raise dialect.error(rejection) from None

    def _guard_stored_keys(self, exchange: Exchange) -> None:
        access = self.access
        if access.consumers or exchange.model not in self.routes.keyed:
            return
        if not access.trusts_without_key(exchange.request):
            message = (
                "This model is served to local callers only. "
                "To serve others, declare gateway.consumers or set gateway.allow_anonymous."
            )
            raise Rejection(403, message, code="local_callers_only")

    async def _models(self, request: web.Request) -> web.StreamResponse:
        """One listing that both SDKs read, after the models of the gateway behind."""
        self._admit(request, _dialect_of_sdk(request))
        routes, limits, theirs = self.routes, self._pipeline.limits, []
        if routes.gateway:
            with suppress(Rejection, *BROKEN, TimeoutError, KeyError, TypeError):
                async with await send_on(self._client, routes.gateway, request, limits) as upstream:
                    if upstream.status != 200:
                        return await copy_back(upstream, routes.gateway, request, limits)
                    with Deadline(limits.watchdog, routes.gateway.timeout):
                        listing = rawjson.value(await read_all(upstream.content))
                    theirs = [model for model in listing["data"] if model["id"] not in routes.listed]
        listing = {"object": "list", "data": [*theirs, *map(_listed, routes.listed)], "has_more": False}
        return web.Response(body=rawjson.encode(listing), content_type="application/json")

    async def _unknown_path(self, request: web.Request) -> web.StreamResponse:
        dialect = _dialect_of_sdk(request)
        gateway, limits = self.routes.gateway, self._pipeline.limits
        try:
            if gateway is None:
                raise Rejection(404, f"There is no {request.method} {request.path[:200]}.", code="not_found")
            self._admit(request, dialect)
            upstream = await send_on(self._client, gateway, request, limits)
        except Rejection as rejection:
            raise dialect.error(rejection) from None
        return await copy_back(upstream, gateway, request, limits)


def _dialect_of_sdk(request: web.Request) -> Dialect:
    return MESSAGES if "anthropic-version" in request.headers else CHAT


def _listed(alias: str) -> dict[str, object]:
    for_openai = {"id": alias, "object": "model", "created": 0, "owned_by": "abgate"}
    return {**for_openai, "type": "model", "display_name": alias, "created_at": "1970-01-01T00:00:00Z"}
