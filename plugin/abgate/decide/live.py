"""Verdicts on live traffic, which stay valid however often one looks."""

from collections.abc import Sequence

from msgspec.structs import replace

from abgate.decide.arms import Arm, LiveTest, advantage, non_inferiority_gap
from abgate.decide.bias import describe_ratio, higher_error_rate, possible_bias, sample_ratio_ok
from abgate.decide.forecast import growth_to_min_units, growth_to_significance
from abgate.decide.live_goal import live_goal_verdict
from abgate.decide.live_verdict import LiveVerdict
from abgate.decide.sequential import MIN_UNITS, Estimate, describe_estimate, estimate
from abgate.margin import Margin


def live_verdict(test: LiveTest) -> LiveVerdict:
    if not sample_ratio_ok(test.arms):
        return LiveVerdict("untrusted", describe_ratio(test.arms))
    verdict = live_goal_verdict(test, test.goal) if test.goal else _best_variant(test)
    if verdict.winner and not test.outcomes_have_had_time:
        metric = test.metric
        hold = f"{metric.name} may take {metric.window_days:g} days to arrive, and the split is younger"
        return replace(verdict, hold=hold)
    return verdict


def ranked(test: LiveTest, arms: Sequence[Arm]) -> list[Arm]:
    """The best mean first."""
    return sorted(arms, key=lambda arm: test.metric.sign * (arm.of(test.metric).mean or 0), reverse=True)


def why_not_winner(test: LiveTest, leader: Arm, rivals: Sequence[Arm], alpha: float) -> str | None:
    """Why the leader is not shown to beat all of the rivals, or None if it is."""
    for other in rivals if leader is test.control else [test.control]:
        if errors := higher_error_rate(leader, other, alpha):
            return f"{leader.name} has the best mean, but {errors}"
    for rival in rivals:
        lead = advantage(test.metric, leader, rival, alpha)
        if not lead.is_above(0):
            return f"{describe_pair(test, leader, rival, alpha)}, which could be chance"
        if bias := possible_bias(lead, test.metric, leader, rival, alpha):
            return f"{leader.name} leads, but {bias}"
    return None


def describe_pair(test: LiveTest, arm: Arm, other: Arm, alpha: float) -> str:
    """The difference is never the control's own, so that it has the same sign wherever it is shown."""
    metric = test.metric
    ours, theirs = arm.of(metric), other.of(metric)
    challenger, baseline = (other, arm) if arm is test.control else (arm, other)
    difference = describe_estimate(
        estimate(baseline.of(metric), challenger.of(metric), alpha), is_rate=metric.is_rate
    )
    form = ".1%" if metric.is_rate else ".3g"
    return (
        f"{arm.name} averages {ours.mean or 0:{form}} over {ours.n:,} units and {other.name} "
        f"{theirs.mean or 0:{form}} over {theirs.n:,} ({challenger.name}'s {difference})"
    )


def _best_variant(test: LiveTest) -> LiveVerdict:
    """The winner is shown to beat every other variant that serves."""
    if len(test.serving) < 2:
        return _last_one_left(test)
    leader, *rivals = ranked(test, test.serving)
    smallest = min(test.serving, key=lambda arm: arm.of(test.metric).n)
    if (units := smallest.of(test.metric).n) < MIN_UNITS:
        needed = f"{MIN_UNITS} {'units' if test.metric.source == 'outcome' else 'rated units'}"
        growth = growth_to_min_units(max(_growth(test, leader, each) for each in rivals), units)
        return _no_winner(f"each variant needs {needed}, and {smallest.name} has {units}", growth)
    doubt = why_not_winner(test, leader, rivals, test.alpha)
    if doubt is None:
        return _win(test, leader, rivals)
    close = [each for each in rivals if not advantage(test.metric, leader, each, test.alpha).is_above(0)]
    if close and all(_is_as_good(test, leader, each) for each in close):
        return LiveVerdict("no_difference", _describe_no_difference(test, leader, close), growth=1)
    return _no_winner(doubt, growth=max((_growth(test, leader, each) for each in close), default=None))


def _last_one_left(test: LiveTest) -> LiveVerdict:
    """The verdict when one variant still serves. It wins if the others were shown to be worse."""
    others = [arm for arm in test.arms if arm.weight and not arm.serving]
    paused = [arm for arm in others if not arm.dropped]
    if test.serving and others and not why_not_winner(test, test.serving[0], paused, test.alpha):
        verdict = _win(test, test.serving[0], ranked(test, others))
        if (verdict.lead or 0) <= 0:  # late outcomes or a drift: a dropped variant's figures cover other days
            reason = f"{verdict.winner} wins: each of its rivals was shown to be worse while it had traffic."
            verdict = replace(verdict, reason=reason)
        return replace(verdict, hold=f"{paused[0].name} is paused") if paused else verdict
    idle = [
        f"{arm.name} {'is paused' if arm.paused else 'was dropped' if arm.dropped else 'has weight 0'}"
        for arm in test.arms
        if not arm.serving
    ]
    return _no_winner(", and ".join(["it takes two variants with traffic", *idle]))


def _no_winner(obstacle: str, growth: float | None = None) -> LiveVerdict:
    return LiveVerdict("collecting", f"No winner yet: {obstacle}.", growth=growth)


def _win(test: LiveTest, leader: Arm, rivals: Sequence[Arm]) -> LiveVerdict:
    reason = f"{leader.name} wins: {describe_pair(test, leader, rivals[0], test.alpha)}."
    if all(_is_as_good(test, leader, rival) for rival in rivals):
        reason += f" That is within min_improvement ({test.min_improvement:g}): no difference that matters."
    return LiveVerdict(
        "winner",
        reason,
        winner=leader.name,
        growth=1,
        lead=advantage(test.metric, leader, rivals[0], test.alpha).difference or 0.0,
        fewest_units=min(arm.of(test.metric).n for arm in (leader, *rivals) if not arm.dropped),
    )


def _gap_to_min_improvement(test: LiveTest, leader: Arm, rival: Arm) -> Estimate:
    """How far the lead is below `min_improvement`. Unknown until outcomes have had time to arrive."""
    if not (test.min_improvement and test.outcomes_have_had_time):
        return Estimate()
    return non_inferiority_gap(
        Margin(test.min_improvement, relative=False), test.metric, rival, leader, test.alpha
    )


def _is_as_good(test: LiveTest, leader: Arm, rival: Arm) -> bool:
    margin_gap = _gap_to_min_improvement(test, leader, rival)
    return margin_gap.is_above(0) and not (
        higher_error_rate(rival, leader, test.alpha)
        or possible_bias(margin_gap, test.metric, rival, leader, test.alpha, allowance=test.min_improvement)
    )


def _growth(test: LiveTest, leader: Arm, rival: Arm) -> float:
    """Until the leader is shown to be better, or not to be better by enough to matter."""
    growth = growth_to_significance(advantage(test.metric, leader, rival, test.alpha), test.alpha)
    margin_gap = _gap_to_min_improvement(test, leader, rival)
    if (margin_gap.difference or 0) > 0 and not margin_gap.is_above(0):
        return min(growth, growth_to_significance(margin_gap, test.alpha))
    return growth


def _describe_no_difference(test: LiveTest, leader: Arm, close: Sequence[Arm]) -> str:
    names = " and ".join(arm.name for arm in (leader, *close))
    return (
        f"There is no difference that matters between {names}: "
        f"{describe_pair(test, leader, close[0], test.alpha)}, "
        f"which is within min_improvement ({test.min_improvement:g})."
    )
