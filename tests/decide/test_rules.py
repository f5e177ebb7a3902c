import pytest

from abgate.config.settings import OutcomeMetric
from abgate.decide.arms import LiveGoal, LiveTest
from abgate.decide.rules import losers, ramp_obstacle
from abgate.evidence.metrics import COST_PER_UNIT, DRAWN, ERRORS, Metric
from abgate.evidence.moments import Moments
from abgate.margin import Margin
from tests.decide.arms import THUMBS, arm, purchases, rate

ESCALATED = Metric.outcome("escalated", OutcomeMetric(better="lower"))
GOAL = LiveGoal(Margin.parse(0.1), COST_PER_UNIT)


def dropped(*arms, **rules):
    return list(losers(LiveTest(list(arms), **rules)))


def test_only_challengers_that_are_shown_worse_than_the_leader_are_dropped():
    assert dropped(arm("control", 0.5), arm("b", 0.8), arm("c", 0.79), arm("d", 0.7)) == ["d"]


def test_a_leader_that_cannot_win_drops_nobody():
    assert dropped(arm("control", 0.7), arm("b", 0.9, errors=0.1), arm("c", 0.7)) == []
    assert dropped(arm("control", 0.7), arm("b", 0.9, paused=True), arm("c", 0.7)) == []
    revenue = purchases("control", 0.08, 69), purchases("b", 0.18, 50)
    assert dropped(*revenue, metric=Metric.rating("revenue")) == []


def test_a_broken_split_drops_nobody():
    assert dropped(arm("control", 0.8), arm("b", 0.5, more={DRAWN: Moments(1000)})) == []


def test_under_a_goal_only_a_variant_beyond_the_margin_is_dropped():
    assert dropped(arm("control", 0.8), arm("b", 0.72), arm("c", 0.6), arm("d", 0.95), goal=GOAL) == ["c"]


@pytest.mark.parametrize(
    ("challenger", "obstacle"),
    [
        (arm("b", 0.69), None),
        (arm("b", 0.7, 0), None),
        (arm("b", 0.7, cost=5), None),
        (arm("b", 0.7, paused=True), "b is paused"),
        (arm("b", 0.6), "b is worse than control on thumbs"),
        (arm("b", 0, 10, errors=1, more={ERRORS: rate(1, 10)}), "b fails most of its requests"),
        (arm("b", 0.8, errors=0.05), "b errs more than control"),
        (arm("b", 0.8, more={ESCALATED.measure: rate(0.05, 2000)}), "b is worse than control on escalated"),
        (arm("b", 0.8, more={DRAWN: Moments(1000)}), "the units do not match the weights"),
        (arm("b", 0.6, dropped=True), "no challenger has traffic"),
    ],
)
def test_a_ramp_goes_on_only_while_nothing_is_paused_or_shown_to_be_worse(challenger, obstacle):
    test = LiveTest([arm("control", 0.7), challenger])
    assert ramp_obstacle(test, [THUMBS, ESCALATED, COST_PER_UNIT], {}) == obstacle


def test_a_loss_within_an_accepted_margin_does_not_hold_a_ramp():
    arms = [arm("control", 0.8, 20_000), arm("b", 0.77, 20_000)]
    assert ramp_obstacle(LiveTest(arms), [THUMBS], {})
    assert ramp_obstacle(LiveTest(arms, goal=GOAL), [THUMBS], {}) is None
    assert ramp_obstacle(LiveTest(arms), [THUMBS], {THUMBS: Margin.parse("10%")}) is None
