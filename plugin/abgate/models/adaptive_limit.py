"""The algorithm of `concurrency: auto`: it adapts the number of calls in flight to their latency.

It works in rounds. Each round times some calls that start under its limit, and sets the next limit.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

INITIAL_LIMIT = 8
_MAX_GROWTH = 8
_CAREFUL_LIMIT = _CAREFUL_GROWTH = 2  # for models that are compared, since a queue may slow only one
_JITTER = 0.04  # seconds by which a busy machine may delay any answer
_MIN_TOLERANCE, _FIRST_TOLERANCE, _MAX_TOLERANCE = 1.25, 1.75, 3
_SPEEDUP_RATIO = 0.8  # a latency below this share of an earlier one is a real improvement
_LARGE_SAMPLE = 12
_LONGEST_HOLD = 32  # rounds


@dataclass(eq=False)
class Round:
    skip: int  # the first calls under a higher limit do not meet its load yet
    size: int  # how many calls it times after those
    timed: Counter[str] = field(default_factory=Counter)  # by model
    latencies: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    @property
    def is_over(self) -> bool:
        """Half of each model's calls are enough: the rest only take longer."""
        return self.timed.total() == self.size and all(
            2 * len(self.latencies[model]) >= calls for model, calls in self.timed.items()
        )


class Call(NamedTuple):
    model: str
    round: Round
    is_timed: bool
    is_first: bool  # the first call to its model, so it met no queue
    in_flight: int  # as it started, itself included


class _Baseline(NamedTuple):
    """A model's latency with no queueing, and the multiple of it that normal variation can explain."""

    seconds: float
    tolerance: float


class _Decrease(NamedTuple):
    """A decrease of the limit: the slowdown that caused it, and the values to restore if it does not help."""

    slowdown: float
    limit: int
    step: int | None


