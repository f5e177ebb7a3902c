"""A live test as the decisions see it: each variant's sums, and the rules that it is judged by."""

import math
from typing import NamedTuple

from msgspec import Struct

from abgate.config.settings import AutoPromotion
from abgate.decide.distributions import DEFAULT_CONFIDENCE, alpha_for
from abgate.decide.sequential import Estimate, estimate
from abgate.evidence.metrics import THUMBS, Measures, Metric
from abgate.evidence.moments import Moments
from abgate.margin import Margin


class Arm(Struct, frozen=True):
    """A variant's live evidence. Each unit counts once in each measure."""

    name: str
    weight: float
    measures: Measures = {}
    paused: bool = False
    dropped: bool = False

    @property
    def serving(self) -> bool:
        return self.weight > 0 and not (self.paused or self.dropped)

    def sums(self, measure: str) -> Moments:
        return self.measures.get(measure) or Moments()

    def of(self, metric: Metric) -> Moments:
        return metric.sums(self.measures)


class LiveGoal(NamedTuple):
    not_worse_by: Margin
    saves: Metric


class LiveTest(Struct, frozen=True):
    """The control is the first arm. `metric` decides.

    `days_old` counts from the start of the split, or from the latest resume.
    `units_per_month` is a month of all the test's traffic, counted in units. With less than a day of
    traffic it is a lower bound.
    """

    arms: list[Arm]
    metric: Metric = Metric.rating(THUMBS)
    goal: LiveGoal | None = None
    confidence: float = DEFAULT_CONFIDENCE
    min_improvement: float = AutoPromotion().min_improvement
    days_old: float = 0.0
    unit_name: str = "unit"
    units_per_month: float | None = None
    month_is_lower_bound: bool = False

    @property
    def control(self) -> Arm:
        return self.arms[0]

    @property
    def serving(self) -> list[Arm]:
        return [arm for arm in self.arms if arm.serving]

    @property
    def challengers(self) -> list[Arm]:
        """The variants besides the control that still get traffic."""
        return [arm for arm in self.arms[1:] if arm.serving]

    @property
    def outcomes_have_had_time(self) -> bool:
        return self.days_old >= self.metric.window_days

    @property
    def alpha(self) -> float:
        """The error budget of one comparison (Bonferroni)."""
        count = sum(arm.weight > 0 for arm in self.arms)
        if self.goal:
            return alpha_for(self.confidence) / max(1, count - 1)
        if any(arm.dropped for arm in self.arms):
            return self.drop_alpha
        return alpha_for(self.confidence) / max(1, count * (count - 1) // 2)

    @property
    def drop_alpha(self) -> float:
        """The alpha for dropping a variant.

        Of k remaining variants the best can falsely lose to k - 1, each on one side of a two-sided interval.
        As in Holm's method, a dropped variant's share of alpha goes to the others.
        """
        count = sum(arm.weight > 0 and not arm.dropped for arm in self.arms)
        return alpha_for(self.confidence) / max(1, (count - 1) / 2)


class Standing(Struct, frozen=True):
    """A variant on one metric. The difference is its mean less the control's."""

    name: str
    units: int
    mean: float | None
    difference: float | None
    interval: tuple[float, float] | None


def standings(test: LiveTest, metric: Metric) -> list[Standing]:
    found = []
    for arm in test.arms:
        sums = arm.of(metric)
        gap = Estimate() if arm is test.control else estimate(test.control.of(metric), sums, test.alpha)
        mean = sums.mean if math.isfinite(sums.total) else None
        found.append(Standing(arm.name, sums.n, mean, gap.difference, gap.interval))
    return found


def advantage(metric: Metric, arm: Arm, over: Arm, alpha: float) -> Estimate:
    """How much better `arm` is, whichever direction is better."""
    return estimate(over.of(metric).scaled(metric.sign), arm.of(metric).scaled(metric.sign), alpha)


def non_inferiority_gap(margin: Margin, metric: Metric, arm: Arm, control: Arm, alpha: float) -> Estimate:
    """The non-inferiority statistic: `arm`'s mean less (the control's mean less the margin).

    Above 0, `arm` is non-inferior. Below 0, it is worse by more than the margin.
    """
    theirs, ours = control.of(metric).scaled(metric.sign), arm.of(metric).scaled(metric.sign)
    size = in_own_units(margin, theirs)
    if margin.relative:  # the margin is then as uncertain as the control's mean
        lowest = theirs.scaled(1 - math.copysign(margin.size, theirs.total))
    else:
        squares = theirs.squares - 2 * size * theirs.total + theirs.n * size * size
        lowest = Moments(theirs.n, theirs.total - theirs.n * size, squares)
    # A rate that is worse by the margin varies at least this much, even if no failure has been seen yet.
    min_variance = size * (1 - size) if metric.is_rate else size * size
    return estimate(lowest, ours, alpha, min_variance=min_variance)


def in_own_units(margin: Margin, control: Moments) -> float:
    return margin.size * abs(control.mean or 0) if margin.relative else margin.size
