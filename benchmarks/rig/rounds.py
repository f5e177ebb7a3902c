"""Interleaved rounds. Shared hardware drifts, so only figures from the same round are compared."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

C = TypeVar("C")
T = TypeVar("T")


def interleave(contenders: Mapping[str, C], measure: Callable[[C], T], rounds: int) -> dict[str, list[T]]:
    """Each round measures every contender once, and begins with the next one."""
    names = list(contenders)
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(measure(contenders[name]))
    return results


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [our / their for our, their in zip(ours, theirs, strict=True)]


def spread(values: Sequence[float], form: str = "", unit: str = "") -> str:
    """The median, then the least and the greatest; to three digits unless `form` says otherwise."""

    def shown(value: float) -> str:
        return format(value, form or (".3g" if abs(value) < 100 else ",.0f"))

    median = f"{shown(statistics.median(values))} {unit}".strip()
    return median if len(values) == 1 else f"{median} ({shown(min(values))} to {shown(max(values))})"
