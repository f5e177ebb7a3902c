"""Tests of many variants: with fixed weights, with losers dropped, and by track-and-stop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from abgate.decide.arms import LiveTest
from abgate.decide.live import live_verdict
from abgate.decide.rules import losers
from abgate.evidence.moments import Moments
from benchmarks.simulations.live import RATING, STEP, plain_z, rated_arm

FIVE = (0.70, 0.75, 0.65, 0.60, 0.50)


class Ending(NamedTuple):
    """`answers` is infinite where no winner was named."""

    answers: float
    winner: int | None


def race(
    rng: np.random.Generator, rates: Sequence[float], *, drop: bool, most: int = 100_000, drift: float = 0
) -> Ending:
    """Every rate moves by `drift` over the `most` answers."""
    count, step = len(rates), STEP * len(rates)
    drawn, served, passed = (np.zeros(count, int) for _ in range(3))
    is_left = np.ones(count, bool)
    for answers in range(step, most + 1, step):
        first_draw = rng.multinomial(step, [1 / count] * count)
        new = first_draw * is_left + rng.multinomial(first_draw[~is_left].sum(), is_left / is_left.sum())
        drawn, served = drawn + first_draw, served + new
        passed += rng.binomial(new, np.add(rates, drift * answers / most))
        arms = [
            replace(
                rated_arm(str(place), 1, Moments(n, ups, ups), Moments(n), drawn=Moments(units)),
                dropped=not left,
            )
            for place, (units, n, ups, left) in enumerate(
                zip(drawn.tolist(), served.tolist(), passed.tolist(), is_left.tolist(), strict=True)
            )
        ]
        test = LiveTest(arms, RATING)
        if drop and (dropped := losers(test)):
            is_left[[int(name) for name in dropped]] = False
            test = replace(test, arms=[replace(arm, dropped=not is_left[int(arm.name)]) for arm in arms])
        if winner := live_verdict(test).winner:
            return Ending(answers, int(winner))
    return Ending(math.inf, None)


def track_and_stop(rng: np.random.Generator, rates: Sequence[float], most: int = 100_000) -> Ending:
    """TensorZero's stopping rule, with the closed form of the best weights for normal readings.

    As in Garivier and Kaufmann's algorithm, a variant with under sqrt(answers) answers gets more first.
    """
    count, step = len(rates), STEP * len(rates)
    served = np.full(count, STEP)
    passed = rng.binomial(served, rates)
    for answers in range(step, most + 1, step):
        z = plain_z(np.stack([served, passed, passed], axis=1)[None].astype(float))[0]
        leader = int((passed / served).argmax())
        if z * z / 2 > math.log((1 + math.log(answers)) / 0.05):
            return Ending(answers, leader)
        means = (passed + 0.5) / (served + 1)
        variances = means * (1 - means)
        weights = variances / np.maximum(means[leader] - means, 1e-3) ** 2
        weights[leader] = 0
        weights[leader] = math.sqrt(variances[leader] * (weights**2 / variances).sum())
        if (starved := served < math.sqrt(answers)).any():
            weights = starved * 1.0
        new = rng.multinomial(step, weights / weights.sum())
        served, passed = served + new, passed + rng.binomial(new, rates)
    return Ending(math.inf, None)
