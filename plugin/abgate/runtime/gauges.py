"""Live results as Prometheus gauges. They come from the store, so they are read only when wanted."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import nan

from prometheus_client import CollectorRegistry, Gauge

from abgate.decide.arms import standings
from abgate.errors import StoreError
from abgate.pacing import off_loop
from abgate.results.live_evidence import LiveEvidence, map_tests
from abgate.rollout.core import Rollout

_WAIT_SECONDS = 1  # for the store; the other metrics must still be served while it is unavailable
_GAUGES = {
    "rated_units": "Units that have the test's metric.",
    "mean": "The mean of the test's metric.",
    "difference": "That mean less the control's.",
    "interval_low": "The lower end of the difference's interval.",
    "interval_high": "The upper end of the difference's interval.",
}
_UNKNOWN = (None,) * len(_GAUGES)

Figures = Mapping[tuple[str, str], Sequence[float | None]]  # by test and variant, in the order of _GAUGES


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
        rollout = self._rollout
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await rollout.writer.flush()
                tests = await map_tests(rollout.database, rollout.snapshot, _figures)
            figures = {labels: values for test in tests for labels, values in test.items()}
            self._shown |= figures.keys()
            # A series cannot be removed where workers share their metrics.
            await off_loop(self._show, dict.fromkeys(self._shown, _UNKNOWN) | figures)

    def _show(self, figures: Figures) -> None:
        for labels, values in figures.items():
            for gauge, value in zip(self._gauges, values, strict=True):
                gauge.labels(*labels).set(nan if value is None else value)


def _figures(evidence: LiveEvidence) -> Figures:
    test, figures = evidence.definition.experiment, {}
    for each in standings(evidence.test, evidence.test.metric):
        low, high = each.interval or (None, None)
        figures[test, each.name] = (each.units, each.mean, each.difference, low, high)
    return figures
