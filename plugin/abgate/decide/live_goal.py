"""The live verdict under a goal: a challenger wins if it is not worse, and cheaper or faster."""

import math
from typing import NamedTuple

from abgate.decide.arms import Arm, LiveGoal, LiveTest, advantage, in_own_units, non_inferiority_gap
from abgate.decide.bias import higher_error_rate, possible_bias
from abgate.decide.distributions import bisect
from abgate.decide.forecast import growth_to_min_units, growth_to_significance
from abgate.decide.live_verdict import LiveVerdict, Savings
from abgate.decide.sequential import MIN_UNITS, Estimate, describe_estimate, estimate
from abgate.evidence.metrics import COST_PER_UNIT
from abgate.margin import Margin

_LARGEST_RATIO = 100  # to the control's mean, beyond which an interval is given in the metric's own units
_NO_SAVING = Margin(0.01, relative=True)


class _Candidate(NamedTuple):
    """`margin_gap` is above 0 where it is within the margin, and `saving` where it is cheaper or faster."""

    arm: Arm
    margin_gap: Estimate
    saving: Estimate
    bias: str | None
    saves_nothing: bool

    @property
    def qualifies(self) -> bool:
        return self.margin_gap.is_above(0) and self.saving.is_above(0) and not self.bias

    @property
    def is_out(self) -> bool:
        return self.arm.dropped or self.margin_gap.is_below(0) or self.saves_nothing


def live_goal_verdict(test: LiveTest, goal: LiveGoal) -> LiveVerdict:
    """Of the challengers that qualify, the one that saves most wins. Otherwise the control stays."""
    candidates = [_candidate(test, goal, arm) for arm in test.arms[1:] if arm.weight]
    candidates.sort(key=lambda each: each.saving.difference or 0, reverse=True)
    if candidates and all(each.is_out for each in candidates):
        reasons = "; ".join(_describe(test, goal, each) for each in candidates)
        return LiveVerdict("control_stays", f"The control stays: {reasons}.", growth=1)
    still_open = [each for each in candidates if each.arm.serving and not each.is_out]
    if not (still_open and test.control.serving):
        return LiveVerdict("collecting", "No winner yet: it takes the control and a challenger with traffic.")
    if winner := next((each for each in still_open if each.qualifies), None):
        return LiveVerdict(
            "winner",
            f"{_describe(test, goal, winner)}.",
            winner=winner.arm.name,
            growth=1,
            savings=_savings(test, goal, winner),
            fewest_units=min(arm.of(test.metric).n for arm in (test.control, winner.arm)),
            hold=_better_prospect(test, goal, still_open[: still_open.index(winner)]),
        )
    reasons = "; ".join(_describe(test, goal, each) for each in still_open)
    growth = min(_growth(test, each) for each in still_open)
    return LiveVerdict(
        "collecting",
        f"No winner yet: {reasons}.",
        growth=growth if growth > 1 else None,
        savings=_savings(test, goal, still_open[0]),
    )


def _candidate(test: LiveTest, goal: LiveGoal, arm: Arm) -> _Candidate:
    control, metric, alpha = test.control, test.metric, test.alpha
    margin_gap = non_inferiority_gap(goal.not_worse_by, metric, arm, control, alpha)
    bias = higher_error_rate(arm, control, alpha)
    if margin_gap.is_above(0) and not bias:
        allowance = in_own_units(goal.not_worse_by, control.of(metric))
        bias = possible_bias(margin_gap, metric, arm, control, alpha, allowance=allowance)
    saving = advantage(goal.saves, arm, control, alpha)
    is_level = not saving.is_above(0) and non_inferiority_gap(
        _NO_SAVING, goal.saves, control, arm, alpha
    ).is_above(0)
    return _Candidate(arm, margin_gap, saving, bias, saves_nothing=is_level or saving.is_below(0))


def _growth(test: LiveTest, candidate: _Candidate) -> float:
    growth = max(
        growth_to_significance(each, test.alpha) for each in (candidate.margin_gap, candidate.saving)
    )
    return growth_to_min_units(growth, min(arm.of(test.metric).n for arm in (test.control, candidate.arm)))


def _better_prospect(test: LiveTest, goal: LiveGoal, saving_more: list[_Candidate]) -> str | None:
    """A reason to wait: a challenger that saves more is likely to qualify soon too."""
    half_margin = in_own_units(goal.not_worse_by, test.control.of(test.metric)) / 2
    for each in saving_more:
        if each.saving.is_above(0) and not each.bias and (each.margin_gap.difference or 0) > half_margin:
            return f"{each.arm.name} saves more, and looks likely to qualify too"
    return None


