"""Time-outs that are cheap to start and to extend.

A timer for each request, reset at each chunk of a stream, would be a large share of a relay's cost. One timer
checks all the open deadlines instead.
"""

import asyncio
from time import monotonic

_SWEEP_SECONDS = 0.25


class Watchdog:
    def __init__(self) -> None:
        self.deadlines: set[Deadline] = set()
        self._timer: asyncio.TimerHandle | None = None

    def watch(self, deadline: "Deadline") -> None:
        self.deadlines.add(deadline)
        if self._timer is None:
            self._sweep_soon()

    def _sweep_soon(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        now = monotonic()
        for deadline in [deadline for deadline in self.deadlines if deadline.at <= now]:
            self.deadlines.remove(deadline)
            deadline.expire()
        self._timer = None
        if self.deadlines:
            self._sweep_soon()


class Deadline:
    """Raises TimeoutError in its `with` block once `at`, which the block may move, has passed."""

    __slots__ = ("_expired", "_task", "_watchdog", "at")

    def __init__(self, watchdog: Watchdog, seconds: float) -> None:
        task = asyncio.current_task()
        assert task is not None
        self.at = monotonic() + seconds
        self._watchdog = watchdog
        self._task = task
        self._expired = False

    def expire(self) -> None:
        self._expired = True
        self._task.cancel()

    def __enter__(self) -> "Deadline":
        self._watchdog.watch(self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._watchdog.deadlines.discard(self)
        if self._expired and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError from None
