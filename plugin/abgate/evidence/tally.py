"""The counts that live results are read from. Their size does not grow with the traffic."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import exp, floor, log

from msgspec import Struct

from abgate.evidence.agreement import ConfusionMatrix
from abgate.evidence.moments import Moments
from abgate.evidence.records import Assignment, K

Histogram = dict[int, int]  # how many times fell between each power of _STEP and the next
_STEP = 1.02
_PER_STEP = 1 / log(_STEP)


class Counts(Struct, omit_defaults=True):
    """The requests that one variant served in one role. Times are those of the requests that succeeded."""

    requests: int = 0
    errors: int = 0
    aborted: int = 0
    rejected: int = 0
    failed_over: int = 0
    same_as_control: int = 0
    with_usage: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    with_cost: int = 0
    cost: float = 0.0
    latency: Histogram = {}
    first_token: Histogram = {}
    dropped_params: dict[str, int] = {}  # by name, the requests that could not take it

    @property
    def not_rejected(self) -> int:
        """The requests that count for or against the variant: all but those with a bad caller key."""
        return self.requests - self.rejected

    @property
    def failover_share(self) -> float | None:
        return self.failed_over / self.not_rejected if self.not_rejected else None

    def count(self, rows: Sequence[Assignment]) -> None:
        succeeded = [row for row in rows if row.outcome == "ok"]
        outcomes = [row.outcome for row in rows]
        self.requests += len(rows)
        self.errors += outcomes.count("error")
        self.aborted += outcomes.count("aborted")
        self.rejected += outcomes.count("rejected")
        self.failed_over += sum([row.failed_over for row in rows])
        self.same_as_control += sum([row.same_as_control for row in rows])
        if dropped := [row.dropped_params for row in rows if row.dropped_params]:
            _merge(self.dropped_params, Counter(",".join(dropped).split(",")))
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


class JudgeSpend(Struct):
    """What one score's judge was paid. Only the `priced_calls` are in `cost`."""

    calls: int = 0
    priced_calls: int = 0
    cost: float = 0.0


class Tally(Struct, omit_defaults=True):
    """One variant of one revision. In `measures` each unit counts once, however many requests it made."""

    counts: dict[str, Counts] = {}  # by role
    measures: dict[str, Moments] = {}
    score_errors: dict[str, int] = {}  # by measure
    judges: dict[str, JudgeSpend] = {}  # by the score's name, whatever its revision
    agreement: dict[str, ConfusionMatrix] = {}  # of each score with the thumbs, by measure
    segments: dict[str, dict[str, dict[str, Moments]]] = {}  # some measures again, by segment and value
    busiest_unit: int = 0  # the most assigned requests that one unit has made

    def served(self) -> Counts:
        """The counts of every role but `shadow`."""
        return Counts.total(counts for role, counts in self.counts.items() if role != "shadow")

    def measure(self, name: str) -> Moments:
        if name not in self.measures:
            self.measures[name] = Moments()
        return self.measures[name]

    def in_segments(self, values: Mapping[str, str], measure: str) -> list[Moments]:
        """A measure's sums in one value of each segment."""
        return [
            self.segments.setdefault(segment, {}).setdefault(value, {}).setdefault(measure, Moments())
            for segment, value in values.items()
        ]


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


def _merge(into: dict[K, int], other: dict[K, int]) -> None:
    for key, count in other.items():
        into[key] = into.get(key, 0) + count
