"""A revision's stored sums, in the form that the live decisions take."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from time import time
from typing import TypeVar

from abgate.catalog.resolved import ResolvedTest
from abgate.config.load import Config
from abgate.config.settings import AutoPromotion, Goal, Guardrails
from abgate.decide.arms import Arm, LiveGoal, LiveTest
from abgate.decide.distributions import DEFAULT_CONFIDENCE
from abgate.decide.live import live_verdict
from abgate.decide.live_verdict import LiveVerdict
from abgate.decide.rules import ramp_obstacle
from abgate.decide.segments import Segments, by_segment
from abgate.errors import NotFoundError
from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import (
    COST_PER_UNIT,
    DAY,
    MEAN_LATENCY,
    REQUESTS_PER_UNIT,
    UNIT_REQUESTS,
    Metric,
    rated_labels,
)
from abgate.evidence.moments import Moments
from abgate.evidence.recent import TrafficRate
from abgate.margin import Margin
from abgate.pacing import off_loop
from abgate.results.definitions import define
from abgate.store.database import Reader
from abgate.store.ledger import read_ledger, read_ledgers
from abgate.store.revisions import RevisionDefinition, read_definitions
from abgate.traffic.snapshot import Snapshot

T = TypeVar("T")

_DAYS_A_MONTH = 30
_UNIT_NAMES = {
    "request_id": "request",
    "user": "user",
    "conversation": "conversation",
    "consumer": "consumer",
}


@dataclass(frozen=True, kw_only=True)
class LiveEvidence:
    definition: RevisionDefinition
    ledger: Ledger
    config: Config
    guardrails: Guardrails | None = None
    paused: Collection[str] = ()
    dropped: Collection[str] = ()

    def metric(self, name: str) -> Metric:
        """A name means an online score, else an outcome, else a feedback label."""
        if name in self.definition.scores:
            return Metric.score(name, self.definition.scores[name])
        return (
            Metric.outcome(name, self.definition.outcomes[name])
            if name in self.definition.outcomes
            else Metric.rating(name)
        )

    @cached_property
    def metrics(self) -> list[Metric]:
        """The primary metric comes first."""
        labels = {label for tally in self.ledger.tallies.values() for label in rated_labels(tally.measures)}
        names = dict.fromkeys(
            [self.definition.metric, *self.definition.outcomes, *self.definition.scores, *sorted(labels)]
        )
        of_traffic = [each for each in (REQUESTS_PER_UNIT, COST_PER_UNIT) if each.name not in names]
        return [*map(self.metric, names), *of_traffic]

    @cached_property
    def test(self) -> LiveTest:
        arms = [
            Arm(
                each.name,
                each.weight,
                self.ledger.tally(each.name).measures,
                paused=each.name in self.paused,
                dropped=each.name in self.dropped,
            )
            for each in self.definition.variants
        ]
        # During a pause only the control gains new units, whose outcomes have yet to arrive.
        since = self.ledger.recent.resumed_at or self.ledger.recent.first_at
        rate = self.ledger.recent.traffic_rate()
        return LiveTest(
            arms,
            metric=self.metric(self.definition.metric),
            goal=_live_goal(self.definition.goal) if self.definition.goal else None,
            confidence=confidence_of(self.config),
            min_improvement=(self.config.experiments.auto_promotion or AutoPromotion()).min_improvement,
            days_old=0 if since is None else max(0, time() - since) / DAY,
            unit_name=_UNIT_NAMES.get(self.definition.assign_by, "unit"),
            units_per_month=_units_per_month(rate, arms) if rate else None,
            month_is_lower_bound=rate is not None and rate.days < 1,
        )

    @property
    def max_harm(self) -> dict[Metric, Margin]:
        margins = self.guardrails.max_harm if self.guardrails else {}
        return {self.metric(name): Margin.parse(margin) for name, margin in margins.items()}

    def ramp_obstacle(self) -> str | None:
        return ramp_obstacle(self.test, self.metrics, self.max_harm)

    def segments(self) -> Segments:
        return by_segment(self.test, self.ledger.tallies, self.definition.segments)

    def verdict(self) -> LiveVerdict:
        return live_verdict(self.test)


def _units_per_month(rate: TrafficRate, arms: list[Arm]) -> float | None:
    """Estimated from requests, so that returning units and those outside the test count too.

    Less than a day of traffic is not extrapolated: it counts as one whole day's.
    """
    requests_per_unit = sum((arm.sums(UNIT_REQUESTS) for arm in arms), Moments()).mean
    requests = _DAYS_A_MONTH * rate.requests_per_day * min(1, rate.days)
    return requests / requests_per_unit if requests_per_unit else None


def current_evidence(snapshot: Snapshot, test: ResolvedTest, ledger: Ledger) -> LiveEvidence:
    return LiveEvidence(
        definition=define(snapshot.catalog, test),
        ledger=ledger,
        config=snapshot.catalog.config,
        guardrails=test.spec.guardrails,
        paused=snapshot.paused(test),
        dropped=snapshot.dropped(test),
    )


async def map_tests(reader: Reader, snapshot: Snapshot, function: Callable[[LiveEvidence], T]) -> list[T]:
    """Apply `function` to the current evidence of every test, off the event loop."""
    tests = snapshot.catalog.tests.values()
    ledgers = await read_ledgers(reader, [test.revision for test in tests])
    evidence = (current_evidence(snapshot, test, ledgers[test.revision]) for test in tests)
    return await off_loop(lambda: [function(each) for each in evidence])


def stored_evidence(snapshot: Snapshot, definition: RevisionDefinition, ledger: Ledger) -> LiveEvidence:
    test = snapshot.catalog.tests.get(definition.experiment)
    if test and test.revision == definition.revision:
        return current_evidence(snapshot, test, ledger)
    dropped = [each.variant for each in snapshot.state.drops if each.revision == definition.revision]
    return LiveEvidence(definition=definition, ledger=ledger, config=snapshot.catalog.config, dropped=dropped)


async def live_evidence(reader: Reader, snapshot: Snapshot, test: ResolvedTest) -> LiveEvidence:
    """The evidence of the test's current revision."""
    return current_evidence(snapshot, test, await read_ledger(reader, test.revision))


async def evidence_of(reader: Reader, snapshot: Snapshot, name: str, revision: str | None) -> LiveEvidence:
    """The evidence of a revision: by default the current one, or the last of a test that has ended."""
    test = snapshot.catalog.tests.get(name)
    if test and revision in (None, test.revision):
        return await live_evidence(reader, snapshot, test)
    for _, definition in await read_definitions(reader, name):
        if revision in (None, definition.revision):
            return stored_evidence(snapshot, definition, await read_ledger(reader, definition.revision))
    if revision is None:
        snapshot.catalog.test(name)  # its error suggests a name
    raise NotFoundError(f"the test {name!r} has no revision {revision!r}")


def promotes_on_live(config: Config) -> bool:
    settings = config.experiments.auto_promotion
    return settings is not None and settings.evidence != "evals"


def confidence_of(config: Config) -> float:
    settings = config.experiments.auto_promotion
    return settings.confidence if settings and settings.confidence else DEFAULT_CONFIDENCE


def _live_goal(goal: Goal) -> LiveGoal:
    return LiveGoal(Margin.parse(goal.not_worse_by), COST_PER_UNIT if goal.saves == "cost" else MEAN_LATENCY)
