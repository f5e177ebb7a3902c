"""About how much more evidence a verdict needs."""

import math

from msgspec import Struct

from abgate.decide.sequential import MIN_UNITS, Estimate, mixture_boundary

_TYPICAL_DISTANCE = 2  # standard errors, a third of the way to a verdict
_SHRINKAGE = 1 / 3
_MIN_GROWTH = 1.05
_MIN_UNITS = 10  # of each variant, before a forecast is worth making


class Forecast(Struct, frozen=True):
    """More units, over all variants, and the days that they take at the present traffic and exposure."""

    units: int
    days: float | None


def growth_to_significance(found: Estimate, alpha: float) -> float:
    """The factor by which the sample must grow for the interval to exclude 0. Infinite with no variance."""
    if not found.standard_error or found.difference is None:
        return math.inf
    if found.is_above(0) or found.is_below(0):
        return 1.0
    # An undecided test's observed effect is mostly noise: near 0 it would forecast endless units, and a lucky
    # one too few. So it is shrunk towards a typical effect.
    observed = found.difference / found.standard_error
    distance = math.sqrt((1 - _SHRINKAGE) * observed**2 + _SHRINKAGE * _TYPICAL_DISTANCE**2)
    growth = 1.0
    for _ in range(5):  # the boundary moves little with the size, so this settles quickly
        growth = max(_MIN_GROWTH, (mixture_boundary(found.size * growth, alpha) / distance) ** 2)
    return growth


def growth_to_min_units(growth: float, fewest_units: int) -> float:
    """Raise `growth` to what it takes for every variant to reach MIN_UNITS."""
    return max(growth, MIN_UNITS / fewest_units) if fewest_units >= _MIN_UNITS else math.inf


def forecast(growth: float | None, units: int, units_per_day: float | None) -> Forecast | None:
    """Both figures are rounded to two significant digits, since they are rough."""
    if growth is None or not math.isfinite(growth):
        return None
    more = math.ceil(units * (growth - 1))
    days = 0 if not more else more / units_per_day if units_per_day else None
    return Forecast(int(float(f"{more:.2g}")), None if days is None else float(f"{days:.2g}"))
