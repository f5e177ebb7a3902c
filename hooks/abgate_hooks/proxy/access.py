"""Who a caller is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address

from aiohttp import hdrs, web

from abgate_hooks.headers import presented_key
from abgate_hooks.rejection import Rejection


@dataclass(frozen=True, slots=True)
class Access:
    consumers: Mapping[str, str] = field(default_factory=dict, repr=False)  # names, by key
    consumer_header: str | None = None
    allow_anonymous: bool = False

    def consumer(self, request: web.Request) -> str | None:
        """The caller's name. Where consumers are declared, anyone else is refused."""
        if not self.consumers:
            return request.headers.get(self.consumer_header) if self.consumer_header else None
        if name := self.consumers.get(presented_key(request.headers)):
            return name
        message = "The API key is missing or unknown. Send a consumer's key as a Bearer token or x-api-key."
        raise Rejection(401, message, code="invalid_api_key")

    def trusts_without_key(self, request: web.Request) -> bool:
        return not self.consumers and (self.allow_anonymous or is_local(request))


def is_local(request: web.Request) -> bool:
    """A program on this machine: not a web page in its browser, nor a stranger behind its reverse proxy."""
    headers = request.headers
    if hdrs.ORIGIN in headers or hdrs.FORWARDED in headers or hdrs.X_FORWARDED_FOR in headers:
        return False
    return _both_loopback(request.remote or "", headers.get(hdrs.HOST, ""))


@lru_cache(maxsize=64)
def _both_loopback(peer: str, host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return is_loopback(peer) and is_loopback(name)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
