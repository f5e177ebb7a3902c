"""Traffic with outages and failing variants, put through the real guardrails."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abgate.config.settings import Guardrails
from abgate.decide.guardrails import Reading, breaches, surplus
from abgate.decide.live import Arm
from abgate.evidence.moments import Moments

NAMES = ("control", "treatment")
USUAL = Guardrails(max_error_rate_increase=0.02, max_latency_ratio=1.5, max_cost_ratio=2)
STRICTEST = Guardrails(max_error_rate_increase=0, max_latency_ratio=1, max_cost_ratio=1)


class Phase(NamedTuple):
    """A stretch of traffic, with the control's and the treatment's error rates and slowdowns."""

    requests: int
    errors: tuple[float, float] = (0.01, 0.01)
    slowdown: tuple[float, float] = (1, 1)


SHARED_OUTAGE = [Phase(1000), Phase(1000, errors=(1, 1)), Phase(1000)]
SHARED_BROWNOUT = [Phase(1000), Phase(1000, errors=(0.5, 0.5), slowdown=(10, 10)), Phase(1000)]
FAILING = [Phase(5000, errors=(0.01, 1))]
FLAKY = [Phase(5000, errors=(0.01, 0.3))]
SLOW = [Phase(5000, slowdown=(1, 4))]


def requests_to_pause(
    rng: np.random.Generator,
    phases: Sequence[Phase],
    share: float,
    *,
    healthy: int = 0,
    guardrails: Guardrails = USUAL,
    step: int = 20,
) -> float:
    """The treatment's requests until it is paused, after `healthy` requests in all; infinite if it never is.

    `share` is the treatment's, and the guardrails are checked every `step` requests.
    """
    arms = [Arm(NAMES[0], 1 - share), Arm(NAMES[1], share)]
    past = _traffic(rng, Phase(healthy), share)
    for place, arm in enumerate(arms):
        _, errors, latency, cost = (column[past[0] == place] for column in past)
        for tally, values in (
            (arm.errors, errors * 1),
            (arm.latency, latency[~errors]),
            (arm.cost, cost[~errors]),
        ):
            tally.n, tally.total, tally.squares = len(values), float(values.sum()), float(values @ values)
    recent = _readings([column[-4000:] for column in past])
    before = arms[1].errors.n
    readings = [reading for phase in phases for reading in _readings(_traffic(rng, phase, share))]
    for start in range(0, len(readings), step):
        for reading in readings[start : start + step]:
            _count(arms[NAMES.index(reading.variant)], reading)
            recent.append(reading)
        del recent[: surplus(recent, NAMES)]
        if breaches(arms, recent, guardrails):
            return arms[1].errors.n - before
    return math.inf


def one_failing_user_pauses(rng: np.random.Generator) -> bool:
    """Whether 10,000 failing requests of one user pause a variant that serves 200 others well."""
    arms = [Arm(name, 1) for name in NAMES]
    recent = _readings(_traffic(rng, Phase(400), 0.5))
    for reading in recent:
        _count(arms[NAMES.index(reading.variant)], reading)
    recent.append(Reading(NAMES[1], True, None, None))  # a unit has one reading: its latest
    user = Moments()
    for failures in range(100, 10_001, 100):
        before, user = user, Moments(failures, failures, failures)
        arms[1].errors.replace(before, user)
        if breaches(arms, recent, USUAL):
            return True
    return False


def _traffic(rng: np.random.Generator, phase: Phase, share: float) -> Sequence[np.ndarray]:
    """Columns of variant, error, latency and cost. The last two are log-normal, with a long tail."""
    variant = (rng.random(phase.requests) < share).astype(int)
    errors = rng.random(phase.requests) < np.take(phase.errors, variant)
    latency = rng.lognormal(6.5, 0.8, phase.requests) * np.take(phase.slowdown, variant)
    return variant, errors, latency, rng.lognormal(-7, 1, phase.requests)


def _readings(columns: Sequence[np.ndarray]) -> list[Reading]:
    return [
        Reading(NAMES[variant], True, None, None) if error else Reading(NAMES[variant], False, latency, cost)
        for variant, error, latency, cost in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _count(arm: Arm, reading: Reading) -> None:
    arm.errors.add(reading.error)
    if reading.latency is not None and reading.cost is not None:
        arm.latency.add(reading.latency)
        arm.cost.add(reading.cost)
