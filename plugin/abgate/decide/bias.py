"""Sources of bias in a significant lead: sample ratio mismatch, errors, and who chose to rate."""

import math
from collections.abc import Sequence

from abgate.decide.arms import Arm
from abgate.decide.sequential import Estimate, estimate
from abgate.evidence.metrics import DRAWN, THUMBS, UNANSWERED, Metric, total_measure
from abgate.evidence.moments import Moments

WORST_LOSS = 10  # standard deviations that an error can cost, for a metric that never comes near 0
RATIO_PRIOR = 100  # the strength of the Dirichlet prior, in units
RATIO_ODDS = 1000  # a correct split ever reaches this likelihood ratio with a probability of 1 in 1,000
RATED_SHARE_Z = 1.96  # standard errors; a plain z-test will do, since a false alarm only delays a win


def sample_ratio_ok(arms: Sequence[Arm]) -> bool:
    """Whether the units match the weights, by a Dirichlet-multinomial mixture, valid at every look."""
    total = sum(arm.weight for arm in arms)
    log_odds, units = 0.0, 0
    for arm in arms:
        if arm.weight and (share := arm.weight / total):
            prior, drawn = RATIO_PRIOR * share, arm.sums(DRAWN).n
            log_odds += math.lgamma(prior + drawn) - math.lgamma(prior) - drawn * math.log(share)
            units += drawn
    log_odds -= math.lgamma(RATIO_PRIOR + units) - math.lgamma(RATIO_PRIOR)
    return log_odds < math.log(RATIO_ODDS)


def describe_ratio(arms: Sequence[Arm]) -> str:
    weighted = [arm for arm in arms if arm.weight]
    scale = sum(arm.sums(DRAWN).n for arm in weighted) / sum(arm.weight for arm in weighted)
    counts = "; ".join(
        f"{arm.name} {arm.sums(DRAWN).n:,}, expected {arm.weight * scale:,.0f}" for arm in weighted
    )
    return f"The units do not match the weights ({counts}), so the results cannot be trusted."


def higher_error_rate(arm: Arm, other: Arm, alpha: float) -> str | None:
    """The two error rates in words, if the first is shown to be higher."""
    return _describe_errors(arm, other) if _extra_errors(arm, other, alpha).is_above(0) else None


def possible_bias(
    lead: Estimate, metric: Metric, leader: Arm, rival: Arm, alpha: float, *, allowance: float = 0
) -> str | None:
    """What else could explain `lead`. Its mean may trail the rival's by `allowance`.

    Ratings and scores cover only some units, and a variant can change which.
    """
    if metric.source == "outcome":
        return None
    if _errors_could_explain(lead, metric, leader, rival, alpha):
        return f"errors could explain that: {_describe_errors(leader, rival)}"
    if metric.source == "rating":
        return _trails_on_totals(metric, leader, rival, alpha, allowance)
    return None


def _extra_errors(arm: Arm, other: Arm, alpha: float) -> Estimate:
    """The difference in unanswered requests. Aborted ones count, because they go unrated as errors do."""
    return estimate(other.sums(UNANSWERED), arm.sums(UNANSWERED), alpha)


def _errors_could_explain(lead: Estimate, metric: Metric, leader: Arm, rival: Arm, alpha: float) -> bool:
    """Whether the lead is in doubt once errors, whose rates are themselves uncertain, are scored as 0."""
    extra = _extra_errors(leader, rival, alpha)
    spread = math.sqrt((leader.of(metric) + rival.of(metric)).variance)
    loss = min(abs(leader.of(metric).mean or 0), WORST_LOSS * spread)
    remaining = (lead.difference or 0) - loss * (extra.difference or 0)
    return remaining <= math.hypot(lead.half_width, loss * extra.half_width)


def _describe_errors(arm: Arm, other: Arm) -> str:
    ours, theirs = arm.sums(UNANSWERED).mean or 0, other.sums(UNANSWERED).mean or 0
    counted = "counting those that callers gave up on"
    return f"it errs on {ours:.2%} of requests and {other.name} on {theirs:.2%} ({counted})"


def _trails_on_totals(metric: Metric, leader: Arm, rival: Arm, alpha: float, allowance: float) -> str | None:
    """Check for selection bias: the mean rating can rise while fewer units rate, as with purchases.

    So this compares each unit's total, in which a unit with no rating counts as 0.
    """
    ours, theirs = _totals(metric, leader), _totals(metric, rival)
    if not (ours.n and theirs.n):
        return None
    our_share, their_share = leader.of(metric).n / ours.n, rival.of(metric).n / theirs.n
    pooled = min(1.0, (leader.of(metric).n + rival.of(metric).n) / (ours.n + theirs.n))
    by_chance = RATED_SHARE_Z * math.sqrt(pooled * (1 - pooled) * (1 / ours.n + 1 / theirs.n))
    # Changing an up to a down moves the total by 2.
    allowed = -allowance * their_share * (2 if metric.name == THUMBS else 1)
    gap = estimate(theirs, ours, alpha)
    if our_share < their_share - by_chance:
        is_sound = gap.is_above(allowed)
    elif our_share > their_share + by_chance or metric.name != THUMBS:
        is_sound = (gap.difference or 0) >= allowed
    else:
        is_sound = True
    if is_sound:
        return None
    total = "ups less downs" if metric.name == THUMBS else "the total"
    return (
        f"{our_share:.1%} of its units are rated and {their_share:.1%} of {rival.name}'s, "
        f"and over all units {total} comes to {ours.mean:.3g} against {theirs.mean:.3g}"
    )


def _totals(metric: Metric, arm: Arm) -> Moments:
    totals = arm.sums(total_measure(metric.measure))
    return Moments(arm.sums(UNANSWERED).n, totals.total, totals.squares)
