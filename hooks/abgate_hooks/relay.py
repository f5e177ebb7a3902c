"""Passing a provider's answer to the caller."""

from time import monotonic
from typing import TYPE_CHECKING

from aiohttp import ClientError, ClientResponse, hdrs, web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict

from abgate_hooks.dialects.base import error_frame
from abgate_hooks.headers import end_to_end
from abgate_hooks.limits import MAX_BODY
from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline

if TYPE_CHECKING:
    from abgate_hooks.exchange import Exchange

BROKEN = (ClientError, HttpProcessingError, ValueError)  # how reading from a provider fails
_SOCKET_BUFFER = 1 << 16  # up to this size, a write never waits for the caller


async def relay(
    exchange: "Exchange", upstream: ClientResponse, timeout: float, secret: str | None
) -> web.StreamResponse:
    headers = end_to_end(upstream.headers)
    headers.popall(hdrs.SET_COOKIE, None)  # it belongs to the gateway's session with the provider
    headers.update(exchange.headers)
    exchange.status = upstream.status
    try:
        if upstream.status == 200 and headers.get(hdrs.CONTENT_TYPE, "").startswith("text/event-stream"):
            return await _relay_stream(exchange, upstream, headers, timeout)
        return await _relay_whole(exchange, upstream, headers, timeout, secret)
    finally:
        upstream.release()  # with the answer unread, this drops the connection and so the provider's work


async def read_whole(upstream: ClientResponse) -> bytes:
    pieces, size = [], 0
    while piece := await upstream.content.readany():
        pieces.append(piece)
        size += len(piece)
        if size > MAX_BODY:
            raise ValueError(f"it is over {MAX_BODY >> 20} MiB")
    return b"".join(pieces)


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
                body = await read_whole(upstream)
    except TimeoutError:
        message = f"The provider did not finish its answer within {timeout:g} s."
        raise Rejection(504, message, code="provider_timeout") from None
    except BROKEN as error:
        raise Rejection(502, _broke_off(error), code="provider_error") from None
    if upstream.status >= 300:
        body = blank(secret, body)
    else:
        exchange.answer.read_whole(body)
        if not exchange.answer.finished:
            raise Rejection(502, "The provider's answer is not a JSON object.", code="provider_error")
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
    exchange: "Exchange", upstream: ClientResponse, headers: CIMultiDict[str], timeout: float
) -> web.StreamResponse:
    headers["x-accel-buffering"] = "no"  # or an nginx in front would hold the frames back
    response = web.StreamResponse(headers=headers)
    answer, patience = exchange.answer, exchange.limits.caller_timeout
    read, read_chunk, write = upstream.content.readany, answer.read_chunk, response.write
    problem = "The provider's stream ended before the answer was complete."
    writing = True  # whose fault a failure is: a write to a closed socket raises a ClientError too
    try:
        await response.prepare(exchange.request)
        writing = False
        with Deadline(exchange.limits.watchdog, timeout) as deadline:
            while chunk := await read():
                if frames := read_chunk(chunk):
                    writing, deadline.at = True, monotonic() + patience
                    await write(frames)
                    writing, deadline.at = False, monotonic() + timeout
    except TimeoutError:
        problem = f"The provider sent no frame for {timeout:g} s."
    except (*BROKEN, ConnectionError) as error:
        problem = _broke_off(error)
    if not writing:
        ending = answer.read_end()
        if not answer.finished and not answer.failed:  # an SDK takes a quiet end for a whole answer
            answer.failed, ending = True, error_frame(problem)
        try:
            with Deadline(exchange.limits.watchdog, patience):
                await response.write_eof(ending)
            return response
        except (TimeoutError, ConnectionError):
            pass
    _hang_up(exchange)
    return response


def _broke_off(error: Exception) -> str:
    cause = str(error) if type(error) is ValueError else type(error).__name__
    return f"The provider's answer broke off: {cause}."


def _hang_up(exchange: "Exchange") -> None:
    """Reclaim the connection of a caller who has left or stopped reading."""
    exchange.outcome = "aborted"
    if transport := exchange.request.transport:
        transport.abort()
