"""The proxy's routes for the three dialects. It is a host of the pipeline like any other."""

from collections.abc import Awaitable
from functools import partial

from aiohttp import ClientResponse, web
from aiohttp.typedefs import Handler

from abgate_hooks.dialects import DIALECTS, Dialect
from abgate_hooks.exchange import Exchange
from abgate_hooks.pipeline import Pipeline
from abgate_hooks.proxy.access import Access
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.endpoints import Endpoints
from abgate_hooks.proxy.forward import forward
from abgate_hooks.proxy.policy import Policy
from abgate_hooks.proxy.routes import Routes, Target
from abgate_hooks.rejection import Rejection
from abgate_hooks.relay import unsent_error_body


class Proxy:
    def __init__(self, pipeline: Pipeline, client: ProviderClient, routes: Routes, access: Access) -> None:
        self.policy = Policy(routes, access, client.identity)
        self.endpoints = Endpoints(self.policy, client, pipeline.limits)
        self._pipeline = pipeline
        self._client = client
        pipeline.pre_route(self.policy.guard_stored_keys)

    def add_routes(self, router: web.UrlDispatcher) -> None:
        for prefix in ("/v1", ""):
            for dialect in DIALECTS:
                router.add_post(prefix + dialect.path, self._handler(dialect))
        self.endpoints.add_routes(router)

    def _handler(self, dialect: Dialect) -> Handler:
        async def serve(request: web.Request) -> web.StreamResponse:
            try:
                consumer = self.policy.admit(request)
            except Rejection as rejection:
                raise dialect.error(rejection) from None
            async with self._pipeline.exchange(request, consumer=consumer, dialect=dialect) as exchange:
                chain = self.policy.chain(exchange)
                send = partial(forward, self._client, exchange, dialect.path)
                target, upstream = await self._client.send_with_failover(chain, send)
                response = await _relay(exchange, target, upstream)
                if response.status >= 400 and dialect.unknown_state_error.search(unsent_error_body(response)):
                    for other in self._other_targets(exchange, target):
                        target, upstream = await self._client.send_with_failover((other,), send)
                        response = await _relay(exchange, target, upstream)
                        if not unsent_error_body(response):
                            break
                exchange.failed_over = target is not chain[0]
                return response

        return serve

    def _other_targets(self, exchange: Exchange, tried: Target) -> list[Target]:
        """Targets that may have answered earlier turns, and so hold the state that the request refers to."""
        routes, aliases = self.policy.routes, (exchange.model, *exchange.other_models)
        by_name = {
            (each.provider.name, each.model): each for alias in aliases for each in routes.targets(alias)
        }
        return [target for target in by_name.values() if target != tried]


def _relay(exchange: Exchange, target: Target, upstream: ClientResponse) -> Awaitable[web.StreamResponse]:
    provider = target.provider
    return exchange.relay(
        upstream, timeout=provider.timeout, secret=provider.secrets, same_site=provider.kind.is_gateway
    )
