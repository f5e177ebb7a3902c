"""Whole tests, unit by unit, through the real ledger and verdicts, with a look every 20 units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from abgate.catalog.resolved import ResolvedTest, ResolvedVariant
from abgate.config.settings import AbTest, OutcomeMetric, Variant
from abgate.decide.arms import Arm, LiveGoal, LiveTest
from abgate.decide.live import live_verdict
from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import COST_PER_UNIT, DAY, Metric
from abgate.evidence.ratings import Rating
from abgate.margin import Margin
from abgate.traffic.assignment import Assigner
from abgate_hooks.split import Split
from benchmarks.simulations.traffic import request

NAMES = ("control", "treatment")
LOOK = 20
DAYS = 28
RESOLVED = Metric.outcome("resolved", OutcomeMetric())
ESCALATED = Metric.outcome("escalated", OutcomeMetric(better="lower"))
REVENUE = Metric.outcome("revenue", OutcomeMetric(per_unit="sum"))
CAPPED_REVENUE = Metric.outcome("revenue", OutcomeMetric(per_unit="sum", cap=500))
THUMBS = Metric.rating("thumbs")
PURCHASES = Metric.rating("revenue")

Value = Callable[[np.random.Generator, int], float]  # of one report, given the variant's place


def long_tail(rng: np.random.Generator, _: int) -> float:
    return rng.lognormal(3.5, 1.5)


def cheaper(margin: float | str) -> LiveGoal:
    return LiveGoal(Margin.parse(margin), COST_PER_UNIT)


@dataclass(frozen=True)
class Rollout:
    """Each unit is reported on with its variant's chance in `reported`, about `delay_days` later.

    Those chances are multiplied by `drift` at the end, and by less before. The treatment costs half as much.
    """

    metric: Metric
    reported: tuple[float, float]
    value: Value = lambda rng, variant: 1.0
    delay_days: float = 2
    drift: float = 1
    exposures: Sequence[float] = (1,)
    weights: tuple[float, float] = (1, 1)
    goal: LiveGoal | None = None
    units: int = 4000

    def winner(self, rng: np.random.Generator) -> str | None:
        """The first that is named."""
        test = self._test(name=str(rng.integers(1 << 60)))
        ledger, reports = Ledger(), []
        for start in range(0, self.units, LOOK):
            progress = start / self.units
            now, rows = progress * DAYS * DAY, []
            exposure = self.exposures[int(progress * len(self.exposures))]
            assigner = Assigner(test, exposure=exposure, dropped=(), paused=(), promoted=None)
            for unit in map(str, range(start, start + LOOK)):
                served, role, _ = assigner.assign(unit, is_keyed=True)
                variant = NAMES.index(served.name)
                rows.append(request(unit, served.name, at=now, role=role, cost=0.002 / (1 + variant)))
                if rng.random() < self.reported[variant] * (1 + (self.drift - 1) * progress):
                    at = now + rng.exponential(self.delay_days) * DAY
                    heappush(reports, (at, unit, NAMES[variant], self.value(rng, variant)))
            ledger.count_requests(rows)
            while reports and reports[0][0] <= now:
                self._report(ledger, *heappop(reports))
            arms = [
                Arm(name, weight, ledger.tally(name).measures)
                for name, weight in zip(NAMES, self.weights, strict=True)
            ]
            if winner := live_verdict(LiveTest(arms, self.metric, self.goal, days_old=now / DAY)).winner:
                return winner
        return None

    def names_a_winner(self, rng: np.random.Generator) -> bool:
        return self.winner(rng) is not None

    def names_the_treatment(self, rng: np.random.Generator) -> bool:
        return self.winner(rng) == NAMES[1]

    def _test(self, name: str) -> ResolvedTest:
        specs = [Variant(name=each, weight=weight) for each, weight in zip(NAMES, self.weights, strict=True)]
        variants = tuple(
            ResolvedVariant(
                spec.name, spec, prompt=None, content_hash="", part_hashes={}, headers={}, tool_wording={}
            )
            for spec in specs
        )
        split = Split(name, zip(variants, self.weights, strict=True))
        return ResolvedTest(
            name, AbTest(), variants, models=(), split=split, revision="", content_hash="", stored=None
        )

    def _report(self, ledger: Ledger, at: float, unit: str, variant: str, value: float) -> None:
        if self.metric.source == "outcome":
            ledger.set_outcome(unit, self.metric, [(at, 0, value)])
        else:
            ledger.count_ratings([Rating(unit, unit, variant, self.metric.name, value, False)], {})


def liked(*rates: float) -> Value:
    return lambda rng, variant: float(rng.random() < rates[variant])


def priced(*prices: float) -> Value:
    return lambda rng, variant: prices[variant] * rng.lognormal(-0.045, 0.3)
