"""The geometry behind the SVG macros of `charts.html`."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Axis:
    """Positions are percentages, so a chart fills any width and its marks keep their shape."""

    low: float
    high: float

    def at(self, value: float) -> str:
        return f"{self._share(value):.2%}"

    def span(self, start: float, end: float) -> str:
        return f"{abs(self._share(end) - self._share(start)):.2%}"

    def _share(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))


def axis(values: Iterable[float | None], *, centred: bool = False) -> Axis:
    """An axis that holds 0 and all the values; if `centred`, with 0 in the middle and room at the ends."""
    known = [0.0, *(value for value in values if value is not None)]
    if centred:
        reach = 1.1 * max(map(abs, known)) or 1.0
        return Axis(-reach, reach)
    return Axis(min(known), max(known) if any(known) else 1.0)
