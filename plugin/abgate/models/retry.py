"""Asking a model until it answers, or until there is no sense in asking again."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from abgate.models.adaptive_limit import Call
from abgate.models.calls import Ask, ModelError, Question, Reply
from abgate.models.concurrency import Throttle

T = TypeVar("T")

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 20
_LONGEST_WAIT = 120  # a longer Retry-After means a spent quota, which a resumed run deals with better
_MOST_EXCUSED = 4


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
            throttle.paces[model].learn(reply.rate_limits, reply.output.usage)
        return reply, (time.perf_counter() - started) * 1000

    return await with_retries(attempt, model, retries=policy.retries, throttle=policy.throttles.get(model))


async def with_retries(
    attempt: Callable[[], Awaitable[T]], model: str, *, retries: int, throttle: Throttle | None
) -> T:
    """A failure that the throttle's own load may have caused uses up none of the `retries`."""
    failures = excused = 0
    while True:
        call = throttle and await throttle.acquire(model, is_retry=failures + excused > 0)
        started = asyncio.get_running_loop().time()
        try:
            answer = await attempt()
            if throttle and call:
                throttle.rule.answered(call, asyncio.get_running_loop().time() - started)
            return answer
        except ModelError as error:
            backoff = min(_FIRST_WAIT * 2**failures, _LONGEST_BACKOFF) * random.uniform(1, 2)
            wait = backoff if error.retry_after is None else error.retry_after
            is_ours = throttle and call and is_retryable(error) and _report(throttle, call, error, wait)
            if throttle and call:
                throttle.rule.failed(call)
            if is_ours and excused < _MOST_EXCUSED:
                excused += 1
            elif failures < retries and is_retryable(error):
                failures += 1
            else:
                raise
        finally:
            if throttle:
                throttle.release()
        await asyncio.sleep(wait)


def is_retryable(error: ModelError) -> bool:
    """The failures that the providers' own SDKs retry."""
    transient = error.status is None or error.status in (408, 409, 429) or error.status >= 500
    return transient and (error.retry_after or 0) <= _LONGEST_WAIT


def _report(throttle: Throttle, call: Call, error: ModelError, wait: float) -> bool:
    """Tell the throttle of an overload. True if the call's companions may have been its cause."""
    others = throttle.in_flight - 1
    if isinstance(error, ModelTimeout):
        throttle.rule.overloaded(call, capacity=call.in_flight // 2)
        return call.in_flight > 1
    if error.status in (429, 503, 529):
        throttle.rule.overloaded(call, capacity=others)
    if error.status == 429 and (error.retry_after or not others):
        throttle.pause(wait)
    return error.status == 429 and (call.in_flight > 1 or others > 0)
