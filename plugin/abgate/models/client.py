"""The one way in which evals, judges and shadows reach a model: the host's, or abgate's own client."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from math import isfinite
from random import random
from time import time

from aiohttp import ClientResponse, ClientResponseError

from abgate.config.load import Config
from abgate.errors import suggest
from abgate.models.calls import CallModel, ModelCall, ModelError, Question, Reply
from abgate.models.pricing import cost_of
from abgate_hooks import Answer, Dialect, Document, Rejection, Usage, rawjson
from abgate_hooks.dialects import CHAT
from abgate_hooks.limits import read_all
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.routes import Target
from abgate_hooks.relay import BROKEN, blank
from abgate_hooks.watchdog import Deadline


@dataclass(frozen=True, slots=True)
class Answered:
    text: str
    usage: Usage
    provider_model: str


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

        def written_in(dialect: Dialect) -> Document:
            document = Document(dialect, dialect.compose(question.messages, question.params))
            if question.prompt:
                document.prepend_system(question.prompt, replace=question.replace_system)
            return document

        answered = await self.send(question.model, written_in)
        usage = answered.usage
        cost = cost_of(usage, self.config.settings.ai.pricing.get(answered.provider_model))
        return Reply(answered.text, usage.input_tokens, usage.output_tokens, cost)

    async def send(
        self, alias: str, written_in: Callable[[Dialect], Document], headers: Mapping[str, str] = {}
    ) -> Answered:
        """`written_in` gives the request, in the dialect that the provider prefers if it can."""
        try:
            if self._call_model:
                return await self._through_host(self._call_model, alias, written_in(CHAT))
            return await self._directly(alias, written_in, headers)
        except Rejection as error:
            raise ModelError(str(error)) from None

    async def _through_host(self, call_model: CallModel, alias: str, document: Document) -> Answered:
        call = ModelCall(alias, rawjson.value(rawjson.encode(document.render(alias))), document.dialect.path)
        try:
            answer = await call_model(call)
        except ModelError:
            raise
        except ClientResponseError as error:
            raise _refusal(error.status, error.message, error.headers or {}) from None
        except Exception as error:
            raise ModelError(f"call_model raised {type(error).__name__}: {error}") from error
        declared = self.config.settings.ai.models.get(alias)
        model = (declared and declared.provider_model) or call.body.get("model", alias)
        if isinstance(answer, str):
            return Answered(answer, Usage(), model)
        try:
            body = rawjson.encode(answer)
        except TypeError:
            raise ModelError(f"call_model must return a dict or a str, not {type(answer).__name__}") from None
        return _read(document.dialect, body, model)

    async def _directly(
        self, alias: str, written_in: Callable[[Dialect], Document], headers: Mapping[str, str]
    ) -> Answered:
        routes, providers = self.config.routes, self._providers
        if not (chain := routes.chain(alias, str(random()))):
            raise ModelError(f"there is no alias {alias!r}; {suggest(alias, routes.by_alias)}", status=404)
        # Another model's answer must not count as this one's.
        chain = tuple(target for target in chain if target.model == chain[0].model)
        dialect: Dialect = CHAT

        def post(target: Target) -> Awaitable[ClientResponse]:
            nonlocal dialect
            provider = target.provider
            document = written_in(provider.kind.dialect)
            dialect = document.dialect
            return providers.session.post(
                provider.urls[dialect.path],
                data=rawjson.encode(document.render(target.model, joined=provider.kind.joined)),
                headers={**providers.own_headers(provider, dialect), **headers},
                allow_redirects=False,
            )

        target, upstream = await providers.first_answer(chain, post)
        try:
            with Deadline(providers.watchdog, target.provider.timeout):
                body = await read_all(upstream.content)
        except (*BROKEN, TimeoutError) as error:
            raise ModelError(f"the provider's answer broke off ({type(error).__name__})") from None
        finally:
            upstream.release()
        if upstream.status >= 300:
            raise _refusal(upstream.status, _complaint(body, target.provider.api_key), upstream.headers)
        return _read(dialect, body, target.model, target.provider.api_key)


def _read(dialect: Dialect, body: bytes, model: str, secret: str | None = None) -> Answered:
    answer = Answer(dialect)
    answer.keep = True
    answer.read_whole(body)
    if (text := answer.text) is None:
        raise ModelError(f"the provider's answer holds no text: {_complaint(body, secret)}")
    return Answered(text, answer.usage, model)


def _complaint(body: bytes, secret: str | None) -> str:
    body = blank(secret, body)
    with suppress(ValueError):
        match rawjson.value(body):
            case (
                {"error": {"message": str(text)}} | [{"error": {"message": str(text)}}] | {"error": str(text)}
            ):
                return text[:500]
    return " ".join(body[:300].decode(errors="replace").split())


def _refusal(status: int, message: str, headers: Mapping[str, str]) -> ModelError:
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
