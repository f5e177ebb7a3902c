"""The geometry behind the SVG macros of `charts.html`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

_SIDE = 1000  # of the square in which a band is drawn, before it is stretched to fit


@dataclass(frozen=True, slots=True)
class Axis:
    """Positions are percentages, so a chart fills any width and its marks keep their shape."""

    low: float
    high: float

    def at(self, value: float) -> str:
        return f"{self._share(value):.2%}"

    def span(self, start: float, end: float) -> str:
        return f"{abs(self._share(end) - self._share(start)):.2%}"

    def ticks(self, most: int) -> list[float]:
        """Round values along it: multiples of 1, 2 or 5 times a power of ten."""
        low, high = sorted((self.low, self.high))
        least = (high - low) / most
        power = 10.0 ** floor(log10(least))
        step = next(power * times for times in (1, 2, 5, 10, 20) if power * times >= least)
        return [step * count for count in range(ceil(low / step), floor(high / step) + 1)]

    def fraction(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def _share(self, value: float) -> float:
        return min(1.0, max(0.0, self.fraction(value)))


@dataclass(frozen=True, slots=True)
class Band:
    """A line inside its interval. `line` and `area` are SVG points in `view_box`; `y` runs downwards."""

    x: Axis
    y: Axis
    line: str
    area: str
    view_box: str = f"0 0 {_SIDE} {_SIDE}"


def axis(values: Iterable[float | None], *, centred: bool = False) -> Axis:
    """An axis that holds 0 and all the values; if `centred`, with 0 in the middle and room at the ends."""
    known = [0.0, *(value for value in values if value is not None)]
    if centred:
        reach = 1.1 * max(map(abs, known)) or 1.0
        return Axis(-reach, reach)
    return Axis(min(known), max(known) if any(known) else 1.0)


def band(points: Sequence[tuple[float, float, float, float]]) -> Band:
    """From (x, value, low, high). The first, very wide intervals run off the chart rather than flatten it."""
    first, last = points[0][0], points[-1][0]
    x = Axis(first, last) if first < last else axis([last])
    reach = axis(bound for at, _, *bounds in points if at >= x.high / 5 for bound in bounds)
    room = (reach.high - reach.low) / 6
    y = Axis(reach.high + room, reach.low - room)
    places = [f"{x.fraction(point[0]) * _SIDE:.0f}" for point in points]
    line, lows, highs = (
        [f"{at},{y.fraction(point[part]) * _SIDE:.0f}" for at, point in zip(places, points, strict=True)]
        for part in (1, 2, 3)
    )
    return Band(x, y, " ".join(line), " ".join(highs + lows[::-1]))
