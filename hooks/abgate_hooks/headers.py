"""Which headers cross the gateway."""

import re
from collections.abc import Iterable, Iterator, Mapping

from aiohttp import hdrs
from multidict import CIMultiDict, CIMultiDictProxy, istr

REQUEST_ID = istr("x-request-id")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\n-\x1f\x7f]")

# These describe one connection, or a body as it was before aiohttp decompressed it.
HOP_BY_HOP = tuple(
    istr(name)
    for name in (
        "accept-encoding",
        "connection",
        "content-encoding",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    )
)


def present(headers: Mapping[str, str], names: Iterable[str]) -> Iterator[str]:
    """Those of `names` that are among `headers`, found without a loop in Python."""
    return filter(headers.__contains__, names)


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """A copy without the headers that hold for one hop only."""
    kept = headers.copy()
    for name in present(headers, HOP_BY_HOP):
        del kept[name]
    for named in headers.getall(hdrs.CONNECTION, ()):
        if named != "keep-alive":
            for part in named.split(","):
                kept.popall(part.strip(), None)
    return kept


def can_be_sent(headers: CIMultiDict[str]) -> bool:
    """aiohttp's client takes control characters in a header, which its server then refuses to write."""
    values = "".join(headers.values())
    return values.isprintable() or not _CONTROL_CHARACTER.search(values)


def presented_key(headers: CIMultiDictProxy[str]) -> str:
    """The caller's key, whether it came as a Bearer token or as x-api-key."""
    scheme, _, token = headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")
