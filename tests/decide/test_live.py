import json
import math

import msgspec
import pytest
from scipy import integrate, stats

from abgate.config.settings import OutcomeMetric
from abgate.decide.arms import Arm, LiveTest, standings
from abgate.decide.bias import sample_ratio_ok
from abgate.decide.forecast import Forecast, forecast
from abgate.decide.live import live_verdict
from abgate.decide.shadows import shadow_verdict
from abgate.evidence.metrics import DRAWN, UNANSWERED, Metric
from abgate.evidence.moments import Moments
from tests.decide.arms import THUMBS, arm, purchases, rate

RESOLVED = Metric.outcome("resolved", OutcomeMetric())
ESCALATED = Metric.outcome("escalated", OutcomeMetric(better="lower"))
REVENUE = Metric.rating("revenue")


def verdict(*arms, **rules):
    return live_verdict(LiveTest(list(arms), **rules))


def on_thumbs(*arms, **rules):
    return standings(LiveTest(list(arms), **rules), THUMBS)


def test_a_clear_lead_wins_and_shows_its_interval():
    arms = arm("control", 0.7), arm("b", 0.8)
    found, (control, b) = verdict(*arms), on_thumbs(*arms)
    assert (found.status, found.winner, found.hold) == ("winner", "b", None)
    assert "b averages 80.0% over 2,000 units and control 70.0%" in found.reason
    assert (control.mean, control.difference, control.interval) == (0.7, None, None)
    assert 0 < b.interval[0] < b.difference < b.interval[1]


def test_the_interval_ends_where_the_mixture_likelihood_ratio_reaches_the_budget():
    found = on_thumbs(*(arm(name, 0.5, 800) for name in "abc"))[1]
    edge, error = found.interval[1], math.sqrt(0.25 / 400)
    mixed, _ = integrate.quad(
        lambda d: stats.norm.pdf(edge, d, error) * stats.norm.pdf(d, 0, 0.15 * 0.5), -1, 1
    )
    assert mixed / stats.norm.pdf(edge, 0, error) == pytest.approx(3 / 0.05)


def test_nothing_is_said_before_fifty_units():
    arms = arm("control", 0), arm("b", 1, units=49)
    found = verdict(*arms)
    assert (found.winner, on_thumbs(*arms)[1].interval) == (None, None)
    assert 1 < found.growth < 1.1
    assert "b has 49" in found.reason


def test_the_winner_must_beat_every_variant():
    found = verdict(arm("control", 0.5), arm("b", 0.8), arm("c", 0.78))
    assert found.winner is None
    assert "and c 78.0%" in found.reason


def test_a_variant_of_weight_zero_changes_nothing():
    arms = arm("control", 0.7), arm("b", 0.8)
    assert verdict(*arms, Arm("shadow", 0)) == verdict(*arms)


def test_a_paused_variant_neither_blocks_nor_wins():
    assert verdict(arm("control", 0.7), arm("b", 0.8), arm("c", 1, units=3, paused=True)).winner == "b"
    alone = verdict(arm("control", 0.7), arm("b", 0.8, paused=True))
    assert alone.winner is None
    assert "b is paused" in alone.reason


def test_the_verdict_stays_when_a_proven_loser_is_paused():
    found = verdict(arm("control", 0.8), arm("b", 0.7, paused=True))
    assert found.winner == "control" and found.hold


def test_the_control_wins_when_every_challenger_was_dropped():
    found = verdict(arm("control", 0.8), arm("b", 0.7, dropped=True), arm("c", 0.2, 60, dropped=True))
    assert (found.winner, found.hold, found.lead) == ("control", None, pytest.approx(0.1))


def test_the_last_challenger_left_wins_where_the_control_has_no_weight():
    assert verdict(Arm("control", 0), arm("b", 0.8), arm("c", 0.7, dropped=True)).winner == "b"


@pytest.mark.parametrize("order", [1, -1])
def test_no_variant_wins_while_it_errs_more(order):
    found = verdict(*[arm("a", 0.5), arm("b", 0.9, errors=0.02)][::order])
    assert found.winner is None
    assert "errs on 2.00%" in found.reason


def test_a_lead_that_extra_errors_could_explain_does_not_win():
    assert verdict(arm("control", 0.9, errors=0.1), arm("b", 0.95, errors=0.1)).winner == "b"
    assert verdict(arm("control", 0.9, errors=0.1), arm("b", 0.95, errors=0.12)).winner is None


def test_equal_errors_do_not_block_a_metric_that_is_far_from_zero():
    def scored(name, mean):
        ratings = Moments(2000, 2000 * mean, 2000 * (mean**2 + 1))
        return arm(name, 0, errors=0.01, more={"rating:revenue": ratings, "sum:rating:revenue": ratings})

    assert verdict(scored("control", 1000), scored("b", 1000.5), metric=REVENUE).winner == "b"


@pytest.mark.parametrize(
    ("buyers", "price", "winner"),
    [
        (0.08, 69, None),
        (0.09, 101, None),
        (0.17, 52, None),
        (0.18, 69, "b"),
        (0.12, 150, "b"),
        (0.3, 55, "b"),
    ],
)
def test_a_higher_mean_over_fewer_buyers_does_not_win(buyers, price, winner):
    found = verdict(purchases("control", 0.18, 50), purchases("b", buyers, price), metric=REVENUE)
    assert found.winner == winner
    assert winner or "18.0% of control's" in found.reason


