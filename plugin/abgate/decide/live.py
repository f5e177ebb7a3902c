"""Verdicts on live traffic, which stay valid however often one looks."""

import math
from collections.abc import Sequence

from msgspec import Struct, field

from abgate.decide.distributions import DEFAULT_CONFIDENCE, error_budget
from abgate.decide.sequential import MIN_UNITS, Estimate, describe, estimate, paired_estimate, variance
from abgate.evidence.moments import Moments

WORST_LOSS = 10  # standard deviations that an error can cost, for a metric that never comes near 0
RATIO_PRIOR = 100  # how many units' worth of belief the weights start with
RATIO_ODDS = 1000  # a sound split ever reaches these odds with a chance of 1 in as many


class Arm(Struct, frozen=True):
    """A variant's live evidence. Each unit counts once in each tally.

    `drawn` counts the units that the split gave it, with those that a pause diverted. `errors` is 0 or 1
    for a request, and `latency` is in milliseconds, of the requests that did not err.
    """

    name: str
    weight: float
    drawn: int = 0
    metric: Moments = field(default_factory=Moments)
    errors: Moments = field(default_factory=Moments)
    latency: Moments = field(default_factory=Moments)
    cost: Moments = field(default_factory=Moments)
    paused: bool = False

    @property
    def serving(self) -> bool:
        return self.weight > 0 and not self.paused


class Standing(Struct, frozen=True):
    """A variant's metric. The difference is from the control, which has none."""

    name: str
    rated_units: int
    mean: float | None
    difference: float | None
    interval: tuple[float, float] | None


class LiveVerdict(Struct, frozen=True):
    """With a winner, `lead` is its lead over the runner-up, and `fewest_units` the smallest arm it met."""

    winner: str | None
    reason: str
    sample_ratio_ok: bool
    variants: tuple[Standing, ...]
    lead: float = 0.0
    fewest_units: int = 0


class ShadowVerdict(Struct, frozen=True):
    """Whether a shadow scores higher than the control on the same requests; None while that is open."""

    better: bool | None
    difference: float | None
    interval: tuple[float, float] | None
    pairs: int
    reason: str


def difference(
    control: Moments, variant: Moments, arms: int, confidence: float = DEFAULT_CONFIDENCE
) -> Estimate:
    """The variant's mean less the control's, in a test in which `arms` variants have a weight above 0."""
    return estimate(control, variant, _alpha(arms, confidence))


def live_verdict(arms: Sequence[Arm], confidence: float = DEFAULT_CONFIDENCE) -> LiveVerdict:
    """The winner is shown to beat every other variant that serves. The control is the first arm."""
    control = arms[0]
    alpha = _alpha(sum(arm.weight > 0 for arm in arms), confidence)
    standings = tuple(_standing(arm, control, alpha) for arm in arms)
    if not sample_ratio_ok(arms):
        return LiveVerdict(None, _describe_ratio(arms), False, standings)
    serving = [arm for arm in arms if arm.serving]
    if obstacle := _too_early(arms, serving):
        return LiveVerdict(None, f"No winner yet: {obstacle}.", True, standings)
    leader, *rivals = sorted(serving, key=lambda arm: arm.metric.total / arm.metric.n, reverse=True)
    if obstacle := _doubt(leader, rivals, control, alpha):
        return LiveVerdict(None, f"No winner yet: {obstacle}.", True, standings)
    found = estimate(rivals[0].metric, leader.metric, alpha)
    reason = f"{leader.name} wins: {_describe_pair(leader, rivals[0], found)}."
    fewest = min(arm.metric.n for arm in serving)
    return LiveVerdict(leader.name, reason, True, standings, found.difference or 0.0, fewest)


def shadow_verdict(
    differences: Moments, comparisons: int, confidence: float = DEFAULT_CONFIDENCE, *, unanswered: float = 0
) -> ShadowVerdict:
    """The paired test on a tally of the shadow's score less the control's, as one of `comparisons` tests.

    `unanswered` is how often the shadow erred for each time that it answered. All of those might be losses.
    """
    pairs = differences.n
    found = paired_estimate(differences, error_budget(confidence) / max(1, comparisons))
    better = True if found.is_above(0) else False if found.is_below(0) else None
    if pairs < MIN_UNITS:
        reason = f"Too early to tell: {pairs} pairs are scored, and it takes {MIN_UNITS}."
    elif better and not found.is_above(unanswered):
        better, reason = (
            None,
            "The shadow leads, but it erred on so many requests that this could explain it.",
        )
    else:
        standing = {True: "better than", False: "worse than", None: "not yet told apart from"}[better]
        reason = f"The shadow is {standing} the control over {pairs:,} pairs: {describe(found)}."
    return ShadowVerdict(better, found.difference, found.interval, pairs, reason)


