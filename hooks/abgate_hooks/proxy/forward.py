"""What a caller's request looks like on its way to a provider."""

from collections.abc import Awaitable, MutableMapping

from aiohttp import ClientResponse, hdrs, web
from multidict import CIMultiDict
from yarl import URL

from abgate_hooks.dialects import Dialect
from abgate_hooks.exchange import Exchange
from abgate_hooks.headers import REQUEST_ID, end_to_end, present
from abgate_hooks.proxy.client import VIA, ProviderClient
from abgate_hooks.proxy.routes import Provider, Target


def forward(
    client: ProviderClient, exchange: Exchange, path: str, target: Target
) -> Awaitable[ClientResponse]:
    request, provider = exchange.request, target.provider
    url, headers = provider.url_of(path), headers_for_provider(client, provider, exchange.dialect, request)
    body = None
    if provider.kind.is_gateway:
        headers[REQUEST_ID] = exchange.request_id
        headers.setdefault(hdrs.CONTENT_TYPE, "application/json")
        if request.query_string:
            url = url.extend_query(request.query)
        if target.model == exchange.alias:
            body = exchange.unchanged_body
    elif request.query_string == "beta=true":  # how Anthropic's SDK asks for its beta API
        url = url.extend_query(request.query)
    body = body or exchange.body(target.model, joined=provider.kind.joined)
    return client.request("POST", provider, url, headers, body)


def headers_for_provider(
    client: ProviderClient, provider: Provider, dialect: Dialect, request: web.Request
) -> MutableMapping[str, str]:
    if provider.kind.is_gateway:
        return gateway_headers(client, provider, request)
    headers, theirs = client.own_headers(provider, dialect), request.headers
    for name in present(theirs, provider.passed_headers):
        headers[name] = ", ".join(theirs.getall(name))
    if "anthropic-beta" in provider.headers and "anthropic-beta" in theirs:
        headers["anthropic-beta"] += f", {provider.headers['anthropic-beta']}"
    if VIA in theirs:
        headers[VIA] = f"{theirs[VIA]}, {client.identity}"
    return headers


def gateway_headers(client: ProviderClient, gateway: Provider, request: web.Request) -> CIMultiDict[str]:
    """The gateway checks the caller's own credentials, so it gets none of the stored ones."""
    headers = end_to_end(request.headers)
    headers.update(gateway.plain_headers)
    headers[VIA] = ", ".join([*headers.getall(VIA, ()), client.identity])
    return headers


def gateway_url(gateway: Provider, request: web.Request) -> URL:
    """The caller's path and query below the gateway's address, exactly as they were spelled."""
    return URL(f"{str(gateway.root.with_query(None)).rstrip('/')}{request.rel_url.raw_path_qs}", encoded=True)
