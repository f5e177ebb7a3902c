"""Running CPU-heavy work in a thread without stalling the event loop.

A busy thread holds the GIL for a whole switch interval, 5 ms by default, each time that the event loop needs
it. So the interval is shortened while such work runs, and the work itself needs no yield points.
"""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_SHORT_INTERVAL = 0.00005


class _SwitchInterval:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._usual = sys.getswitchinterval()

    @contextmanager
    def shortened(self) -> Iterator[None]:
        with self._lock:
            if not self._jobs:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SHORT_INTERVAL))
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                if not self._jobs:
                    sys.setswitchinterval(self._usual)


# For a thread of one's own, such as that of a scorer which may never return: `with giving_way(): ...`
short_switch_interval = _SwitchInterval().shortened


async def off_loop(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function that computes or blocks, in a thread. One long call into C still stalls the loop."""

    def call() -> T:
        with short_switch_interval():
            return function(*args, **kwargs)

    return await asyncio.to_thread(call)


async def off_loop_batches(items: Iterable[T], size: int) -> AsyncIterator[list[T]]:
    """The items of an iterable that is costly to advance, in lists of up to `size`."""
    remaining = await off_loop(iter, items)
    while batch := await off_loop(list, islice(remaining, size)):
        yield batch