def sample_ratio_ok(arms: Sequence[Arm]) -> bool:
    """Whether the units match the weights, by a Dirichlet-multinomial mixture, valid at every look."""
    total = sum(arm.weight for arm in arms)
    log_odds, units = 0.0, 0
    for arm in arms:
        if arm.weight and (share := arm.weight / total):
            prior = RATIO_PRIOR * share
            log_odds += math.lgamma(prior + arm.drawn) - math.lgamma(prior) - arm.drawn * math.log(share)
            units += arm.drawn
    log_odds -= math.lgamma(RATIO_PRIOR + units) - math.lgamma(RATIO_PRIOR)
    return log_odds < math.log(RATIO_ODDS)


def _alpha(arms: int, confidence: float) -> float:
    """The error budget, shared among all pairs of variants (Bonferroni)."""
    return error_budget(confidence) / max(1, arms * (arms - 1) // 2)


def _standing(arm: Arm, control: Arm, alpha: float) -> Standing:
    found = Estimate() if arm is control else estimate(control.metric, arm.metric, alpha)
    mean = arm.metric.mean if math.isfinite(arm.metric.total) else None
    return Standing(arm.name, arm.metric.n, mean, found.difference, found.interval)


def _too_early(arms: Sequence[Arm], serving: Sequence[Arm]) -> str | None:
    if len(serving) < 2:
        idle = (
            f"{arm.name} {'is paused' if arm.paused else 'has weight 0'}" for arm in arms if not arm.serving
        )
        return ", and ".join(["it takes two variants with traffic", *idle])
    smallest = min(serving, key=lambda arm: arm.metric.n)
    if smallest.metric.n < MIN_UNITS:
        return f"each variant needs {MIN_UNITS} rated units, and {smallest.name} has {smallest.metric.n}"
    return None


def _doubt(leader: Arm, rivals: Sequence[Arm], control: Arm, alpha: float) -> str | None:
    """Why the leader is not the winner. Nobody rates a request that erred, so errors flatter a mean."""
    for other in rivals if leader is control else [control]:
        if estimate(other.errors, leader.errors, alpha).is_above(0):
            return f"{leader.name} has the best mean, but {_describe_errors(leader, other)}"
    for rival in rivals:
        found = estimate(rival.metric, leader.metric, alpha)
        if not found.is_above(0):
            return f"{_describe_pair(leader, rival, found)}, which could be chance"
        if _errors_could_explain(found, leader, rival, alpha):
            return f"{leader.name} leads, but errors could explain that: {_describe_errors(leader, rival)}"
    return None


def _errors_could_explain(lead: Estimate, leader: Arm, rival: Arm, alpha: float) -> bool:
    """Whether the lead is in doubt once errors, whose rates are themselves uncertain, are scored as 0."""
    extra = estimate(rival.errors, leader.errors, alpha)
    spread = math.sqrt(variance(leader.metric + rival.metric))
    loss = min(abs(leader.metric.mean or 0), WORST_LOSS * spread)
    remaining = (lead.difference or 0) - loss * (extra.difference or 0)
    return remaining <= math.hypot(lead.margin, loss * extra.margin)


def _describe_pair(leader: Arm, rival: Arm, found: Estimate) -> str:
    return (
        f"{leader.name} averages {leader.metric.mean:.3g} over {leader.metric.n:,} units and {rival.name} "
        f"{rival.metric.mean:.3g} over {rival.metric.n:,} ({describe(found)})"
    )


def _describe_errors(leader: Arm, other: Arm) -> str:
    ours, theirs = leader.errors.mean or 0, other.errors.mean or 0
    counted = "counting those that callers gave up on"
    return f"it errs on {ours:.2%} of requests and {other.name} on {theirs:.2%} ({counted})"


def _describe_ratio(arms: Sequence[Arm]) -> str:
    weighted = [arm for arm in arms if arm.weight]
    scale = sum(arm.drawn for arm in weighted) / sum(arm.weight for arm in weighted)
    counts = "; ".join(f"{arm.name} {arm.drawn:,}, expected {arm.weight * scale:,.0f}" for arm in weighted)
    return f"The units do not match the weights ({counts}), so the results cannot be trusted."
