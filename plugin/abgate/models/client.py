"""The one way in which evals, judges and shadows reach a model: the host's, or abgate's own client."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from math import isfinite
from random import random
from time import time

from aiohttp import ClientResponse, ClientResponseError

from abgate.config.load import Config
from abgate.errors import suggest
from abgate.models.calls import CallModel, ModelCall, ModelError, Question, Reply
from abgate.models.pricing import cost_of
from abgate.models.rate_limits import announced_limits
from abgate_hooks import Answer, Dialect, Document, Output, Rejection, rawjson
from abgate_hooks.dialects import CHAT
from abgate_hooks.dialects.messages import CURRENT_VERSION, DEFAULT_VERSION
from abgate_hooks.limits import read_all
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.routes import Target
from abgate_hooks.relay import READ_ERRORS, Secrets, redact
from abgate_hooks.watchdog import Deadline

BuildRequest = Callable[[Dialect, Mapping[str, str]], Document]  # a request, for a dialect and these headers


class ModelClient:
    """Use it as an async context manager. Replace `config` when it is reloaded."""

    def __init__(
        self, config: Config, call_model: CallModel | None = None, *, identity: str | None = None
    ) -> None:
        self.config = config
        self._call_model = call_model
        self._providers = ProviderClient(identity)

    async def __aenter__(self) -> "ModelClient":
        await self._providers.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._providers.__aexit__(*error)

    async def ask(self, question: Question) -> Reply:
        """One attempt, which fails over only to the same model at another provider. Raises ModelError."""

        def build_request(dialect: Dialect, headers: Mapping[str, str]) -> Document:
            params = {"tools": list(question.tools), **question.params} if question.tools else question.params
            document = Document(dialect, dialect.compose(question.messages, params, headers))
            if question.tool_wording:
                document.reword_tools(question.tool_wording)
            if question.prompt:
                document.prepend_system(question.prompt, replace=question.replace_system)
            return document

        return await self._send(question.model, build_request, {}, anthropic_version=CURRENT_VERSION)

    async def send(self, alias: str, document: Document, headers: Mapping[str, str] = {}) -> Reply:
        """Send a copy of a caller's request, in its own dialect and with those of its headers."""
        return await self._send(alias, lambda *_: document, headers, anthropic_version=DEFAULT_VERSION)

    async def _send(
        self, alias: str, build_request: BuildRequest, headers: Mapping[str, str], *, anthropic_version: str
    ) -> Reply:
        """`build_request` gives the request, in the dialect that the provider prefers if it can."""
        try:
            if self._call_model:
                return await self._through_host(self._call_model, alias, build_request(CHAT, headers))
            return await self._directly(alias, build_request, headers, anthropic_version)
        except Rejection as error:
            raise ModelError(str(error)) from None

    async def _through_host(self, call_model: CallModel, alias: str, document: Document) -> Reply:
        call = ModelCall(alias, rawjson.value(rawjson.encode(document.render(alias))), document.dialect.path)
        try:
            answer = await call_model(call)
        except ModelError:
            raise
        except ClientResponseError as error:
            raise _http_error(error.status, error.message, error.headers or {}) from None
        except Exception as error:
            raise ModelError(f"call_model raised {type(error).__name__}: {error}") from error
        declared = self.config.settings.ai.models.get(alias)
        model = (declared and declared.provider_model) or call.body.get("model", alias)
        if isinstance(answer, str):
            return self._priced(Output.parse(answer), model)
        try:
            body = rawjson.encode(answer)
        except TypeError:
            raise ModelError(f"call_model must return a dict or a str, not {type(answer).__name__}") from None
        return self._priced(_read(document.dialect, body), model)

    async def _directly(
        self, alias: str, build_request: BuildRequest, headers: Mapping[str, str], anthropic_version: str
    ) -> Reply:
        routes, providers = self.config.routes, self._providers
        if not (chain := routes.chain(alias, str(random()))):
            raise ModelError(f"there is no alias {alias!r}; {suggest(alias, routes.by_alias)}", status=404)
        # Another model's answer must not count as this one's.
        chain = tuple(target for target in chain if target.model == chain[0].model)
        dialect: Dialect = CHAT

        def post(target: Target) -> Awaitable[ClientResponse]:
            nonlocal dialect
            provider = target.provider
            # The API version decides which params are accepted, so evals use the one that current SDKs send.
            version = {"anthropic-version": anthropic_version, **provider.headers}
            document = build_request(provider.kind.dialect, version)
            dialect = document.dialect
            body = rawjson.encode(document.render(target.model, joined=provider.kind.joined))
            sent = {**providers.own_headers(provider, dialect, anthropic_version), **headers}
            return providers.request("POST", provider, provider.urls[dialect.path], sent, body)

        target, upstream = await providers.send_with_failover(chain, post)
        try:
            with Deadline(providers.watchdog, target.provider.timeout):
                body = await read_all(upstream.content)
        except (*READ_ERRORS, TimeoutError) as error:
            raise ModelError(f"the provider's answer broke off ({type(error).__name__})") from None
        finally:
            upstream.release()
        if upstream.status >= 300:
            raise _http_error(
                upstream.status, _error_message(body, target.provider.secrets), upstream.headers
            )
        return self._priced(_read(dialect, body, target.provider.secrets), target.model, upstream.headers)

    def _priced(self, output: Output, model: str, headers: Mapping[str, str] = {}) -> Reply:
        cost = cost_of(output.usage, self.config.settings.ai.pricing.get(model))
        return Reply(output, cost, model, announced_limits(headers))


def _read(dialect: Dialect, body: bytes, secret: Secrets = None) -> Output:
    answer = Answer(dialect)
    answer.keep = True
    answer.read_whole(body)
    if answer.failure:
        raise ModelError(f"the provider's answer failed ({answer.failure}): {_error_message(body, secret)}")
    if (output := answer.output) is None:
        raise ModelError(f"the provider's answer holds no text: {_error_message(body, secret)}")
    return output


def _error_message(body: bytes, secret: Secrets) -> str:
    body = redact(secret, body)
    with suppress(ValueError):
        match rawjson.value(body):
            case (
                {"error": {"message": str(text)}} | [{"error": {"message": str(text)}}] | {"error": str(text)}
            ):
                return text[:500]
    return " ".join(body[:300].decode(errors="replace").split())


def _http_error(status: int, message: str, headers: Mapping[str, str]) -> ModelError:
    return ModelError(f"HTTP {status}: {message}", status=status, retry_after=_retry_after(headers))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. `retry-after-ms` outranks `Retry-After`, which is seconds or a date."""
    given = headers.get("Retry-After", "")
    for text, per_second in ((headers.get("retry-after-ms", ""), 1000), (given, 1)):
        with suppress(ValueError):
            if isfinite(wait := float(text)):
                return max(0.0, wait / per_second)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(given):  # one without a zone is in GMT
            return max(0.0, mktime_tz(date) - time())
    return None
