"""Where a variant is shown to be worse than the control. Such a finding moves no traffic."""

from collections.abc import Mapping

from msgspec import Struct

from abgate.decide.arms import LiveTest
from abgate.decide.distributions import alpha_for
from abgate.decide.sequential import Estimate, estimate
from abgate.evidence.metrics import ERRORS, UNITS, Measures
from abgate.evidence.moments import Moments
from abgate.evidence.segments import OTHER, segment_values
from abgate.evidence.tally import Tally


class SegmentVariant(Struct, frozen=True):
    """A variant among the units with one value of a segment. `mean` is of the metric that decides.

    `worse_on` names what it is shown to be worse on than the control: that metric, `errors`, or both.
    """

    name: str
    units: int
    rated_units: int
    mean: float | None
    difference: float | None
    interval: tuple[float, float] | None
    error_rate: float | None
    worse_on: list[str]


class SegmentValue(Struct, frozen=True):
    variants: list[SegmentVariant]


class SegmentFinding(Struct, frozen=True):
    segment: str
    value: str
    variant: str
    worse_on: list[str]

    def __str__(self) -> str:
        what = " and ".join(self.worse_on)
        return f"{self.variant} is worse on {what} where {self.segment} is {self.value!r}."


Segments = dict[str, dict[str, SegmentValue]]  # by segment and value


def by_segment(test: LiveTest, tallies: Mapping[str, Tally], names: list[str]) -> Segments:
    """Every value of every segment shares one error budget (Bonferroni). The largest value comes first."""
    values = {name: segment_values(tallies.values(), name) for name in names}
    challengers = sum(arm.weight > 0 for arm in test.arms[1:])
    # Each comparison is of two things, the metric and the errors.
    alpha = alpha_for(test.confidence) / max(1, 2 * challengers * sum(map(len, values.values())))

    def compared(name: str, value: str) -> SegmentValue:
        sums = [tallies.get(arm.name, Tally()).segments.get(name, {}).get(value, {}) for arm in test.arms]
        pairs = zip(test.arms, sums, strict=True)
        return SegmentValue([_variant(test, arm.name, own, sums[0], alpha) for arm, own in pairs])

    segments = {}
    for name in names:
        found = [(value, compared(name, value)) for value in sorted(values[name])]
        found.sort(key=lambda item: (item[0] == OTHER, -sum(each.units for each in item[1].variants)))
        segments[name] = dict(found)
    return segments


def findings(segments: Segments) -> list[SegmentFinding]:
    return [
        SegmentFinding(segment, value, variant.name, variant.worse_on)
        for segment, values in segments.items()
        for value, results in values.items()
        for variant in results.variants
        if variant.worse_on
    ]


def _variant(test: LiveTest, name: str, own: Measures, control: Measures, alpha: float) -> SegmentVariant:
    metric, errors = test.metric, own.get(ERRORS, Moments())
    sums, gap, worse_on = metric.sums(own), Estimate(), []
    if name != test.control.name:
        gap = estimate(metric.sums(control), sums, alpha)
        if gap.is_below(0) if metric.better == "higher" else gap.is_above(0):
            worse_on.append(metric.name)
        if estimate(control.get(ERRORS, Moments()), errors, alpha).is_above(0):
            worse_on.append(ERRORS)
    return SegmentVariant(
        name=name,
        units=own.get(UNITS, Moments()).n,
        rated_units=sums.n,
        mean=sums.mean,
        difference=gap.difference,
        interval=gap.interval,
        error_rate=errors.mean,
        worse_on=worse_on,
    )
