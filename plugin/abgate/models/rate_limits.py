"""The rate limits that providers announce in their headers, and a pace that leaves half of each."""

import asyncio
import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from abgate_hooks import Usage

_MINUTE = 60.0  # the period of a limit, unless its headers show a shorter one
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")  # as in `6m0s` or `120ms`
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_UNITS = ("requests", "tokens", "input-tokens", "output-tokens")
# For each unit, the headers with the limit, what remains of it, and the time until it is whole again.
# Anthropic's limits are all by the minute.
_HEADERS = [
    *(
        (unit, *(f"x-ratelimit-{part}-{unit}" for part in ("limit", "remaining", "reset")))
        for unit in _UNITS[:2]
    ),
    *(
        (unit, *(f"anthropic-ratelimit-{unit}-{part}" for part in ("limit", "remaining")), "")
        for unit in _UNITS
    ),
]


class RateLimit(NamedTuple):
    unit: str
    limit: int
    remaining: int
    reset: float | None  # seconds


def announced_limits(headers: Mapping[str, str]) -> tuple[RateLimit, ...]:
    limits = []
    for unit, limit_header, remaining_header, reset_header in _HEADERS:
        if limit_header in headers and (limit := _count(headers[limit_header])):
            remaining = _count(headers.get(remaining_header, ""))
            parts = _DURATION.findall(headers.get(reset_header, "")[:40])
            reset = sum(float(number) * _SECONDS[suffix] for number, suffix in parts) or None
            limits.append(RateLimit(unit, limit, limit if remaining is None else remaining, reset))
    return tuple(limits)


class RateLimiter:
    """Limits the calls to one model to half of the rate limit that other users of the key leave free."""

    def __init__(self) -> None:
        self._starts: deque[float] = deque()
        self._calls: float = float("inf")  # how many may start in one period
        self._period = _MINUTE
        self._periods: dict[str, tuple[float, float]] = {}  # by unit: the least that it can be, and the most
        self._answers = self._input_tokens = self._output_tokens = 0
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        clock = asyncio.get_running_loop().time
        async with self._lock:
            while True:
                while self._starts and self._starts[0] <= clock() - self._period:
                    self._starts.popleft()
                if len(self._starts) + 1 <= max(1, self._calls):
                    break
                await asyncio.sleep(min(0.25, self._starts[0] + self._period - clock()))
            self._starts.append(clock())

    def learn(self, limits: tuple[RateLimit, ...], usage: Usage) -> None:
        if not limits:
            return
        self._answers += 1
        self._input_tokens += usage.input_tokens or 0
        self._output_tokens += usage.output_tokens or 0
        totals = (
            self._answers,
            self._input_tokens + self._output_tokens,
            self._input_tokens,
            self._output_tokens,
        )
        allowed = []
        for limit in limits:
            if for_each_call := totals[_UNITS.index(limit.unit)] / self._answers:
                left_to_us = min(limit.limit, limit.remaining + len(self._starts) * for_each_call)
                allowed.append((left_to_us / 2 / for_each_call, self._period_of(limit)))
        if allowed:
            self._calls, self._period = min(allowed, key=lambda each: each[0] / each[1])

    def _period_of(self, limit: RateLimit) -> float:
        """Infer a limit's period, which no header gives, from how soon the used quota resets."""
        least, most = self._periods.get(limit.unit, (0.0, _MINUTE))
        used = limit.limit - limit.remaining - 1  # at least, since what remains is rounded down
        if limit.reset and used > 0:
            least, most = max(least, limit.reset), min(most, limit.reset * limit.limit / used)
            self._periods[limit.unit] = least, most
        return min(_MINUTE, max(least, most))


def _count(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 20 else None
