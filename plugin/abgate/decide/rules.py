"""When a test moves its own traffic: which variants to drop, and whether a ramp may go on."""

from collections.abc import Mapping, Sequence

from abgate.decide.arms import Arm, LiveTest, advantage, non_inferiority_gap
from abgate.decide.bias import higher_error_rate, sample_ratio_ok
from abgate.decide.live import describe_pair, ranked, why_not_winner
from abgate.decide.sequential import MIN_UNITS
from abgate.decide.warnings import mostly_fails
from abgate.evidence.metrics import ERRORS, Metric
from abgate.margin import Margin


def losers(test: LiveTest) -> dict[str, str]:
    """The challengers that can no longer win, each with the reason. The control is never dropped."""
    if not sample_ratio_ok(test.arms):
        return {}
    if test.goal:
        margin, control = test.goal.not_worse_by, test.control
        return {
            arm.name: f"{describe_pair(test, arm, control, test.alpha)}, worse by more than {margin}."
            for arm in test.challengers
            if control.serving
            and non_inferiority_gap(margin, test.metric, arm, control, test.alpha).is_below(0)
        }
    alpha = test.drop_alpha
    contenders = [
        arm
        for arm in test.serving
        if arm.of(test.metric).n >= MIN_UNITS and not higher_error_rate(arm, test.control, alpha)
    ]
    if not contenders:
        return {}
    leader = ranked(test, contenders)[0]
    return {
        arm.name: f"It is worse than the leader: {describe_pair(test, leader, arm, alpha)}."
        for arm in test.challengers
        if arm is not leader and not why_not_winner(test, leader, [arm], alpha)
    }


def ramp_obstacle(test: LiveTest, metrics: Sequence[Metric], max_harm: Mapping[Metric, Margin]) -> str | None:
    """Why a ramp must stay at its step, or None if it may go on."""
    if paused := next((arm for arm in test.arms if arm.paused), None):
        return f"{paused.name} is paused"
    if not sample_ratio_ok(test.arms):
        return "the units do not match the weights"
    if not test.challengers:
        return "no challenger has traffic"
    margins = {**max_harm, **({test.metric: test.goal.not_worse_by} if test.goal else {})}
    watched = [metric for metric in metrics if metric.source != "traffic"]
    for arm in test.challengers:
        if higher_error_rate(arm, test.control, test.alpha):
            return f"{arm.name} errs more than {test.control.name}"
        if mostly_fails(arm.sums(ERRORS).total, arm.sums(ERRORS).n):  # long before an interval could show it
            return f"{arm.name} fails most of its requests"
        for metric in watched:
            alpha = test.alpha if metric == test.metric else test.alpha / len(watched)
            if _is_worse(test, arm, metric, margins.get(metric), alpha):
                return f"{arm.name} is worse than {test.control.name} on {metric.name}"
    return None


def _is_worse(test: LiveTest, arm: Arm, metric: Metric, accepted: Margin | None, alpha: float) -> bool:
    """Shown to be worse, and not shown to be within a margin that the config accepts."""
    if not advantage(metric, arm, test.control, alpha).is_below(0):
        return False
    return not (accepted and non_inferiority_gap(accepted, metric, arm, test.control, alpha).is_above(0))
