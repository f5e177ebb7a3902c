import math
import random

import pytest
from scipy import stats

from abgate.decide.paired import (
    Pairs,
    cases_to_settle,
    difference_interval,
    fewest_changes,
    numeric_change,
    paired_p_value,
)
from abgate.margin import Margin


def test_p_value_agrees_with_scipy_on_every_small_count():
    for changed in range(1, 60):
        for fixed in range(changed + 1):
            expected = min(1, 2 * stats.binom.cdf(min(fixed, changed - fixed), changed, 0.5))
            assert paired_p_value(fixed, changed - fixed) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    "counts", [(700, 300), (5100, 4900), (501_000, 499_000), (500_001, 500_000), (10**6, 0)]
)
def test_p_value_agrees_with_scipy_on_large_counts(counts):
    expected = stats.binomtest(counts[0], sum(counts)).pvalue
    assert paired_p_value(*counts) == pytest.approx(expected, rel=1e-7, abs=1e-300)


def test_no_changed_case_is_no_evidence():
    assert paired_p_value(0, 0) == 1
    assert cases_to_settle(3, 3, 20, 0.05) is None
    assert difference_interval(0, 0, 0) == (-1, 1)


@pytest.mark.parametrize("cases", [5, 10, 25])
@pytest.mark.parametrize(("up", "down"), [(0.02, 0.02), (0.2, 0.2), (0.3, 0.01), (0.1, 0.6), (0.9, 0.05)])
def test_interval_covers_the_true_change_at_small_sizes(cases, up, down):
    covering = []
    for fixed in range(cases + 1):
        for broken in range(cases + 1 - fixed):
            low, high = difference_interval(fixed, broken, cases)
            assert -1 <= low <= (fixed - broken) / cases <= high <= 1
            if low <= up - down <= high:
                covering.append((fixed, broken, cases - fixed - broken))
    assert stats.multinomial.pmf(covering, cases, [up, down, 1 - up - down]).sum() >= 0.95


def test_interval_and_test_agree_except_at_the_very_threshold():
    for fixed in range(25):
        for broken in range(25):
            low, high = difference_interval(fixed, broken, 60)
            p_value = paired_p_value(fixed, broken)
            assert p_value <= 0.05 if low > 0 or high < 0 else p_value > 0.048


def test_interval_nears_the_normal_one_with_many_cases():
    expected = stats.norm.interval(0.99, 0.02, math.sqrt((0.1 - 0.02**2) / 100_000))
    assert difference_interval(6000, 4000, 100_000, 0.99) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("cases", [2, 3, 10, 200, 20_000])
def test_numeric_change_agrees_with_scipy(cases):
    rng = random.Random(cases)
    differences = [rng.gauss(0.02, 1) for _ in range(cases)]
    expected = stats.ttest_1samp(differences, 0)
    change = numeric_change(differences, 0.9)
    assert change.p_value == pytest.approx(expected.pvalue, rel=1e-7)
    assert (change.low, change.high) == pytest.approx(expected.confidence_interval(0.9), rel=1e-6)


@pytest.mark.parametrize(
    ("differences", "p_value"), [([], 1), ([0, 0], 1), ([2], 1), ([0.3 - 0.2, 0.2 - 0.1] * 3, 1 / 32)]
)
def test_numeric_change_without_spread_has_no_interval(differences, p_value):
    change = numeric_change(differences)
    assert (change.low, change.high, change.p_value) == (None, None, p_value)


def test_huge_differences_do_not_overflow():
    assert numeric_change([1e200, 2e200, 4e200]).p_value == pytest.approx(numeric_change([1, 2, 4]).p_value)


@pytest.mark.parametrize("alpha", [0.2, 0.0625, 0.05, 0.05 / 3, 0.001])
def test_fewest_changes_is_where_significance_begins(alpha):
    fewest = fewest_changes(alpha)
    assert paired_p_value(fewest, 0) <= alpha < paired_p_value(fewest - 1, 0)


@pytest.mark.parametrize(("fixed", "broken", "cases"), [(1, 0, 10), (2, 1, 10), (9, 5, 50), (1, 3, 20)])
def test_cases_to_settle_is_about_right(fixed, broken, cases):
    times = cases_to_settle(fixed, broken, cases, 0.05) / cases
    more, fewer = math.ceil(times), math.floor(times * 0.7)
    assert paired_p_value(fixed * more, broken * more) <= 0.05 < paired_p_value(fixed * fewer, broken * fewer)


@pytest.mark.parametrize(
    ("counts", "finding"),
    [
        ({(0, 1): 6, (1, 1): 4}, "better"),
        ({(1, 0): 6, (1, 1): 4}, "worse"),
        ({(0, 1): 5, (1, 1): 4}, "unclear"),
        ({(0, 1): 10, (0, None): 30}, "inconclusive"),
        ({(None, None): 3}, "inconclusive"),
    ],
)
def test_a_finding_needs_significance_and_few_errors(counts, finding):
    assert Pairs(counts).finding(0.05) == finding


def test_copies_of_an_input_are_one_case():
    inputs = ["same"] * 20 + ["other"]
    passes = Pairs.of([0] * 21, [1] * 19 + [0, 0], pass_fail=True, inputs=inputs)
    numbers = Pairs.of([0] * 21, [1] * 10 + [2] * 10 + [7], pass_fail=False, inputs=inputs)
    assert (passes.counts, passes.finding(0.05)) == ({(0, 1): 1, (0, 0): 1}, "unclear")
    assert numbers.counts == {(0, 1.5): 1, (0, 7): 1}


@pytest.mark.parametrize(
    ("counts", "margin", "finding"),
    [
        ({(1, 1): 200}, "5%", "not_worse"),
        ({(1, 1): 20}, "5%", "unclear"),
        ({(1, 1): 100, (0, 0): 100}, 0.04, "not_worse"),
        ({(1, 1): 100, (0, 0): 100}, "4%", "unclear"),
        ({(1, 1): 160, (1, 0): 40}, "5%", "worse"),
        ({(1, 1): 192, (1, None): 8}, "5%", "inconclusive"),
        ({(0, 0): 500}, 0.05, "inconclusive"),
    ],
)
def test_not_worse_must_be_shown(counts, margin, finding):
    assert Pairs(counts).within(Margin.parse(margin), 0.05) == finding


@pytest.mark.parametrize("margin", [0.05, "10%"])
@pytest.mark.parametrize("cases", [10, 60, 300])
@pytest.mark.parametrize("pass_fail", [True, False])
def test_rare_losses_of_exactly_the_margin_seldom_pass(margin, cases, pass_fail):
    rng, passed = random.Random(cases), 0
    for _ in range(200):
        baseline = [float(rng.random() < 0.5) for _ in range(cases)]
        other = [value * (rng.random() >= 0.1) for value in baseline]
        passed += (
            Pairs.of(baseline, other, pass_fail=pass_fail).within(Margin.parse(margin), 0.05) == "not_worse"
        )
    assert passed <= 10


def test_a_margin_in_percent_of_a_negative_score_still_allows_a_loss():
    baseline = [-10 - case % 3 / 10 for case in range(100)]
    findings = [
        Pairs.of(baseline, [value - loss for value in baseline], pass_fail=False).within(
            Margin.parse("5%"), 0.05
        )
        for loss in (0.2, 0.8)
    ]
    assert findings == ["not_worse", "worse"]
