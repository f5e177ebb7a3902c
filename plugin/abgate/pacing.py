"""Long loops that run in a thread beside live traffic."""

import threading
from collections.abc import Iterable, Iterator
from time import perf_counter, sleep
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.00025  # giving way takes some 50 µs, so it is not done at every item


def paced(items: Iterable[T]) -> Iterator[T]:
    """The same items. A busy thread would otherwise make the event loop wait 5 ms at every step."""
    return iter(items) if threading.current_thread() is threading.main_thread() else _giving_way(items)


def _giving_way(items: Iterable[T]) -> Iterator[T]:
    due = perf_counter() + _TURN_SECONDS
    for item in items:
        if perf_counter() > due:
            sleep(0)
            due = perf_counter() + _TURN_SECONDS
        yield item
