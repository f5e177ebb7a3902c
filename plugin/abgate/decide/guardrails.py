"""Which variants are shown to break a guardrail, over the whole test or lately."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from abgate.config.settings import Guardrails
from abgate.decide.arms import Arm, non_inferiority_gap
from abgate.decide.sequential import MIN_UNITS, estimate
from abgate.evidence.metrics import (
    COST,
    ERRORS,
    LATENCY,
    UNANSWERED,
    UNIT_COST,
    UNIT_REQUESTS,
    Measures,
    Metric,
    is_promoted,
    promoted_measure,
)
from abgate.evidence.moments import Moments
from abgate.evidence.recent import Recent
from abgate.margin import Margin

WINDOW = 200  # units of each variant
MIN_WINDOW = 20  # lets a variant with a hundredth of the traffic be judged on the units that are kept
CUMULATIVE_ALPHA = 0.01
WINDOW_ALPHA = 0.0001  # much smaller, because every window is another chance of a false pause


class Breach(Struct, frozen=True):
    """`guardrail` is the setting's name."""

    variant: str
    guardrail: str
    reason: str


class _Check(NamedTuple):
    guardrail: str
    measure: str
    wording: str
    figure: str  # the format of a mean
    is_ratio: bool


_COST_CHECK = _Check("max_cost_ratio", COST, "a mean cost", "${:.6f}", is_ratio=True)
_CHECKS = (
    _Check("max_error_rate_increase", ERRORS, "an error rate", "{:.1%}", is_ratio=False),
    _Check(
        "max_error_rate_increase",
        UNANSWERED,
        "a rate of errors and callers giving up",
        "{:.1%}",
        is_ratio=False,
    ),
    _Check("max_latency_ratio", LATENCY, "a mean latency", "{:,.0f} ms", is_ratio=True),
    _COST_CHECK,
)


class _Comparison(NamedTuple):
    """A variant and the control over one span, which `span` names."""

    variant: Arm
    control: Arm
    span: str
    alpha: float
    min_units: int


def breaches(
    arms: Sequence[Arm],
    recent: Recent,
    guardrails: Guardrails,
    *,
    max_harm: Mapping[Metric, Margin],
    resumed: Collection[str] = (),
    promoted: str | None = None,
) -> list[Breach]:
    """At most one breach for each variant that gets traffic, and none for the control, the first arm."""
    control, *others = arms
    if promoted is None:
        variants = [arm for arm in others if arm.serving and control.serving]
    else:
        variants = [arm for arm in others if arm.name == promoted and not arm.paused]
    checks = [check for check in _CHECKS if getattr(guardrails, check.guardrail) is not None]
    hypotheses = len(variants) * (len({check.guardrail for check in checks}) + len(max_harm))
    found = []
    for variant in variants if hypotheses else ():
        was_resumed, alpha = variant.name in resumed, CUMULATIVE_ALPHA / hypotheses
        if promoted is None:
            comparisons = list(_during_split(variant, control, recent, was_resumed=was_resumed))
        else:
            comparisons = [_after_promotion(variant, control, recent)]
        broken = [
            _limit_breach(each, check, getattr(guardrails, check.guardrail), each.alpha / hypotheses)
            for each in comparisons
            for check in checks
        ]
        # A cumulative breach counts only if it also holds in the data since the last resume.
        at_resume = recent.at_resume if was_resumed else {}
        lately, control_lately = _since(variant, at_resume), _since(control, at_resume)
        for metric, margin in max_harm.items():
            if _harm_breach(lately, control_lately, metric, margin, alpha):
                broken.append(_harm_breach(variant, control, metric, margin, alpha))
        if promoted and _promotion_breach(lately, control, guardrails, max_harm, alpha):
            broken.append(_promotion_breach(variant, control, guardrails, max_harm, alpha))
        found += [breach for breach in broken if breach][:1]
    return found


def _during_split(variant: Arm, control: Arm, recent: Recent, *, was_resumed: bool) -> Iterator[_Comparison]:
    # A resumed variant missed some of the control's traffic, so their totals are not comparable.
    if not was_resumed:
        ours, theirs = map(_with_unit_cost, (variant, control))
        yield _Comparison(ours, theirs, "its {:,} units", CUMULATIVE_ALPHA, MIN_UNITS)
    # Both over one span, so that an outage weighs the same in each, whatever the split.
    latest = recent.window("assigned").latest({variant.name: WINDOW, control.name: MIN_UNITS})
    ours, theirs = (_with_measures(arm, latest[arm.name]) for arm in (variant, control))
    yield _Comparison(ours, theirs, "its last {:,} units", WINDOW_ALPHA, MIN_WINDOW)


