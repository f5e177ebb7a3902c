"""Requests and answers that abgate passes on without reading them."""

from time import monotonic

from aiohttp import ClientResponse, web

from abgate_hooks.limits import Limits, read_all
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.forward import gateway_headers, gateway_url
from abgate_hooks.proxy.routes import Provider, Target
from abgate_hooks.relay import READ_ERRORS, abort_connection, headers_for_caller, redact
from abgate_hooks.watchdog import Deadline


async def send_to_gateway(
    client: ProviderClient, gateway: Provider, request: web.Request, body: bytes
) -> ClientResponse:
    _, upstream = await client.send_with_failover(
        (Target(gateway, ""),),
        lambda _: client.session.request(
            request.method,
            gateway_url(gateway, request),
            data=body or None,
            headers=gateway_headers(client, gateway, request),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
            allow_redirects=False,
            proxy=gateway.proxy,
        ),
    )
    return upstream


async def relay_unparsed(
    upstream: ClientResponse, provider: Provider, request: web.Request, limits: Limits
) -> web.StreamResponse:
    async with upstream:
        headers = headers_for_caller(upstream, same_site=provider.kind.is_gateway)
        response = web.StreamResponse(status=upstream.status, headers=headers)
        try:
            with Deadline(limits.watchdog, provider.timeout) as deadline:
                await response.prepare(request)
                if upstream.status >= 400 and provider.spends_key:
                    await response.write(redact(provider.secrets, await read_all(upstream.content)))
                async for chunk in upstream.content.iter_any():
                    deadline.at = monotonic() + limits.caller_timeout
                    await response.write(chunk)
                    deadline.at = monotonic() + provider.timeout
                await response.write_eof()
        except (*READ_ERRORS, TimeoutError, ConnectionError):
            abort_connection(request)  # the only way left to tell the caller that the answer is not whole
        return response