def _savings(test: LiveTest, goal: LiveGoal, candidate: _Candidate) -> Savings | None:
    saved, before = candidate.saving.difference, test.control.of(goal.saves).mean
    if saved is None:
        return None
    is_cost = goal.saves == COST_PER_UNIT
    return Savings(
        variant=candidate.arm.name,
        saves="cost" if is_cost else "latency",
        share=saved / before if before else None,
        per_unit=saved,
        interval=candidate.saving.interval,
        per_month=saved * test.units_per_month if is_cost and test.units_per_month else None,
    )


def _describe(test: LiveTest, goal: LiveGoal, candidate: _Candidate) -> str:
    arm, metric = candidate.arm, test.metric
    smallest = min(test.control, arm, key=lambda each: each.of(metric).n)
    if (units := smallest.of(metric).n) < MIN_UNITS:
        return f"{arm.name} and the control need {MIN_UNITS} units each, and {smallest.name} has {units}"
    on_metric = f"on {metric.name}{_describe_interval(test, goal, arm)}"
    if arm.dropped and not candidate.margin_gap.is_below(
        0
    ):  # its data are older than the control's, so they no longer compare
        return f"{arm.name} was dropped for being worse by more than {goal.not_worse_by} on {metric.name}"
    if candidate.margin_gap.is_below(0):
        return f"{arm.name} is worse by more than {goal.not_worse_by} {on_metric}"
    saving = _describe_saving(test, goal, candidate)
    if not candidate.margin_gap.is_above(0):
        return f"{arm.name} may still be worse by more than {goal.not_worse_by} {on_metric}, and {saving}"
    if candidate.bias:
        return f"{arm.name} seems not worse {on_metric}, but {candidate.bias}"
    return f"{arm.name} is not worse {on_metric}, {'and' if candidate.qualifies else 'but'} {saving}"


def _describe_interval(test: LiveTest, goal: LiveGoal, arm: Arm) -> str:
    theirs, ours = test.control.of(test.metric), arm.of(test.metric)
    found = estimate(theirs, ours, test.alpha)
    if found.interval is None:
        return ""

    def fits(ratio: float) -> bool:
        gap = estimate(theirs.scaled(ratio), ours, test.alpha)
        return not (gap.is_above(0) or gap.is_below(0))

    if goal.not_worse_by.relative and theirs.total > 0 <= ours.total and not fits(_LARGEST_RATIO):
        # Fieller's interval: the ratios to the control's mean that the data do not rule out.
        observed = (ours.total / ours.n) / (theirs.total / theirs.n)
        low, high = (bisect(fits, observed, end, steps=24) - 1 for end in (0, _LARGEST_RATIO))
        return f" (interval {low:+.1%} to {high:+.1%} of the control's)"
    return f" ({describe_estimate(found, is_rate=test.metric.is_rate)})"


def _describe_saving(test: LiveTest, goal: LiveGoal, candidate: _Candidate) -> str:
    savings, is_cost = _savings(test, goal, candidate), goal.saves == COST_PER_UNIT
    if savings is None:
        return f"its {'cost' if is_cost else 'latency'} is unknown"
    if not candidate.saving.is_above(0):
        if candidate.saving.is_below(0):
            return "it costs more" if is_cost else "it is slower"
        standing = "no" if candidate.saves_nothing else "not shown to be"
        return f"it is {standing} {'cheaper' if is_cost else 'faster'}"
    share = f"{savings.share or 0:.0%}" if (savings.share or 0) >= 0.01 else "under 1%"
    if not is_cost:
        return f"takes {share} less time: {savings.per_unit:,.0f} ms for each request"
    cheaper = f"costs {share} less for each {test.unit_name}"
    if savings.per_month is None:
        return cheaper
    roughly = "at least" if test.month_is_lower_bound else "about"
    return f"{cheaper}: {roughly} {_rough_dollars(savings.per_month)} a month at today's traffic"


def _rough_dollars(amount: float) -> str:
    magnitude = math.floor(math.log10(amount))
    if amount < 10:
        return f"${amount:.{max(2, -magnitude)}f}"
    return f"${round(amount, 2 - magnitude):,.0f}"
