"""How large bodies may be, each and all together, and how long a caller may stall."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import StreamReader, hdrs, web
from aiohttp.http import HttpProcessingError

from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline, Watchdog

MAX_BODY = 64 << 20
MAX_IN_FLIGHT = 256 << 20
_SMALL_BODY = 1 << 20  # small bodies may exceed the in-flight limit by half, so large ones cannot starve them
_CLOSE = {"Connection": "close"}


class TooLarge(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"is over {limit / (1 << 20):g} MiB")


class _Overloaded(Exception):
    pass


@dataclass(slots=True)
class Limits:
    max_body: int = MAX_BODY
    caller_timeout: float = 60
    max_in_flight: int = MAX_IN_FLIGHT
    in_flight: int = 0  # bytes of the bodies that are being read or answered
    watchdog: Watchdog = field(default_factory=Watchdog)
    uploading: set[web.RequestHandler] = field(default_factory=set)  # connections whose body is on its way

    async def read_body(self, request: web.Request) -> bytes:
        """The request's body, decompressed. Raises Rejection where it is too large, too slow or broken."""
        length, compressed = request.content_length, hdrs.CONTENT_ENCODING in request.headers
        try:
            if (length or 0) > self.max_body:
                raise TooLarge(self.max_body)
            # request.read() caches the body for the host. But it enforces the app's client_max_size (1 MiB by
            # default) and decompresses in steps of that size, so large or compressed bodies are read in
            # pieces, which count against the limit as they arrive.
            plain = (
                length is not None and length <= min(request.client_max_size, _SMALL_BODY) and not compressed
            )
            if (plain and request.content.is_eof()) or not request.can_read_body:  # or was read before
                self._check_capacity(length or 0, length or 0)
                return await request.read()
            self.uploading.add(request.protocol)
            try:
                with Deadline(self.watchdog, self.caller_timeout):
                    return await (self._read_plain(request) if plain else self._read_pieces(request))
            finally:
                self.uploading.discard(request.protocol)
        except TooLarge as error:
            if compressed:
                _stop_reading_body(request)
            raise Rejection(
                413, f"The request body {error}.", code="request_too_large", headers=_CLOSE
            ) from None
        except _Overloaded:
            if compressed:
                _stop_reading_body(request)
            raise self._refusal() from None
        except TimeoutError:
            _stop_reading_body(request)
            message = f"The request body did not arrive within {self.caller_timeout:g} s."
            raise Rejection(408, message, code="request_timeout", headers=_CLOSE) from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Rejection(400, "The request body does not match its encoding.") from None
        except ConnectionError:  # the caller has gone; this only avoids a traceback in the log
            raise Rejection(400, "The request body broke off.") from None

    def reserve(self, more: int, *, besides: int) -> None:
        """Count `more` bytes for a request that holds `besides` already. Raises Rejection past the limit."""
        size, capacity = besides + more, max(self.max_in_flight, self.max_body)
        if size > capacity:
            raise Rejection(
                413, f"Once expanded, the request {TooLarge(capacity)}.", code="request_too_large"
            )
        try:
            self._check_capacity(size, more)
        except _Overloaded:
            raise self._refusal() from None
        self.in_flight += more

    def _refusal(self) -> Rejection:
        message = f"The gateway holds {self.in_flight >> 20} MiB of requests already. Try again shortly."
        return Rejection(503, message, code="overloaded", headers={**_CLOSE, "Retry-After": "1"})

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        self.in_flight += size
        try:
            yield
        finally:
            self.in_flight -= size

    async def _read_plain(self, request: web.Request) -> bytes:
        length = request.content_length or 0
        self._check_capacity(length, length)
        self.in_flight += length  # not `holding`, which is too slow for a path that most requests take
        try:
            return await request.read()
        finally:
            self.in_flight -= length

    async def _read_pieces(self, request: web.Request) -> bytes:
        pieces, size = [], 0
        try:
            while piece := await request.content.readany():
                if size + len(piece) > self.max_body:
                    raise TooLarge(self.max_body)
                self._check_capacity(size + len(piece), len(piece))
                pieces.append(piece)
                size += len(piece)
                self.in_flight += len(piece)
            return b"".join(pieces)
        finally:
            self.in_flight -= size
            pieces.clear()  # an exception's traceback would keep them alive

    def _check_capacity(self, size: int, more: int) -> None:
        """Raise _Overloaded unless `more` bytes of a body of `size` fit within the in-flight limit."""
        capacity = max(self.max_in_flight, self.max_body)
        if self.in_flight + more > (capacity if size > _SMALL_BODY else 1.5 * capacity):
            raise _Overloaded


async def read_all(content: StreamReader, limit: int = MAX_BODY) -> bytes:
    pieces, size = [], 0
    while piece := await content.readany():
        pieces.append(piece)
        size += len(piece)
        if size > limit:
            raise TooLarge(limit)
    return b"".join(pieces)


def _stop_reading_body(request: web.Request) -> None:
    """After answering, aiohttp would go on reading the body, and inflating it, until a time-out of 10 s."""
    request.content.set_exception(TimeoutError())
