"""Metrics, and the measures under which their sums are stored. A measure's name is part of the format."""

from collections.abc import Iterable, Mapping, Sequence
from math import fsum
from typing import Literal

from msgspec import Struct

from abgate.config.settings import OutcomeMetric
from abgate.evidence.moments import Moments
from abgate.fingerprint import fingerprint

DAY = 86_400
THUMBS = "thumbs"

DRAWN = "drawn"  # the units whose first draw was this variant, for the sample-ratio check
UNITS = "units"  # the units whose first request this variant served; their outcomes are its own
# A unit's mean over its requests:
ERRORS = "errors"
UNANSWERED = "unanswered"  # errors, and requests that their caller gave up on
LATENCY = "latency"
COST = "cost"
# A unit's total over its requests:
UNIT_COST = "sum:cost"
UNIT_REQUESTS = "sum:requests"
PROMOTED_AT = "promoted_at"  # among a unit's own readings: the time of its first request since a promotion

Measures = Mapping[str, Moments]  # one variant's sums, by measure
Source = Literal["rating", "score", "outcome", "traffic"]
Direction = Literal["higher", "lower"]


class Metric(Struct, frozen=True, kw_only=True):
    """Something that variants are compared on. Each unit has at most one value of it."""

    name: str
    source: Source
    measure: str
    better: Direction = "higher"
    per_unit: Literal["mean", "sum", "any"] = "mean"
    cap: float | None = None
    window_days: float = 0

    @classmethod
    def rating(cls, label: str) -> "Metric":
        return cls(name=label, source="rating", measure=rating_measure(label))

    @classmethod
    def score(cls, name: str, revision: str) -> "Metric":
        return cls(name=name, source="score", measure=score_measure(name, revision))

    @classmethod
    def outcome(cls, name: str, rule: OutcomeMetric) -> "Metric":
        """Its measure changes with the rule by which a unit's value is found."""
        revision = fingerprint(rule.per_unit, float(rule.cap or 0), float(rule.window_days))
        return cls(
            name=name,
            source="outcome",
            measure=f"outcome:{revision}:{name}",
            better=rule.better,
            per_unit=rule.per_unit,
            cap=rule.cap,
            window_days=rule.window_days,
        )

    @classmethod
    def of_measure(cls, measure: str) -> "Metric | None":
        """The rating or online score whose sums a measure holds, if it is one."""
        match measure.split(":", 1):
            case ["rating", label]:
                return cls.rating(label)
            case ["score", rest]:
                revision, _, name = rest.partition(":")
                return cls.score(name, revision)
        return None

    @property
    def is_rate(self) -> bool:
        """Whether its values lie between 0 and 1."""
        return self.per_unit == "any" or self.source == "score" or self.measure == rating_measure(THUMBS)

    @property
    def sign(self) -> int:
        """Multiplied by this, a higher value is a better one."""
        return 1 if self.better == "higher" else -1

    def sums(self, measures: Measures) -> Moments:
        """Over a variant's units. A unit without an outcome counts as 0; one without a rating, not at all."""
        found = measures.get(self.measure) or Moments()
        if self.source != "outcome":
            return found
        return Moments(measures[UNITS].n if UNITS in measures else 0, found.total, found.squares)

    def unit_value(self, outcomes: Iterable[Sequence[float]], first_seen: float) -> float:
        """A unit's value, from those of its outcomes (time, slack, value) that lie in its window."""
        end = first_seen + self.window_days * DAY
        values = [value for at, slack, value in outcomes if first_seen - slack <= at <= end]
        if self.per_unit == "any":
            return float(any(value > 0 for value in values))
        total = fsum(values)
        return total if self.cap is None else max(-self.cap, min(total, self.cap))


REQUESTS_PER_UNIT = Metric(
    name="requests_per_unit", source="traffic", measure=UNIT_REQUESTS, better="lower", per_unit="sum"
)
COST_PER_UNIT = Metric(
    name="cost_per_unit", source="traffic", measure=UNIT_COST, better="lower", per_unit="sum"
)
MEAN_LATENCY = Metric(name="latency_ms", source="traffic", measure=LATENCY, better="lower")


def outcome_metrics(rules: Mapping[str, OutcomeMetric]) -> dict[str, Metric]:
    return {name: Metric.outcome(name, rule) for name, rule in rules.items()}


def rating_measure(label: str) -> str:
    return f"rating:{label}"


def rated_labels(measures: Iterable[str]) -> list[str]:
    return [name.removeprefix("rating:") for name in measures if name.startswith("rating:")]


def score_measure(score: str, revision: str, *, paired: bool = False) -> str:
    return f"{'pair' if paired else 'score'}:{revision}:{score}"


def total_measure(measure: str) -> str:
    """Each unit's total of the ratings whose mean is in `measure`."""
    return f"sum:{measure}"


def promoted_measure(measure: str) -> str:
    """The name of `measure` for requests after a promotion, which only guardrails read."""
    return f"promoted:{measure}"


def is_promoted(measure: str) -> bool:
    return measure.startswith(promoted_measure(""))