class AdaptiveLimit:
    """`timeout` is the seconds that one call may take. `models` is how many models share the limit."""

    def __init__(self, *, timeout: float, max_limit: int, models: int = 1) -> None:
        self.limit = min(INITIAL_LIMIT if models == 1 else _CAREFUL_LIMIT, max_limit)
        self._timeout, self._max_limit, self._smallest_round = timeout, max_limit, 6 * models
        self._max_growth = _MAX_GROWTH if models == 1 else _CAREFUL_GROWTH
        self._baselines: dict[str, _Baseline] = {}
        self._called: set[str] = set()
        self._step: int | None = None  # None until the provider's capacity has been met
        self._hold, self._next_hold = 0, 1  # rounds without a rise
        self._decrease: _Decrease | None = None
        self._trusts_first_call = True
        self._known_good = 0  # the last limit under which no call waited
        self._round = Round(skip=2, size=self._smallest_round)

    @property
    def baseline_latency(self) -> float:
        return min((baseline.seconds for baseline in self._baselines.values()), default=0.0)

    def started(self, model: str, in_flight: int) -> Call:
        current = self._round
        is_timed = not current.skip and current.timed.total() < current.size
        current.skip = max(0, current.skip - 1)
        current.timed[model] += is_timed
        is_first = model not in self._called
        self._called.add(model)
        return Call(model, current, is_timed, is_first, in_flight)

    def answered(self, call: Call, seconds: float) -> None:
        seconds = max(seconds, _JITTER)
        if call.is_first:
            self._baselines.setdefault(call.model, _Baseline(seconds, _FIRST_TOLERANCE))
        if call.is_timed and call.round is self._round:
            call.round.latencies[call.model].append(seconds)
            if call.round.is_over:
                self._end_round({model: sorted(each) for model, each in call.round.latencies.items() if each})

    def failed(self, call: Call) -> None:
        """Another call is timed in its place."""
        call.round.timed[call.model] -= call.is_timed

    def overloaded(self, call: Call, capacity: int) -> None:
        """The call was refused or timed out, and the provider can take at most `capacity` at once."""
        if call.round is self._round:
            self._slow_down()
        self._decrease = None
        self._set(min(self.limit, capacity))

    def _end_round(self, timed: dict[str, list[float]]) -> None:
        found = {model: _summary(latencies) for model, latencies in timed.items()}
        baseline = {model: self._baselines.get(model, found[model]) for model in found}
        slowdowns = {model: found[model].seconds / baseline[model].seconds for model in found}
        slowdown = max(slowdowns.values())
        is_at_baseline = all(slowdowns[model] <= baseline[model].tolerance for model in found)
        if self._trusts_first_call and self._known_good and (not is_at_baseline or slowdown < _SPEEDUP_RATIO):
            # The first call may have waited for its model to load, and so hidden a queue. With no
            # baseline to meet, the limit falls for as long as that makes answers quicker.
            self._trusts_first_call, self._known_good = False, 0
            self._baselines = dict.fromkeys(found, _Baseline(_JITTER, _MIN_TOLERANCE))
            self._end_round(timed)
        elif is_at_baseline:
            self._baselines |= baseline
            for model, summary in found.items():
                # The first call was a sample of one, and a later small round may be quick by luck.
                if not self._known_good or len(timed[model]) >= _LARGE_SAMPLE:
                    self._baselines[model] = summary._replace(
                        seconds=min(summary.seconds, baseline[model].seconds)
                    )
            self._decrease, self._known_good = None, self.limit
            self._set(self._raised(max(each.seconds for each in found.values())))
        elif 0 < self._known_good < self.limit:
            # The last increase may have hurt more than was measured.
            self._lower(self._known_good, slowdown=math.inf)
        elif self.limit > 1 and not self._useless_decrease(slowdown):
            self._lower(int(self.limit / min(slowdown, 4)), slowdown)
        else:  # fewer calls would be no quicker, so answers simply take this long now
            undone = self._useless_decrease(slowdown) or _Decrease(slowdown, self.limit, self._step)
            self._baselines |= {
                model: _Baseline(seconds, max(tolerance, _FIRST_TOLERANCE))
                for model, (seconds, tolerance) in found.items()
            }
            self._decrease, self._hold, self._step = None, 0, undone.step
            self._set(undone.limit)

    def _useless_decrease(self, slowdown: float) -> _Decrease | None:
        """The last decrease, if it made answers no quicker."""
        last = self._decrease
        return last if last and slowdown >= _SPEEDUP_RATIO * last.slowdown else None

    def _lower(self, limit: int, slowdown: float) -> None:
        self._decrease = _Decrease(
            slowdown, self.limit, (self._decrease.step if self._decrease else self._step)
        )
        self._slow_down()
        self._set(limit)

    def _raised(self, latency: float) -> int:
        if self._hold:
            self._hold -= 1
            return self.limit
        if latency <= _JITTER and self.limit >= 2 * INITIAL_LIMIT:  # abgate's own CPU is now the bottleneck
            return self.limit
        # Fast answers make short rounds, so small increases are enough. And even if all the new calls queue
        # at the provider, the last must finish within the timeout.
        growth = min(self._max_growth, max(2, latency * _MAX_GROWTH), self._timeout / 2 / latency)
        max_limit = max(self.limit + 1, int(self.limit * growth))
        if self._step is None:
            return max_limit
        step, self._step = self._step, min(2 * self._step, self._max_limit)
        return min(max_limit, self.limit + step)

    def _slow_down(self) -> None:
        """Switch to additive increase, and wait exponentially longer before each attempt."""
        self._step = 1
        self._hold, self._next_hold = self._next_hold, min(2 * self._next_hold, _LONGEST_HOLD)

    def _set(self, limit: int) -> None:
        before, self.limit = self.limit, max(1, min(limit, self._max_limit))
        self._round = Round(
            skip=max(0, self.limit - before) * 2 // 3, size=max(self.limit // 4, self._smallest_round)
        )


def _summary(latencies: list[float]) -> _Baseline:
    """The upper quartile of sorted latencies, with a tolerance that grows with their spread."""
    high, low = latencies[3 * len(latencies) // 4], latencies[len(latencies) // 4]
    return _Baseline(high, min(_MAX_TOLERANCE, _MIN_TOLERANCE * (high / low) ** 2))
