"""Two runs over the same cases: whether the second is better, worse, or within a margin of the first.

A case is fixed if the second run scores higher on it, and broken if it scores lower.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from msgspec import Struct

from abgate.decide.distributions import binomial_tail, bisect, critical_value, normal_tails, student_tails
from abgate.margin import Margin

ERROR_LIMIT = Fraction(5, 100)

Value = float | None  # 1 passes, 0 fails and None erred; or a numeric score, of which more is better
Significance = Literal["better", "worse", "unclear", "inconclusive"]
MarginFinding = Literal["not_worse", "worse", "unclear", "inconclusive"]


class MeanDifference(Struct, frozen=True):
    """The mean change of a score. A number has no interval while all of its differences are the same."""

    mean: float
    low: float | None
    high: float | None
    p_value: float


@dataclass(frozen=True)
class Pairs:
    """How many cases have each pair of values: the baseline's, and the other run's."""

    counts: Mapping[tuple[Value, Value], int]
    pass_fail: bool = True

    @classmethod
    def of(
        cls,
        baseline: Iterable[Value],
        other: Iterable[Value],
        *,
        pass_fail: bool,
        inputs: Iterable[Hashable] | None = None,
    ) -> "Pairs":
        """With `inputs`, one for each case, the copies of an input count as one case."""
        pairs = zip(baseline, other, strict=True)
        if inputs is None:
            return cls(Counter(pairs), pass_fail)
        copies = defaultdict(list)
        for key, pair in zip(inputs, pairs, strict=True):
            copies[key].append(pair)
        merge = _majority_value if pass_fail else _mean_value
        merged = (
            same[0] if len(same) == 1 else (merge([old for old, _ in same]), merge([new for _, new in same]))
            for same in copies.values()
        )
        return cls(Counter(merged), pass_fail)

    @cached_property
    def _scored(self) -> list[tuple[float, float, int]]:
        return [(old, new, n) for (old, new), n in self.counts.items() if old is not None and new is not None]

    @cached_property
    def compared(self) -> int:
        return sum(cases for _, _, cases in self._scored)

    @property
    def erred(self) -> int:
        return sum(self.counts.values()) - self.compared

    @cached_property
    def fixed(self) -> int:
        return sum(cases for old, new, cases in self._scored if new > old)

    @cached_property
    def broken(self) -> int:
        return sum(cases for old, new, cases in self._scored if new < old)

    @property
    def too_many_errors(self) -> bool:
        return exceeds_error_limit(self.erred, self.erred + self.compared)

    @property
    def nothing_passes(self) -> bool:
        """A score that fails everything on both sides cannot show that nothing got worse."""
        return self.pass_fail and not any(old or new for old, new, _ in self._scored)

    @property
    def value_range(self) -> tuple[float, float]:
        """The worst and the best that a case can score, as far as is known."""
        seen = [value for pair in self.counts for value in pair if value is not None]
        return (0.0, 1.0) if self.pass_fail or not seen else (min(seen), max(seen))

    @property
    def p_value(self) -> float:
        return paired_p_value(self.fixed, self.broken) if self.pass_fail else self.change().p_value

    def filled(self, *, baseline: Value = None, other: Value = None) -> "Pairs":
        """The same cases, with these values in the place of each side's errors."""
        counts = Counter[tuple[Value, Value]]()
        for (old, new), cases in self.counts.items():
            counts[baseline if old is None else old, other if new is None else new] += cases
        return Pairs(counts, self.pass_fail)

    def change(self, confidence: float = 0.95) -> MeanDifference:
        if not self.pass_fail:
            return numeric_change(self._differences(), confidence)
        low, high = difference_interval(self.fixed, self.broken, self.compared, confidence)
        return MeanDifference((self.fixed - self.broken) / max(1, self.compared), low, high, self.p_value)

    def finding(self, alpha: float) -> Significance:
        if self.too_many_errors or not self.compared:
            return "inconclusive"
        change = self.change()
        return "unclear" if change.p_value > alpha else "better" if change.mean > 0 else "worse"

    def cases_to_settle(self, alpha: float) -> int | None:
        """About how many cases in total would make an unclear lead significant."""
        if not self.pass_fail or self.p_value <= alpha:
            return None
        return cases_to_settle(self.fixed, self.broken, self.compared, alpha)

    def allowed_loss(self, margin: Margin) -> float:
        """The margin in the score's own units."""
        if not margin.relative:
            return margin.size
        total = math.fsum(old * cases for old, _, cases in self._scored)
        return margin.size * abs(total) / max(1, self.compared)

    def within(self, margin: Margin, alpha: float) -> MarginFinding:
        """The non-inferiority test. It must hold with the other run's errors counted as its worst score."""
        if self.too_many_errors or not self.compared or self.nothing_passes:
            return "inconclusive"
        low, high = self._slack(margin, alpha)
        if low <= 0:
            return "worse" if high < 0 else "unclear"
        low, _ = self.filled(other=self.value_range[0])._slack(margin, alpha)
        return "not_worse" if low > 0 else "inconclusive"

    def _slack(self, margin: Margin, alpha: float) -> tuple[float, float]:
        """The interval of the other run's mean, less the lowest mean that the margin allows."""
        if self.pass_fail:
            # Taking the baseline's pass rate as exact only widens the interval of a paired difference.
            low, high = difference_interval(self.fixed, self.broken, self.compared, 1 - alpha)
            return low + self.allowed_loss(margin), high + self.allowed_loss(margin)
        sign = math.copysign(1, math.fsum(old * cases for old, _, cases in self._scored))
        scale, shift = (1 - sign * margin.size, 0.0) if margin.relative else (1.0, margin.size)
        slacks = [new - scale * old + shift for old, new, cases in self._scored for _ in range(cases)]
        # A rare, large loss may not have been drawn yet, so one case of the largest loss is assumed.
        worst, best = self.value_range
        found = numeric_change([*slacks, worst - scale * best + shift], 1 - alpha)
        if found.low is not None and found.high is not None:
            return found.low, found.high
        return (found.mean, found.mean) if self.compared >= fewest_changes(alpha) else (-math.inf, math.inf)

    def _differences(self) -> list[float]:
        return [new - old for old, new, cases in self._scored for _ in range(cases)]


