"""Which variants are shown to break a guardrail, over the whole test or lately."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from abgate.config.settings import Guardrails
from abgate.decide.live import Arm
from abgate.decide.sequential import MIN_UNITS, estimate
from abgate.evidence.moments import Moments

WINDOW = 200  # units of each variant
MOST_READINGS = 4000
MIN_WINDOW = 20  # lets a variant with a hundredth of the traffic be judged within MOST_READINGS
CUMULATIVE_ALPHA = 0.01
WINDOW_ALPHA = 0.0001  # each new window is a new chance of a false pause, so each gets very little

Measure = Literal["errors", "latency", "cost"]
_WORDING = {
    "errors": ("an error rate", "{:.1%}"),
    "latency": ("a mean latency", "{:,.0f} ms"),
    "cost": ("a mean cost", "${:.6f}"),
}


class Reading(Struct, frozen=True, array_like=True):
    """A unit's latest request."""

    variant: str
    error: bool
    latency: float | None
    cost: float | None


class Breach(Struct, frozen=True):
    """`guardrail` is the setting's name."""

    variant: str
    guardrail: str
    reason: str


class _Limit(NamedTuple):
    guardrail: str
    measure: Measure
    value: float


def breaches(
    arms: Sequence[Arm], recent: Sequence[Reading], guardrails: Guardrails, resumed: Collection[str] = ()
) -> list[Breach]:
    """At most one breach for each serving variant, and none for the control, which is the first arm.

    `recent` is oldest first, and must hold no reading of a resumed variant from before its pause.
    """
    control, variants = arms[0], [arm for arm in arms[1:] if arm.serving]
    limits = _limits(guardrails)
    if not (control.serving and variants and limits):
        return []
    tests = len(variants) * len(limits)
    places = _places(recent)
    found = []
    for variant in variants:
        breach = None
        # An arm that sat out for a while has not met the same traffic, so its totals compare with nothing.
        if variant.name not in resumed:
            breach = _breach(control, variant, limits, CUMULATIVE_ALPHA / tests, MIN_UNITS, "")
        if breach is None:
            start = _span_start(places[control.name], places[variant.name])
            theirs, ours = (_since(arm, start, recent, places[arm.name]) for arm in (control, variant))
            breach = _breach(theirs, ours, limits, WINDOW_ALPHA / tests, MIN_WINDOW, "last ")
        if breach:
            found.append(breach)
    return found


def surplus(recent: Sequence[Reading], serving: Collection[str]) -> int:
    """How many of the oldest readings can go, leaving a window for each serving variant."""
    places = _places(recent)
    needed = min((_from_end(places[name], WINDOW) for name in serving if places[name]), default=0)
    return max(needed, len(recent) - MOST_READINGS)


def _limits(guardrails: Guardrails) -> list[_Limit]:
    declared: list[tuple[str, Measure, float | None]] = [
        ("max_error_rate_increase", "errors", guardrails.max_error_rate_increase),
        ("max_latency_ratio", "latency", guardrails.max_latency_ratio),
        ("max_cost_ratio", "cost", guardrails.max_cost_ratio),
    ]
    return [_Limit(name, measure, value) for name, measure, value in declared if value is not None]


def _places(recent: Sequence[Reading]) -> defaultdict[str, list[int]]:
    places = defaultdict(list)
    for place, reading in enumerate(recent):
        places[reading.variant].append(place)
    return places


def _from_end(places: Sequence[int], count: int) -> int:
    """Where the last `count` readings begin, or all of them if they are fewer."""
    return places[max(0, len(places) - count)] if places else 0


def _span_start(control: Sequence[int], variant: Sequence[int]) -> int:
    """Where one span for both arms begins, so that an outage weighs the same in each, whatever the split."""
    enough = min(_from_end(variant, WINDOW), _from_end(control, MIN_UNITS))
    return max([enough, *control[:1], *variant[:1]])  # not before both were serving


def _since(arm: Arm, start: int, recent: Sequence[Reading], places: Sequence[int]) -> Arm:
    readings = [recent[place] for place in places[bisect_left(places, start) :]]
    errors = len([reading for reading in readings if reading.error])
    return Arm(
        arm.name,
        arm.weight,
        errors=Moments(len(readings), errors, errors),
        latency=Moments.of([r.latency for r in readings if r.latency is not None and not r.error]),
        cost=Moments.of([r.cost for r in readings if r.cost is not None]),
    )


def _breach(
    control: Arm, variant: Arm, limits: Sequence[_Limit], alpha: float, min_units: int, span: str
) -> Breach | None:
    for guardrail, measure, limit in limits:
        theirs: Moments = getattr(control, measure)
        ours: Moments = getattr(variant, measure)
        if measure == "errors":
            broken = estimate(theirs, ours, alpha, min_units).is_above(limit)
        else:  # above the ratio is the same as above a control whose every reading is that much larger
            allowed = Moments(theirs.n, theirs.total * limit, theirs.squares * limit * limit)
            broken = estimate(allowed, ours, alpha, min_units).is_above(0)
        if broken:
            what, shown = _WORDING[measure]
            reason = (
                f"Over its {span}{ours.n:,} units, {variant.name} had {what} of {shown.format(ours.mean)} "
                f"against {shown.format(theirs.mean)} for {control.name}, "
                f"which breaks {guardrail} ({limit:g})."
            )
            return Breach(variant.name, guardrail, reason)
    return None
