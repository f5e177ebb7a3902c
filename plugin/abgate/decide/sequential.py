"""Normal-mixture confidence sequences: always-valid intervals, which allow continuous monitoring."""

import math

from msgspec import Struct

from abgate.evidence.moments import Moments

MIN_UNITS = 50  # below this, a mean of skewed readings is too far from normal
EFFECT_SIZE = 0.15  # the difference, in standard deviations, that the mixture is tuned to find soonest
ROUNDING = 1e-12  # a variance below this share of the mean square is floating-point noise


class Estimate(Struct, frozen=True):
    """A difference of means. The interval is None until there are enough units, and some spread in them.

    `size` is the effective number of units behind it.
    """

    difference: float | None = None
    interval: tuple[float, float] | None = None
    standard_error: float = 0.0
    size: float = 0.0

    @property
    def half_width(self) -> float:
        """Half of the interval's width, or 0 without an interval."""
        return (self.interval[1] - self.interval[0]) / 2 if self.interval else 0.0

    def is_above(self, limit: float) -> bool:
        """Whether the difference is shown to be above `limit`."""
        return self.interval is not None and self.interval[0] > limit

    def is_below(self, limit: float) -> bool:
        """Whether the difference is shown to be below `limit`."""
        return self.interval is not None and self.interval[1] < limit


def estimate(
    control: Moments, variant: Moments, alpha: float, *, min_units: int = MIN_UNITS, min_variance: float = 0
) -> Estimate:
    """The variant's mean less the control's, with an interval that ever misses it with chance `alpha`."""
    if not control.n or not variant.n:
        return Estimate()
    gap = variant.total / variant.n - control.total / control.n
    both = control + variant
    if not math.isfinite(both.squares):
        return Estimate()
    pooled = max(both.variance, min_variance)
    if pooled <= ROUNDING * both.squares / both.n:
        return Estimate(gap)
    size = control.n * variant.n / both.n
    # The pooled variance covers a small arm that has not met its rare values yet; the separate ones cover
    # a small arm that really varies more.
    variance = max(pooled / size, control.variance / control.n + variant.variance / variant.n)
    if min(control.n, variant.n) < min_units:
        return Estimate(gap, None, math.sqrt(variance), size)
    return _with_interval(gap, math.sqrt(variance), size, alpha)


def paired_estimate(differences: Moments, alpha: float) -> Estimate:
    """The mean of differences within pairs, with its interval."""
    pairs = differences.n
    if not pairs or not math.isfinite(differences.squares):
        return Estimate()
    if pairs < MIN_UNITS or differences.squares <= 0:
        return Estimate(differences.mean)
    return _with_interval(differences.total / pairs, math.sqrt(differences.squares) / pairs, pairs, alpha)


def mixture_boundary(size: float, alpha: float) -> float:
    """Robbins's two-sided normal-mixture boundary."""
    ratio = EFFECT_SIZE**2 * size
    return math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(alpha)))


def describe_estimate(found: Estimate, *, is_rate: bool) -> str:
    """A difference of rates is given in percentage points."""
    unit = " points" if is_rate else ""
    difference = f"difference {signed(found.difference or 0, is_rate=is_rate)}{unit}"
    if found.interval is None:
        return difference
    low, high = (signed(end, is_rate=is_rate) for end in found.interval)
    return f"{difference}, interval {low} to {high}"


def signed(difference: float, *, is_rate: bool) -> str:
    return f"{difference * 100:+.1f}" if is_rate else f"{difference:+.3g}"


def _with_interval(gap: float, standard_error: float, size: float, alpha: float) -> Estimate:
    half_width = standard_error * mixture_boundary(size, alpha)
    return Estimate(gap, (gap - half_width, gap + half_width), standard_error, size)
