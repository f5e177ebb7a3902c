"""Traffic with outages and failing variants, put through the real guardrails."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abgate.config.settings import Guardrails
from abgate.decide.arms import Arm
from abgate.decide.guardrails import breaches
from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import DAY, ERRORS, LATENCY, UNANSWERED, UNIT_COST, UNIT_REQUESTS
from abgate.evidence.moments import Moments
from abgate.evidence.records import Assignment
from benchmarks.simulations.traffic import request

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
    promoted: bool = False,
) -> float:
    """The treatment's requests until it is paused, after `healthy` requests in all; infinite if it never is.

    `share` is the treatment's, and the guardrails are checked every `step` requests.
    With `promoted`, the treatment gets all of the traffic after the healthy requests.
    """
    ledger = _after_healthy(rng, healthy, share)
    role, share = ("promoted", 1) if promoted else ("assigned", share)
    rows = [row for phase in phases for row in _rows(_traffic(rng, phase, share), role)]
    for end in range(step, len(rows) + 1, step):
        ledger.count_requests(rows[end - step : end], guarded=True)
        if _is_paused(ledger, guardrails, promoted=promoted):
            return sum(row.variant == NAMES[1] for row in rows[:end])
    return math.inf


def one_failing_user_pauses(rng: np.random.Generator) -> bool:
    """Whether 10,000 failing requests of one user pause a variant that serves 200 others well."""
    ledger = _after_healthy(rng, 400, 0.5)
    failures = [request("unlucky", NAMES[1], outcome="error", cost=None)] * 100
    for _ in range(100):
        ledger.count_requests(failures, guarded=True)
        if _is_paused(ledger, USUAL):
            return True
    return False


def sessions_pause(rng: np.random.Generator, calls: tuple[float, float], prices: tuple[float, float]) -> bool:
    """Whether max_cost_ratio 1.5 pauses, when sessions make about so many `calls`, 500 of them at a time."""
    events = []
    for session, variant in enumerate(rng.integers(2, size=1000).tolist()):
        for _ in range(1 + rng.poisson(calls[variant] - 1)):
            cost = prices[variant] * rng.lognormal(-7, 0.5)
            events.append((session + 500 * rng.random(), request(str(session), NAMES[variant], cost=cost)))
    ledger, rows = Ledger(), [row for _, row in sorted(events, key=lambda event: event[0])]
    for start in range(0, len(rows), 50):
        ledger.count_requests(rows[start : start + 50], guarded=True)
        if _is_paused(ledger, Guardrails(max_cost_ratio=1.5)):
            return True
    return False


def returning_users_pause(rng: np.random.Generator, busier: float) -> bool:
    """Whether max_cost_ratio 1.5 pauses, when users make `busier` times the calls after a promotion.

    A few users make most of the calls. The split lasts 4 days, and the promotion 12.
    """
    ledger, calls_a_day = Ledger(), rng.lognormal(-1, 1, 1000)
    for day in range(16):
        factor = 1.0 if day < 4 else busier
        users = rng.permutation(np.repeat(np.arange(1000), rng.poisson(factor * calls_a_day))).tolist()
        rows = [
            request(
                str(user),
                NAMES[user % 2 if day < 4 else 1],
                at=(day + place / len(users)) * DAY,
                role="assigned" if day < 4 else "promoted",
                cost=rng.lognormal(-7, 0.5),
            )
            for place, user in enumerate(users)
        ]
        for start in range(0, len(rows), 50):
            ledger.count_requests(rows[start : start + 50], guarded=True)
            if _is_paused(ledger, Guardrails(max_cost_ratio=1.5), promoted=day >= 4):
                return True
    return False


def _is_paused(ledger: Ledger, guardrails: Guardrails, *, promoted: bool = False) -> bool:
    arms = [Arm(name, 1, ledger.tally(name).measures) for name in NAMES]
    return bool(
        breaches(arms, ledger.recent, guardrails, max_harm={}, promoted=NAMES[1] if promoted else None)
    )


def _after_healthy(rng: np.random.Generator, requests: int, share: float) -> Ledger:
    """Only the last 4,000 can be in the window, so the sums of those before are put in directly."""
    ledger, past = Ledger(), _traffic(rng, Phase(max(0, requests - 4000)), share)
    for place, name in enumerate(NAMES):
        _, errors, latency, cost = (column[past[0] == place] for column in past)
        failed = errors * 1.0
        columns = {ERRORS: failed, UNANSWERED: failed, LATENCY: latency[~errors], UNIT_COST: cost[~errors]}
        for measure, values in {**columns, UNIT_REQUESTS: np.ones(len(errors))}.items():
            ledger.tally(name).measures[measure] = Moments(
                len(values), float(values.sum()), float(values @ values)
            )
    if rows := _rows(_traffic(rng, Phase(min(requests, 4000)), share), "assigned"):
        ledger.count_requests(rows, guarded=True)
    return ledger


def _traffic(rng: np.random.Generator, phase: Phase, share: float) -> Sequence[np.ndarray]:
    """Columns of variant, error, latency and cost. The last two are log-normal, with a long tail."""
    variant = (rng.random(phase.requests) < share).astype(int)
    errors = rng.random(phase.requests) < np.take(phase.errors, variant)
    latency = rng.lognormal(6.5, 0.8, phase.requests) * np.take(phase.slowdown, variant)
    return variant, errors, latency, rng.lognormal(-7, 1, phase.requests)


def _rows(columns: Sequence[np.ndarray], role: str) -> list[Assignment]:
    return [
        request(
            "",
            NAMES[variant],
            role=role,
            keyed_by="generated_id",
            outcome="error" if error else "ok",
            latency_ms=latency,
            cost=None if error else cost,
        )
        for variant, error, latency, cost in zip(*(column.tolist() for column in columns), strict=True)
    ]
