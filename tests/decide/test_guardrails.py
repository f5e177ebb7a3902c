from itertools import count

import pytest

from abgate.config.settings import Guardrails, OutcomeMetric
from abgate.decide.arms import Arm
from abgate.decide.guardrails import breaches
from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import DAY, Metric
from abgate.evidence.ratings import Rating
from abgate.margin import Margin
from benchmarks.simulations.traffic import request

LIMITS = Guardrails(max_error_rate_increase=0.02, max_latency_ratio=1.5, max_cost_ratio=3)
THUMBS = Metric.rating("thumbs")
ESCALATED = Metric.outcome("escalated", OutcomeMetric(better="lower"))
RESOLVED = Metric.outcome("resolved", OutcomeMetric())
units = map(str, count())


def good(variant, **changes):
    return request("", variant, **changes)


def failed(variant, **changes):
    return request("", variant, outcome="error", cost=None, **changes)


def served(rows, ledger=None):
    """A row without a unit is a new one."""
    ledger = ledger or Ledger()
    ledger.count_requests([row._replace(unit=row.unit or next(units)) for row in rows], guarded=True)
    return ledger


def check(ledger, *, paused=(), limits=LIMITS, max_harm=(), **state):
    arms = [Arm(name, 1, ledger.tally(name).measures, paused=name in paused) for name in ("control", "b")]
    return breaches(arms, ledger.recent, limits, max_harm=dict(max_harm), **state)


def rate(ledger, variant, ups, downs, *, promoted=False):
    values = [1] * ups + [0] * downs
    ratings = [Rating("", next(units), variant, "thumbs", value, promoted) for value in values]
    ledger.count_ratings(ratings, {}, ["thumbs"])


@pytest.mark.parametrize(
    ("row", "guardrail", "numbers"),
    [
        (failed("b"), "max_error_rate_increase", "100.0% against 0.0%"),
        (good("b", outcome="aborted"), "max_error_rate_increase", "giving up of 100.0% against 0.0%"),
        (good("b", latency_ms=160), "max_latency_ratio", "160 ms against 100 ms"),
        (good("b", cost=0.004), "max_cost_ratio", "$0.004000 against $0.001000"),
    ],
)
def test_a_steady_breach_is_found_and_explained(row, guardrail, numbers):
    [breach] = check(served([good("control"), row] * 50))
    assert (breach.variant, breach.guardrail) == ("b", guardrail)
    assert numbers in breach.reason


@pytest.mark.parametrize(
    "row",
    [good("b"), good("b", latency_ms=150, cost=0.003), good("b", cost=None), good("b", outcome="rejected")],
)
def test_being_at_a_limit_or_of_unknown_cost_or_the_callers_fault_is_no_breach(row):
    assert check(served([good("control"), row] * 1000)) == []


def test_callers_who_give_up_on_both_alike_pause_nothing_and_hide_no_errors():
    gave_up = [good("control", outcome="aborted"), good("control")]
    assert check(served([*gave_up, good("b", outcome="aborted"), good("b")] * 200)) == []
    assert check(served([*gave_up, failed("b"), good("b")] * 200))


def test_any_cost_breaks_the_ratio_to_a_free_control():
    assert check(served([good("control", cost=0), good("b")] * 100))[0].guardrail == "max_cost_ratio"


@pytest.mark.parametrize("resumed", [(), ["b"]])
@pytest.mark.parametrize(("calls", "price", "breaks"), [(8, 0.001, True), (1, 0.002, False)])
def test_cost_is_judged_for_each_unit(calls, price, breaks, resumed):
    rows = []
    for n in range(100):
        rows += [request(f"c{n}", "control")] * 2 + [request(f"b{n}", "b", cost=price)] * calls
    assert bool(check(served(rows), limits=Guardrails(max_cost_ratio=1.5), resumed=resumed)) == breaks


def test_one_huge_latency_is_no_breach():
    assert check(served([good("control"), good("b")] * 300 + [good("b", latency_ms=600_000)])) == []


def test_only_declared_guardrails_count():
    assert check(served([good("control"), failed("b")] * 100), limits=Guardrails(max_latency_ratio=2)) == []


def test_the_control_is_never_paused():
    assert check(served([failed("control"), good("b")] * 300)) == []


@pytest.mark.parametrize("paused", ["b", "control"])
def test_a_paused_arm_is_not_compared(paused):
    assert check(served([good("control"), failed("b")] * 100), paused=[paused]) == []


def test_a_resumed_variant_is_judged_on_recent_units_alone():
    ledger = served([good("control"), failed("b")] * 300)
    ledger.note_resume(0)
    assert check(ledger) and check(ledger, resumed=["b"]) == []
    served([good("control"), good("b")] * 300 + [good("control"), failed("b")] * 60, ledger)
    assert "its last 200 units" in check(ledger, resumed=["b"])[0].reason


def test_a_variant_resumed_into_an_outage_is_not_compared_with_better_times():
    ledger = served([good("control")] * 200)
    ledger.note_resume(0)
    assert check(served([failed("control"), failed("b")] * 60, ledger), resumed=["b"]) == []


