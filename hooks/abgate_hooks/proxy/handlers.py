"""The proxy's routes for the three dialects. It is a host of the pipeline like any other."""

from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from abgate_hooks.dialects import DIALECTS, Dialect
from abgate_hooks.exchange import Exchange
from abgate_hooks.pipeline import Pipeline
from abgate_hooks.proxy.access import Access
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.endpoints import Endpoints
from abgate_hooks.proxy.forward import forward
from abgate_hooks.proxy.policy import Policy
from abgate_hooks.proxy.routes import Chain, Routes, Target
from abgate_hooks.rejection import Rejection
from abgate_hooks.relay import unsent_refusal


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
                target, response = await self._answer(exchange, chain)
                if response.status >= 400 and _is_held_elsewhere(exchange, response):
                    target, response = await self._follow_conversation(exchange, target, response)
                exchange.failed_over = target != chain[0]
                if response.status in (401, 403) and target.provider.kind.is_gateway:
                    exchange.rejected = not exchange.answer.refusal_names(target.model)
                return response

        return serve

    async def _answer(self, exchange: Exchange, chain: Chain) -> tuple[Target, web.StreamResponse]:
        send = partial(forward, self._client, exchange, exchange.dialect.path)
        target, upstream = await self._client.first_answer(chain, send)
        provider = target.provider
        return target, await exchange.relay(
            upstream, timeout=provider.timeout, secret=provider.secrets, same_site=provider.kind.is_gateway
        )

    async def _follow_conversation(
        self, exchange: Exchange, tried: Target, response: web.StreamResponse
    ) -> tuple[Target, web.StreamResponse]:
        """Its earlier turns were answered by another target of the alias, which alone can go on."""
        aliases = (exchange.model, *exchange.other_models)
        others: list[Target] = []
        for target in (each for alias in aliases for each in self.policy.routes.targets(alias)):
            if target != tried and target not in others:
                others.append(target)
        for other in others:
            tried, response = await self._answer(exchange, (other,))
            if not unsent_refusal(response):
                break
        return tried, response


def _is_held_elsewhere(exchange: Exchange, response: web.StreamResponse) -> bool:
    return bool(exchange.dialect.held_elsewhere.search(unsent_refusal(response)))
