"""How large a body may be, and how long a caller may stall."""

from dataclasses import dataclass, field

from aiohttp import StreamReader, hdrs, web
from aiohttp.http import HttpProcessingError

from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline, Watchdog

MAX_BODY = 64 << 20
_CLOSE = {"Connection": "close"}


class TooLarge(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"is over {limit / (1 << 20):g} MiB")


@dataclass(slots=True)
class Limits:
    max_body: int = MAX_BODY
    caller_timeout: float = 60
    watchdog: Watchdog = field(default_factory=Watchdog)
    uploading: set[web.RequestHandler] = field(default_factory=set)  # connections whose body is on its way

    async def read_body(self, request: web.Request) -> bytes:
        """The request's body, decompressed. Raises Rejection where it is too large, too slow or broken."""
        length, compressed = request.content_length, hdrs.CONTENT_ENCODING in request.headers
        try:
            if (length or 0) > self.max_body:
                raise TooLarge(self.max_body)
            # read() keeps the body for the host, but it holds to the app's limit, by default less than one
            # image, and it inflates in steps as large as that limit.
            plain = length is not None and length <= request.client_max_size and not compressed
            if (plain and request.content.is_eof()) or not request.can_read_body:  # or was read before
                return await request.read()
            self.uploading.add(request.protocol)
            try:
                with Deadline(self.watchdog, self.caller_timeout):
                    return await (request.read() if plain else read_all(request.content, self.max_body))
            finally:
                self.uploading.discard(request.protocol)
        except TooLarge as error:
            if compressed:
                _give_up_on_the_rest(request)
            raise Rejection(
                413, f"The request body {error}.", code="request_too_large", headers=_CLOSE
            ) from None
        except TimeoutError:
            _give_up_on_the_rest(request)
            message = f"The request body did not arrive within {self.caller_timeout:g} s."
            raise Rejection(408, message, code="request_timeout", headers=_CLOSE) from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Rejection(400, "The request body does not match its encoding.") from None
        except ConnectionError:  # nobody reads this answer, but the host's log is spared a traceback
            raise Rejection(400, "The request body broke off.") from None


async def read_all(content: StreamReader, limit: int = MAX_BODY) -> bytes:
    pieces, size = [], 0
    while piece := await content.readany():
        pieces.append(piece)
        size += len(piece)
        if size > limit:
            raise TooLarge(limit)
    return b"".join(pieces)


def _give_up_on_the_rest(request: web.Request) -> None:
    """After answering, aiohttp would go on reading the body, and inflating it, until a time-out of 10 s."""
    request.content.set_exception(TimeoutError())
