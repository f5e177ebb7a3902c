"""How large a body may be, and how long a caller may stall."""

from dataclasses import dataclass, field

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from abgate_hooks.rejection import Rejection
from abgate_hooks.watchdog import Deadline, Watchdog

MAX_BODY = 64 << 20


@dataclass(slots=True)
class Limits:
    max_body: int = MAX_BODY
    caller_timeout: float = 60
    watchdog: Watchdog = field(default_factory=Watchdog)

    async def read_body(self, request: web.Request) -> bytes:
        """The request's body, decompressed. Raises Rejection where it is too large, too slow or broken."""
        try:
            if request.client_max_size != self.max_body:
                request = self._with_own_limit(request)
            if request.content.is_eof():  # all here already, as a small request is
                return await request.read()
            if (request.content_length or 0) > self.max_body:
                raise web.HTTPRequestEntityTooLarge(self.max_body)
            with Deadline(self.watchdog, self.caller_timeout):
                return await request.read()
        except web.HTTPRequestEntityTooLarge:
            message = f"The request body is over {self.max_body / (1 << 20):g} MiB."
            raise Rejection(413, message, code="request_too_large") from None
        except TimeoutError:
            message = f"The request body did not arrive within {self.caller_timeout:g} s."
            raise Rejection(408, message, code="request_timeout") from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Rejection(400, "The request body does not match its encoding.") from None

    def _with_own_limit(self, request: web.Request) -> web.Request:
        """aiohttp's default limit of 1 MiB is less than one image, and only a clone can have another."""
        length = request.content_length
        within_both = length is not None and length <= min(request.client_max_size, self.max_body)
        if (within_both and hdrs.CONTENT_ENCODING not in request.headers) or not request.can_read_body:
            return request
        return request.clone(client_max_size=self.max_body)
