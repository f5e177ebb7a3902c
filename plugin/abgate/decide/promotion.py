"""Whether the evidence is enough to send all of the traffic to one variant."""

from collections.abc import Mapping

from msgspec import Struct

from abgate.config.settings import AutoPromotion
from abgate.decide.live_verdict import LiveVerdict


class Decision(Struct, frozen=True):
    promote: str | None
    reason: str


def decide(
    settings: AutoPromotion, *, on_evals: Decision, live: LiveVerdict, barred: Mapping[str, str]
) -> Decision:
    """Weigh the evidence that the settings ask for. `barred` says why a variant may not be promoted."""
    if not live.sample_ratio_ok:
        return Decision(None, live.reason)
    decision = _promote_on_live(live, settings) if settings.evidence == "live" else on_evals
    if decision.promote is None:
        return decision
    if decision.promote in barred:
        return Decision(None, f"{decision.reason} It is not promoted, because it {barred[decision.promote]}.")
    if settings.evidence != "both":
        return decision
    if live.winner != decision.promote:
        return Decision(None, f"{decision.promote} passes the evals, but must also win live. {live.reason}")
    if live.hold:
        return Decision(None, f"{decision.promote} passes the evals and wins live, but {live.hold}.")
    return Decision(decision.promote, f"{decision.reason} On live traffic, {live.reason}")


def _promote_on_live(live: LiveVerdict, settings: AutoPromotion) -> Decision:
    if live.winner is None:
        return Decision(None, live.reason)
    if live.hold:
        shortfall = live.hold
    elif live.fewest_units < settings.min_cases:
        shortfall = (
            f"a variant has {live.fewest_units:,} rated units, and min_cases is {settings.min_cases:,}"
        )
    elif live.lead is not None and round(live.lead, 9) < settings.min_improvement:  # 0.85 - 0.8 meets 0.05
        shortfall = below_min_improvement(live.lead, "the runner-up", settings)
    else:
        return Decision(live.winner, live.reason)
    return Decision(None, f"{live.reason} But {shortfall}.")


def below_min_improvement(margin: float, runner_up: str, settings: AutoPromotion) -> str:
    return f"its lead over {runner_up}, {margin:.4g}, is below min_improvement ({settings.min_improvement:g})"
