"""`concurrency: auto`: calls queue here, so that they do not queue at the provider."""

import asyncio
import sys
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from abgate.models.adaptive_limit import AdaptiveLimit, Call
from abgate.models.rate_limits import RateLimiter

_MAX_CALLS = 1000
_RAMP = 1 / 3  # of a latency: a higher limit opens gradually, so that the first refusal can stop the rest
_TICK = 0.002


class Throttle:
    """One queue for the calls to several models, so that they all meet the same load."""

    def __init__(self, *, timeout: float, models: int = 1) -> None:
        self.adaptive = AdaptiveLimit(timeout=timeout, max_limit=_most_calls(), models=models)
        self.rate_limiters: defaultdict[str, RateLimiter] = defaultdict(RateLimiter)
        self.in_flight = 0
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._open_slots = self._limit = self.adaptive.limit
        self._ramp = self._loop.time(), self._open_slots  # when it began, and with how many open
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def slot(self, model: str, *, is_retry: bool = False) -> AsyncIterator[Call]:
        """Wait for a free slot, and make one call in the block. An exception counts as a failed call."""
        admitted: asyncio.Future[None] = self._loop.create_future()
        if is_retry:
            self._waiting.appendleft(admitted)
        else:
            self._waiting.append(admitted)
        self._admit()
        try:
            await admitted
            await self.rate_limiters[model].wait()
            call, started = self.adaptive.started(model, self.in_flight), self._loop.time()
            try:
                yield call
            except Exception:
                self.adaptive.failed(call)
                raise
            self.adaptive.answered(call, self._loop.time() - started)
        finally:
            if not admitted.cancelled():
                self.in_flight -= 1
                self._admit()

    def pause(self, seconds: float) -> None:
        """Start no call for this long, and then only a few at first."""
        self._open_slots, self._ramp = 0, (max(self._ramp[0], self._loop.time() + seconds), 1)

    def _admit(self) -> None:
        self._follow_limit()
        while self._waiting and self.in_flight < self._open_slots:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                turn.set_result(None)
        if self._waiting and self._open_slots < self._limit and self._timer is None:
            self._timer = self._loop.call_later(max(_TICK, self._ramp[0] - self._loop.time()), self._tick)

    def _tick(self) -> None:
        self._timer = None
        self._admit()

    def _follow_limit(self) -> None:
        now = self._loop.time()
        if self.adaptive.limit != self._limit:
            self._limit = self.adaptive.limit
            self._ramp = max(now, self._ramp[0]), max(1, min(self._open_slots, self._limit))
        began, initial = self._ramp
        if now >= began and self._open_slots != self._limit:
            progress = min(1.0, (now - began) / max(_TICK, self.adaptive.baseline_latency * _RAMP))
            self._open_slots = initial + int((self._limit - initial) * progress)


def _most_calls() -> int:
    """Each call needs a file descriptor, and a run's judge as many again."""
    if sys.platform == "win32":
        return _MAX_CALLS // 4
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 4 * _MAX_CALLS:
        with suppress(ValueError, OSError):
            wanted = min(4 * _MAX_CALLS, hard) if hard >= 0 else 4 * _MAX_CALLS
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
        return max(1, soft // 4)
    return _MAX_CALLS
