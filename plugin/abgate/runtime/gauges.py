"""Live results as Prometheus gauges. They come from the store, so they are read only when wanted."""

import asyncio
from contextlib import suppress
from math import nan

from prometheus_client import CollectorRegistry, Gauge

from abgate.decide.arms import standings
from abgate.errors import StoreError
from abgate.results.live_evidence import current_evidence
from abgate.rollout.core import Rollout
from abgate.store.ledger import read_ledgers

_WAIT_SECONDS = 1  # for the store; the other metrics must still be served while it is unavailable
_GAUGES = {
    "rated_units": "Units that have the test's metric.",
    "mean": "The mean of the test's metric.",
    "difference": "That mean less the control's.",
    "interval_low": "The lower end of the difference's interval.",
    "interval_high": "The upper end of the difference's interval.",
}


class ResultGauges:
    """What is unknown is NaN."""

    def __init__(self, rollout: Rollout, registry: CollectorRegistry) -> None:
        self._rollout = rollout
        self._gauges = [
            Gauge(
                f"abgate_variant_{name}",
                about,
                ("experiment", "variant"),
                registry=registry,
                multiprocess_mode="livemostrecent",
            )
            for name, about in _GAUGES.items()
        ]
        self._shown: set[tuple[str, str]] = set()

    async def refresh(self) -> None:
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._rollout.writer.flush()
                figures = await self._read()
            self._shown |= figures.keys()
            for labels in self._shown:  # a series cannot be removed where workers share their metrics
                values = figures.get(labels, [None] * len(self._gauges))
                for gauge, value in zip(self._gauges, values, strict=True):
                    gauge.labels(*labels).set(nan if value is None else value)

    async def _read(self) -> dict[tuple[str, str], list[float | None]]:
        snapshot, figures = self._rollout.snapshot, {}
        tests = snapshot.catalog.tests.values()
        ledgers = await read_ledgers(self._rollout.database, [test.revision for test in tests])
        for test in tests:
            live = current_evidence(snapshot, test, ledgers[test.revision]).test
            for each in standings(live, live.metric):
                low, high = each.interval or (None, None)
                figures[test.name, each.name] = [each.units, each.mean, each.difference, low, high]
        return figures
