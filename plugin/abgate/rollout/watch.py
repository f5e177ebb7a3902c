"""What a gateway does by itself: it pauses, promotes on live evidence, and prunes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from abgate.config.settings import Experiments
from abgate.decide.guardrails import Breach, breaches
from abgate.errors import StoreError
from abgate.margin import Margin
from abgate.rollout.evidence import live_evidence
from abgate.rollout.intent import Intent
from abgate.rollout.promotion import promote_if_due
from abgate.rollout.runtime import Runtime
from abgate.store.database import PAUSE_FOR_OTHER_WRITERS, Database, Reader
from abgate.store.outcome_counts import recount
from abgate.store.retention import Retention
from abgate.store.writer import Writer
from abgate.traffic.snapshot import Snapshot

_LOOK_SECONDS = 1.0
_PRUNE_SECONDS = 10.0

log = logging.getLogger("abgate.control")


def start_watching(runtime: Runtime) -> None:
    runtime.tasks.spawn(_every(_LOOK_SECONDS, lambda: _guard(runtime)))
    runtime.tasks.spawn(_every(_LOOK_SECONDS, lambda: _promote(runtime)))
    runtime.tasks.spawn(_every(_LOOK_SECONDS, lambda: _recount_outcomes(runtime.database, runtime.writer)))
    retention = Retention(runtime.database)
    runtime.tasks.spawn(_every(_PRUNE_SECONDS, lambda: _prune(retention, runtime.config.experiments)))


async def _recount_outcomes(database: Database, writer: Writer) -> None:
    while await recount(database, writer.rules.outcomes):
        await asyncio.sleep(PAUSE_FOR_OTHER_WRITERS)


async def _prune(retention: Retention, settings: Experiments) -> None:
    window_days = max((metric.window_days for metric in settings.metrics.values()), default=0)
    await retention.prune(settings.retention_days, window_days)


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except StoreError:
            pass  # the writer has said so already
        except Exception:
            log.exception("A periodic check failed")
        await asyncio.sleep(seconds)


async def _guard(runtime: Runtime) -> None:
    for name in runtime.catalog.tests:
        if await _breaches(runtime.database, runtime.snapshot, name):
            # Look again under the lock: the state may have moved on.
            async with runtime.rollout.change(Intent("guardrail")) as change:
                for breach in await _breaches(change.transaction, change.snapshot, name):
                    change.pause(name, breach.variant, breach.reason)


async def _breaches(reader: Reader, snapshot: Snapshot, name: str) -> list[Breach]:
    test = snapshot.catalog.tests.get(name)
    if test is None or test.spec.guardrails is None:
        return []
    evidence = await live_evidence(reader, snapshot, test)
    resumed = snapshot.state.resumed.get(test.revision, ())
    guardrails, promotion = test.spec.guardrails, snapshot.promotions.get(name)
    return breaches(
        evidence.test.arms,
        evidence.ledger.recent,
        guardrails,
        max_harm={evidence.metric(name): Margin.parse(each) for name, each in guardrails.max_harm.items()},
        resumed=resumed,
        promoted=promotion.variant if promotion else None,
    )


async def _promote(runtime: Runtime) -> None:
    settings = runtime.config.experiments.auto_promotion
    if settings is None or settings.evidence == "evals":
        return
    for name, test in runtime.catalog.tests.items():
        if name not in runtime.snapshot.promotions:
            evidence = await live_evidence(runtime.database, runtime.snapshot, test)
            if evidence.verdict().winner:
                await promote_if_due(runtime, name)
