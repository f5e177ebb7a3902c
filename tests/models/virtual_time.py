"""Providers played on an event loop whose clock jumps ahead whenever every task is asleep."""

import asyncio
import heapq
import selectors
from collections import defaultdict
from dataclasses import dataclass, field

from abgate.evals.pool import for_each_concurrently
from abgate.models.calls import ModelError, Question, Reply
from abgate.models.retry import RetryPolicy, ask_with_retries
from abgate.models.throttle import Throttle
from abgate_hooks import Output, Usage


class _Clock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout + 1e-9
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = _Clock()
        super().__init__(self.clock)

    def time(self):
        self.clock.now += 1e-9  # so that timers which are set in turn fire in turn
        return self.clock.now


def now():
    return asyncio.get_running_loop().time()


@dataclass
class Provider:
    """It works on `slots` calls at once and queues the rest, or refuses those past `admits`."""

    seconds: object = lambda: 1
    slots: int = 1000
    admits: int = 10**6
    retry_after: float | None = None
    announce: object = lambda starts: ()
    open: int = 0
    refused: int = 0
    starts: list = field(default_factory=list)

    def __post_init__(self):
        self.free_at = [0.0] * self.slots

    async def answer(self):
        await asyncio.sleep(0.005)
        if self.open >= self.admits:
            self.refused += 1
            await asyncio.sleep(0.005)
            raise ModelError("HTTP 429", status=429, retry_after=self.retry_after)
        self.starts.append(now())
        limits = self.announce(self.starts)
        await asyncio.shield(self._work())  # it goes on though its caller has left
        return Reply(Output("yes", usage=Usage(90, 10)), rate_limits=limits)

    async def _work(self):
        self.open += 1
        done = max(now(), self.free_at[0]) + self.seconds()
        heapq.heapreplace(self.free_at, done)
        await asyncio.sleep(done - now())
        self.open -= 1


@dataclass
class Played:
    seconds: float = 0
    lost: int = 0
    latencies: dict = field(default_factory=lambda: defaultdict(list))


def play(cases, *, timeout=120, **providers):
    """Put each case to each provider's model in turn, as a run does."""
    played, models = Played(), list(providers)

    async def ask(question):
        started = now()
        reply = await providers[question.model].answer()
        played.latencies[question.model].append(now() - started)
        return reply

    async def turns():
        for case in range(cases):
            for turn in range(len(models)):
                yield models[(case + turn) % len(models)]

    async def run():
        throttle = Throttle(timeout=timeout, models=len(models))
        policy = RetryPolicy(timeout, 3, dict.fromkeys(models, throttle))

        async def work(model):
            try:
                await ask_with_retries(ask, Question(model, []), policy)
            except ModelError:
                played.lost += 1

        await for_each_concurrently(turns(), work, lambda: throttle.adaptive.limit + 8)
        played.seconds = now()

    with asyncio.Runner(loop_factory=_Loop) as runner:
        runner.run(run())
    return played
