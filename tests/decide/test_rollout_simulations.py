"""The scenarios of benchmarks.rollouts, with a fraction of its runs."""

import statistics

import numpy as np

from benchmarks import rollouts
from benchmarks.simulations import guardrails
from benchmarks.simulations.many_variants import FIVE, race
from tests.decide.test_simulations import each


@each(rollouts.FALSE_WINNERS + rollouts.FALSELY_NOT_WORSE)
def test_noise_or_a_loser_seldom_wins(scenario):
    assert sum(scenario.results(4)) <= 1


@each(rollouts.TRUE_WINNERS)
def test_a_better_variant_wins(scenario):
    assert sum(scenario.results(4)) >= 3


@each(rollouts.FORECASTS)
def test_the_forecast_is_within_a_factor_of_two_in_most_runs(scenario):
    assert statistics.fmean(scenario.results(30)) > 0.5


def test_dropping_losers_finds_the_best_of_five_much_sooner():
    rng = np.random.default_rng(0)
    fixed, dropping = ([race(rng, FIVE, drop=drop) for _ in range(25)] for drop in (False, True))

    assert {ending.winner for ending in fixed + dropping} == {1}
    assert statistics.median(each.answers for each in dropping) < 0.6 * statistics.median(
        each.answers for each in fixed
    )


def test_sessions_that_make_four_times_the_calls_are_paused():
    assert guardrails.sessions_pause(np.random.default_rng(0), calls=(2, 8), prices=(1, 1))


def test_users_who_return_after_a_promotion_pause_nothing_unless_they_cost_far_more():
    rng = np.random.default_rng(0)
    assert [guardrails.returning_users_pause(rng, busier) for busier in (1, 1, 1, 12)] == [False] * 3 + [True]
