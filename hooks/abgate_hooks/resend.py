"""Retrying a request with the URL and headers that the host used the first time."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientError, ClientResponse, ClientSession, ClientTimeout, RequestInfo
from yarl import URL

from abgate_hooks.headers import end_to_end
from abgate_hooks.rejection import Rejection


@asynccontextmanager
async def resend(
    first: RequestInfo, body: bytes, more_headers: Mapping[str, str], timeout: float
) -> AsyncIterator[ClientResponse | None]:
    """None where the provider cannot be reached without the host's own session."""
    headers = end_to_end(first.headers)
    headers.popall("idempotency-key", None)  # under it, the provider would repeat its refusal
    for name, value in more_headers.items():
        headers[name] = ",".join([*headers.getall(name, ()), value])
    async with ClientSession(timeout=ClientTimeout(sock_connect=10, sock_read=timeout)) as session:
        try:
            upstream = await session.post(
                first.url, data=body, headers=headers, allow_redirects=False, proxy=proxy_for(first.url)
            )
        except (ClientError, TimeoutError):
            upstream = None
        yield upstream


def proxy_for(url: URL) -> URL | None:
    """The proxy that the environment names for an address, read as the providers' SDKs read it."""
    proxies = getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    exempt = (entry.strip() for entry in proxies.get("no", "").split(","))
    if not named or proxy_bypass(f"{url.host}:{url.port}") or any(_covers(entry, url) for entry in exempt):
        return None
    with suppress(ValueError):
        if (proxy := URL(named if "://" in named else f"http://{named}")).scheme in ("http", "https"):
            return proxy
    message = (
        "The environment names a proxy that cannot be used: only an HTTP proxy, as http://HOST:PORT, can."
    )
    raise Rejection(502, message, code="provider_unreachable", headers={"x-should-retry": "false"})


def _covers(entry: str, url: URL) -> bool:
    """The entries of NO_PROXY that urllib passes over: a wildcard, a network and a URL."""
    host = url.host or ""
    with suppress(ValueError):
        if entry == "*" or entry.startswith("*."):
            return host.endswith(entry[1:].lower())
        if "://" not in entry:
            return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
        named = URL(entry)
        return (
            named.scheme in (url.scheme, "all")
            and named.host == host
            and named.explicit_port in (None, url.port)
        )
    return False
