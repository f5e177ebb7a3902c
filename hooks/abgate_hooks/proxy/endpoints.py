"""What the SDKs call besides the three dialects: embeddings, token counts, models and stored responses."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from aiohttp import ClientResponse, web

from abgate_hooks import rawjson
from abgate_hooks.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from abgate_hooks.exchange import Exchange
from abgate_hooks.limits import Limits, read_all
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.forward import forward, headers_for_provider
from abgate_hooks.proxy.passthrough import relay_unparsed, send_to_gateway
from abgate_hooks.proxy.policy import Policy, unknown_model
from abgate_hooks.proxy.routes import Provider, Target
from abgate_hooks.rejection import Rejection
from abgate_hooks.relay import READ_ERRORS
from abgate_hooks.watchdog import Deadline

InputKind = Literal["conversation", "other"]
# Applies the variant's model (and for a conversation its prompt) to a request that is not recorded.
Preview = Callable[[Exchange, InputKind], None]
_Endpoint = Callable[[web.Request, str | None], Awaitable[web.StreamResponse]]

# Each takes JSON with a `model`, and leaves nothing at the provider that would have to be fetched.
BY_ALIAS: dict[str, tuple[Dialect, InputKind]] = {
    "/messages/count_tokens": (MESSAGES, "conversation"),
    "/responses/input_tokens": (RESPONSES, "conversation"),
    "/responses/compact": (RESPONSES, "conversation"),
    **dict.fromkeys(
        ("/embeddings", "/completions", "/moderations", "/rerank", "/audio/speech", "/images/generations"),
        (RESPONSES, "other"),
    ),
}


class Endpoints:
    def __init__(self, policy: Policy, client: ProviderClient, limits: Limits) -> None:
        self.preview: Preview = lambda exchange, kind: None
        self._policy = policy
        self._client = client
        self._limits = limits

    def add_routes(self, router: web.UrlDispatcher) -> None:
        def add(method: str, path: str, endpoint: _Endpoint) -> None:
            router.add_route(method, path, partial(self._serve, endpoint))

        for prefix in ("/v1", ""):
            for path in BY_ALIAS:
                add("POST", prefix + path, self._by_alias)
            add("GET", prefix + "/models", self._list_models)
            add("HEAD", prefix + "/models", self._list_models)
            add("GET", prefix + "/models/{alias:.+}", self._get_model)
            for method, rest in (("GET", ""), ("DELETE", ""), ("POST", "/cancel"), ("GET", "/input_items")):
                add(method, prefix + r"/responses/{id:\w[\w=-]*}" + rest, self._stored_response)
        add("*", "/{path:.*}", self._unknown_path)

    async def _serve(self, endpoint: _Endpoint, request: web.Request) -> web.StreamResponse:
        is_anthropic = "anthropic-version" in request.headers or "/messages/" in request.path
        try:
            return await endpoint(request, self._policy.admit(request))
        except Rejection as rejection:
            raise (MESSAGES if is_anthropic else CHAT).error(rejection) from None

    async def _by_alias(self, request: web.Request, consumer: str | None) -> web.StreamResponse:
        routes, path = self._policy.routes, request.path.removeprefix("/v1")
        dialect, kind = BY_ALIAS[path]
        body = await self._limits.read_body(request)
        with self._limits.holding(len(body)):
            if routes.gateway and _model_in(body) not in routes.listed:
                return await self._to_gateway(routes.gateway, request, body)
            exchange = Exchange(request, dialect, consumer, self._limits)
            exchange.load(body)
            self._policy.guard_stored_keys(exchange)
            try:
                self.preview(exchange, kind)
                chain = self._policy.chain(exchange)
                target, upstream = await self._client.send_with_failover(
                    chain, partial(forward, self._client, exchange, path)
                )
                return await relay_unparsed(upstream, target.provider, request, self._limits)
            finally:
                self._limits.in_flight -= exchange.reserved

    async def _list_models(self, request: web.Request, consumer: str | None) -> web.StreamResponse:
        """One listing that both SDKs read, after the models of the gateway behind."""
        routes, limits, theirs = self._policy.routes, self._limits, []
        if routes.gateway:
            with suppress(Rejection, *READ_ERRORS, TimeoutError, KeyError, TypeError):
                async with await send_to_gateway(self._client, routes.gateway, request, b"") as upstream:
                    if upstream.status != 200:
                        return await relay_unparsed(upstream, routes.gateway, request, limits)
                    with Deadline(limits.watchdog, routes.gateway.timeout):
                        listing = rawjson.value(await read_all(upstream.content))
                    theirs = [model for model in listing["data"] if model["id"] not in routes.listed]
        return _json({"object": "list", "data": [*theirs, *map(_listed, routes.listed)], "has_more": False})

    async def _get_model(self, request: web.Request, consumer: str | None) -> web.StreamResponse:
        routes, alias = self._policy.routes, request.match_info["alias"]
        if alias in routes.listed:
            return _json(_listed(alias))
        if routes.gateway:
            return await self._to_gateway(routes.gateway, request, b"")
        raise unknown_model(alias)

    async def _stored_response(self, request: web.Request, consumer: str | None) -> web.StreamResponse:
        """An id does not say which provider holds the response, so each that might is asked in turn."""
        policy = self._policy
        stores = [each for each in policy.routes.providers if each.kind.stores_responses]
        allowed = [each for each in stores if not each.spends_key or policy.may_spend_keys(request)]
        if not allowed:
            return await self._unknown_path(request, consumer)
        chain = tuple(Target(provider, "") for provider in allowed)
        target, upstream = await self._client.send_with_failover(
            chain, partial(self._ask_for_response, request), should_fail_over=lambda status: status >= 400
        )
        return await relay_unparsed(upstream, target.provider, request, self._limits)

    def _ask_for_response(self, request: web.Request, target: Target) -> Awaitable[ClientResponse]:
        provider = target.provider
        return self._client.request(
            request.method,
            provider,
            provider.url_of(request.path.removeprefix("/v1")).extend_query(request.query),
            headers_for_provider(self._client, provider, RESPONSES, request),
        )

    async def _unknown_path(self, request: web.Request, consumer: str | None) -> web.StreamResponse:
        if not (gateway := self._policy.routes.gateway):
            raise Rejection(404, f"There is no {request.method} {request.path[:200]}.", code="not_found")
        body = await self._limits.read_body(request)
        with self._limits.holding(len(body)):
            return await self._to_gateway(gateway, request, body)

    async def _to_gateway(self, gateway: Provider, request: web.Request, body: bytes) -> web.StreamResponse:
        upstream = await send_to_gateway(self._client, gateway, request, body)
        return await relay_unparsed(upstream, gateway, request, self._limits)


def _model_in(body: bytes) -> object:
    with suppress(ValueError):
        rawjson.check_size(body)
        return rawjson.value(rawjson.fields(body).get("model"))
    return None


def _json(data: object) -> web.Response:
    return web.Response(body=rawjson.encode(data), content_type="application/json")


def _listed(alias: str) -> dict[str, object]:
    for_openai = {"id": alias, "object": "model", "created": 0, "owned_by": "abgate"}
    return {**for_openai, "type": "model", "display_name": alias, "created_at": "1970-01-01T00:00:00Z"}
