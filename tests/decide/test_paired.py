import math
import random

import pytest
from scipy import stats

from abgate.decide.paired import (
    cases_to_settle,
    difference_interval,
    fewest_changes,
    numeric_change,
    paired_p_value,
)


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
