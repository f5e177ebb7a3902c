"""Whether the evidence is enough to send all of the traffic to one variant."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from msgspec import Struct

from abgate.config.settings import AutoPromotion
from abgate.decide.live import LiveVerdict
from abgate.decide.paired import cases_to_settle, describe_p_value
from abgate.decide.verdict import (
    Outcomes,
    Podium,
    comparisons,
    corrected_p_value,
    describe_errors,
    describe_lead,
    describe_no_winner,
    lead,
    podium,
    too_many_errors,
)


class Decision(Struct, frozen=True):
    promote: str | None
    reason: str


def decide(
    settings: AutoPromotion, *, offline: Outcomes | None, live: LiveVerdict, barred: Mapping[str, str]
) -> Decision:
    """Weigh the evidence that the settings ask for. `barred` says why a variant may not be promoted."""
    if not live.sample_ratio_ok:
        return Decision(None, live.reason)
    if settings.evidence == "live":
        decision = _promote_on_live(live, settings)
    elif offline is None:
        decision = Decision(None, "Each of the test's evals needs a finished run on the current revision.")
    else:
        decision = promote_on_evals(offline, settings)
    if decision.promote is None:
        return decision
    if decision.promote in barred:
        return Decision(None, f"{decision.reason} It is not promoted, because it {barred[decision.promote]}.")
    if settings.evidence != "both":
        return decision
    if live.winner != decision.promote:
        return Decision(None, f"{decision.promote} passes the evals, but must also win live. {live.reason}")
    return Decision(decision.promote, f"{decision.reason} On live traffic, {live.reason}")


def deciding_run(runs: Sequence[Outcomes]) -> int | None:
    """Which of an eval's finished runs on one revision, oldest first, may promote.

    It is the first within the error limit: if any later one could, reruns would find a winner in noise.
    """
    return next((place for place, run in enumerate(runs) if run.scored and not too_many_errors(run)), None)


def promote_on_evals(outcomes: Outcomes, settings: AutoPromotion) -> Decision:
    if too_many_errors(outcomes):
        return Decision(None, f"Inconclusive: {describe_errors(outcomes)}.")
    if outcomes.scored < settings.min_cases:
        return Decision(
            None, f"Too few cases: {outcomes.scored:,} scored, and min_cases is {settings.min_cases:,}."
        )
    best = podium(outcomes)
    if best is None:
        return Decision(None, f"No winner: {describe_no_winner(outcomes)}.")
    standing = describe_lead(outcomes, best.winner, best.rival)
    if shortfall := _shortfall(outcomes, best, settings, errors_fail=False):
        return Decision(None, f"{standing}, but {shortfall}.")
    if shortfall := _shortfall(outcomes, best, settings, errors_fail=True):
        errors = outcomes.errors(best.winner)
        return Decision(
            None, f"{standing}, but with its errors ({errors:,}) counted as failures, {shortfall}."
        )
    met = f"{standing}, which meets min_improvement ({settings.min_improvement:g})"
    if settings.confidence:
        p_value = corrected_p_value(outcomes, best)
        met += f" and confidence ({settings.confidence:g}; {describe_p_value(p_value)})"
    return Decision(outcomes.variants[best.winner], f"{met}.")


def _shortfall(outcomes: Outcomes, best: Podium, settings: AutoPromotion, *, errors_fail: bool) -> str | None:
    """Which setting the winner's lead misses."""
    margin, runner_up = min(
        (lead(outcomes, best.winner, other, errors_fail=errors_fail).margin, name)
        for other, name in enumerate(outcomes.variants)
        if other != best.winner
    )
    if margin < Fraction(str(settings.min_improvement)):  # the decimal as typed, not its nearest float
        return _below_min_improvement(float(margin), runner_up, settings)
    if not settings.confidence:
        return None
    ahead = lead(outcomes, best.winner, best.rival, errors_fail=errors_fail)
    alpha = 1 - settings.confidence
    p_value = corrected_p_value(outcomes, best, errors_fail=errors_fail)
    if p_value <= alpha:
        return None
    doubt = (
        f"the lead could be chance ({describe_p_value(p_value)}, and confidence is {settings.confidence:g})"
    )
    needed = None if outcomes.overlapping else cases_to_settle(*ahead, alpha / comparisons(outcomes))
    return f"{doubt}; about {needed:,} cases would settle it" if needed else doubt


def _promote_on_live(live: LiveVerdict, settings: AutoPromotion) -> Decision:
    if live.winner is None:
        return Decision(None, live.reason)
    if live.fewest_units < settings.min_cases:
        shortfall = (
            f"a variant has {live.fewest_units:,} rated units, and min_cases is {settings.min_cases:,}"
        )
    elif round(live.lead, 9) < settings.min_improvement:  # 0.85 - 0.8 meets 0.05
        shortfall = _below_min_improvement(live.lead, "the runner-up", settings)
    else:
        return Decision(live.winner, live.reason)
    return Decision(None, f"{live.reason} But {shortfall}.")


def _below_min_improvement(margin: float, runner_up: str, settings: AutoPromotion) -> str:
    return f"its lead over {runner_up}, {margin:.4g}, is below min_improvement ({settings.min_improvement:g})"
