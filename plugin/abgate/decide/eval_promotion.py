"""Whether the runs of a test's evals are enough to promote a variant."""

from collections.abc import Sequence
from fractions import Fraction

from abgate.config.settings import AutoPromotion, Goal
from abgate.decide.case_counts import CaseCounts
from abgate.decide.distributions import alpha_for
from abgate.decide.eval_goal import eval_goal_verdict
from abgate.decide.eval_verdict import (
    TopTwo,
    corrected_p_value,
    describe_errors,
    describe_lead,
    describe_no_winner,
    lead,
    top_two,
)
from abgate.decide.paired import describe_p_value
from abgate.decide.promotion import Decision, below_min_improvement


def deciding_run(runs: Sequence[CaseCounts]) -> int | None:
    """Which of an eval's finished runs on one revision, oldest first, may promote.

    It is the first within the error limit: if any later one could, reruns would find a winner in noise.
    """
    return next((place for place, run in enumerate(runs) if not run.too_many_errors), None)


def promote_on_evals(counts: CaseCounts, settings: AutoPromotion, goal: Goal | None = None) -> Decision:
    if counts.too_many_errors:
        return Decision(None, f"Inconclusive: {describe_errors(counts)}.")
    if counts.scored < settings.min_cases:
        return Decision(
            None, f"Too few cases: {counts.scored:,} scored, and min_cases is {settings.min_cases:,}."
        )
    if goal:
        found = eval_goal_verdict(counts, goal, alpha_for(settings.confidence))
        return Decision(found.winner, found.reason)
    best = top_two(counts)
    if best is None:
        return Decision(None, f"No winner: {describe_no_winner(counts)}.")
    standing = describe_lead(counts, best)
    if shortfall := _shortfall(counts, best, settings, errors_fail=False):
        return Decision(None, f"{standing}, but {shortfall}.")
    if shortfall := _shortfall(counts, best, settings, errors_fail=True):
        errors = counts.errors(best.winner)
        return Decision(
            None, f"{standing}, but with its errors ({errors:,}) counted as failures, {shortfall}."
        )
    met = f"{standing}, which meets min_improvement ({settings.min_improvement:g})"
    if settings.confidence:
        p_value = corrected_p_value(counts, best)
        met += f" and confidence ({settings.confidence:g}; {describe_p_value(p_value)})"
    return Decision(counts.variants[best.winner], f"{met}.")


def _shortfall(counts: CaseCounts, best: TopTwo, settings: AutoPromotion, *, errors_fail: bool) -> str | None:
    """Which setting the winner's lead misses."""
    leads = {
        place: lead(counts, best.winner, place, errors_fail=errors_fail)
        for place in range(len(counts.variants))
        if place != best.winner
    }
    smallest, runner_up = min(
        (Fraction(pairs.fixed - pairs.broken, pairs.compared), counts.variants[place])
        for place, pairs in leads.items()
    )
    if smallest < Fraction(str(settings.min_improvement)):  # the decimal as typed, not its nearest float
        return below_min_improvement(float(smallest), runner_up, settings)
    if not settings.confidence:
        return None
    alpha = 1 - settings.confidence
    p_value = corrected_p_value(counts, best, errors_fail=errors_fail)
    if p_value <= alpha:
        return None
    doubt = (
        f"the lead could be chance ({describe_p_value(p_value)}, and confidence is {settings.confidence:g})"
    )
    needed = None if counts.overlapping else leads[best.rival].cases_to_settle(alpha / len(leads))
    return f"{doubt}; about {needed:,} cases would settle it" if needed else doubt