def test_a_variant_with_a_hundredth_of_the_traffic_is_caught_by_the_window():
    assert check(served(([good("control")] * 99 + [failed("b")]) * 50), resumed=["b"])


@pytest.mark.parametrize("before", [0, 5, 500])
def test_a_promoted_variant_that_starts_to_fail_is_caught(before):
    ledger = served([good("control"), good("b")] * before + [good("b", role="promoted")] * 1000)
    assert check(ledger, promoted="b") == []
    served([failed("b", role="promoted")] * 200, ledger)
    assert "since the promotion" in check(ledger, promoted="b")[0].reason
    assert check(ledger, promoted="b", paused=["b"]) == check(ledger, promoted="control") == []


def test_after_a_promotion_a_higher_price_is_a_breach_and_a_returning_user_is_not():
    def everyone(**changes):
        return [request(f"u{n}", "b", role="promoted", **changes) for n in range(100)]

    ledger = served(
        [good("control"), good("b")] * 100 + [row for day in range(10) for row in everyone(at=day * DAY)]
    )
    assert check(ledger, promoted="b") == []
    assert (
        check(served(everyone(cost=0.1, at=10 * DAY), ledger), promoted="b")[0].guardrail == "max_cost_ratio"
    )


@pytest.mark.parametrize(
    ("ups", "margin", "breaks"), [(500, 0.05, True), (500, "50%", False), (740, 0.05, False)]
)
def test_max_harm_pauses_a_variant_that_is_shown_to_be_beyond_it(ups, margin, breaks):
    ledger = Ledger()
    rate(ledger, "control", 800, 200)
    rate(ledger, "b", ups, 1000 - ups)
    found = check(ledger, max_harm={THUMBS: Margin.parse(margin)})
    assert [each.guardrail for each in found] == ["max_harm"] * breaks


def test_max_harm_follows_the_direction_of_an_outcome():
    ledger = served([request(f"{name}{n}", name) for name in ("control", "b") for n in range(1000)])
    for unit in [*(f"control{n}" for n in range(100)), *(f"b{n}" for n in range(250))]:
        ledger.set_outcome(unit, ESCALATED, [(1, 0, 1)])
    [breach] = check(ledger, max_harm={ESCALATED: Margin.parse("20%")})
    assert "escalated of 0.25 against 0.1" in breach.reason


def test_after_a_resume_only_new_harm_counts():
    ledger, harm = Ledger(), {THUMBS: Margin.parse(0.05)}
    for variant, ups in (("control", 160), ("b", 40)):
        rate(ledger, variant, ups, 200 - ups)
    ledger.note_resume(0)
    assert check(ledger, max_harm=harm, resumed=["b"]) == []
    for variant, ups in (("control", 160), ("b", 40)):
        rate(ledger, variant, ups, 200 - ups)
    assert check(ledger, max_harm=harm, resumed=["b"])


def test_max_harm_goes_on_after_a_promotion():
    ledger, harm = Ledger(), {THUMBS: Margin.parse(0.05)}
    for variant in ("control", "b"):
        rate(ledger, variant, 160, 40)
    rate(ledger, "b", 40, 160, promoted=True)
    assert check(ledger, max_harm=harm, promoted="b")


def sessions(variant, calls, *, start=0, role="assigned"):
    """A hundred of them, a minute apart."""
    ids = [next(units) for _ in range(100)]
    return [
        request(unit, variant, role=role, at=start + 60 * minute + call)
        for minute, unit in enumerate(ids)
        for call in range(calls)
    ]


@pytest.mark.parametrize(("calls", "breaks"), [(2, False), (8, True)])
def test_more_calls_for_a_unit_after_a_promotion_break_the_cost_ratio(calls, breaks):
    ledger, limits = served(sessions("control", 2) + sessions("b", 2)), Guardrails(max_cost_ratio=1.5)
    served(sessions("b", calls, start=6000, role="promoted"), ledger)
    assert bool(check(ledger, limits=limits, promoted="b")) == breaks
    ledger.note_resume(0)
    assert check(ledger, limits=limits, promoted="b", resumed=["b"]) == []


@pytest.mark.parametrize(
    ("metric", "after", "breaks"), [(ESCALATED, 100, False), (ESCALATED, 300, True), (RESOLVED, 0, False)]
)
def test_after_a_promotion_a_bad_outcome_is_harm_and_silence_is_not(metric, after, breaks):
    rows = [request(f"{name}{n}", name) for name in ("control", "b") for n in range(1000)]
    ledger = served(rows + [request(f"new{n}", "b", role="promoted") for n in range(1000)])
    for name, with_outcome in (("control", 100), ("b", 100), ("new", after)):
        for n in range(with_outcome):
            ledger.set_outcome(f"{name}{n}", metric, [(1, 0, 1)])
    assert bool(check(ledger, max_harm={metric: Margin.parse("20%")}, promoted="b")) == breaks
    assert metric.sums(ledger.tally("b").measures).mean == 0.1
