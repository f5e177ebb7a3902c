"""Passing a provider's answer to the caller."""

from time import monotonic
from typing import TYPE_CHECKING

from aiohttp import ClientError, ClientResponse, hdrs, web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict, istr

from abgate_hooks.headers import can_be_sent, end_to_end
from abgate_hooks.limits import TooLarge, read_all
from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline

if TYPE_CHECKING:
    from abgate_hooks.exchange import Exchange

BROKEN = (ClientError, HttpProcessingError, ValueError)  # how reading from a provider fails
_SOCKET_BUFFER = 1 << 16  # up to this size, a write never waits for the caller
# A caller would take these to be about the gateway's own address.
_ABOUT_ITS_SITE = (hdrs.SET_COOKIE, istr("alt-svc"), istr("strict-transport-security"))


async def relay(
    exchange: "Exchange", upstream: ClientResponse, timeout: float, secret: str | None, same_site: bool
) -> web.StreamResponse:
    headers = end_to_end(upstream.headers)
    if not same_site:
        for name in _ABOUT_ITS_SITE:
            headers.popall(name, None)
    headers.update(exchange.headers)
    exchange.status = upstream.status
    try:
        if not can_be_sent(headers):
            raise Rejection(502, "The provider's answer has a malformed header.", code="provider_error")
        if 300 <= upstream.status < 400 and not same_site:  # an SDK would follow it, with the caller's key
            message = f"The provider answered with a redirect ({upstream.status}). Check its base_url."
            raise Rejection(502, message, code="provider_redirect", headers={"x-should-retry": "false"})
        if upstream.status == 200 and headers.get(hdrs.CONTENT_TYPE, "").startswith("text/event-stream"):
            return await _relay_stream(exchange, upstream, headers, timeout, secret)
        return await _relay_whole(exchange, upstream, headers, timeout, secret)
    finally:
        upstream.release()  # with the answer unread, this drops the connection and so the provider's work


def blank(secret: str | None, body: bytes) -> bytes:
    """Some providers repeat the key that they refuse. A very short one is a placeholder, not a secret."""
    return body.replace(secret.encode(), b"[redacted]") if secret and len(secret) >= 8 else body


async def _relay_whole(
    exchange: "Exchange",
    upstream: ClientResponse,
    headers: CIMultiDict[str],
    timeout: float,
    secret: str | None,
) -> web.StreamResponse:
    limits = exchange.limits
    try:
        if upstream.content.is_eof():
            body = upstream.content.read_nowait()
        else:
            with Deadline(limits.watchdog, timeout):
                body = await read_all(upstream.content)
    except TimeoutError:
        message = f"The provider did not finish its answer within {timeout:g} s."
        raise Rejection(504, message, code="provider_timeout") from None
    except BROKEN as error:
        raise Rejection(502, _broke_off(error), code="provider_error") from None
    if upstream.status < 300:
        exchange.answer.read_whole(body)
        if not exchange.answer.finished:
            raise Rejection(502, "The provider's answer is not a JSON object.", code="provider_error")
    if upstream.status >= 300 or exchange.answer.failure:
        body = blank(secret, body)
    response = web.Response(status=upstream.status, headers=headers, body=body)
    if len(body) > _SOCKET_BUFFER:
        try:
            with Deadline(limits.watchdog, limits.caller_timeout):
                await response.prepare(exchange.request)
                await response.write_eof()
        except (TimeoutError, ConnectionError):
            _hang_up(exchange)
    return response


async def _relay_stream(
    exchange: "Exchange",
    upstream: ClientResponse,
    headers: CIMultiDict[str],
    timeout: float,
    secret: str | None,
) -> web.StreamResponse:
    headers["x-accel-buffering"] = "no"  # or an nginx in front would hold the frames back
    response = web.StreamResponse(headers=headers)
    answer, patience = exchange.answer, exchange.limits.caller_timeout
    read, read_chunk, write = upstream.content.readany, answer.read_chunk, response.write
    problem = None
    writing = True  # whose fault a failure is: a write to a closed socket raises a ClientError too
    try:
        await response.prepare(exchange.request)
        writing = False
        with Deadline(exchange.limits.watchdog, timeout) as deadline:
            while chunk := await read():
                if frames := read_chunk(chunk):
                    writing, deadline.at = True, monotonic() + patience
                    await write(blank(secret, frames) if answer.failure else frames)
                    writing, deadline.at = False, monotonic() + timeout
    except TimeoutError:
        problem = f"The provider sent no frame for {timeout:g} s."
    except (*BROKEN, ConnectionError) as error:
        problem = _broke_off(error)
    if not writing:
        ending = blank(secret, answer.read_end(problem))
        try:
            with Deadline(exchange.limits.watchdog, patience):
                await response.write_eof(ending)
            return response
        except (TimeoutError, ConnectionError):
            pass
    _hang_up(exchange)
    return response


def _broke_off(error: Exception) -> str:
    if isinstance(error, TooLarge):
        return f"The provider's answer, or one frame of it, {error}."
    return f"The provider's answer broke off: {type(error).__name__}."


def _hang_up(exchange: "Exchange") -> None:
    """Reclaim the connection of a caller who has left or stopped reading."""
    exchange.outcome = "aborted"
    if transport := exchange.request.transport:
        transport.abort()
