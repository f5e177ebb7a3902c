"""One request and its answer, as hooks and the host's handler see them."""

from collections.abc import Coroutine, Mapping
from random import getrandbits
from time import monotonic, time_ns
from typing import Any, Literal

from aiohttp import ClientResponse, web

from abgate_hooks import rawjson
from abgate_hooks.answer import Answer
from abgate_hooks.dialects import Dialect
from abgate_hooks.document import Document
from abgate_hooks.headers import REQUEST_ID
from abgate_hooks.limits import Limits
from abgate_hooks.rejection import Rejection
from abgate_hooks.relay import Relay, Secrets, unsent_error_body
from abgate_hooks.resend import resend

Outcome = Literal["ok", "error", "aborted"]

_LONGEST_ID = 256
MAX_FIELDS = 1000  # a decoded field takes 20 times the bytes of a short one, until the request ends


class Exchange:
    """A pre-route hook may change `model`, `key`, `document` and `headers`, and keep notes in `state`.

    A post-response hook also finds `outcome`, `failure`, `status`, `latency`, `first_token` and `answer`.
    """

    __slots__ = (
        "alias",
        "answer",
        "consumer",
        "dialect",
        "document",
        "failed_over",
        "failure",
        "headers",
        "id_is_callers",
        "key",
        "latency",
        "limits",
        "model",
        "original",
        "other_models",
        "outcome",
        "provider_model",
        "rejected",
        "request",
        "request_id",
        "reserved",
        "started",
        "state",
        "status",
        "stream",
    )
    document: Document
    answer: Answer
    alias: str  # the model that the caller asked for
    model: str  # the alias to route to
    stream: bool
    original: bytes  # the body as the caller sent it

    def __init__(self, request: web.Request, dialect: Dialect, consumer: str | None, limits: Limits) -> None:
        given = request.headers.get(REQUEST_ID, "")
        self.id_is_callers = 0 < len(given) <= _LONGEST_ID and given.isprintable()
        self.request_id = given if self.id_is_callers else f"req_{time_ns() << 48 | getrandbits(48):028x}"
        self.key = self.request_id  # what canaries split on
        self.request = request
        self.dialect = dialect
        self.consumer = consumer
        self.limits = limits
        self.reserved = 0  # bytes in flight besides the body
        self.headers = dict.fromkeys(dialect.id_headers, self.request_id)  # added to the answer
        self.state: dict[object, Any] = {}
        self.other_models: tuple[str, ...] = ()  # aliases that may have answered this conversation before
        self.provider_model: str | None = None
        self.failed_over = False
        self.rejected = False  # the caller's own credentials were refused
        self.failure: str | None = None  # why it is not `ok`, without the caller's or the model's words
        self.outcome: Outcome = "error"
        self.status: int | None = None
        self.latency = 0.0  # seconds

    def load(self, body: bytes) -> None:
        """Take the request's body. Raises Rejection where it is not a request in this dialect."""
        self.started = monotonic()
        try:
            rawjson.check_size(body)
            fields = rawjson.fields(body)
            if len(fields) > MAX_FIELDS:
                fields.clear()  # the exception's traceback would keep them alive
                raise rawjson.TooCostly(f"has over {MAX_FIELDS:,} fields")
            model = rawjson.value(fields.get("model"))
            if type(model) is not str or not model:
                raise ValueError("'model' must be a string")
            self.dialect.check(fields)
        except rawjson.TooCostly as error:
            raise Rejection(413, f"The request body {error}.", code="request_too_large") from None
        except ValueError as error:
            raise malformed(error) from None
        self.original = body
        self.document = Document(self.dialect, fields)
        self.answer = Answer(self.dialect, fields)
        self.alias = self.model = model
        self.stream = rawjson.opens_with(fields.get("stream"), b"t")

    def reserve(self, size: int) -> None:
        """Count what a hook makes of the body among the bytes in flight. Raises Rejection past the limit."""
        self.limits.reserve(size, besides=len(self.original) + self.reserved)
        self.reserved += size

    @property
    def first_token(self) -> float | None:
        """Seconds until a stream's first token; None for an answer that was not streamed."""
        at = self.answer.first_token_at
        return None if at is None else at - self.started

    @property
    def unchanged_body(self) -> bytes | None:
        """The caller's own bytes, if no hook has changed the request."""
        changed = self.document.changed or self.model != self.alias or self.other_models
        return None if changed else self.original

    def body(self, model: str | None = None, *, joined: bool = False) -> bytes:
        """The request to send upstream, with the hooks' changes. A stream is asked for its usage.

        `joined` gives one leading system message, for a provider that takes no second one.
        """
        self.failed_over |= self.provider_model not in (None, model or self.model)
        self.provider_model = model or self.model
        try:
            fields = self.document.render(self.provider_model, joined=joined)
            if self.stream:
                self.answer.hide_usage = self.dialect.ask_for_usage(fields)
            return rawjson.encode(fields)
        except ValueError as error:
            raise malformed(error) from None

    def relay(
        self,
        upstream: ClientResponse,
        *,
        timeout: float = 600,
        secret: Secrets = None,
        same_site: bool = False,
    ) -> Coroutine[Any, Any, web.StreamResponse]:
        """Pass the provider's answer to the caller; a stream as it arrives.

        `timeout` bounds the wait for a whole answer, or for a stream's next frame.
        `secret` is blanked if an error repeats it. Cookies and redirects pass only with `same_site`,
        which is for a gateway that the caller's own credentials are meant for.
        """
        relay = Relay(
            self.request,
            self.answer,
            self.limits,
            own_headers=self.headers,
            timeout=timeout,
            secrets=secret,
            same_site=same_site,
        )
        self.status = upstream.status
        return self._relay_refusal(relay, upstream) if upstream.status >= 400 else relay.run(upstream)

    async def _relay_refusal(self, relay: Relay, refused: ClientResponse) -> web.StreamResponse:
        response = await relay.run(refused)
        if relay.same_site and refused.status in (401, 403):
            self.rejected = not self.answer.error_mentions(self.provider_model or self.model)
        elif refused.status == 400 and (more_headers := self.amend(unsent_error_body(response))):
            body = self.body(self.provider_model)
            async with resend(refused.request_info, body, more_headers, relay.timeout) as upstream:
                if upstream:
                    self.status = upstream.status
                    return await relay.run(upstream)
        return response

    def amend(self, error_body: bytes) -> Mapping[str, str] | None:
        """Given the body of a 400: if a change of prompt caused it, the headers to add to a second try.

        `body` then gives what to send. `relay` does all this by itself.
        """
        more_headers = self.dialect.amend(self.document.fields, error_body)
        self.document.changed |= bool(more_headers)
        return more_headers

    def observe(self, data: bytes, *, status: int = 200) -> bytes:
        """For a host that answers in its own way: show the whole answer, or each chunk of a stream.

        Returns the bytes to send on. After a stream's last chunk, call it once more with `b""`:
        for a stream that is not whole, that gives an error frame.
        """
        self.status = status
        if status >= 300:
            self.answer.read_error(data)
            return data
        if not self.stream:
            self.answer.read_whole(data)
            return data
        return self.answer.read_chunk(data) if data else self.answer.read_end()

    def close(self, error: BaseException | None) -> None:
        """Set the outcome. A complete answer is `ok` even if the caller disconnected right after it."""
        self.latency = monotonic() - self.started
        answer = self.answer
        if isinstance(error, Rejection | web.HTTPException):
            self.status, self.rejected = error.status, error.status in (401, 403)
            self.failure = _without_callers_text(error)
        elif (self.status or 0) >= 300:
            self.failure = f"The provider answered {self.status} ({answer.provider_error_code})."
        elif answer.failure:
            self.failure = f"The provider's answer failed after it had begun ({answer.failure})."
        elif answer.finished:
            self.outcome = "ok"
        elif self._caller_left(error):
            self.outcome, self.failure = "aborted", "The caller hung up, or stopped reading."
        elif error is not None:
            self.status, self.failure = self.status or 500, f"The handler raised {type(error).__name__}."
        elif self.status is None:  # the host answered without showing the bytes
            self.outcome = "ok"
        else:
            self.failure = "The provider's answer was not complete."

    def _caller_left(self, error: BaseException | None) -> bool:
        cancelled = error is not None and not isinstance(error, Exception)
        transport = self.request.transport
        return cancelled or transport is None or transport.is_closing()


def malformed(error: Exception) -> Rejection:
    return Rejection(400, f"The request body is not valid: {error}.")


def _without_callers_text(error: Rejection | web.HTTPException) -> str:
    """A message that is safe to store. Only provider errors are known not to quote the request."""
    if not isinstance(error, Rejection):
        return f"The gateway answered {error.status}."
    return (
        str(error)
        if error.code.startswith("provider_")
        else f"The gateway answered {error.status} ({error.code})."
    )