def test_a_higher_share_of_thumbs_up_from_far_fewer_raters_does_not_win():
    few = arm("b", 0.9, 200, more={UNANSWERED: rate(0, 2000)})
    assert "ups less downs comes to 0.08 against 0.4" in verdict(arm("control", 0.7), few).reason


def test_where_lower_is_better_the_lower_mean_wins():
    arms = arm("control", 0.2, metric=ESCALATED), arm("b", 0.1, metric=ESCALATED)
    found = verdict(*arms, metric=ESCALATED, days_old=7)
    assert (found.winner, found.lead) == ("b", pytest.approx(0.1))
    assert "difference -10.0 points" in found.reason


def test_a_winner_on_an_outcome_is_held_until_the_test_is_one_window_old():
    arms = arm("control", 0.1, metric=RESOLVED), arm("b", 0.2, metric=RESOLVED)
    assert "7 days" in verdict(*arms, metric=RESOLVED, days_old=6.9).hold
    assert verdict(*arms, metric=RESOLVED, days_old=7).hold is None


@pytest.mark.parametrize("share", [0.7, 1])
def test_an_interval_within_min_improvement_is_no_difference_that_matters(share):
    found = verdict(arm("control", share, 3000), arm("b", share, 3000))
    assert (found.status, found.winner, found.growth) == ("no_difference", None, 1)
    assert "no difference that matters" in found.reason
    assert verdict(arm("control", share, 100), arm("b", share, 100)).status == "collecting"


def test_outcomes_that_have_yet_to_arrive_are_not_taken_for_no_difference():
    arms = arm("control", 0.01, metric=RESOLVED), arm("b", 0.01, metric=RESOLVED)
    assert verdict(*arms, metric=RESOLVED, days_old=1).status == "collecting"
    assert verdict(*arms, metric=RESOLVED, days_old=8).status == "no_difference"


def test_the_forecast_is_about_the_growth_that_settles_it():
    growth = verdict(arm("control", 0.7, 800), arm("b", 0.75, 800)).growth
    sizes = [round(800 * (1 + (growth - 1) * factor)) for factor in (0.5, 2)]
    assert [verdict(arm("control", 0.7, n), arm("b", 0.75, n)).winner for n in sizes] == [None, "b"]


def test_a_forecast_turns_growth_into_units_and_days():
    assert forecast(2.234, 1000, 500) == Forecast(1200, 2.5)
    assert forecast(2, 1000, 0) == Forecast(1000, None)
    assert forecast(1, 1000, None) == Forecast(0, 0)
    assert forecast(None, 1000, 500) is forecast(math.inf, 1000, 500) is None


def test_a_confidence_of_zero_keeps_the_default_test():
    arms = arm("control", 0.7), arm("b", 0.73)
    assert verdict(*arms, confidence=0) == verdict(*arms)


def test_rounding_in_a_constant_metric_is_no_difference():
    arms = [Arm(name, 1, {THUMBS.measure: Moments.of([0.1] * n)}) for name, n in (("a", 1000), ("b", 30_000))]
    assert verdict(*arms).winner is None


@pytest.mark.parametrize(
    "sums", [Moments(), Moments(60, 0, 0), Moments(60, math.inf, math.inf), Moments(60, 1e200, math.inf)]
)
def test_results_hold_only_finite_numbers(sums):
    arms = [Arm(name, 1, {THUMBS.measure: sums}) for name in ("control", "b")]
    found = verdict(*arms)
    assert found.winner is None
    shown = [forecast(found.growth, 120, 1), on_thumbs(*arms), shadow_verdict(sums, 1)]
    assert json.dumps(msgspec.to_builtins(shown), allow_nan=False)


def test_the_sample_ratio_check_agrees_with_scipy():
    for drawn in range(50, 160):
        odds = stats.betabinom.pmf(drawn, 1000, 10, 90) / stats.binom.pmf(drawn, 1000, 0.1)
        arms = [Arm("control", 9, {DRAWN: Moments(1000 - drawn)}), Arm("b", 1, {DRAWN: Moments(drawn)})]
        assert sample_ratio_ok(arms) == (odds < 1000)


def test_a_broken_split_has_no_winner():
    found = verdict(arm("control", 0.7), arm("b", 0.9, more={DRAWN: Moments(1000)}))
    assert (found.winner, found.sample_ratio_ok) == (None, False)
    assert "b 1,000, expected 1,500" in found.reason


@pytest.mark.parametrize(
    ("pairs", "won", "lost", "better"),
    [(500, 60, 10, True), (500, 10, 60, False), (500, 40, 30, None), (500, 0, 0, None), (49, 49, 0, None)],
)
def test_a_shadow_is_judged_on_its_pairs(pairs, won, lost, better):
    found = shadow_verdict(Moments(pairs, won - lost, won + lost), 1)
    assert (found.better, found.pairs, found.difference) == (better, pairs, (won - lost) / pairs)


def test_more_shadow_comparisons_need_more_evidence():
    assert shadow_verdict(Moments(500, 28, 70), 1).better
    assert shadow_verdict(Moments(500, 28, 70), 10).better is None


def test_a_win_quotes_no_figures_of_a_dropped_variant_that_have_since_overtaken_it():
    found = verdict(arm("control", 0.5), arm("b", 0.7, dropped=True))
    assert found.reason == "control wins: each of its rivals was shown to be worse while it had traffic."
