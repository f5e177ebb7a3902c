"""The connections to providers, and failover between them."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from secrets import token_hex

import aiohttp
from aiohttp import ClientResponse
from yarl import URL

from abgate_hooks.dialects import MESSAGES, Dialect
from abgate_hooks.dialects.messages import DEFAULT_VERSION
from abgate_hooks.proxy.routes import Chain, Provider, Target
from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline, Watchdog

VIA = "x-abgate-via"  # the abgates that a request has passed through

log = logging.getLogger("abgate.proxy")


class ProviderClient:
    """Use it as an async context manager. `identity` is the same in all workers of one gateway."""

    session: aiohttp.ClientSession

    def __init__(self, identity: str | None = None) -> None:
        self.identity = identity or token_hex(8)
        self.watchdog = Watchdog()

    async def __aenter__(self) -> "ProviderClient":
        # aiohttp's defaults would cap the pool at 100, end a stream after 300 s and share cookies between
        # callers. A POST is not retried on a connection that the provider has just closed, so an idle one
        # is dropped before the 5 s after which uvicorn, and so most model servers, would close it.
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 16,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    def own_headers(
        self, provider: Provider, dialect: Dialect, anthropic_version: str = DEFAULT_VERSION
    ) -> dict[str, str]:
        """The headers of a request that goes out on the provider's stored key."""
        headers = {
            "content-type": "application/json",
            VIA: self.identity,
            **provider.credentials,
            **provider.headers,
        }
        if dialect is MESSAGES:
            headers.setdefault("anthropic-version", anthropic_version)
        return headers

    def request(
        self, method: str, provider: Provider, url: URL, headers: Mapping[str, str], body: bytes | None = None
    ) -> Awaitable[ClientResponse]:
        """A redirect is never followed, since some credentials would go along."""
        return self.session.request(
            method, url, data=body, headers=headers, allow_redirects=False, proxy=provider.proxy
        )

    async def send_with_failover(
        self,
        chain: Chain,
        send: Callable[[Target], Awaitable[ClientResponse]],
        should_fail_over: Callable[[int], bool] = lambda status: status >= 500 or status == 429,
    ) -> tuple[Target, ClientResponse]:
        """Try each target until one gives a status that needs no failover, or the last one answers."""
        for tries, target in enumerate(chain, 1):
            provider, is_last = target.provider, tries == len(chain)
            try:
                with Deadline(self.watchdog, provider.timeout):
                    upstream = await send(target)
            except (aiohttp.ClientError, TimeoutError) as error:
                failure = _unreachable(provider, error)
                log.warning("%s", failure)
                if is_last:
                    raise failure from None
            else:
                if is_last or not should_fail_over(upstream.status):
                    break
                upstream.release()
        return target, upstream


def _unreachable(provider: Provider, error: Exception) -> Rejection:
    """aiohttp's own messages may hold the address, and so a credential in it."""
    if not isinstance(error, aiohttp.ClientError):
        message = f"The provider {provider.name!r} did not answer within {provider.timeout:g} s."
        return Rejection(504, message, code="provider_timeout")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        fault = "could not be reached through the proxy that the environment names"
    elif isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        fault = "could not be reached"
    elif isinstance(error, aiohttp.ClientResponseError):
        fault = "did not answer in HTTP"
    else:
        fault = "closed the connection without an answer"
    message = f"The provider {provider.name!r} {fault} ({type(error).__name__})."
    return Rejection(502, message, code="provider_unreachable")
