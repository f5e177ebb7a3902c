"""The rule behind `concurrency: auto`: how many calls may be in flight, judged by how the last ones fared.

It works in rounds. Each round times the first calls that start under its limit, and sets the next limit.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

INITIAL_LIMIT = 8
_MOST_GROWTH = 8
_QUEUEING = 1.75  # a latency this many times the usual one shows that calls wait at the provider
_SHORTEST_LATENCY = 0.01  # seconds; differences below this are abgate's own work
_FALLS_TO_BE_SURE = 2  # if latency stays high after this many falls, the load is not its cause
_LONGEST_HOLD = 32  # rounds


@dataclass(eq=False)
class Round:
    size: int  # how many calls it times
    timed: Counter[str] = field(default_factory=Counter)  # by model
    latencies: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    @property
    def is_over(self) -> bool:
        """Half of each model's calls are enough: the rest only take longer."""
        return self.timed.total() == self.size and all(
            2 * len(self.latencies[model]) >= calls for model, calls in self.timed.items()
        )


@dataclass(frozen=True, slots=True)
class Call:
    model: str
    round: Round
    is_timed: bool
    is_first: bool  # to its model, so it waited behind no other
    in_flight: int  # as it started, itself included


class AdaptiveLimit:
    """`timeout` is the seconds that one call may take. `models` is how many models share the limit."""

    def __init__(self, *, timeout: float, most: int, models: int = 1) -> None:
        self.limit = min(INITIAL_LIMIT, most)
        self._timeout, self._most, self._smallest_round = timeout, most, 6 * models
        self._usual: dict[str, float] = {}  # each model's latency when nothing waits
        self._called: set[str] = set()
        self._step: int | None = None  # None until the provider's capacity has been met
        self._hold, self._next_hold = 0, 1
        self._falls = 0
        self._before_falls: tuple[int, int | None] = self.limit, self._step
        self._round = Round(max(self.limit, self._smallest_round))

    @property
    def usual_latency(self) -> float:
        return min(self._usual.values(), default=0.0)

    def started(self, model: str, in_flight: int) -> Call:
        is_timed = self._round.timed.total() < self._round.size
        self._round.timed[model] += is_timed
        is_first = model not in self._called
        self._called.add(model)
        return Call(model, self._round, is_timed, is_first, in_flight)

    def answered(self, call: Call, seconds: float) -> None:
        seconds = max(seconds, _SHORTEST_LATENCY)
        if call.is_first:
            self._usual.setdefault(call.model, seconds)
        if call.is_timed and call.round is self._round:
            call.round.latencies[call.model].append(seconds)
            if call.round.is_over:
                self._end_round()

    def failed(self, call: Call) -> None:
        """Another call is timed in its place."""
        call.round.timed[call.model] -= call.is_timed

    def refused(self, call: Call, others_in_flight: int) -> None:
        """The provider had no room for it, so the calls that it did take are all that it admits."""
        if call.round is self._round:
            self._slow_down()
        self._set(min(self.limit, others_in_flight))

    def timed_out(self, call: Call) -> None:
        if call.round is self._round:
            self._slow_down()
        self._set(min(self.limit, call.in_flight // 2))

    def _end_round(self) -> None:
        timed = {model: sorted(each) for model, each in self._round.latencies.items() if each}
        latencies = {model: each[3 * len(each) // 4] for model, each in timed.items()}
        slowdown = max(
            seconds / self._usual.setdefault(model, seconds) for model, seconds in latencies.items()
        )
        if slowdown <= _QUEUEING:
            self._falls = 0
            for model, seconds in latencies.items():
                self._usual[model] = min(self._usual[model], seconds * 1.25)  # a little slack for luck
            self._set(self._raised(max(latencies.values())))
            return
        if not self._falls:
            self._before_falls = self.limit, self._step
        if self._falls < _FALLS_TO_BE_SURE and self.limit > 1:
            self._falls += 1
            self._slow_down()
            self._set(int(self.limit / slowdown))
        else:
            self._usual |= latencies
            self._falls = self._hold = 0
            limit, self._step = self._before_falls
            self._set(limit)

    def _raised(self, latency: float) -> int:
        if self._hold:
            self._hold -= 1
            return self.limit
        # Quick answers make short rounds, which need no leaps. And were all the new calls to wait in
        # line, the last must still be answered in time.
        growth = min(_MOST_GROWTH, max(2, latency * _MOST_GROWTH), max(1, self._timeout / 4 / latency))
        most = max(self.limit + 1, int(self.limit * growth))
        if self._step is None:
            return most
        step, self._step = self._step, min(2 * self._step, self._most)
        return min(most, self.limit + step)

    def _slow_down(self) -> None:
        """From now on, try for more one step at a time, and ever more rarely."""
        self._step = 1
        self._hold, self._next_hold = self._next_hold, min(2 * self._next_hold, _LONGEST_HOLD)

    def _set(self, limit: int) -> None:
        self.limit = max(1, min(limit, self._most))
        self._round = Round(max(self.limit, self._smallest_round))
