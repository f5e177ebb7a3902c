"""Two runs over the same cases: a case is fixed if only the second passes it, broken if only the first."""

import math
from collections.abc import Sequence

from msgspec import Struct

from abgate.decide.distributions import boundary, coin_tail, critical_value, normal_tails, student_tails


class Change(Struct, frozen=True):
    """The mean change of a numeric score. The interval needs two differences that are not the same."""

    mean: float
    low: float | None
    high: float | None
    p_value: float


def paired_p_value(fixed: int, broken: int) -> float:
    """McNemar's exact test, two-sided."""
    p_value = min(1.0, 2 * coin_tail(min(fixed, broken), fixed + broken))
    return float(f"{p_value:.12g}")  # so that 1/32 reads 0.03125


def difference_interval(fixed: int, broken: int, cases: int, confidence: float = 0.95) -> tuple[float, float]:
    """Tango's score interval for the change in pass rate.

    With the continuity correction it leaves out 0 almost exactly when the exact test is significant.
    """
    if cases == 0:
        return -1.0, 1.0
    z = critical_value(normal_tails, 1 - confidence)
    lead = fixed - broken

    def plausible(change: float) -> bool:
        # The likeliest share of broken cases, given this change, is the root of a quadratic.
        linear = (2 * cases - lead) * change - fixed - broken
        discriminant = linear**2 + 8 * cases * broken * change * (1 - change)
        share = (math.sqrt(max(0.0, discriminant)) - linear) / (4 * cases)
        variance = cases * (2 * share + change * (1 - change))
        return abs(lead - cases * change) - 1 <= z * math.sqrt(max(0.0, variance))

    return boundary(plausible, lead / cases, -1), boundary(plausible, lead / cases, 1)


def numeric_change(differences: Sequence[float], confidence: float = 0.95) -> Change:
    """The paired t-test on finite differences, or the sign test when they are all the same."""
    cases = len(differences)
    scale = max(map(abs, differences), default=0.0)  # keeps the squares from overflowing
    if scale == 0:
        return Change(0.0, None, None, 1.0)
    mean = math.fsum(value / scale for value in differences) / cases
    squares = math.fsum((value / scale - mean) ** 2 for value in differences)
    if squares < 1e-24 * cases:  # the same but for rounding, as 0.3 - 0.2 and 0.2 - 0.1 are
        return Change(mean * scale, None, None, paired_p_value(cases, 0))
    error = math.sqrt(squares / (cases - 1) / cases)
    margin = error * critical_value(lambda t: student_tails(t, cases - 1), 1 - confidence)
    p_value = student_tails(mean / error, cases - 1)
    return Change(mean * scale, (mean - margin) * scale, (mean + margin) * scale, p_value)


def fewest_changes(alpha: float) -> int:
    """The fewest changed cases that can be significant: all of them in one direction."""
    return max(1, math.ceil(math.log2(2 / alpha)))


def cases_to_settle(fixed: int, broken: int, cases: int, alpha: float) -> int | None:
    """About how many cases in all make this lead significant, if the shares hold. None without a lead."""
    if fixed == broken:
        return None
    if paired_p_value(fixed, broken) <= alpha:
        return cases
    # McNemar's statistic with the continuity correction, solved for the root of the number of cases.
    lead = abs(fixed - broken) / cases
    spread = critical_value(normal_tails, alpha) * math.sqrt((fixed + broken) / cases)
    root = (spread + math.sqrt(spread**2 + 4 * lead)) / (2 * lead)
    return max(cases + 1, math.ceil(root**2), math.ceil(fewest_changes(alpha) / lead))


def describe_p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}" if value < 0.1 else f"p = {value:.2f}"
