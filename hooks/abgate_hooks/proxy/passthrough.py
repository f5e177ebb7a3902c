"""Requests that abgate knows nothing about, for the gateway behind it."""

from time import monotonic

from aiohttp import ClientResponse, web

from abgate_hooks.headers import end_to_end
from abgate_hooks.limits import Limits
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.forward import gateway_headers, gateway_url
from abgate_hooks.proxy.routes import Provider, Target
from abgate_hooks.relay import BROKEN
from abgate_hooks.watchdog import Deadline


async def send_on(
    client: ProviderClient, gateway: Provider, request: web.Request, limits: Limits
) -> ClientResponse:
    body = await limits.read_body(request) or None
    _, upstream = await client.first_answer(
        (Target(gateway, ""),),
        lambda _: client.session.request(
            request.method,
            gateway_url(gateway, request),
            data=body,
            headers=gateway_headers(client, request),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
            allow_redirects=False,
        ),
    )
    return upstream


async def copy_back(
    upstream: ClientResponse, gateway: Provider, request: web.Request, limits: Limits
) -> web.StreamResponse:
    response = web.StreamResponse(status=upstream.status, headers=end_to_end(upstream.headers))
    try:
        with Deadline(limits.watchdog, gateway.timeout) as deadline:
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                deadline.at = monotonic() + limits.caller_timeout
                await response.write(chunk)
                deadline.at = monotonic() + gateway.timeout
            await response.write_eof()
    except (*BROKEN, TimeoutError, ConnectionError):
        if request.transport:  # the only way left to tell the caller that the answer is not whole
            request.transport.abort()
    finally:
        upstream.release()
    return response
