"""Verdicts on shadows, which answer the same requests as the control."""

from msgspec import Struct

from abgate.decide.distributions import DEFAULT_CONFIDENCE, alpha_for
from abgate.decide.sequential import MIN_UNITS, describe_estimate, paired_estimate
from abgate.evidence.moments import Moments


class ShadowVerdict(Struct, frozen=True):
    """Whether a shadow scores higher than the control on the same requests; None while that is open."""

    better: bool | None
    difference: float | None
    interval: tuple[float, float] | None
    pairs: int
    reason: str


def shadow_verdict(
    differences: Moments, comparisons: int, confidence: float = DEFAULT_CONFIDENCE, *, unanswered: float = 0
) -> ShadowVerdict:
    """The paired test on a tally of the shadow's score less the control's, as one of `comparisons` tests.

    `unanswered` is how often the shadow erred for each time that it answered. All of those might be losses.
    """
    pairs = differences.n
    found = paired_estimate(differences, alpha_for(confidence) / max(1, comparisons))
    better = True if found.is_above(0) else False if found.is_below(0) else None
    if pairs < MIN_UNITS:
        reason = f"Too early to tell: {pairs} pairs are scored, and it takes {MIN_UNITS}."
    elif better and not found.is_above(unanswered):
        better = None
        reason = "The shadow leads, but it erred on so many requests that this could explain it."
    else:
        standing = {True: "better than", False: "worse than", None: "not yet told apart from"}[better]
        figures = describe_estimate(found, is_rate=True)
        reason = f"The shadow is {standing} the control over {pairs:,} pairs: {figures}."
    return ShadowVerdict(better, found.difference, found.interval, pairs, reason)
