"""Passing a provider's answer to the caller."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from time import monotonic

from aiohttp import ClientError, ClientResponse, hdrs, web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict, istr

from abgate_hooks.answer import Answer
from abgate_hooks.headers import can_be_sent, end_to_end
from abgate_hooks.limits import Limits, TooLarge, read_all
from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline

Secrets = str | Iterable[str] | None

READ_ERRORS = (ClientError, HttpProcessingError, ValueError)  # how reading from a provider fails
_SOCKET_BUFFER = 1 << 16  # up to this size, a write never waits for the caller
# A browser would apply these to the gateway's own origin.
_ORIGIN_SPECIFIC_HEADERS = (hdrs.SET_COOKIE, istr("alt-svc"), istr("strict-transport-security"))


@dataclass(slots=True)
class Relay:
    """Answers `request` with what a provider sends, and shows the bytes to `answer` as they pass."""

    request: web.Request
    answer: Answer
    limits: Limits
    own_headers: Mapping[str, str]
    timeout: float
    secrets: Secrets
    same_site: bool

    async def run(self, upstream: ClientResponse) -> web.StreamResponse:
        try:
            headers = headers_for_caller(upstream, same_site=self.same_site)
            headers.update(self.own_headers)
            if upstream.status == 200 and headers.get(hdrs.CONTENT_TYPE, "").startswith("text/event-stream"):
                return await self._stream(upstream, headers)
            content = upstream.content
            body = content.read_nowait() if content.is_eof() else await self._read_whole(upstream)
            response = web.Response(
                status=upstream.status, headers=headers, body=self._checked(upstream, body)
            )
            if len(body) > _SOCKET_BUFFER:
                await self._finish(response)
            return response
        except READ_ERRORS as error:
            raise _read_failure(error) from None
        finally:
            upstream.release()  # with the answer unread, this drops the connection and so the provider's work

    async def _read_whole(self, upstream: ClientResponse) -> bytes:
        try:
            with Deadline(self.limits.watchdog, self.timeout):
                return await read_all(upstream.content)
        except TimeoutError:
            message = f"The provider did not finish its answer within {self.timeout:g} s."
            raise Rejection(504, message, code="provider_timeout") from None

    def _checked(self, upstream: ClientResponse, body: bytes) -> bytes:
        answer = self.answer
        if upstream.status >= 300:
            answer.read_error(body)
            return redact(self.secrets, body)
        answer.read_whole(body)
        if not answer.finished:
            raise Rejection(502, "The provider's answer is not a JSON object.", code="provider_error")
        return redact(self.secrets, body) if answer.failure else body

    async def _stream(self, upstream: ClientResponse, headers: CIMultiDict[str]) -> web.StreamResponse:
        headers["x-accel-buffering"] = "no"  # or an nginx in front would hold the frames back
        response = web.StreamResponse(headers=headers)
        answer, timeout, caller_timeout = self.answer, self.timeout, self.limits.caller_timeout
        read, read_chunk, write = upstream.content.readany, answer.read_chunk, response.write
        problem = None
        writing = True  # tells a caller's failure from a provider's: both can raise ClientError
        try:
            await response.prepare(self.request)
            writing = False
            with Deadline(self.limits.watchdog, timeout) as deadline:
                while chunk := await read():
                    if frames := read_chunk(chunk):
                        writing, deadline.at = True, monotonic() + caller_timeout
                        await write(redact(self.secrets, frames) if answer.failure else frames)
                        writing, deadline.at = False, monotonic() + timeout
        except TimeoutError:
            problem = Rejection(
                504, f"The provider sent no frame for {timeout:g} s.", code="provider_timeout"
            )
        except (*READ_ERRORS, ConnectionError) as error:
            problem = _read_failure(error)
        if writing:
            abort_connection(self.request)
        else:
            await self._finish(response, redact(self.secrets, answer.read_end(problem)))
        return response

    async def _finish(self, response: web.StreamResponse, last: bytes = b"") -> None:
        """Left to aiohttp, this write would wait for ever on a caller who has stopped reading."""
        try:
            with Deadline(self.limits.watchdog, self.limits.caller_timeout):
                await response.prepare(self.request)
                await response.write_eof(last)
        except (TimeoutError, ConnectionError):
            abort_connection(self.request)


def headers_for_caller(upstream: ClientResponse, *, same_site: bool) -> CIMultiDict[str]:
    """Raises Rejection for an answer that must not reach the caller."""
    headers = end_to_end(upstream.headers)
    if not can_be_sent(headers):
        raise Rejection(502, "The provider's answer has a malformed header.", code="provider_error")
    if not same_site:
        if 300 <= upstream.status < 400:  # an SDK would follow it, with the caller's key
            message = f"The provider answered with a redirect ({upstream.status}). Check its base_url."
            raise Rejection(502, message, code="provider_redirect", headers={"x-should-retry": "false"})
        for name in _ORIGIN_SPECIFIC_HEADERS:
            headers.popall(name, None)
    return headers


def unsent_error_body(response: web.StreamResponse) -> bytes:
    """The body of a 400 or 404 that the caller has not got yet, so that another try can take its place."""
    if response.status in (400, 404) and isinstance(response, web.Response) and not response.prepared:
        return response.body if isinstance(response.body, bytes) else b""
    return b""


def redact(secrets: Secrets, body: bytes) -> bytes:
    """Some providers repeat the key that they refuse. A very short one is a placeholder, not a secret."""
    for secret in (secrets,) if isinstance(secrets, str) else secrets or ():
        if len(secret) >= 8:
            body = body.replace(secret.encode(), b"[redacted]")
    return body


def abort_connection(request: web.Request) -> None:
    """Reclaim the connection of a caller who has left or stopped reading."""
    if transport := request.transport:
        transport.abort()


def _read_failure(error: Exception) -> Rejection:
    message = f"The provider's answer broke off: {type(error).__name__}."
    if isinstance(error, TooLarge):
        message = f"The provider's answer, or one frame of it, {error}."
    return Rejection(502, message, code="provider_error")
