import pytest

from abgate.config.settings import Guardrails
from abgate.decide.guardrails import Reading, breaches, surplus
from abgate.decide.live import Arm

LIMITS = Guardrails(max_error_rate_increase=0.02, max_latency_ratio=1.5, max_cost_ratio=3)


def good(variant, latency=100, cost=0.001):
    return Reading(variant, False, latency, cost)


def failed(variant):
    return Reading(variant, True, None, None)


def tallied(readings, paused=()):
    arms = {name: Arm(name, 1, paused=name in paused) for name in ("control", "b")}
    for reading in readings:
        arm = arms[reading.variant]
        arm.errors.add(reading.error)
        for tally, value in ((arm.latency, reading.latency), (arm.cost, reading.cost)):
            if value is not None:
                tally.add(value)
    return list(arms.values())


def check(readings, resumed=(), paused=(), limits=LIMITS):
    recent = readings[surplus(readings, ["control", "b"]) :]
    return breaches(tallied(readings, paused), recent, limits, resumed)


@pytest.mark.parametrize(
    ("reading", "guardrail", "numbers"),
    [
        (failed("b"), "max_error_rate_increase", "100.0% against 0.0%"),
        (good("b", latency=160), "max_latency_ratio", "160 ms against 100 ms"),
        (good("b", cost=0.004), "max_cost_ratio", "$0.004000 against $0.001000"),
    ],
)
def test_a_steady_breach_is_found_and_explained(reading, guardrail, numbers):
    [breach] = check([good("control"), reading] * 50)
    assert (breach.variant, breach.guardrail) == ("b", guardrail)
    assert numbers in breach.reason


@pytest.mark.parametrize("reading", [good("b"), good("b", 150, 0.003), good("b", cost=None)])
def test_being_at_a_limit_or_of_unknown_cost_is_no_breach(reading):
    assert check([good("control"), reading] * 1000) == []


def test_any_cost_breaks_the_ratio_to_a_free_control():
    assert check([good("control", cost=0), good("b")] * 100)[0].guardrail == "max_cost_ratio"


def test_one_huge_latency_is_no_breach():
    assert check([good("control"), good("b")] * 300 + [good("b", latency=600_000)]) == []


def test_only_declared_guardrails_count():
    assert check([good("control"), failed("b")] * 100, limits=Guardrails(max_latency_ratio=2)) == []


def test_the_control_is_never_paused():
    assert check([failed("control"), good("b")] * 300) == []


@pytest.mark.parametrize("paused", ["b", "control"])
def test_a_paused_arm_is_not_compared(paused):
    assert check([good("control"), failed("b")] * 100, paused=[paused]) == []


def test_a_resumed_variant_is_judged_on_recent_units_alone():
    mended = [good("control"), failed("b")] * 300 + [good("control"), good("b")] * 300
    assert check(mended)
    assert check(mended, resumed=["b"]) == []
    assert (
        "its last 200 units" in check(mended + [good("control"), failed("b")] * 60, resumed=["b"])[0].reason
    )


def test_a_variant_resumed_into_an_outage_is_not_compared_with_better_times():
    assert check([good("control")] * 200 + [failed("control"), failed("b")] * 60, resumed=["b"]) == []


def test_a_variant_with_a_hundredth_of_the_traffic_is_caught_by_the_window():
    assert check(([good("control")] * 99 + [failed("b")]) * 50, resumed=["b"])


def test_surplus_keeps_a_window_for_each_serving_variant_within_the_cap():
    skewed = ([good("control")] * 9 + [good("b")]) * 1000
    assert skewed[surplus(skewed, ["control", "b"]) :].count(good("b")) == 200
    assert skewed[surplus(skewed, ["control"]) :].count(good("control")) == 200
    assert surplus([good("b"), *[good("control")] * 4999], ["control", "b"]) == 1000
    assert surplus([], ["control"]) == 0