def _after_promotion(variant: Arm, control: Arm, recent: Recent) -> _Comparison:
    """The control gets no traffic now, so its figures are those from before."""
    ours = _with_measures(variant, recent.window("promoted").latest({variant.name: WINDOW})[variant.name])
    # The window now holds the cost of a request, so the control's cost for a unit is shared among as many
    # requests as a unit of the variant makes.
    requests = variant.sums(UNIT_REQUESTS).mean or control.sums(UNIT_REQUESTS).mean or 1
    baseline = {COST: control.sums(UNIT_COST).scaled(1 / requests)}
    for measure in (ERRORS, UNANSWERED):
        # A promotion on evals may come before any traffic. What little the control served is then its rate.
        if (seen := control.sums(measure)).n < MIN_WINDOW:
            errors = (seen.mean or 0) * WINDOW
            baseline[measure] = Moments(WINDOW, errors, errors)
    span = "its last {:,} units since the promotion"
    return _Comparison(ours, _with_measures(control, baseline), span, WINDOW_ALPHA, MIN_WINDOW)


def _promotion_breach(
    variant: Arm, control: Arm, guardrails: Guardrails, max_harm: Mapping[Metric, Margin], alpha: float
) -> Breach | None:
    """Over all of the units since the promotion, which shows harm, and a rise in the calls for a unit."""
    prefix = promoted_measure("")
    measures = {
        name.removeprefix(prefix): sums for name, sums in variant.measures.items() if is_promoted(name)
    }
    ours, span = Arm(variant.name, variant.weight, measures), "its {:,} units since the promotion"
    # With no control beside it, a good outcome that is late or no longer reported would look like harm.
    found = [
        _harm_breach(ours, control, metric, margin, alpha, span=span)
        for metric, margin in max_harm.items()
        if metric.source != "outcome" or metric.better == "lower"
    ]
    if guardrails.max_cost_ratio is not None:
        costs = _Comparison(_with_unit_cost(ours), _with_unit_cost(control), span, alpha, MIN_UNITS)
        found.append(_limit_breach(costs, _COST_CHECK, guardrails.max_cost_ratio, alpha))
    return next(filter(None, found), None)


def _with_unit_cost(arm: Arm) -> Arm:
    return _with_measures(arm, {COST: arm.sums(UNIT_COST)})


def _with_measures(arm: Arm, measures: Mapping[str, Moments]) -> Arm:
    return Arm(arm.name, arm.weight, {**arm.measures, **measures})


def _limit_breach(comparison: _Comparison, check: _Check, limit: float, alpha: float) -> Breach | None:
    variant, control, span, _, min_units = comparison
    ours, theirs = variant.sums(check.measure), control.sums(check.measure)
    # To test a ratio, scale the control's values by it and test the difference.
    allowed, slack = (theirs.scaled(limit), 0.0) if check.is_ratio else (theirs, limit)
    if not estimate(allowed, ours, alpha, min_units=min_units).is_above(slack):
        return None
    reason = (
        f"Over {span.format(ours.n)}, {variant.name} had {check.wording} of {check.figure.format(ours.mean)} "
        f"against {check.figure.format(theirs.mean)} for {control.name}, "
        f"which breaks {check.guardrail} ({limit:g})."
    )
    return Breach(variant.name, check.guardrail, reason)


def _harm_breach(
    variant: Arm, control: Arm, metric: Metric, margin: Margin, alpha: float, *, span: str = "{:,} units"
) -> Breach | None:
    if not non_inferiority_gap(margin, metric, variant, control, alpha).is_below(0):
        return None
    ours, theirs = variant.of(metric), control.of(metric)
    reason = (
        f"Over {span.format(ours.n)}, {variant.name} had a mean {metric.name} of {ours.mean:.3g} against "
        f"{theirs.mean:.3g} for {control.name}, which breaks max_harm ({margin})."
    )
    return Breach(variant.name, "max_harm", reason)


def _since(arm: Arm, earlier: Mapping[str, Measures]) -> Arm:
    before = earlier.get(arm.name, {})
    return _with_measures(arm, {name: arm.sums(name) - sums for name, sums in before.items()})
