"""The scenarios that the benchmark runs in full and the tests run in brief."""

import math
import statistics
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.simulations import evals, guardrails, live
from benchmarks.simulations.live import STARS, thumbs

Trial = Callable[[np.random.Generator], float]


class Scenario(NamedTuple):
    """A trial says whether something happened, or how long it took."""

    name: str
    trial: Trial
    runs: int

    def results(self, runs: int) -> list[float]:
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [self.trial(rng) for _ in range(runs)]


def _winner(draw: Callable[..., live.History], **options: object) -> Trial:
    return lambda rng: math.isfinite(live.answers_to_decide(draw(rng, **options)))


def _equal(*variants: live.Chances, weights: list[float] | None = None) -> Trial:
    return _winner(live.single_ratings, variants=variants, weights=weights)


def _ever(trial: Callable[..., float], **options: object) -> Trial:
    return lambda rng: math.isfinite(trial(rng, **options))


SPLITS = {"50/50": 0.5, "90/10": 0.1, "10/90": 0.9}
_pause = guardrails.requests_to_pause

FALSE_PROMOTIONS = [
    *(
        Scenario(
            f"{cases} cases, {variants} variants{label}",
            partial(evals.promotes, cases=cases, variants=variants, **options),
            2000,
        )
        for label, options in {"": {}, ", 3 repeats": {"repeats": 3}, ", 10 reruns": {"reruns": 10}}.items()
        for variants in (2, 4)
        for cases in (10, 50, 200)
    ),
    Scenario(
        "1,000 cases, 4% errors that hide failures", partial(evals.promotes, cases=1000, errors=0.04), 2000
    ),
]

FALSE_GOALS_ON_EVALS = [
    Scenario(
        f"{cases} cases, margin {margin}{label}",
        partial(evals.meets_goal, cases=cases, margin=margin, **options),
        1000,
    )
    for cases, margin, label, options in [
        (50, "20%", "", {}),
        (200, "5%", "", {}),
        (200, 0.1, "", {}),
        (500, "10%", ", answers half independent", {"agreement": 0.5}),
        (200, "10%", ", 3 challengers", {"challengers": 3}),
        (200, "10%", ", 3% errors that hide failures", {"errors": 0.03}),
        (30, "10%", ", 10 copies of each", {"copies": 10}),
        (200, "10%", ", as good but no cheaper", {"loss": 0, "cheaper": False}),
    ]
]

FALSE_WINNERS = [
    *(
        Scenario(
            f"rate {rate}, {split}", _equal(thumbs(rate), thumbs(rate), weights=[1 - share, share]), 2000
        )
        for split, share in list(SPLITS.items())[:2]
        for rate in (0.5, 0.7, 0.95)
    ),
    Scenario("four variants", _equal(*[thumbs(0.7)] * 4), 2000),
    Scenario("1-to-5 ratings", _equal(STARS, STARS), 2000),
    Scenario("sticky users, all alike", _winner(live.sticky_ratings, tastes=False), 1000),
    Scenario("sticky users, with tastes", _winner(live.sticky_ratings, tastes=True), 1000),
    Scenario("treatment hides 2% failures as errors", _equal(thumbs(0.7), thumbs(0.7, hidden=0.02)), 1000),
    Scenario("treatment hides 5% failures as errors", _equal(thumbs(0.7), thumbs(0.7, hidden=0.05)), 200),
    Scenario("control hides 5% failures as errors", _equal(thumbs(0.7, hidden=0.05), thumbs(0.7)), 200),
    Scenario(
        "rate 0.95, both err on 5%, one hides 2% more",
        _equal(thumbs(0.95, 0.05), thumbs(0.95, 0.05, 0.02)),
        1000,
    ),
    Scenario("one user rates 10,000 answers", _winner(live.one_loud_user), 200),
    Scenario("shadow pairs", _ever(live.shadow_answers_to_decide, control=0.7, shadow=0.7), 2000),
]

FALSE_ALARMS = [
    Scenario(f"sample ratio, {label}", partial(live.ratio_alarm, weights=shares, shares=shares), 1000)
    for label, shares in {"50/50": [0.5, 0.5], "90/10": [0.9, 0.1], "four variants": [0.25] * 4}.items()
]

FALSE_PAUSES = [
    *(
        Scenario(f"shared {label}, {split}", _ever(_pause, phases=phases, share=share, healthy=5000), 100)
        for label, phases in {
            "outage": guardrails.SHARED_OUTAGE,
            "brownout": guardrails.SHARED_BROWNOUT,
        }.items()
        for split, share in SPLITS.items()
    ),
    *(
        Scenario(
            f"shared brownout, limits with no slack, {split}",
            _ever(_pause, phases=guardrails.SHARED_BROWNOUT, share=share, guardrails=guardrails.STRICTEST),
            100,
        )
        for split, share in SPLITS.items()
    ),
    Scenario("one user fails 10,000 requests", guardrails.one_failing_user_pauses, 100),
    Scenario(
        "healthy after its promotion",
        _ever(_pause, phases=[guardrails.Phase(3000)], share=0.5, healthy=1000, promoted=True),
        100,
    ),
    Scenario(
        "sessions of 8 calls each", partial(guardrails.sessions_pause, calls=(8, 8), prices=(1, 1)), 100
    ),
    Scenario(
        "sessions of 8 calls, or of 6 at 1.3 times the price",
        partial(guardrails.sessions_pause, calls=(8, 6), prices=(1, 1.3)),
        100,
    ),
]

TIMES_TO_PAUSE = [
    Scenario(f"{label}, {split}", partial(_pause, phases=phases, share=share, healthy=100_000), 50)
    for label, phases in {
        "always fails": guardrails.FAILING,
        "fails 30%": guardrails.FLAKY,
        "4 times slower": guardrails.SLOW,
    }.items()
    for split, share in list(SPLITS.items())[:2]
] + [
    Scenario(
        "always fails, after its promotion",
        partial(_pause, phases=guardrails.FAILING, share=0.5, healthy=100_000, promoted=True),
        50,
    )
]


def answers_to_tell_apart(runs: int) -> dict[str, float]:
    """Median answers to decide 0.70 against 0.75. abgate and TensorZero see the same draws."""
    rng = np.random.default_rng(0)
    ours, theirs, shadows = [], [], []
    for _ in range(runs):
        history = live.single_ratings(rng, [thumbs(0.7), thumbs(0.75)])
        ours.append(live.answers_to_decide(history))
        theirs.append(live.tensorzero_answers_to_decide(history))
        shadows.append(live.shadow_answers_to_decide(rng, 0.7, 0.75))
    found = {"abgate": ours, "TensorZero": theirs, "abgate with shadows": shadows}
    return {rule: statistics.median(answers) for rule, answers in found.items()}
