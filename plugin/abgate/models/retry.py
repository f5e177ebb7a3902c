"""Retrying calls to a model, with backoff."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

from abgate.models.adaptive_limit import Call
from abgate.models.calls import Ask, ModelError, Question, Reply
from abgate.models.throttle import Throttle

T = TypeVar("T")

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 20
_LONGEST_WAIT = 120  # a longer Retry-After means a spent quota, which a resumed run deals with better
_MAX_FREE_RETRIES = 4


class ModelTimeout(ModelError):
    """A call took longer than it may."""


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """The seconds that one call may take, and how often a failed call is made again.

    A call to a model in `throttles` first waits for its turn, which counts towards no timeout or latency.
    """

    timeout: float = 60
    retries: int = 1
    throttles: Mapping[str, Throttle] = field(default_factory=dict)


async def ask_with_retries(ask: Ask, question: Question, policy: RetryPolicy) -> tuple[Reply, float]:
    """The reply, and the milliseconds taken by the attempt that gave it. Raises ModelError."""
    model = question.model

    async def attempt() -> tuple[Reply, float]:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(policy.timeout):
                reply = await ask(question)
        except TimeoutError:
            raise ModelTimeout(f"{model} gave no answer within {policy.timeout:g} s") from None
        if throttle := policy.throttles.get(model):
            throttle.rate_limiters[model].learn(reply.rate_limits, reply.output.usage)
        return reply, (time.perf_counter() - started) * 1000

    return await with_retries(attempt, model, retries=policy.retries, throttle=policy.throttles.get(model))


async def with_retries(
    attempt: Callable[[], Awaitable[T]], model: str, *, retries: int, throttle: Throttle | None
) -> T:
    """A failure that the throttle's own load may have caused uses up none of the `retries`."""
    failures = free_retries = 0
    while True:
        is_self_inflicted = False
        try:
            async with (
                throttle.slot(model, is_retry=failures + free_retries > 0)
                if throttle
                else nullcontext() as call
            ):
                try:
                    return await attempt()
                except ModelError as error:
                    wait = _seconds_to_wait(error, failures)
                    if throttle and call and is_retryable(error):
                        is_self_inflicted = _report_overload(throttle, call, error, wait)
                    raise
        except ModelError as error:
            if is_self_inflicted and free_retries < _MAX_FREE_RETRIES:
                free_retries += 1
            elif failures < retries and is_retryable(error):
                failures += 1
            else:
                raise
        await asyncio.sleep(wait)


def _seconds_to_wait(error: ModelError, failures: int) -> float:
    if error.retry_after is not None:
        return error.retry_after
    return min(_FIRST_WAIT * 2.0**failures, _LONGEST_BACKOFF) * random.uniform(1, 2)


def is_retryable(error: ModelError) -> bool:
    """The failures that the providers' own SDKs retry."""
    transient = error.status is None or error.status in (408, 409, 429) or error.status >= 500
    return transient and (error.retry_after or 0) <= _LONGEST_WAIT


def _report_overload(throttle: Throttle, call: Call, error: ModelError, wait: float) -> bool:
    """Report an overload to the throttle. True if abgate's own concurrent calls may have caused it."""
    others = throttle.in_flight - 1
    if isinstance(error, ModelTimeout):
        throttle.adaptive.overloaded(call, capacity=call.in_flight // 2)
        return call.in_flight > 1
    if error.status in (429, 503, 529):
        throttle.adaptive.overloaded(call, capacity=others)
    if error.status == 429 and (error.retry_after or not others):
        throttle.pause(wait)
    return error.status == 429 and (call.in_flight > 1 or others > 0)
