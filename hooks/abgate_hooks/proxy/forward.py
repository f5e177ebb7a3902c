"""What a caller's request looks like on its way to a provider."""

from collections.abc import Awaitable

from aiohttp import ClientResponse, hdrs, web
from multidict import CIMultiDict, istr
from yarl import URL

from abgate_hooks.exchange import Exchange
from abgate_hooks.headers import REQUEST_ID, end_to_end
from abgate_hooks.proxy.client import VIA, ProviderClient
from abgate_hooks.proxy.routes import Provider, Target

# Any other header might be a credential, which only a gateway may see.
_FOR_PROVIDERS = tuple(
    istr(name)
    for name in (
        "anthropic-beta",
        "anthropic-version",
        "anthropic-workspace-id",
        "idempotency-key",
        "openai-beta",
        "traceparent",
        "user-agent",
    )
)


def forward(
    client: ProviderClient, exchange: Exchange, untouched: bytes | None, target: Target
) -> Awaitable[ClientResponse]:
    request, provider = exchange.request, target.provider
    url = provider.urls[exchange.dialect.path]
    headers: CIMultiDict[str] | dict[str, str]
    if provider.kind.is_gateway:
        headers = gateway_headers(client, request)
        headers[REQUEST_ID] = exchange.request_id
        headers.setdefault(hdrs.CONTENT_TYPE, "application/json")
        if request.query_string:
            url = url.extend_query(request.query)
    else:
        headers = client.own_headers(provider, exchange.dialect)
        theirs = request.headers
        for name in _FOR_PROVIDERS:
            if name in theirs:
                headers[name] = ", ".join(theirs.getall(name))
        if VIA in theirs:
            headers[VIA] = f"{theirs[VIA]}, {client.identity}"
        if request.query_string == "beta=true":  # how Anthropic's SDK asks for its beta API
            url = url.extend_query(request.query)
    body = untouched or exchange.body(target.model, joined=provider.kind.joined)
    return client.session.post(url, data=body, headers=headers, allow_redirects=False)


def gateway_headers(client: ProviderClient, request: web.Request) -> CIMultiDict[str]:
    headers = end_to_end(request.headers)
    headers[VIA] = ", ".join([*headers.getall(VIA, ()), client.identity])
    return headers


def gateway_url(gateway: Provider, request: web.Request) -> URL:
    """The caller's path and query below the gateway's address, exactly as they were spelled."""
    return URL(f"{str(gateway.root.with_query(None)).rstrip('/')}{request.rel_url.raw_path_qs}", encoded=True)
