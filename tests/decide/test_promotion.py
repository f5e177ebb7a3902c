import pytest
from msgspec.structs import replace

from abgate.config.settings import AutoPromotion
from abgate.decide.arms import LiveTest
from abgate.decide.case_counts import CaseCounts
from abgate.decide.eval_promotion import deciding_run, promote_on_evals
from abgate.decide.live import live_verdict
from abgate.decide.promotion import Decision, decide
from abgate.evidence.metrics import DRAWN
from abgate.evidence.moments import Moments
from tests.decide.arms import arm

T, F = True, False
THRESHOLDS_ALONE = AutoPromotion(confidence=0)


def counts(patterns):
    variants = len(next(iter(patterns)))
    return CaseCounts(("control", "b", "c")[:variants], patterns, (100, 90, 80)[:variants])


def live(control, b, drawn=2000):
    return live_verdict(
        LiveTest([arm("control", control, 5000), arm("b", b, 5000, more={DRAWN: Moments(drawn)})])
    )


B_PASSES = counts({(T, T): 30, (F, T): 10})
B_WINS, NO_RUN = promote_on_evals(B_PASSES, AutoPromotion()), Decision(None, "No run.")


def test_a_lead_of_exactly_min_improvement_is_enough():
    assert promote_on_evals(counts({(T, T): 16, (F, T): 1, (F, F): 3}), THRESHOLDS_ALONE).promote == "b"


def test_min_improvement_is_over_the_runner_up():
    decision = promote_on_evals(counts({(F, T, T): 39, (F, T, F): 1}), AutoPromotion())
    assert decision.promote is None
    assert "over c, 0.025, is below min_improvement (0.05)" in decision.reason


def test_latency_decides_when_no_improvement_is_asked_for():
    settings = AutoPromotion(min_improvement=0, confidence=0)
    assert promote_on_evals(counts({(T, T): 10}), settings).promote == "b"


@pytest.mark.parametrize(
    ("patterns", "reason"),
    [
        ({(F, T): 9}, "9 scored, and min_cases is 10"),
        ({(T,): 10}, "two variants"),
        ({(F, T): 1, (None, None): 9}, "Inconclusive: 9 of 10"),
        ({(T, T): 8, (F, T): 2}, "confidence is 0.95); about 30 cases would settle it"),
        ({(T, T): 89, (F, T): 7, (T, None): 4}, "with its errors (4) counted as failures"),
        ({(T, T): 51, (F, T): 7, (T, None): 2}, "counted as failures, the lead could be chance"),
    ],
)
def test_a_refusal_gives_its_cause(patterns, reason):
    decision = promote_on_evals(counts(patterns), AutoPromotion())
    assert decision.promote is None
    assert reason in decision.reason


def test_the_control_can_be_promoted():
    assert promote_on_evals(counts({(T, T): 30, (T, F): 10}), AutoPromotion()).promote == "control"


def test_only_the_first_run_within_the_error_limit_may_promote():
    erred, tied = counts({(F, T): 10, (None, T): 10}), counts({(T, T): 20})
    assert deciding_run([erred, tied, B_PASSES]) == 1
    assert deciding_run([erred]) is None


@pytest.mark.parametrize(
    ("evidence", "on_evals", "rates", "promoted"),
    [
        ("evals", B_WINS, (0.7, 0.7), "b"),
        ("evals", NO_RUN, (0.7, 0.8), None),
        ("live", NO_RUN, (0.8, 0.85), "b"),
        ("live", NO_RUN, (0.8, 0.84), None),
        ("live", B_WINS, (0.8, 0.7), "control"),
        ("live", B_WINS, (0.7, 0.7), None),
        ("both", B_WINS, (0.7, 0.8), "b"),
        ("both", B_WINS, (0.8, 0.7), None),
        ("both", B_WINS, (0.7, 0.7), None),
        ("both", NO_RUN, (0.7, 0.8), None),
    ],
)
def test_the_evidence_setting_says_what_must_be_won(evidence, on_evals, rates, promoted):
    decision = decide(AutoPromotion(evidence=evidence), on_evals=on_evals, live=live(*rates), barred={})
    assert decision.promote == promoted


def test_min_cases_counts_rated_units_on_live_evidence():
    settings = AutoPromotion(evidence="live", min_cases=6000)
    decision = decide(settings, on_evals=NO_RUN, live=live(0.7, 0.8), barred={})
    assert decision.promote is None
    assert "5,000 rated units, and min_cases is 6,000" in decision.reason


@pytest.mark.parametrize("evidence", ["evals", "live", "both"])
def test_nothing_is_promoted_on_a_broken_split_or_when_barred(evidence):
    settings = AutoPromotion(evidence=evidence)
    broken = decide(settings, on_evals=B_WINS, live=live(0.7, 0.8, drawn=7000), barred={})
    barred = decide(settings, on_evals=B_WINS, live=live(0.7, 0.8), barred={"b": "has weight 0"})
    assert broken.promote is barred.promote is None
    assert "do not match the weights" in broken.reason
    assert barred.reason.endswith("because it has weight 0.")


@pytest.mark.parametrize("evidence", ["live", "both"])
def test_a_live_winner_that_is_held_is_not_promoted(evidence):
    held = replace(live(0.7, 0.8), hold="outcomes are still to come")
    decision = decide(AutoPromotion(evidence=evidence), on_evals=B_WINS, live=held, barred={})
    assert decision.promote is None and "outcomes are still to come" in decision.reason
