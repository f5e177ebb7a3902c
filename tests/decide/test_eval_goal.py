from statistics import fmean

import numpy as np
import pytest
from msgspec.structs import replace

from abgate.config.settings import Goal
from abgate.decide.case_counts import CaseCounter, CaseFigures
from abgate.decide.eval_goal import eval_goal_verdict
from benchmarks.simulations.evals import meets_goal
from benchmarks.simulations.scenarios import FALSE_GOALS_ON_EVALS

FASTER = Goal(not_worse_by="5%", saves="latency")
CHEAPER = Goal(not_worse_by="5%", saves="cost")


def counted(*cases):
    counter = CaseCounter(["large", "small"])
    for trials in cases:
        counter.add(trials)
    return counter.result()


@pytest.mark.parametrize("scenario", FALSE_GOALS_ON_EVALS, ids=lambda scenario: scenario.name)
def test_a_variant_that_misses_the_goal_is_seldom_promoted(scenario):
    assert fmean(scenario.results(200)) <= 0.05


def test_an_equal_and_cheaper_variant_is_promoted():
    rng = np.random.default_rng(0)
    assert fmean(meets_goal(rng, 300, "10%", loss=0, agreement=0.8) for _ in range(50)) >= 0.9


def test_the_saving_is_of_what_the_goal_names():
    counts = counted(*[(CaseFigures(True, 100 + case, 1), CaseFigures(True, 50, 2)) for case in range(200)])
    assert eval_goal_verdict(counts, FASTER, 0.05).winner == "small"
    assert eval_goal_verdict(counts, CHEAPER, 0.05).winner is None


def test_an_unknown_cost_is_no_saving():
    counts = counted(
        *[(CaseFigures(True, cost=1), CaseFigures(True, cost=0 if case % 2 else None)) for case in range(200)]
    )
    found = eval_goal_verdict(counts, CHEAPER, 0.05)
    assert found.winner is None and "cost beside the control's is unknown" in found.reason


def test_failing_everything_as_the_control_does_is_not_enough():
    counts = counted(*[(CaseFigures(False, cost=1), CaseFigures(False, cost=0))] * 500)
    found = eval_goal_verdict(counts, Goal(not_worse_by=0.05, saves="cost"), 0.05)
    assert found.winner is None and "no case passes" in found.reason


def test_evals_that_share_inputs_must_each_show_it():
    part = counted(*[(CaseFigures(True, cost=1), CaseFigures(True, cost=0.5))] * 60)
    assert eval_goal_verdict(part + part, CHEAPER, 0.05).winner == "small"
    assert eval_goal_verdict(replace(part + part, overlapping=(part, part)), CHEAPER, 0.05).winner is None
