"""Running sums: all that the live tests need to know, in three numbers."""

from collections.abc import Sequence
from operator import mul

from msgspec import Struct

# A unit's mean steadies as its readings accrue, so the spread of the means at one look understates how
# far their sum wanders between looks. Counting this share of the spread within units makes up for it.
WITHIN_UNIT = 0.1


class Moments(Struct, array_like=True):
    """One unit's readings, or a tally in which each unit counts once."""

    n: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float]) -> "Moments":
        return cls(len(values), sum(values), sum(map(mul, values, values)))

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None

    def add(self, value: float) -> None:
        """Count a reading, or a unit that has this one reading."""
        self.n += 1
        self.total += value
        self.squares += value * value

    def remove(self, value: float) -> None:
        """Take back a value that was added, such as a rating that a later one corrects."""
        self.n -= 1
        self.total -= value
        self.squares -= value * value

    def replace(self, before: "Moments", after: "Moments") -> None:
        """Swap one unit's part in this tally, given its readings before and after. Either may be empty."""
        for sign, unit in ((-1, before), (1, after)):
            if unit.n:
                mean = unit.total / unit.n
                self.n += sign
                self.total += sign * mean
                self.squares += sign * ((1 - WITHIN_UNIT) * mean * mean + WITHIN_UNIT * unit.squares / unit.n)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.n + other.n, self.total + other.total, self.squares + other.squares)
