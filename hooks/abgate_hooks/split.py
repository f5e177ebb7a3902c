"""The deterministic, weighted choice behind A/B tests and canaries."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Generic, TypeVar

from xxhash import xxh3_64_intdigest

T = TypeVar("T")


def point(name: str, key: str) -> float:
    """Where `key` falls in [0, 1). Different names give independent points."""
    # The top 53 bits are all that a float holds exactly.
    return (xxh3_64_intdigest(f"{name}\0{key}".encode(errors="surrogatepass")) >> 11) / (1 << 53)


class Split(Generic[T]):
    """Cumulative weights divide [0, 1), so a choice whose range grows keeps every key that it had."""

    def __init__(self, name: str, weighted: Iterable[tuple[T, float]]) -> None:
        serving = [(choice, weight) for choice, weight in weighted if weight > 0]
        *bounds, total = accumulate(weight for _, weight in serving)
        self._name = name
        self._choices = [choice for choice, _ in serving]
        self._bounds = [bound / total for bound in bounds]

    def pick(self, key: str) -> T:
        return self._choices[bisect_right(self._bounds, point(self._name, key))]
