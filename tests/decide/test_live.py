import json
import math

import msgspec
import pytest
from scipy import integrate, stats

from abgate.decide.live import Arm, difference, live_verdict, sample_ratio_ok, shadow_verdict
from abgate.evidence.moments import Moments


def rate(share, units):
    return Moments(units, share * units, share * units)


def arm(name, share, units=2000, *, errors=0, weight=1, paused=False):
    return Arm(name, weight, 2000 * weight, rate(share, units), rate(errors, units), paused=paused)


def test_a_clear_lead_wins_and_shows_its_interval():
    found = live_verdict([arm("control", 0.7), arm("b", 0.8)])
    control, b = found.variants
    assert found.winner == "b"
    assert "b averages 0.8 over 2,000 units and control 0.7" in found.reason
    assert (control.mean, control.difference, control.interval) == (0.7, None, None)
    assert 0 < b.interval[0] < b.difference < b.interval[1]
    assert b.interval == difference(rate(0.7, 2000), rate(0.8, 2000), 2).interval


def test_the_interval_ends_where_the_mixture_likelihood_ratio_reaches_the_budget():
    found = difference(rate(0.5, 800), rate(0.5, 800), arms=3)
    edge, error = found.interval[1], math.sqrt(0.25 / 400)
    mixed, _ = integrate.quad(
        lambda d: stats.norm.pdf(edge, d, error) * stats.norm.pdf(d, 0, 0.15 * 0.5), -1, 1
    )
    assert mixed / stats.norm.pdf(edge, 0, error) == pytest.approx(3 / 0.05)


def test_nothing_is_said_before_fifty_units():
    found = live_verdict([arm("control", 0), arm("b", 1, units=49)])
    assert (found.winner, found.variants[1].interval) == (None, None)
    assert "b has 49" in found.reason


def test_the_winner_must_beat_every_variant():
    found = live_verdict([arm("control", 0.5), arm("b", 0.8), arm("c", 0.79)])
    assert found.winner is None
    assert "and c 0.79" in found.reason


def test_a_variant_of_weight_zero_changes_nothing():
    arms = [arm("control", 0.7), arm("b", 0.8)]
    found = live_verdict([*arms, Arm("shadow", 0)])
    assert (found.winner, found.variants[:2]) == ("b", live_verdict(arms).variants)


def test_a_paused_variant_neither_blocks_nor_wins():
    assert live_verdict([arm("control", 0.7), arm("b", 0.8), arm("c", 1, units=3, paused=True)]).winner == "b"
    alone = live_verdict([arm("control", 0.7), arm("b", 0.8, paused=True)])
    assert alone.winner is None
    assert "b is paused" in alone.reason


@pytest.mark.parametrize("order", [1, -1])
def test_no_variant_wins_while_it_errs_more(order):
    found = live_verdict([arm("a", 0.5), arm("b", 0.9, errors=0.02)][::order])
    assert found.winner is None
    assert "errs on 2.00%" in found.reason


def test_a_lead_that_extra_errors_could_explain_does_not_win():
    assert live_verdict([arm("control", 0.9, errors=0.1), arm("b", 0.95, errors=0.1)]).winner == "b"
    assert live_verdict([arm("control", 0.9, errors=0.1), arm("b", 0.95, errors=0.12)]).winner is None


def test_equal_errors_do_not_block_a_metric_that_is_far_from_zero():
    def scored(name, mean):
        return Arm(name, 1, 2000, Moments(2000, 2000 * mean, 2000 * (mean**2 + 1)), rate(0.01, 2000))

    assert live_verdict([scored("control", 1000), scored("b", 1000.5)]).winner == "b"


def test_a_confidence_of_zero_keeps_the_default_test():
    arms = [arm("control", 0.7), arm("b", 0.73)]
    assert live_verdict(arms, 0) == live_verdict(arms)


def test_rounding_in_a_constant_metric_is_no_difference():
    arms = [Arm(name, 1) for name in ("control", "b")]
    for each, units in zip(arms, (1000, 30_000), strict=True):
        for _ in range(units):
            each.metric.add(0.1)
    assert live_verdict(arms).winner is None


@pytest.mark.parametrize(
    "metric", [Moments(), Moments(60, 0, 0), Moments(60, math.inf, math.inf), Moments(60, 1e200, math.inf)]
)
def test_results_hold_only_finite_numbers(metric):
    found = live_verdict([Arm("control", 1, metric=metric), Arm("b", 1, metric=metric)])
    assert found.winner is None
    assert json.dumps(msgspec.to_builtins([found, shadow_verdict(metric, 1)]), allow_nan=False)


def test_the_sample_ratio_check_agrees_with_scipy():
    for drawn in range(50, 160):
        odds = stats.betabinom.pmf(drawn, 1000, 10, 90) / stats.binom.pmf(drawn, 1000, 0.1)
        assert sample_ratio_ok([Arm("control", 9, 1000 - drawn), Arm("b", 1, drawn)]) == (odds < 1000)


def test_a_broken_split_has_no_winner():
    found = live_verdict([arm("control", 0.7), Arm("b", 1, 1000, rate(0.9, 1000))])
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
