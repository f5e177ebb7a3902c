"""A test's goal on evals: which challenger is shown to be within the margin, and cheaper or faster."""

import math
from typing import Literal

from msgspec import Struct

from abgate.config.settings import Goal
from abgate.decide.case_counts import CaseCounts, Saving
from abgate.decide.distributions import student_tails
from abgate.decide.paired import MarginFinding, exceeds_error_limit
from abgate.margin import Margin


class Challenger(Struct, frozen=True):
    """`low` and `high` bound its pass rate less the control's. `saving` is a share of the control's."""

    name: str
    finding: MarginFinding
    low: float
    high: float
    saving: float | None
    saving_is_shown: bool

    @property
    def meets_goal(self) -> bool:
        return self.finding == "not_worse" and self.saving_is_shown


class GoalVerdict(Struct, frozen=True):
    """`winner` is None while the control stays."""

    not_worse_by: str
    saves: Literal["cost", "latency"]
    winner: str | None
    challengers: list[Challenger]
    reason: str


def eval_goal_verdict(counts: CaseCounts, goal: Goal, alpha: float) -> GoalVerdict:
    """Each challenger has its own chance to meet the goal by luck, so they share `alpha` (Bonferroni)."""
    margin, places = Margin.parse(goal.not_worse_by), range(1, len(counts.variants))
    challengers = [_challenger(counts, place, margin, goal.saves, alpha / len(places)) for place in places]
    meeting = [each for each in challengers if each.meets_goal]
    winner = max(meeting, key=lambda each: each.saving or 0, default=None)
    if winner:
        reason = _describe(winner, counts, margin, goal.saves)
    else:
        reasons = [_describe(each, counts, margin, goal.saves) for each in challengers]
        reason = " ".join([*reasons, "The control stays."])
    return GoalVerdict(
        not_worse_by=str(margin),
        saves=goal.saves,
        winner=winner.name if winner else None,
        challengers=challengers,
        reason=reason,
    )


def _challenger(counts: CaseCounts, place: int, margin: Margin, saves: str, alpha: float) -> Challenger:
    """Where evals are tested apart, every one of them must show it."""
    parts = counts.independent_parts
    findings = [
        "inconclusive" if part.too_many_errors else part.pairs(0, place).within(margin, alpha)
        for part in parts
    ]
    change, saving = counts.pairs(0, place).change(1 - alpha), counts.saving(saves, place)
    is_known = not exceeds_error_limit(counts.scored - saving.cases, counts.scored)
    assert change.low is not None and change.high is not None
    return Challenger(
        name=counts.variants[place],
        finding=next((finding for finding in findings if finding != "not_worse"), "not_worse"),
        low=change.low,
        high=change.high,
        saving=saving.share if is_known else None,
        saving_is_shown=is_known and all(_is_shown(part.saving(saves, place), alpha) for part in parts),
    )


def _is_shown(saving: Saving, alpha: float) -> bool:
    """The paired t-test, from the sums."""
    if saving.cases < 2 or saving.total <= 0:
        return False
    mean = saving.total / saving.cases
    variance = max(0.0, saving.squares - mean * saving.total) / (saving.cases - 1)
    return not variance or student_tails(mean / math.sqrt(variance / saving.cases), saving.cases - 1) <= alpha


def _describe(challenger: Challenger, counts: CaseCounts, margin: Margin, saves: str) -> str:
    if challenger.finding == "inconclusive":
        cause = "the cases that erred could hide a loss"
        if not any(True in pattern for pattern in counts.patterns):
            cause = "no case passes"
        return f"{challenger.name} cannot be held to the margin of {margin}: {cause}."
    control_rate = counts.passes(0) / counts.scored
    if margin.relative and control_rate:
        low, high = challenger.low / control_rate, challenger.high / control_rate
        interval = f"{low:+.1%} to {high:+.1%} of the control's"
    else:
        interval = f"{challenger.low * 100:+.1f} to {challenger.high * 100:+.1f} points"
    standing = {
        "not_worse": "is not worse",
        "worse": f"is worse by more than {margin}",
        "unclear": f"is not shown to be within {margin} of the control",
    }[challenger.finding]
    if challenger.saving is None:
        saving = f"its {saves} beside the control's is unknown"
    else:
        share, direction = f"{abs(challenger.saving):.0%}", "more" if challenger.saving < 0 else "less"
        saving = f"costs {share} {direction}" if saves == "cost" else f"takes {share} {direction} time"
        saving += " for each case"
        if challenger.saving > 0 and not challenger.saving_is_shown:
            saving += ", which could be chance"
    return f"{challenger.name} {standing} on the pass rate (interval {interval}), and {saving}."
