import random

import pytest
from scipy.stats import binomtest

from abgate.decide.agreement import agreement
from abgate.evidence.agreement import ConfusionMatrix


def test_kappa_is_that_of_a_worked_example():
    # They agree on 35 of 50. By chance they would on 0.5 * 0.6 + 0.5 * 0.4, so kappa is 0.2 / 0.5.
    found = agreement(ConfusionMatrix(20, 5, 10, 15))

    assert (found.agreement, found.kappa) == pytest.approx((0.7, 0.4))
    assert (found.false_passes, found.false_failures, found.no_better_than_chance) == (5, 10, False)
    assert found.agreement_interval == pytest.approx(binomtest(35, 50).proportion_ci(method="wilson"))


def test_a_judge_that_passes_everything_agrees_often_and_no_better_than_chance():
    found = agreement(ConfusionMatrix(90, 10, 0, 0))
    assert (found.agreement, found.kappa) == pytest.approx((0.9, 0))
    assert found.no_better_than_chance


def test_kappa_is_unknown_where_neither_ever_failed_an_answer():
    found = agreement(ConfusionMatrix(true_passes=40))
    assert (found.agreement, found.kappa, found.no_better_than_chance) == (1, None, False)
    assert agreement(ConfusionMatrix()) is None


def test_full_agreement_on_few_answers_is_not_certain():
    low, high = agreement(ConfusionMatrix(5, 0, 0, 5)).kappa_interval
    assert 0 < low < 0.7 and high == 1


@pytest.mark.parametrize("answers", [30, 200])
@pytest.mark.parametrize("shares", [(40, 10, 10, 40), (80, 8, 4, 8), (49, 21, 21, 9), (68, 1, 1, 30)])
def test_the_interval_holds_the_true_kappa(shares, answers):
    draw, true = random.Random(1), agreement(ConfusionMatrix(*shares)).kappa
    samples = (draw.choices(range(4), shares, k=answers) for _ in range(400))
    intervals = [agreement(ConfusionMatrix(*map(each.count, range(4)))).kappa_interval for each in samples]

    held = [low <= true <= high for low, high in filter(None, intervals)]

    assert sum(held) / len(held) > 0.92
