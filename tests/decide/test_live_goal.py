import re

import pytest

from abgate.config.settings import OutcomeMetric
from abgate.decide.arms import LiveGoal, LiveTest
from abgate.decide.live import live_verdict
from abgate.evidence.metrics import COST_PER_UNIT, MEAN_LATENCY, UNIT_COST, Metric
from abgate.evidence.moments import Moments
from abgate.margin import Margin
from tests.decide.arms import arm, purchases

RESOLVED = Metric.outcome("resolved", OutcomeMetric())
ESCALATED = Metric.outcome("escalated", OutcomeMetric(better="lower"))


def verdict(*arms, margin=0.05, saves=COST_PER_UNIT, **rules):
    return live_verdict(LiveTest(list(arms), goal=LiveGoal(Margin.parse(margin), saves), **rules))


def test_a_cheaper_variant_that_is_not_worse_wins_and_its_saving_is_stated():
    arms = arm("control", 0.75, 9000, metric=RESOLVED), arm("small", 0.755, 9000, metric=RESOLVED, cost=0.22)

    found = verdict(*arms, margin="5%", metric=RESOLVED, days_old=8, unit_name="user", units_per_month=1590)

    assert found.reason == (
        "small is not worse on resolved (interval -2.1% to +3.5% of the control's), "
        "and costs 78% less for each user: about $1,240 a month at today's traffic."
    )
    assert (found.winner, found.lead, found.hold) == ("small", None, None)
    assert (found.savings.per_unit, found.savings.per_month) == pytest.approx((0.78, 1240.2))


def test_the_interval_in_percent_clears_the_margin_exactly_when_the_variant_wins():
    for units in range(1000, 4000, 100):
        found = verdict(arm("control", 0.75, units), arm("small", 0.75, units, cost=0.5), margin="6%")
        lowest = float(re.search(r"interval (\S+)%", found.reason)[1])
        assert lowest >= -6 if found.winner else lowest <= -6


@pytest.mark.parametrize(
    ("challenger", "status", "said"),
    [
        (arm("b", 0.73, cost=0.5), "collecting", "may still be worse by more than 0.05"),
        (arm("b", 0.6, cost=0.5), "control_stays", "is worse by more than 0.05"),
        (arm("b", 0.9, cost=2), "control_stays", "it costs more"),
        (arm("b", 0.9), "control_stays", "it is no cheaper"),
        (arm("b", 0.9, more={UNIT_COST: Moments(2000, 2000, 4000)}), "collecting", "not shown to be cheaper"),
        (arm("b", 0.9, cost=0.5, errors=0.03), "collecting", "errs on 3.00%"),
        (arm("b", 0.9, 10, cost=0.5), "collecting", "b has 10"),
        (arm("b", 0.9, cost=0.5, paused=True), "collecting", "a challenger with traffic"),
    ],
)
def test_otherwise_the_control_stays(challenger, status, said):
    found = verdict(arm("control", 0.75), challenger)
    assert (found.winner, found.status) == (None, status)
    assert said in found.reason


def test_of_several_the_one_that_saves_most_wins():
    arms = arm("control", 0.75), arm("b", 0.9, cost=0.7), arm("c", 0.78, cost=0.3), arm("d", 0.5, cost=0.1)
    found = verdict(*arms)
    assert (found.winner, found.savings.variant, found.hold) == ("c", "c", None)


def test_a_promotion_waits_for_a_cheaper_challenger_that_is_about_to_qualify():
    found = verdict(arm("control", 0.75), arm("b", 0.8, cost=0.7), arm("c", 0.74, cost=0.3))
    assert found.winner == "b" and "c saves more" in found.hold


def test_a_goal_can_save_latency():
    found = verdict(
        arm("control", 0.75, latency=900), arm("b", 0.77, latency=300, cost=2), saves=MEAN_LATENCY
    )
    assert found.winner == "b" and "67% less time: 600 ms" in found.reason
    assert (found.savings.saves, found.savings.per_month) == ("latency", None)


@pytest.mark.parametrize(("share", "winner"), [(0.19, "b"), (0.3, None)])
def test_where_lower_is_better_the_margin_lies_above_the_control(share, winner):
    arms = arm("control", 0.2, 5000, metric=ESCALATED), arm("b", share, 5000, metric=ESCALATED, cost=0.5)
    assert verdict(*arms, margin="20%", metric=ESCALATED).winner == winner


def test_outcomes_that_have_yet_to_arrive_prove_nothing():
    arms = arm("control", 0, metric=RESOLVED), arm("b", 0, metric=RESOLVED, cost=0.5)
    assert verdict(*arms, margin="5%", metric=RESOLVED).winner is None


@pytest.mark.parametrize("margin", [0.05, "5%"])
def test_without_a_single_failure_it_takes_enough_units_to_have_seen_one(margin):
    winners = [
        verdict(arm("control", 1, n), arm("b", 1, n, cost=0.5), margin=margin).winner for n in (60, 500)
    ]
    assert winners == [None, "b"]


def test_fewer_buyers_at_the_same_price_are_worse():
    arms = purchases("control", 0.18, 50), purchases("b", 0.08, 50)
    found = verdict(*arms, margin="5%", metric=Metric.rating("revenue"))
    assert found.winner is None and "8.0% of its units are rated" in found.reason


def test_a_dropped_variant_whose_outcomes_came_in_since_is_not_called_worse_beside_a_gain():
    found = verdict(arm("control", 0.5), arm("b", 0.7, cost=0.5, dropped=True))
    assert found.reason == "The control stays: b was dropped for being worse by more than 0.05 on thumbs."
