"""The counts that live results are read from. Their size does not grow with the traffic."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import exp, floor, log

from msgspec import Struct

from abgate.evidence.moments import Moments
from abgate.evidence.records import Assignment

# The measures of a unit. Ratings and online scores add their own; see the functions below.
DRAWN, ERRORS, UNANSWERED, LATENCY, COST = "drawn", "errors", "unanswered", "latency", "cost"

Histogram = dict[int, int]  # how many times fell between each power of _STEP and the next
_STEP = 1.02
_PER_STEP = 1 / log(_STEP)


def rating_measure(metric: str) -> str:
    return f"rating:{metric}"


def score_measure(score: str, revision: str, *, paired: bool = False) -> str:
    return f"{'pair' if paired else 'score'}:{revision}:{score}"


class Counts(Struct):
    """The requests that one variant served in one role. Times are those of the requests that succeeded."""

    requests: int = 0
    errors: int = 0
    aborted: int = 0
    with_usage: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    with_cost: int = 0
    cost: float = 0.0
    latency: Histogram = {}
    first_token: Histogram = {}

    def count(self, rows: Sequence[Assignment]) -> None:
        succeeded = [row for row in rows if row.outcome == "ok"]
        errors = [row.outcome for row in rows].count("error")
        self.requests += len(rows)
        self.errors += errors
        self.aborted += len(rows) - len(succeeded) - errors
        inputs = [row.input_tokens for row in rows if row.input_tokens is not None]
        self.with_usage += len(inputs)
        self.input_tokens += sum(inputs)
        self.output_tokens += sum([row.output_tokens or 0 for row in rows])
        costs = [row.cost for row in rows if row.cost is not None]
        self.with_cost += len(costs)
        self.cost += sum(costs)
        _merge(self.latency, _histogram([row.latency_ms for row in succeeded]))
        _merge(self.first_token, _histogram([row.first_token_ms for row in succeeded]))

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        total = cls()
        for part in parts:
            for name in cls.__struct_fields__:
                if isinstance(value := getattr(part, name), dict):
                    _merge(getattr(total, name), value)
                else:
                    setattr(total, name, getattr(total, name) + value)
        return total


class Tally(Struct):
    """One variant of one revision. In `measures` each unit counts once, however many requests it made."""

    counts: dict[str, Counts] = {}  # by role
    measures: dict[str, Moments] = {}
    score_errors: dict[str, int] = {}  # by measure

    def measure(self, name: str) -> Moments:
        if name not in self.measures:
            self.measures[name] = Moments()
        return self.measures[name]


def percentile(histogram: Histogram, share: float) -> float | None:
    """To within 1%."""
    remaining = share * sum(histogram.values())
    for step in sorted(histogram):
        remaining -= histogram[step]
        if remaining <= 0:
            return round(exp((step + 0.5) / _PER_STEP), 2)
    return None


def _histogram(times: Iterable[float | None]) -> Histogram:
    return Counter([floor(log(time) * _PER_STEP) for time in times if time])


def _merge(into: Histogram, other: Histogram) -> None:
    for step, count in other.items():
        into[step] = into.get(step, 0) + count
