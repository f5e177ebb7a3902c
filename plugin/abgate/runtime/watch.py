"""What a gateway does by itself: it acts on live evidence, recounts outcomes, and prunes."""

import asyncio

from abgate.config.settings import Experiments
from abgate.rollout.automatic import advance_tests, enforce_guardrails
from abgate.rollout.core import Rollout
from abgate.store.database import PAUSE_FOR_OTHER_WRITERS, Database
from abgate.store.outcome_counts import recount
from abgate.store.retention import Retention
from abgate.store.writer import Writer
from abgate.tasks import Tasks, repeat

_LOOK_SECONDS = 1.0
_PRUNE_SECONDS = 10.0


def start_watching(rollout: Rollout, tasks: Tasks) -> None:
    tasks.spawn(repeat(_LOOK_SECONDS, lambda: enforce_guardrails(rollout)))
    tasks.spawn(repeat(_LOOK_SECONDS, lambda: advance_tests(rollout)))
    tasks.spawn(repeat(_LOOK_SECONDS, lambda: _recount_outcomes(rollout.database, rollout.writer)))
    retention = Retention(rollout.database)
    tasks.spawn(repeat(_PRUNE_SECONDS, lambda: _prune(retention, rollout.config.experiments)))


async def _recount_outcomes(database: Database, writer: Writer) -> None:
    while await recount(database, writer.rules.outcomes):
        await asyncio.sleep(PAUSE_FOR_OTHER_WRITERS)


async def _prune(retention: Retention, settings: Experiments) -> None:
    window_days = max((metric.window_days for metric in settings.metrics.values()), default=0)
    await retention.prune(settings.retention_days, window_days)
