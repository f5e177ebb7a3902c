"""The scenarios of benchmarks.decisions, with a fraction of its runs."""

import math
import statistics

import numpy as np
import pytest
from scipy import stats

from benchmarks.simulations import evals, live, scenarios


def each(group):
    return pytest.mark.parametrize("scenario", group, ids=lambda scenario: scenario.name)


def within_budget(results, budget):
    """So few runs cannot show a rate below the budget, but they do show one that is well above it."""
    return stats.binom.sf(sum(results) - 1, len(results), budget) > 0.01


@each(scenarios.FALSE_PROMOTIONS + scenarios.FALSE_WINNERS)
def test_equal_variants_are_seldom_told_apart(scenario):
    assert within_budget(scenario.results(scenario.runs // 40), 0.05)


@each(scenarios.FALSE_ALARMS + scenarios.FALSE_PAUSES)
def test_a_sound_test_raises_no_alarm(scenario):
    assert not any(scenario.results(scenario.runs // 100))


@each(scenarios.TIMES_TO_PAUSE)
def test_a_bad_variant_is_paused_after_a_long_healthy_run(scenario):
    assert statistics.median(scenario.results(3)) <= (60 if "always" in scenario.name else 400)


def test_a_real_lead_is_found_no_later_than_by_tensorzero_and_in_half_of_that_with_shadows():
    answers = scenarios.answers_to_tell_apart(300)
    assert max(answers["abgate with shadows"] * 2, answers["abgate"]) <= answers["TensorZero"]


def test_the_thresholds_alone_promote_noise():
    rng = np.random.default_rng(0)
    assert sum(evals.promotes(rng, 10, confidence=0) for _ in range(100)) > 60


def test_a_split_that_is_five_points_off_is_noticed():
    assert live.ratio_alarm(np.random.default_rng(0), [0.5, 0.5], [0.45, 0.55])


def test_skipping_hopeless_looks_changes_no_result():
    rng = np.random.default_rng(0)
    for rate in (0.7, 0.72, 0.75, 0.8) * 2:
        history = live.single_ratings(rng, [live.thumbs(0.7), live.thumbs(rate)])
        assert live.answers_to_decide(history) == live.answers_to_decide(history, screen=-math.inf)
