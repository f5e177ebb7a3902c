"""About how much more evidence a verdict needs."""

import math

from msgspec import Struct

from abgate.decide.distributions import boundary
from abgate.decide.sequential import Estimate, standard_errors_needed

_MOST_GROWTH = 1e6


class Forecast(Struct, frozen=True):
    """More units, over all variants, and the days that they take at the present traffic and exposure."""

    units: int
    days: float | None


def growth_to_clear(found: Estimate, alpha: float) -> float:
    """The factor by which the units must grow until the interval leaves 0. Infinite without an interval."""
    if found.interval is None or found.difference is None:
        return math.inf
    if found.is_above(0) or found.is_below(0):
        return 1.0
    # The expected square of the true difference, in standard errors, is the observed square plus 1.
    # Without the 1, a difference that happens to be near 0 would need no end of units.
    distance = math.hypot(found.difference / found.standard_error, 1)

    def is_too_little(growth: float) -> bool:
        return distance * math.sqrt(growth) < standard_errors_needed(found.size * growth, alpha)

    return max(1.05, boundary(is_too_little, 1, _MOST_GROWTH))


def forecast(growth: float | None, units: int, units_per_day: float | None) -> Forecast | None:
    """Both figures have two significant digits, which is more than they deserve."""
    if growth is None or not math.isfinite(growth):
        return None
    more = math.ceil(units * (growth - 1))
    days = 0 if not more else more / units_per_day if units_per_day else None
    return Forecast(int(float(f"{more:.2g}")), None if days is None else float(f"{days:.2g}"))
