"""Which requests get online scores, shadows and a capture, and the queue in which that work waits."""

import asyncio
import logging
from random import random

from abgate.models.client import ModelClient
from abgate.store.writer import Writer
from abgate.traffic.follow_up import FollowUp, Sample
from abgate.traffic.metrics import Metrics
from abgate.traffic.selection import Selection
from abgate_hooks import Exchange

CONCURRENCY = 32
_MAX_WAITING_BYTES = 64 << 20
_MIN_BYTES = 32 << 10  # so at most 2,048 requests wait
_CAPTURES_WAIT_SECONDS = 2  # at shutdown, for their scores' reasons; the process may soon be killed

log = logging.getLogger("abgate.sampling")


class Sampler:
    """None of its work is on the request path. What it has no room for is skipped, and counted."""

    def __init__(self, writer: Writer, metrics: Metrics, models: ModelClient) -> None:
        self._writer = writer
        self._metrics = metrics
        self._models = models
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._pending: dict[asyncio.Task[None], FollowUp] = {}
        self._waiting_bytes = 0

    def choose(self, exchange: Exchange, selection: Selection) -> None:
        """Sample at random, not by request id, which a caller can fix or choose."""
        test = selection.test
        scores = [
            name
            for name, rule in test.spec.online_scores.items()
            if random() < rule.sample and _is_worth_scoring(selection, name)
        ]
        captured = test.spec.capture is not None and random() < test.spec.capture.sample
        shadows = [
            variant
            for variant in test.variants
            if variant.spec.shadow
            and selection.variant is test.control
            and selection.role != "unkeyed"  # one person's requests would each count as a pair
            and (test.name, variant.name) not in selection.snapshot.pauses
            and random() < variant.spec.shadow
        ]
        if scores or shadows or captured:
            exchange.state[Sample] = Sample(exchange.document.copy(), scores, shadows, captured)
            exchange.answer.keep = True

    def follow_up(self, exchange: Exchange, selection: Selection) -> None:
        sample: Sample | None = exchange.state.get(Sample)
        if sample is None or exchange.outcome != "ok":
            return
        work = FollowUp(
            exchange, selection, sample, writer=self._writer, metrics=self._metrics, models=self._models
        )
        size = max(work.size, _MIN_BYTES)
        if self._waiting_bytes + size > _MAX_WAITING_BYTES:
            self._count_skipped(work)
            return
        self._waiting_bytes += size
        task = asyncio.create_task(self._run(work, size))
        self._pending[task] = work
        task.add_done_callback(self._pending.pop)

    async def close(self, grace: float) -> None:
        """Write every capture, and give the scores and shadows `grace` seconds."""
        first_wait = min(grace, _CAPTURES_WAIT_SECONDS)
        await self._wait(first_wait)
        for work in list(self._pending.values()):
            try:
                await work.capture()
            except Exception as error:
                _log_failure(work, error)
        await self._wait(grace - first_wait)
        if unfinished := self._pending.copy():
            log.warning("Stopping before %d sampled requests got all their scores.", len(unfinished))
            for task, work in unfinished.items():
                task.cancel()
                self._count_skipped(work)
            await asyncio.wait(unfinished)

    async def _wait(self, seconds: float) -> None:
        if self._pending:
            await asyncio.wait(self._pending, timeout=seconds)

    async def _run(self, work: FollowUp, size: int) -> None:
        try:
            if work.sample.scores or work.sample.shadows:
                async with self._slots:
                    await work.score()
            await work.capture()
        except Exception as error:
            _log_failure(work, error)
            self._count_skipped(work)
        finally:
            self._waiting_bytes -= size

    def _count_skipped(self, work: FollowUp) -> None:
        self._metrics.skipped.labels(work.selection.test.name).inc()


def _is_worth_scoring(selection: Selection, name: str) -> bool:
    """A judge is paid only for a score that a verdict or a guardrail will read."""
    test = selection.test
    if (
        selection.role == "assigned"
        or not selection.snapshot.catalog.online_scores[test.name][name].bound.judge
    ):
        return True
    guardrails = test.spec.guardrails
    is_guarded = guardrails is not None and name in guardrails.max_harm
    return is_guarded and selection.role == "promoted" and selection.variant is not test.control


def _log_failure(work: FollowUp, error: Exception) -> None:
    """Log only the error's type, since its message might quote the request."""
    log.warning("A sampled request of %r was skipped: %s", work.selection.test.name, type(error).__name__)
