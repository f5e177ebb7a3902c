import msgspec
import pytest
from scipy import stats

from abgate.decide.case_counts import CaseCounts
from abgate.decide.eval_verdict import verdict

T, F = True, False


def counts(patterns, latencies=(1000, 1000)):
    return CaseCounts(("control", "b", "c")[: len(latencies)], patterns, latencies)


def test_the_highest_pass_rate_wins_even_if_slower():
    found = verdict(counts({(T, T): 8, (F, T): 1, (F, F): 1}, (950, 1205)), experiment="tone")
    assert msgspec.json.decode(msgspec.json.encode(found)) == {
        "experiment": "tone",
        "winner": "b",
        "pass_rates": [["control", 0.8], ["b", 0.9]],
        "avg_latencies": [["control", 95], ["b", 120.5]],
        "significant": False,
        "p_value": 1,
        "errors": [["control", 0], ["b", 0]],
        "reason": "b passed 9 of 10 cases (90.0%) and control 8 (80.0%); that could be chance (p = 1.00).",
    }


@pytest.mark.parametrize(
    ("latencies", "winner"), [((5, 4), "b"), ((4, 5), "control"), ((0.1 + 0.2, 0.3), None)]
)
def test_latency_breaks_a_tie(latencies, winner):
    assert verdict(counts({(T, T): 10}, latencies)).winner == winner


def test_only_cases_scored_for_every_variant_count():
    found = verdict(counts({(T, T): 30, (F, F): 10, (T, None): 2}))
    assert found.pass_rates == [("control", 0.75), ("b", 0.75)]
    assert found.errors == [("control", 0), ("b", 2)]


def test_the_winner_is_tested_against_the_control_and_corrected_for_the_variants():
    found = verdict(counts({(F, T, T): 12, (F, T, F): 1, (T, F, F): 2}, (1, 1, 1)))
    assert (found.winner, found.significant) == ("b", True)
    assert found.p_value == pytest.approx(2 * stats.binomtest(13, 15).pvalue)


def test_a_winning_control_is_tested_against_the_runner_up():
    found = verdict(counts({(T, F, T): 20, (T, F, F): 3}, (1, 1, 1)))
    assert (found.winner, found.significant, found.p_value) == ("control", False, 0.5)


def test_a_confidence_of_zero_does_not_make_noise_significant():
    assert not verdict(counts({(F, T): 2, (T, T): 8}), 0).significant


def test_one_pass_and_nine_errors_are_inconclusive():
    found = verdict(counts({(F, T): 1, (None, None): 9}))
    assert not found.significant
    assert found.reason == "Inconclusive: 9 of 10 cases erred, and at most 5% may."


@pytest.mark.parametrize("patterns", [{}, {(None, T): 3}])
def test_without_a_scored_case_there_are_no_rates(patterns):
    found = verdict(counts(patterns, (0, 0)))
    assert found.winner is None
    assert found.pass_rates == found.avg_latencies == [("control", None), ("b", None)]


def test_exactly_five_percent_of_errors_is_within_the_limit():
    assert not counts({(T, T): 19, (T, None): 1}).too_many_errors
    assert counts({(T, T): 18, (T, None): 1}).too_many_errors


def test_evals_add_up():
    both = counts({(T, T): 2, (F, T): 1}, (1, 2)) + counts({(T, T): 3}, (10, 20))
    assert both == counts({(T, T): 5, (F, T): 1}, (11, 22))
