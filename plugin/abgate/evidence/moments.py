"""Running sums: all that the live tests need to know, in three numbers."""

from collections.abc import Sequence
from itertools import zip_longest
from math import fsum, isfinite
from operator import mul

from msgspec import Struct

# A unit's mean changes as its readings accrue, so the variance of the means at one look understates how far
# their sum varies between looks. Adding this share of the within-unit variance corrects for that.
WITHIN_UNIT = 0.1


class Moments(Struct, array_like=True, gc=False):
    """The count, sum and sum of squares of one unit's readings, or of one value for each unit.

    `remainders` add up to what rounding left out of the two sums. Only `replace_exactly` keeps them.
    """

    n: int = 0
    total: float = 0.0
    squares: float = 0.0
    remainders: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, values: Sequence[float]) -> "Moments":
        return cls(len(values), sum(values), sum(map(mul, values, values)))

    @classmethod
    def one(cls, value: float | None) -> "Moments":
        return cls() if value is None else cls(1, value, value * value)

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None

    @property
    def variance(self) -> float:
        mean = self.total / self.n
        return max(0.0, self.squares / self.n - mean * mean)

    def as_mean(self) -> "Moments":
        """What a unit with these readings adds to a tally of units' means."""
        if not self.n:
            return Moments()
        mean = self.total / self.n
        return Moments(1, mean, (1 - WITHIN_UNIT) * mean * mean + WITHIN_UNIT * self.squares / self.n)

    def as_total(self) -> "Moments":
        """What a unit with these readings adds to a tally of units' totals."""
        return Moments.one(self.total if self.n else None)

    def scaled(self, factor: float) -> "Moments":
        """As if every value were multiplied by `factor`."""
        return Moments(self.n, self.total * factor, self.squares * factor * factor)

    def plus(self, value: float) -> "Moments":
        return Moments(self.n + 1, self.total + value, self.squares + value * value)

    def add(self, value: float) -> None:
        self.n += 1
        self.total += value
        self.squares += value * value

    def replace(self, before: "Moments", after: "Moments") -> None:
        """Take `before` out and put `after` in. Either may be empty."""
        self.n += after.n - before.n
        self.total += after.total - before.total
        self.squares += after.squares - before.squares

    def replace_exactly(self, before: "Moments", after: "Moments") -> None:
        """Like `replace`, but with no rounding error, for values that callers report and may correct.

        With plain floats, adding and then removing a typo such as 1e9 would permanently lose the precision of
        the rest.
        """
        self.n += after.n - before.n
        totals = [self.total, -before.total, after.total]
        squares = [self.squares, -before.squares, after.squares]
        for total, square in self.remainders:
            totals.append(total)
            squares.append(square)
        parts = zip_longest(_exact_sum(totals), _exact_sum(squares), fillvalue=0.0)
        self.total, self.squares = next(parts)
        self.remainders = tuple(parts)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.n + other.n, self.total + other.total, self.squares + other.squares)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.n - other.n, self.total - other.total, self.squares - other.squares)


def _exact_sum(terms: list[float]) -> list[float]:
    """The nearest float to the sum, and a few more that make up the difference exactly."""
    parts = [fsum(terms)]
    while isfinite(parts[-1]):
        terms.append(-parts[-1])
        if not (remainder := fsum(terms)):
            break
        parts.append(remainder)
    return parts