def exceeds_error_limit(erred: int, cases: int) -> bool:
    return erred > ERROR_LIMIT * cases


def majority(passes: Sequence[bool | None]) -> bool | None:
    """Whether most of a case's repeats or copies pass. None where its errors could have tipped it."""
    if 2 * passes.count(True) > len(passes):
        return True
    return False if 2 * passes.count(False) >= len(passes) else None


def _majority_value(values: Sequence[Value]) -> Value:
    return majority([None if value is None else bool(value) for value in values])


def _mean_value(values: Sequence[Value]) -> Value:
    scored = [value for value in values if value is not None]
    return math.fsum(scored) / len(scored) if scored else None


def paired_p_value(fixed: int, broken: int) -> float:
    """McNemar's exact test, two-sided."""
    p_value = min(1.0, 2 * binomial_tail(min(fixed, broken), fixed + broken))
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

    return bisect(plausible, lead / cases, -1), bisect(plausible, lead / cases, 1)


def numeric_change(differences: Sequence[float], confidence: float = 0.95) -> MeanDifference:
    """The paired t-test on finite differences, or the sign test when they are all the same."""
    cases = len(differences)
    scale = max(map(abs, differences), default=0.0)  # keeps the squares from overflowing
    if scale == 0:
        return MeanDifference(0.0, None, None, 1.0)
    mean = math.fsum(value / scale for value in differences) / cases
    squares = math.fsum((value / scale - mean) ** 2 for value in differences)
    if squares < 1e-24 * cases:  # the same but for rounding, as 0.3 - 0.2 and 0.2 - 0.1 are
        return MeanDifference(mean * scale, None, None, paired_p_value(cases, 0))
    error = math.sqrt(squares / (cases - 1) / cases)
    margin = error * critical_value(lambda t: student_tails(t, cases - 1), 1 - confidence)
    p_value = student_tails(mean / error, cases - 1)
    return MeanDifference(mean * scale, (mean - margin) * scale, (mean + margin) * scale, p_value)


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


def describe_error_limit(erred: int, cases: int) -> str:
    return f"{erred:,} of {cases:,} cases erred, and at most {float(ERROR_LIMIT):.0%} may"
