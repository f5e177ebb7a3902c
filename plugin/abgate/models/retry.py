"""Asking a model until it answers, or until there is no sense in asking again."""

import asyncio
import random
import time
from dataclasses import dataclass

from abgate.models.calls import Ask, ModelError, Question, Reply

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 20
_LONGEST_WAIT = 120  # a longer Retry-After means a spent quota, which a resumed run deals with better


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """The seconds that one call may take, and how often a failed call is made again."""

    timeout: float = 60
    retries: int = 1


async def ask_with_retries(ask: Ask, question: Question, policy: RetryPolicy) -> tuple[Reply, float]:
    """The reply, and the milliseconds taken by the attempt that gave it. Raises ModelError."""
    attempt = 0
    while True:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(policy.timeout):
                return await ask(question), (time.perf_counter() - started) * 1000
        except TimeoutError:
            error = ModelError(f"{question.model} gave no answer within {policy.timeout:g} s")
        except ModelError as raised:
            error = raised
        if attempt == policy.retries or not _is_retryable(error):
            raise error
        backoff = min(_FIRST_WAIT * 2**attempt, _LONGEST_BACKOFF) * random.uniform(1, 2)
        await asyncio.sleep(backoff if error.retry_after is None else error.retry_after)
        attempt += 1


def _is_retryable(error: ModelError) -> bool:
    """The failures that the providers' own SDKs retry."""
    transient = error.status is None or error.status in (408, 409, 429) or error.status >= 500
    return transient and (error.retry_after or 0) <= _LONGEST_WAIT
