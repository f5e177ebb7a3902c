"""Which variant did best in the evals, and whether that could be chance."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from msgspec import Struct

from abgate.decide.distributions import DEFAULT_CONFIDENCE, error_budget
from abgate.decide.paired import describe_p_value, paired_p_value

ERROR_LIMIT = Fraction(5, 100)


class Outcomes(Struct, frozen=True):
    """How the variants did on the same cases. The control is first.

    `patterns` counts the cases with each combination of pass, fail and error (None) across the variants.
    `latency_totals` are milliseconds, summed over the cases that were scored for every variant.
    """

    variants: tuple[str, ...]
    patterns: Mapping[tuple[bool | None, ...], int]
    latency_totals: tuple[float, ...]
    overlapping: tuple["Outcomes", ...] = ()  # the evals that were added up, if they have inputs in common

    @property
    def cases(self) -> int:
        return sum(self.patterns.values())

    @property
    def scored(self) -> int:
        """How many cases were scored for every variant."""
        return sum(cases for pattern, cases in self.patterns.items() if None not in pattern)

    def passes(self, variant: int) -> int:
        """How many of the scored cases this variant passed."""
        return sum(n for pattern, n in self.patterns.items() if pattern[variant] and None not in pattern)

    def errors(self, variant: int) -> int:
        return sum(cases for pattern, cases in self.patterns.items() if pattern[variant] is None)

    def __add__(self, other: "Outcomes") -> "Outcomes":
        """The cases of two evals of the same variants, as one set."""
        if self.variants != other.variants:
            raise ValueError(f"outcomes of {self.variants} cannot be added to those of {other.variants}")
        return Outcomes(
            self.variants,
            dict(Counter(self.patterns) + Counter(other.patterns)),
            tuple(a + b for a, b in zip(self.latency_totals, other.latency_totals, strict=True)),
        )


class Verdict(Struct, frozen=True):
    """Rates and latencies are None when no case was scored for every variant."""

    experiment: str
    winner: str | None
    pass_rates: list[tuple[str, float | None]]
    avg_latencies: list[tuple[str, float | None]]
    significant: bool
    p_value: float
    errors: list[tuple[str, int]]
    reason: str


class Lead(NamedTuple):
    """The cases that only the winner passed, those that only its rival passed, and all that were compared."""

    won: int
    lost: int
    cases: int

    @property
    def margin(self) -> Fraction:
        return Fraction(self.won - self.lost, self.cases)


class Podium(NamedTuple):
    """The two best variants, by their places in `Outcomes.variants`."""

    winner: int
    runner_up: int

    @property
    def rival(self) -> int:
        """Whom the winner is tested against: the control, unless it is the control."""
        return self.runner_up if self.winner == 0 else 0


def too_many_errors(outcomes: Outcomes) -> bool:
    """Whether more than 5% of the cases erred, for any variant."""
    return outcomes.cases - outcomes.scored > ERROR_LIMIT * outcomes.cases


def podium(outcomes: Outcomes) -> Podium | None:
    """The highest pass rate wins, then the lowest latency. None on a full tie, or with nothing to compare."""
    if len(outcomes.variants) < 2 or not outcomes.scored:
        return None
    # Rounded, since the order in which latencies were summed must not break a tie.
    ranks = [(-outcomes.passes(i), round(total, 6)) for i, total in enumerate(outcomes.latency_totals)]
    first, second, *_ = sorted(range(len(ranks)), key=ranks.__getitem__)
    return None if ranks[first] == ranks[second] else Podium(first, second)


def lead(outcomes: Outcomes, winner: int, rival: int, *, errors_fail: bool = False) -> Lead:
    """Compare on the scored cases and, with `errors_fail`, on those too where the winner alone erred."""
    won = lost = cases = 0
    for pattern, count in outcomes.patterns.items():
        ours, theirs = pattern[winner], pattern[rival]
        if None not in pattern or (errors_fail and ours is None and theirs is not None):
            cases += count
            won += count if ours and not theirs else 0
            lost += count if theirs and not ours else 0
    return Lead(won, lost, cases)


def comparisons(outcomes: Outcomes) -> int:
    """Every variant but the control has its own chance to beat it by luck (Bonferroni)."""
    return len(outcomes.variants) - 1


def corrected_p_value(outcomes: Outcomes, best: Podium, *, errors_fail: bool = False) -> float:
    """An input that two evals share is one piece of evidence, so such evals are tested apart (Bonferroni)."""
    parts = outcomes.overlapping or (outcomes,)
    leads = [lead(part, best.winner, best.rival, errors_fail=errors_fail) for part in parts]
    smallest = min(paired_p_value(won, lost) if won >= lost else 1.0 for won, lost, _ in leads)
    return min(1.0, comparisons(outcomes) * len(parts) * smallest)


def verdict(outcomes: Outcomes, confidence: float = DEFAULT_CONFIDENCE, *, experiment: str = "") -> Verdict:
    names, scored = outcomes.variants, outcomes.scored
    best = podium(outcomes)
    p_value = corrected_p_value(outcomes, best) if best else 1.0
    significant = p_value <= error_budget(confidence) and not too_many_errors(outcomes)
    if too_many_errors(outcomes):
        reason = f"Inconclusive: {describe_errors(outcomes)}."
    elif best is None:
        reason = f"No winner: {describe_no_winner(outcomes)}."
    else:
        chance = "is unlikely to be chance" if significant else "could be chance"
        standing = describe_lead(outcomes, best.winner, best.rival)
        reason = f"{standing}; that {chance} ({describe_p_value(p_value)})."
    return Verdict(
        experiment=experiment,
        winner=names[best.winner] if best else None,
        pass_rates=[(name, outcomes.passes(i) / scored if scored else None) for i, name in enumerate(names)],
        avg_latencies=[
            (name, total / scored if scored else None)
            for name, total in zip(names, outcomes.latency_totals, strict=True)
        ],
        significant=significant,
        p_value=p_value,
        errors=[(name, outcomes.errors(i)) for i, name in enumerate(names)],
        reason=reason,
    )


def describe_errors(outcomes: Outcomes) -> str:
    erred = outcomes.cases - outcomes.scored
    return f"{erred:,} of {outcomes.cases:,} cases erred, and at most {float(ERROR_LIMIT):.0%} may"


def describe_no_winner(outcomes: Outcomes) -> str:
    if len(outcomes.variants) < 2:
        return "it takes two variants to compare"
    if not outcomes.scored:
        return "no case was scored for every variant"
    return "the best variants tie on pass rate and on latency"


def describe_lead(outcomes: Outcomes, winner: int, rival: int) -> str:
    ours, theirs, scored = outcomes.passes(winner), outcomes.passes(rival), outcomes.scored
    start = f"{outcomes.variants[winner]} passed {ours:,} of {scored:,} cases ({ours / scored:.1%})"
    if ours == theirs:
        return f"{start}, as {outcomes.variants[rival]} did, and was faster"
    return f"{start} and {outcomes.variants[rival]} {theirs:,} ({theirs / scored:.1%})"
