"""Which variant did best in the evals, and whether that could be chance."""

from typing import NamedTuple

from msgspec import Struct

from abgate.config.settings import Goal
from abgate.decide.case_counts import CaseCounts
from abgate.decide.distributions import DEFAULT_CONFIDENCE, alpha_for
from abgate.decide.eval_goal import GoalVerdict, eval_goal_verdict
from abgate.decide.paired import Pairs, describe_error_limit, describe_p_value


class Verdict(Struct, frozen=True, omit_defaults=True):
    """Rates and latencies are None when no case was scored for every variant.

    `winner` has the highest pass rate, also where the test has a `goal`, which names its own.
    """

    experiment: str
    winner: str | None
    pass_rates: list[tuple[str, float | None]]
    avg_latencies: list[tuple[str, float | None]]
    significant: bool
    p_value: float
    errors: list[tuple[str, int]]
    reason: str
    goal: GoalVerdict | None = None


class TopTwo(NamedTuple):
    """The two best variants, by their places in `CaseCounts.variants`."""

    winner: int
    runner_up: int

    @property
    def rival(self) -> int:
        """What the winner is tested against: the control, or the runner-up if the control wins."""
        return self.runner_up if self.winner == 0 else 0


def verdict(
    counts: CaseCounts,
    confidence: float = DEFAULT_CONFIDENCE,
    *,
    experiment: str = "",
    goal: Goal | None = None,
) -> Verdict:
    names, scored, alpha = counts.variants, counts.scored, alpha_for(confidence)
    best = top_two(counts)
    p_value = corrected_p_value(counts, best) if best else 1.0
    significant = p_value <= alpha and not counts.too_many_errors
    if counts.too_many_errors:
        reason = f"Inconclusive: {describe_errors(counts)}."
    elif best is None:
        reason = f"No winner: {describe_no_winner(counts)}."
    else:
        chance = "is unlikely to be chance" if significant else "could be chance"
        reason = f"{describe_lead(counts, best)}; that {chance} ({describe_p_value(p_value)})."
    on_goal = eval_goal_verdict(counts, goal, alpha) if goal else None
    return Verdict(
        experiment=experiment,
        winner=names[best.winner] if best else None,
        pass_rates=[(name, counts.passes(i) / scored if scored else None) for i, name in enumerate(names)],
        avg_latencies=[
            (name, total / scored if scored else None)
            for name, total in zip(names, counts.latency_totals, strict=True)
        ],
        significant=significant,
        p_value=p_value,
        errors=[(name, counts.errors(i)) for i, name in enumerate(names)],
        reason=f"{reason} On the test's goal: {on_goal.reason}" if on_goal else reason,
        goal=on_goal,
    )


def top_two(counts: CaseCounts) -> TopTwo | None:
    """The highest pass rate wins, then the lowest latency. None on a full tie, or with nothing to compare."""
    if len(counts.variants) < 2 or not counts.scored:
        return None
    # Rounded, since the order in which latencies were summed must not break a tie.
    ranks = [(-counts.passes(i), round(total, 6)) for i, total in enumerate(counts.latency_totals)]
    first, second, *_ = sorted(range(len(ranks)), key=ranks.__getitem__)
    return None if ranks[first] == ranks[second] else TopTwo(first, second)


def lead(counts: CaseCounts, winner: int, rival: int, *, errors_fail: bool = False) -> Pairs:
    """The rival is the baseline. With `errors_fail`, the winner's own errors count as its failures."""
    pairs = counts.pairs(rival, winner)
    return pairs.filled(other=0) if errors_fail else pairs


def corrected_p_value(counts: CaseCounts, best: TopTwo, *, errors_fail: bool = False) -> float:
    """Each challenger, in each eval that is tested apart, has its own chance to win by luck (Bonferroni)."""
    leads = [
        lead(part, best.winner, best.rival, errors_fail=errors_fail) for part in counts.independent_parts
    ]
    smallest = min(pairs.p_value if pairs.fixed >= pairs.broken else 1.0 for pairs in leads)
    return min(1.0, (len(counts.variants) - 1) * len(leads) * smallest)


def describe_errors(counts: CaseCounts) -> str:
    return describe_error_limit(counts.cases - counts.scored, counts.cases)


def describe_no_winner(counts: CaseCounts) -> str:
    if len(counts.variants) < 2:
        return "it takes two variants to compare"
    if not counts.scored:
        return "no case was scored for every variant"
    return "the best variants tie on pass rate and on latency"


def describe_lead(counts: CaseCounts, best: TopTwo) -> str:
    winner, rival, scored = counts.variants[best.winner], counts.variants[best.rival], counts.scored
    ours, theirs = counts.passes(best.winner), counts.passes(best.rival)
    start = f"{winner} passed {ours:,} of {scored:,} cases ({ours / scored:.1%})"
    if ours == theirs:
        return f"{start}, as {rival} did, and was faster"
    return f"{start} and {rival} {theirs:,} ({theirs / scored:.1%})"
