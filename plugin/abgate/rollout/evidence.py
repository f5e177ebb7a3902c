"""A revision's counts, in the form that the live decisions take."""

from collections.abc import Collection
from dataclasses import dataclass

from abgate.catalog.resolved import ResolvedTest
from abgate.config.load import Config
from abgate.decide.distributions import DEFAULT_CONFIDENCE
from abgate.decide.live import Arm, LiveVerdict, live_verdict
from abgate.evidence.tally import COST, DRAWN, ERRORS, LATENCY, UNANSWERED, rating_measure, score_measure
from abgate.rollout.change import define
from abgate.store.database import Reader
from abgate.store.ledger import Ledger, read_ledger
from abgate.store.revisions import Definition
from abgate.traffic.snapshot import Snapshot


@dataclass(frozen=True)
class LiveEvidence:
    definition: Definition
    ledger: Ledger
    paused: Collection[str]
    confidence: float

    @property
    def measure(self) -> str:
        """The test's metric: an online score of that name, else a feedback label."""
        metric, scores = self.definition.metric, self.definition.scores
        return score_measure(metric, scores[metric]) if metric in scores else rating_measure(metric)

    def arms(self, errors: str = ERRORS) -> list[Arm]:
        return [self._arm(variant.name, variant.weight, errors) for variant in self.definition.variants]

    def _arm(self, name: str, weight: float, errors: str) -> Arm:
        sums = self.ledger.tally(name).measure
        measures = sums(self.measure), sums(errors), sums(LATENCY), sums(COST)
        return Arm(name, weight, sums(DRAWN).n, *measures, paused=name in self.paused)

    def verdict(self) -> LiveVerdict:
        """An answer that its caller gave up on is no error, but it goes unrated just as one does."""
        return live_verdict(self.arms(UNANSWERED), self.confidence)


async def live_evidence(reader: Reader, snapshot: Snapshot, test: ResolvedTest) -> LiveEvidence:
    """Of the test's current revision."""
    paused = [variant for experiment, variant in snapshot.pauses if experiment == test.name]
    ledger = await read_ledger(reader, test.revision)
    return LiveEvidence(
        define(snapshot.catalog, test), ledger, paused, confidence_of(snapshot.catalog.config)
    )


def confidence_of(config: Config) -> float:
    settings = config.experiments.auto_promotion
    return settings.confidence if settings and settings.confidence else DEFAULT_CONFIDENCE
